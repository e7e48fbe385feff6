"""The Pi extension beside the Pi peers, each in a real Pi that can reach only the server."""

from collections import defaultdict
from collections.abc import Iterator

from benchmarks.overhead import environments
from benchmarks.overhead.figures import Figure, split
from benchmarks.overhead.pi_host import pi_with
from benchmarks.overhead.rig import TIERDOWN, WARM_LAUNCHES, Broken, Rig
from tests.sealed import Sealed

ROWS = ("pi-cpu", "pi-warm")


def measure(rig: Rig) -> Iterator[Figure]:
    size, cpu, warm = rig.options.children, defaultdict(list), defaultdict(list)
    with Sealed(rig.port) as sealed:
        if not sealed.isolated:
            raise Broken("the Pi peers run only in a network namespace, and `unshare --net` does not work here")
        for name in rig.interleaved([TIERDOWN, *rig.peers(environments.PI_PEERS)]):
            with pi_with(name, rig, sealed) as pi:
                singles = [pi.launch(rig.batch()) for _ in range(1 + WARM_LAUNCHES)]
                warm[name] += [outcome.launch_ms for outcome in singles[1:]]
                if rig.wants("pi-cpu"):
                    cpu[name].append(pi.launch(rig.batch(size)).cpu_ms_a_child)
    if rig.wants("pi-cpu"):
        yield Figure(f"CPU a child inside Pi, {size} at once, every process counted", "ms", *split(cpu), 1.2, 1)
    if rig.wants("pi-warm"):
        yield Figure("Warm launch inside Pi to the first request", "ms", *split(warm), 1, 0.5)
