"""A run's limits, and the count of what it and its whole session have used against them."""

import fcntl
import os
import struct
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Self

from tierdown.base.spend import Spend
from tierdown.base.terminal import counted
from tierdown.base.tokens import Usage
from tierdown.config.launch.options import LaunchOptions
from tierdown.config.settings import CALLER, Settings
from tierdown.decide.models.pricing import is_priced
from tierdown.errors import Refused
from tierdown.ledger.cost import dollars
from tierdown.ledger.job import Job, Limits
from tierdown.ledger.records import Ending, Run

_WARN_AT = 0.8
_SPENDING = struct.Struct("qd")  # tokens, dollars


class LimitReached(Exception):
    def __init__(self, setting: str, what: str) -> None:
        self._setting = setting
        self._what = what

    def ending(self, text: str = "") -> Ending:
        return Ending("limit", text, f"{self._what} ({self._setting}).", self._setting)


@dataclass
class Budget:
    """What the runs of a batch or of a parent's session may use together, and have used.

    A background run has a process of its own. So from the first of those, the counts go through a file with no name,
    which each such process inherits. Each appends what a call used, and adds up the file before its next call.
    """

    launches: int | None = None
    tokens: int | None = None
    cost: float | None = None
    launched: int = 0
    used: int = 0
    spent: float = 0.0
    unavailable: set[str] = field(default_factory=set)  # models that a provider has said this account lacks
    _shared: IO[bytes] | None = None
    _counted_bytes: int = 0  # of the shared file

    @classmethod
    def joining(cls, descriptor: int, tokens: int | None, cost: float | None) -> Self:
        """In another process, the budget whose `share` gave `descriptor`. The launcher has counted the launch."""
        os.set_inheritable(descriptor, False)
        return cls(tokens=tokens, cost=cost, _shared=os.fdopen(descriptor, "ab"))

    def share(self) -> int:
        """A file descriptor for another process to inherit."""
        if self._shared is None:
            self._shared = tempfile.TemporaryFile()  # noqa: SIM115
            fcntl.fcntl(self._shared, fcntl.F_SETFL, os.O_APPEND)
            self._counted_bytes = os.write(self._shared.fileno(), _SPENDING.pack(self.used, self.spent))
        return self._shared.fileno()

    def count_launch(self) -> None:
        if self.launches is not None and self.launched >= self.launches:
            raise LimitReached("budget_launches", f"The budget of {self.launches} launches is used up")
        self.launched += 1

    def count_earlier(self, runs: Iterable[Run]) -> None:
        """Count what a batch's runs used before it was resumed. One that never started used no launch."""
        for run in runs:
            self.launched += run.started_at is not None
            self.add(run.usage.total, run.spend.known)

    def add(self, tokens: int, cost: float) -> None:
        if self._shared:
            with suppress(OSError):  # on a full disk, it still counts here
                os.write(self._shared.fileno(), _SPENDING.pack(tokens, cost))
                self._count_shared()
                return
        self.used += tokens
        self.spent += cost

    def check(self) -> None:
        self._count_shared()
        if self.tokens is not None and self.used >= self.tokens:
            raise LimitReached("budget_tokens", f"The budget of {self.tokens:,} tokens is used up")
        if self.cost is not None and self.spent >= self.cost:
            raise LimitReached("budget_cost", f"The budget of {dollars(self.cost)} is used up")

    def _count_shared(self) -> None:
        while self._shared and (record := os.pread(self._shared.fileno(), _SPENDING.size, self._counted_bytes)):
            if len(record) < _SPENDING.size:  # it is being written
                return
            tokens, cost = _SPENDING.unpack(record)
            self.used += tokens
            self.spent += cost
            self._counted_bytes += _SPENDING.size


@dataclass
class Meter:
    """One run since its launch or its last resume, over all attempts."""

    limits: Limits
    budget: Budget
    spent_today: Callable[[], float]
    turns: int = 0
    spend: Spend = field(default_factory=Spend)

    def add(self, usage: Usage, cost: float | None, turns: int) -> None:
        self.turns += turns
        self.spend = self.spend.plus(Spend.of(usage, cost))
        self.budget.add(usage.total, cost or 0.0)

    def check(self) -> None:
        """Called before each model call, so cost overshoots by one call at most."""
        if self.turns >= self.limits.turns:
            raise LimitReached("max_turns", f"Reached the limit of {counted(self.limits.turns, 'turn')}")
        if self.limits.cost is not None and self.spend.known >= self.limits.cost:
            raise LimitReached("max_cost", f"Reached the limit of {dollars(self.limits.cost)}")
        self.budget.check()
        if (daily := self.limits.daily_cost) is not None and self.spent_today() >= daily:
            raise LimitReached("budget_daily_cost", f"Today's budget of {dollars(daily)} is used up")

    @property
    def is_last_turn(self) -> bool:
        """Not under a limit of two, which is the least that one look and an answer take."""
        return self.turns == self.limits.turns - 1 > 1

    def daily_warning(self) -> str | None:
        if (daily := self.limits.daily_cost) is None or self.spent_today() < _WARN_AT * daily:
            return None
        return f"Over {_WARN_AT:.0%} of today's budget of {dollars(daily)} is spent (budget_daily_cost)."


def with_limits(job: Job, options: LaunchOptions, settings: Settings) -> Job:
    """The request's limits over the job's, and what it means for them that a model has no price."""
    limits = Limits(
        turns=options.max_turns or job.limits.turns,
        seconds=options.max_time or job.limits.seconds,
        cost=options.max_cost or job.limits.cost,
        daily_cost=settings.budget_daily_cost,
    )
    refs = (*job.decision.models, *([job.review.decision.model] if job.review else ()))
    unpriced = next((ref for ref in refs if not is_priced(job.models[ref])), None)
    if unpriced and options.max_cost:
        raise _no_price("--max-cost", unpriced, instead="--max-turns or --max-time")
    if unpriced and settings.sources["budget_cost"] == CALLER:
        raise _no_price("--budget-cost", unpriced, instead="--budget-tokens")
    caps = {"max_cost": limits.cost, "budget_cost": settings.budget_cost, "budget_daily_cost": limits.daily_cost}
    unheld = [name for name, value in caps.items() if value]
    warnings = [f"{' and '.join(unheld)} cannot hold on {unpriced}, which has no price."] if unpriced and unheld else []
    return job._replace(limits=limits, warnings=(*job.warnings, *warnings))


def _no_price(flag: str, model: str, *, instead: str) -> Refused:
    fix = f"Use {instead}, or give the model a `cost` in models.json."
    return Refused("no_price", f"{flag} cannot hold, since {model} has no price. {fix}")
