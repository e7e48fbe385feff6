"""Measures this tierdown and an earlier commit's by turns, so that drift in the machine falls on both alike.

Each runs the same measurement in a thread of its own. Only one runs at a time, and it gives way after each sample.
"""

import argparse
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import ModuleType

from benchmarks.overhead import environments
from benchmarks.overhead.figures import Figure
from benchmarks.overhead.rig import Rig, rig_in

ROWS = (  # those that the last release can run
    *("route", "measured", "hooks", "agent-files", "cpu", "warm", "memory", "cold"),
    *("pi-cpu", "pi-warm", "crowd", "more-children", "more-turns", "ledger", "report", "grep"),
)


def by_turns(measurement: ModuleType, rigs: tuple[Rig, Rig]) -> list[list[Figure]]:
    turns, ended = (threading.Semaphore(1), threading.Semaphore(0)), threading.Event()

    def give_way(side: int) -> None:
        if not ended.is_set():
            turns[1 - side].release()
            turns[side].acquire()

    def measure(side: int) -> list[Figure]:
        turns[side].acquire()
        rigs[side].give_way = partial(give_way, side)
        try:
            return list(measurement.measure(rigs[side]))
        finally:
            ended.set()
            turns[1 - side].release()

    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(measure, (0, 1)))


def measure_beside(measurement: ModuleType, rig: Rig) -> list[Figure]:
    options = argparse.Namespace(**vars(rig.options) | {"rows": [row for row in rig.options.rows if row in ROWS]})
    python = environments.python_at(options.against)
    with tempfile.TemporaryDirectory(prefix="tierdown-bench-") as folder, rig_in(Path(folder), options, python) as old:
        ours, theirs = by_turns(measurement, (rig, old))
    earlier = {figure.title: figure.ours for figure in theirs}
    return [figure._replace(earlier=earlier.get(figure.title, ())) for figure in ours]
