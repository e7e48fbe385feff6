"""The native engine beside the Python peers. One process gives a cold launch, warm ones, and then many at once."""

import time
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.overhead import environments
from benchmarks.overhead.figures import Figure, split
from benchmarks.overhead.rig import TIERDOWN, WARM_LAUNCHES, Rig

ROWS = ("cpu", "warm", "memory", "cold")


def measure(rig: Rig) -> Iterator[Figure]:
    peers, size = rig.peers(environments.PYTHON_PEERS), rig.options.children
    cpu, warm, memory, cold = (defaultdict(list) for _ in ROWS)
    for peer in peers:
        environments.python_of(peer)  # installed before any clock starts
    home = rig.home()
    if rig.wants("cold"):
        rig.run_command(home)  # as for a user, the ledger exists
    for name in rig.interleaved([TIERDOWN, *peers]):
        if name == TIERDOWN and rig.wants("cold"):
            cold[name].append(rig.run_command(home).launch_ms)
            if not rig.wants("cpu", "warm", "memory"):
                continue
        singles = [rig.batch() for _ in range(1 + WARM_LAUNCHES * rig.wants("cpu", "warm", "memory"))]
        many = [rig.batch(size)] if rig.wants("cpu", "memory") else []
        started = time.time()
        outcomes = rig.drive(name, singles + many)
        if name != TIERDOWN:
            cold[name].append((outcomes[0].first_request_at - started) * 1000)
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
        yield Figure("Cold `run` to the first request", "ms", *split(cold), 1, 0.5)
