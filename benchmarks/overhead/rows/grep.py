"""The CPU of a child's `grep` against that of ripgrep alone, on the same search with the same lines found."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.overhead.figures import Figure, split
from benchmarks.overhead.rig import TIERDOWN, Broken, Rig

ROWS = ("grep",)
FILES, LOG_MEGABYTES = 10_000, 200
SOURCE = "".join(f"def handle_{n}(request):\n    return respond(request, status={n})\n\n" for n in range(100))
LOG = "".join(f"2026-01-02T03:04:05Z INFO worker-{n % 7} served /items/{n} in {n % 90} ms\n" for n in range(1000))


def make_project(folder: Path) -> Path:
    (folder / ".git").mkdir(parents=True)
    (folder / ".gitignore").write_text("*.log\n*.pyc\nbuild/\nnode_modules/\n")
    for number in range(FILES):
        path = folder / f"src/package_{number // 400}/part_{number // 20}/module_{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(SOURCE + ("def retry_later():\n" if number % 500 == 0 else ""))
    with (folder / "server.log").open("w") as log:
        for number in range(LOG_MEGABYTES * 2**20 // len(LOG)):
            log.write(LOG + ("ERROR Connection Reset by peer\n" if number % 100 == 0 else ""))
    return folder


def measure(rig: Rig) -> Iterator[Figure]:
    if not (ripgrep := shutil.which("rg")):
        raise Broken("ripgrep is not installed")
    project = make_project(rig.scratch / "searched")
    # The driver calls no public API, so each commit is measured with its own.
    env = rig.env(rig.home()) | {"PYTHONPATH": str(rig.checkout), "PATH": os.environ["PATH"]}
    in_log = {"pattern": "connection reset", "path": "server.log", "ignoreCase": True}
    for where, arguments, flags in (
        (f"in {FILES:,} files", {"pattern": r"def retry_\w+"}, [r"def retry_\w+", "."]),
        (f"in a {LOG_MEGABYTES} MB log, case-blind", in_log, ["-i", "connection reset", "server.log"]),
    ):
        samples, found = defaultdict(list), set()
        for contender in rig.interleaved([TIERDOWN, "ripgrep"], quick=True):
            if contender == TIERDOWN:
                driver = (rig.python, "-m", "benchmarks.overhead.drivers.grep", json.dumps(arguments))
                cpu_ms, _, output = rig.process(*driver, env=env, cwd=project)[1].partition("\n")
            else:
                cpu_ms, output = rig.process(ripgrep, "-Hn", *flags, env=env, cwd=project)
            samples[contender].append(float(cpu_ms))
            found.add(frozenset(line.removeprefix("./").replace(" ", "") for line in output.splitlines()))
        if len(found) != 1:
            raise Broken(f"grep {where} did not find the lines that ripgrep finds")
        yield Figure(f"CPU of `grep` {where}", "ms", *split(samples), must=2, aim=None)
