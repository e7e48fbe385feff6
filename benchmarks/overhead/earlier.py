"""Measures this tierdown and an earlier commit's by turns, a round at a time, so that drift falls on both alike."""

import argparse
import functools
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from benchmarks.overhead import environments
from benchmarks.overhead.figures import Figure
from benchmarks.overhead.rig import Rig, rig_in

ROWS = (  # those that the first release can run
    *("route", "hooks", "agent-files", "cpu", "warm", "memory", "cold"),
    *("pi-cpu", "pi-warm", "crowd", "more-children", "more-turns", "ledger"),
)


def measure_beside(measurement: ModuleType, rig: Rig) -> Iterator[Figure]:
    options = rig.options
    ours, theirs = Path(sys.executable), environments.python_at(options.against)
    rows = {ours: options.rows, theirs: [row for row in options.rows if row in ROWS]}
    rounds = defaultdict(lambda: defaultdict(list))
    for number in range(options.rounds):
        for python in (theirs, ours) if number % 2 else (ours, theirs):
            once = argparse.Namespace(**vars(options) | {"rounds": 1, "rows": rows[python]})
            with tempfile.TemporaryDirectory(prefix="tierdown-bench-") as new, rig_in(Path(new), once, python) as fresh:
                for figure in measurement.measure(fresh):
                    rounds[python][figure.title].append(figure)
                rig.unstreamed |= fresh.unstreamed
    for title, figures in rounds[ours].items():
        earlier = [sample for figure in rounds[theirs][title] for sample in figure.ours]
        yield functools.reduce(Figure.plus, figures)._replace(earlier=earlier)
