"""A crowd of children at once: its memory, and its CPU a child against that of a tenth as many."""

import math
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.overhead.figures import Figure
from benchmarks.overhead.rig import TIERDOWN, Rig

ROWS = ("crowd", "more-children")


def measure(rig: Rig) -> Iterator[Figure]:
    many, few = rig.options.crowd, rig.options.crowd // 10
    outcomes = defaultdict(list)
    # A crowd is slow to run and is itself an average, so it runs once in three rounds, between two of the others.
    sizes = [few, many, few] if rig.wants("more-children") else [many]
    for size in sizes * math.ceil(rig.options.rounds / 3):
        outcomes[size].append(rig.drive(TIERDOWN, [rig.batch(), rig.batch(size)], may_lose=size == many)[-1])
        rig.give_way()
    lost = sum(many - outcome.answered for outcome in outcomes[many])
    failure = f"{lost} children lost" if lost else ""
    if rig.wants("crowd"):
        peaks = [outcome.peak_mib for outcome in outcomes[many]]
        yield Figure(f"Peak memory, {many:,} at once with none lost", "MiB", peaks, {}, 400, 150, failure)
    if rig.wants("more-children"):
        ours, floor = ([outcome.cpu_ms_a_child for outcome in outcomes[size]] for size in (many, few))
        yield Figure(f"CPU a child, {many:,} at once", "ms", ours, {f"{few:,} at once": floor}, 1.5, 1, failure)
