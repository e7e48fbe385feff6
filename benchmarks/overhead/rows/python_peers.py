"""The native engine beside the Python peers. One process gives warm launches, and then many at once."""

import time
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.overhead import environments
from benchmarks.overhead.figures import Figure, split
from benchmarks.overhead.rig import TIERDOWN, WARM_LAUNCHES, Rig

ROWS = ("cpu", "warm", "memory", "cold")
COLD_STARTS = 3  # a round: one start varies by more than the contenders differ


def measure(rig: Rig) -> Iterator[Figure]:
    peers, size = rig.peers(environments.PYTHON_PEERS), rig.options.children
    cpu, warm, memory = (defaultdict(list) for _ in range(3))
    for peer in peers:
        environments.python_of(peer)  # installed before any clock starts
    for name in rig.interleaved([TIERDOWN, *peers]) if rig.wants("cpu", "warm", "memory") else ():
        singles = [rig.batch() for _ in range(1 + WARM_LAUNCHES)]
        many = [rig.batch(size)] if rig.wants("cpu", "memory") else []
        outcomes = rig.drive(name, singles + many)
        warm[name] += [outcome.launch_ms for outcome in outcomes[1 : len(singles)]]
        cpu[name].append(outcomes[-1].cpu_ms_a_child)
        memory[name].append(outcomes[-1].peak_mib)
    if rig.wants("cpu"):
        yield Figure(f"CPU a child, {size} at once", "ms", *split(cpu), 1, 0.25)
    if rig.wants("warm"):
        yield Figure("Warm launch to the first request", "ms", *split(warm), 1, 0.5)
    if rig.wants("memory"):
        yield Figure(f"Peak memory, {size} at once", "MiB", *split(memory), 1.2, 0.5)
    if rig.wants("cold"):
        yield Figure("Cold `run` to the first request", "ms", *split(_cold(rig, peers)), 1, 0.5)


def _cold(rig: Rig, peers: list[str]) -> dict[str, list[float]]:
    cold, home = defaultdict(list), rig.home()
    rig.run_command(home)  # as for a user, the ledger exists
    for _ in range(COLD_STARTS):
        for name in rig.interleaved([TIERDOWN, *peers]):
            started = time.time()
            outcome = rig.run_command(home) if name == TIERDOWN else rig.drive(name, [rig.batch()])[0]
            cold[name].append((outcome.first_request_at - started) * 1000)
    return cold
