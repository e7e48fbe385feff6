"""A figure, its targets and its verdicts."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Samples = Sequence[float]


class Figure(NamedTuple):
    """Less is better. `must` and `aim` are multiples of the best of `others` or, if there are none, in `unit`."""

    title: str
    unit: str
    ours: Samples
    others: Mapping[str, Samples]
    must: float
    aim: float | None
    failure: str = ""  # what makes it a miss whatever the numbers are
    earlier: Samples = ()  # `ours`, at the commit that --against names
    most_growth: float = 1.15

    @property
    def best(self) -> str | None:
        return min(self.others, key=lambda name: statistics.median(self.others[name]), default=None)

    @property
    def value(self) -> float:
        return statistics.median(self.ours) / (statistics.median(self.others[self.best]) if self.best else 1)

    def meets(self, target: float) -> bool:
        return not self.failure and self.value <= target

    @property
    def growth(self) -> float | None:
        return statistics.median(self.ours) / statistics.median(self.earlier) if self.earlier else None

    @property
    def passes(self) -> bool:
        return self.meets(self.must) and (self.growth or 0) <= self.most_growth


def split(samples: Mapping[str, Samples], ours: str = "tierdown") -> tuple[Samples, dict[str, Samples]]:
    return samples[ours], {name: values for name, values in samples.items() if name != ours}
