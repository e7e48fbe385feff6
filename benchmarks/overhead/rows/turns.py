"""CPU a turn in a long conversation against a short one's, less what a bare client pays to resend the history."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.overhead.figures import Figure
from benchmarks.overhead.rig import TIERDOWN, Rig

ROWS = ("more-turns",)
_SHORT_ONES = 5


def measure(rig: Rig) -> Iterator[Figure]:
    long, short = rig.options.turns, rig.options.turns // 10
    cpu = defaultdict(list)
    for name in rig.interleaved([TIERDOWN, "bare"]):
        batches = [rig.batch(turns=turns) for turns in (2, *[short] * _SHORT_ONES, long)]
        for outcome in rig.drive(name, batches)[1:]:
            cpu[name, outcome.batch.turns].append(outcome.cpu_ms_a_child / outcome.batch.turns)
    resending = max(0, statistics.median(cpu["bare", long]) - statistics.median(cpu["bare", short]))
    ours = [value - resending for value in cpu[TIERDOWN, long]]
    title = f"CPU a turn over {long} turns, less resending the history"
    yield Figure(title, "ms", ours, {f"{short} turns": cpu[TIERDOWN, short]}, 1.5, 1)
