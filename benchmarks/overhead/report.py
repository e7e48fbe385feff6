"""The figures as Markdown, for the terminal and for the marked block of docs/reference/benchmarks.md."""

import json
import os
import platform
import re
import statistics
import subprocess
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.overhead import environments
from benchmarks.overhead.figures import Figure, Samples
from tests.support import NODE, PI_MODULES, ROOT

PAGE = ROOT / "docs/reference/benchmarks.md"
_BEGIN, _END = "<!-- results: begin -->", "<!-- results: end -->"


def tables(figures: Sequence[Figure], unstreamed: Collection[str]) -> str:
    def named(name: str) -> str:
        return f"{name} (does not stream)" if name in unstreamed else name

    def verdict_row(figure: Figure) -> list[str]:
        ours = _spread(figure.ours, figure.unit) + (f"; {figure.failure}" if figure.failure else "")
        best = figure.best and f"{named(figure.best)}: {_spread(figure.others[figure.best], figure.unit)}"
        ratio = figure.best and f"{figure.value:.2f}"
        return [
            figure.title,
            ours,
            best or "",
            ratio or "",
            _verdict(figure, figure.must),
            _verdict(figure, figure.aim),
            f"{_spread(figure.earlier, figure.unit)}: {_growth(figure)}" if figure.earlier else "",
        ]

    heading = ["Figure", named("tierdown"), "Compared with", "Ratio", "Must reach", "Aim", "The earlier commit"]
    text = _table(heading, map(verdict_row, figures))
    by_peer = [
        [figure.title, named(name), _spread(samples, figure.unit), _ratio(figure.ours, samples)]
        for figure in figures
        if len(figure.others) > 1
        for name, samples in figure.others.items()
    ]
    if by_peer:
        text += "\n\n" + _table(["Figure", "Peer", "The peer's", "tierdown's ratio to it"], by_peer)
    return text


def summary(figures: Sequence[Figure], unstreamed: Collection[str]) -> str:
    """The page's table: medians alone. Limits and an earlier commit are for whoever runs the benchmark."""

    def row(figure: Figure) -> list[str]:
        ours = _spread([statistics.median(figure.ours)], figure.unit)
        best = f"{figure.best}{' (does not stream)' if figure.best in unstreamed else ''}"
        return [figure.title, ours, f"{figure.value:.2f} of {best}" if figure.best else ""]

    return _table(["Figure", "Median", "Ratio"], map(row, figures))


def conditions(rounds: int, load: float) -> str:
    pi = json.loads((PI_MODULES / "@earendil-works/pi-coding-agent/package.json").read_text())["version"]
    versions = {
        "Python": platform.python_version(),
        "Node": _output(NODE, "--version").lstrip("v"),
        "Pi": pi,
        "tierdown": f"{version('tierdown')} ({_output('git', '-C', ROOT, 'describe', '--always', '--dirty')})",
        "on pydantic-ai-slim": version("pydantic-ai-slim"),
    }
    listed = ", ".join(f"{name} {number}" for name, number in (versions | environments.versions()).items())
    return (
        f"Measured on {date.today()} in {rounds} rounds, on {platform.system()} {platform.machine()} with "
        f"{os.cpu_count()} cores ({_processor()}) and {psutil.virtual_memory().total / 2**30:.0f} GiB. "
        f"The load average at the start was {load:.1f}.\n\nVersions: {listed.replace(', on ', ' on ')}."
    )


def publish(text: str, page: Path = PAGE) -> None:
    before, _, rest = page.read_text().partition(_BEGIN)
    if _END not in rest:
        raise SystemExit(f"{page} has lost its {_BEGIN} and {_END} lines, so it was not changed.")
    page.write_text(f"{before}{_BEGIN}\n{text}\n{_END}{rest.partition(_END)[2]}")


def _verdict(figure: Figure, target: float | None) -> str:
    if target is None:
        return ""
    return f"{target:g} {'x' if figure.others else figure.unit}: {'met' if figure.meets(target) else '**missed**'}"


def _growth(figure: Figure) -> str:
    if figure.growth is None:
        return ""
    return f"{figure.growth:.2f}" + (" **missed**" if figure.growth > figure.most_growth else "")


def _ratio(ours: Samples, theirs: Samples) -> str:
    return f"{statistics.median(ours) / statistics.median(theirs):.2f}"


def _spread(samples: Samples, unit: str) -> str:
    middle, least, most = (
        f"{value:,.{0 if value >= 100 else 1}f}" for value in (statistics.median(samples), min(samples), max(samples))
    )
    return f"{middle} {unit}" + (f" ({least} to {most})" if len(samples) > 1 else "")


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def _output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout.strip()


def _processor() -> str:
    if platform.system() == "Darwin":
        return _output("sysctl", "-n", "machdep.cpu.brand_string")
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M)
    return named[1] if named else "unnamed processor"
