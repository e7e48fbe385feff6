"""What every driver does alike: run the batches that it is given, and time the subagent tool from entry to return."""

import contextlib
import json
import os
import resource
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TypeVar

from benchmarks.overhead import work

T = TypeVar("T")
BASE_URL = os.environ["BENCH_BASE_URL"]


class Stopwatch:
    """Runs from a batch's first launch to its last result, so the parent's own turns are not counted."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.launched_at = self._cpu_at_launch = self.cpu = 0.0
        self.results: list[str] = []

    async def time(self, launch: Callable[[], Awaitable[T]]) -> T:
        if not self.launched_at:
            self._cpu_at_launch, self.launched_at = _cpu(), time.time()
        result = await launch()
        self.cpu = _cpu() - self._cpu_at_launch
        self.results.append(str(result))
        return result


STOPWATCH = Stopwatch()


async def read(path: str) -> str:
    """Show a text file."""
    return Path(path).read_text()


async def drive(delegate: Callable[[list[str]], Awaitable[object]]) -> None:
    """`delegate` runs its tasks at once, each through `STOPWATCH.time`. A line of JSON is printed for each batch."""
    batches = [work.Batch(*fields) for fields in json.loads(sys.argv[1])]
    for batch in batches:
        STOPWATCH.reset()
        with _profiled(os.environ.get("BENCH_PROFILE") if batch is batches[-1] else None):
            await delegate(batch.tasks())
        wrong = [result for result in STOPWATCH.results if work.CONTENT not in result]
        measured = {"launched_at": STOPWATCH.launched_at, "cpu": STOPWATCH.cpu, "peak_mib": _peak_mib()}
        print(json.dumps({**measured, "answered": batch.answered_in(STOPWATCH.results), "results": wrong[:2]}))


@contextlib.contextmanager
def _profiled(path: str | None) -> Iterator[None]:
    if path is None:
        yield
        return
    import cProfile

    with cProfile.Profile() as profile:
        yield
    profile.dump_stats(path)


def _cpu() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _peak_mib() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # Linux's ru_maxrss starts at that of the process that started this one.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
