"""Measures tierdown's overhead beside its peers'. Exits 1 if a "must reach" is missed, 2 if a measurement broke."""

import argparse
import compileall
import contextlib
import os
import resource
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from benchmarks.overhead import earlier, environments, report
from benchmarks.overhead.rig import Broken, rig_in
from benchmarks.overhead.rows import (
    agent_files,
    commands,
    crowd,
    grep,
    guard,
    host_children,
    ledger,
    pi,
    python_peers,
    turns,
)
from tests.support import ROOT

MEASUREMENTS = (commands, agent_files, python_peers, pi, crowd, turns, ledger, host_children, grep, guard)
ROWS = [row for measurement in MEASUREMENTS for row in measurement.ROWS]
SIZES = {
    "children": (64, "children at once, beside the peers"),
    "crowd": (1000, "children at once, alone; compared with a tenth as many"),
    "turns": (100, "turns of a long conversation; compared with a tenth as many"),
    "stored": (100_000, "runs in the full ledger"),
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all of: {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, default=3, help="processes of each contender (3)")
    for name, (default, meaning) in SIZES.items():
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help=f"{meaning} ({default:,})")
    parser.add_argument("--peer", action="append", metavar="NAME", help="compare with this peer alone; repeats")
    parser.add_argument("--against", metavar="COMMIT", help="also measure tierdown as it was at this commit")
    parser.add_argument("--profile", type=Path, metavar="FOLDER", help="put cProfile files of tierdown's batches there")
    parser.add_argument("--write", action="store_true", help=f"put a full run's results in {report.PAGE.name}")
    options = parser.parse_args()
    peers = list(environments.versions())
    for kind, given, known in (("row", options.rows, ROWS), ("peer", options.peer or (), peers)):
        for name in set(given) - set(known):
            parser.error(f"there is no {kind} {name}; choose from {', '.join(known)}")
    if min(options.rounds, options.children, options.stored, options.crowd // 10, options.turns // 20) < 1:
        parser.error("--crowd must be 10 or more, --turns 20 or more, and the other numbers 1 or more")
    resized = any(getattr(options, name) != default for name, (default, _) in SIZES.items())
    if options.write and (options.rows or options.peer or options.profile or resized):
        parser.error("--write publishes only a full run: every row and peer, at the default sizes, with no profile")
    options.rows = options.rows or ROWS
    if options.profile:
        options.profile = options.profile.resolve()
        options.profile.mkdir(parents=True, exist_ok=True)
    return options


def prepare() -> None:
    # The peers' environments are compiled as they are installed.
    for folder in (ROOT / "src", ROOT / "benchmarks", sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)
    # A child in flight holds a connection, and the usual soft limit is 1,024 descriptors or less.
    soft, _ = limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_240), limits[1]))


def main() -> int:
    options, load = parse(), os.getloadavg()[0]
    prepare()
    figures, broken = [], False
    with tempfile.TemporaryDirectory(prefix="tierdown-bench-") as scratch, rig_in(Path(scratch), options) as rig:
        for measurement in MEASUREMENTS:
            if not (rows := ", ".join(filter(rig.wants, measurement.ROWS))):
                continue
            started = time.monotonic()
            try:
                is_compared = options.against and rig.wants(*set(measurement.ROWS) & set(earlier.ROWS))
                figures.extend(earlier.measure_beside(measurement, rig) if is_compared else measurement.measure(rig))
                print(f"{rows}: {time.monotonic() - started:.0f} s", file=sys.stderr)
            except (Broken, subprocess.SubprocessError) as error:
                broken = True
                print(f"{rows}: NOT MEASURED: {error}", file=sys.stderr)
    conditions = report.conditions(options.rounds, load)
    print(report.tables(figures, rig.unstreamed), conditions, sep="\n\n")
    if broken:
        print("Some rows were not measured" + ", so nothing was written" * options.write + ".", file=sys.stderr)
        return 2
    if options.write:
        report.publish(f"{report.summary(figures, rig.unstreamed)}\n\n{conditions}")
    return 0 if all(figure.passes for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
