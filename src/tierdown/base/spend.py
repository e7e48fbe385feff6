"""The one way that tokens and dollars are added up. What has no price is counted, and never taken to be free."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from tierdown.base.tokens import Usage
from tierdown.base.types import Json


class Spend(NamedTuple):
    """The sum of some parts, which may be calls, attempts or runs."""

    usage: Usage = Usage()
    known: float = 0.0  # US dollars, for the parts that have a price
    parts: int = 0
    unpriced: int = 0
    estimated: int = 0  # the parts whose price is that of an earlier release

    @classmethod
    def of(cls, usage: Usage, cost: float | None, parts: int = 1) -> "Spend":
        return cls(usage, cost or 0.0, parts, unpriced=parts if cost is None else 0)

    @classmethod
    def total(cls, spends: Iterable["Spend"]) -> "Spend":
        first, *others = list(spends) or [cls()]
        return reduce(cls.plus, others, first)

    def plus(self, other: "Spend") -> "Spend":
        return Spend(
            usage=self.usage + other.usage,
            known=self.known + other.known,
            parts=self.parts + other.parts,
            unpriced=self.unpriced + other.unpriced,
            estimated=self.estimated + other.estimated,
        )

    def calls_json(self) -> Json:
        """For a sum of model calls. No calls cost nothing."""
        return {
            "calls": self.parts,
            **self.usage.to_json(),
            "calls_without_price": self.unpriced,
            "calls_with_estimated_price": self.estimated,
            "cost": self.cost if self.parts else 0.0,
        }

    @property
    def cost(self) -> float | None:
        """What the parts with a price cost. None if no part has one."""
        return self.known if self.parts > self.unpriced else None

    @property
    def whole_cost(self) -> float | None:
        """What all the parts cost. None if any has no price."""
        return None if self.unpriced else self.known
