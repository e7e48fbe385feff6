"""What a run adds to a report, and the sums of many."""

from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from tierdown.base.spend import Spend
from tierdown.base.tokens import Usage
from tierdown.base.types import Json
from tierdown.ledger.records import Attempt, Run, timestamp
from tierdown.ledger.wording import basis_of_sum

_NOT_IN_JSON = ("spend", "best_saving", "runs_without_best_saving", "runs_with_measured_basis")


class Line(NamedTuple):
    """One run in a report, with its figures worked out once."""

    run: Run
    project: str
    first: Attempt
    day: str  # local
    usage: Usage
    cost: float | None
    saving: float | None
    saving_measured: float | None
    best_saving: float | None
    passed: bool | None  # the first attempt's verdict; None where a fault, a limit or a cancel left it without one
    climbs: int
    climb_cost: float  # of the attempts that were climbed from

    @classmethod
    def of(cls, run: Run) -> "Line":
        first = run.first_attempt
        climbed_from = run.climbed_from
        was_judged = first.status == "completed" or first.failure not in (None, "unavailable")
        return cls(
            run=run,
            project=run.project or run.workspace,
            first=first,
            day=date.fromtimestamp(run.created_at).isoformat(),
            usage=run.usage,
            cost=run.cost,
            saving=run.saving,
            saving_measured=run.saving_measured,
            best_saving=run.best_saving,
            passed=first.status == "completed" if was_judged else None,
            climbs=len(climbed_from),
            climb_cost=sum(each.cost or 0 for each in climbed_from),
        )

    def to_json(self) -> Json:
        run = self.run
        decision = self.first.decision
        return {
            "id": run.id,
            "created_at": timestamp(run.created_at),
            "day": self.day,
            "status": run.status,
            "agent": decision.agent,
            "parent": decision.parent and decision.parent.model,
            "model": decision.model,
            "thinking": decision.thinking,
            "last_model": run.decision.model,
            "first_attempt": {True: "passed", False: "failed", None: None}[self.passed],
            "climbs": self.climbs,
            **self.usage.to_json(),
            "cost": self.cost,
            "cost_at_parent": run.cost_at_parent,
            "saving": self.saving,
            "task": run.task,
            "saving_measured": self.saving_measured,
            "verified": run.verified,
            "workspace": run.workspace,
            "project": self.project,
            "batch": run.batch,
            "step": run.step,
            "tags": run.tags,
        }


@dataclass
class Tally:
    """The sums of many runs. A sum of dollars is None until a run that has one joins it."""

    runs: int = 0
    spend: Spend = field(default_factory=Spend)
    saving_measured: float | None = None
    runs_without_saving_measured: int = 0
    saving: float | None = None
    runs_without_saving: int = 0
    best_saving: float | None = None  # each run's measured saving, else its estimate
    runs_without_best_saving: int = 0
    runs_with_measured_basis: int = 0  # of `best_saving`
    runs_checked: int = 0
    runs_verified: int = 0
    runs_verified_at_first_attempt: int = 0
    first_attempts_judged: int = 0
    first_attempts_passed: int = 0
    climbs: int = 0
    runs_that_climbed: int = 0

    def add(self, line: Line) -> None:
        self.runs += 1
        self.spend = self.spend.plus(Spend.of(line.usage, line.cost))
        self.saving_measured = plus(self.saving_measured, line.saving_measured)
        self.runs_without_saving_measured += line.saving_measured is None
        self.saving = plus(self.saving, line.saving)
        self.runs_without_saving += line.saving is None
        self.best_saving = plus(self.best_saving, line.best_saving)
        self.runs_without_best_saving += line.best_saving is None
        self.runs_with_measured_basis += line.run.best_saving_is_measured
        self.runs_checked += line.run.verified is not None
        self.runs_verified += line.run.verified is True
        self.runs_verified_at_first_attempt += line.run.verified is True and not line.climbs
        self.first_attempts_judged += line.passed is not None
        self.first_attempts_passed += line.passed is True
        self.climbs += line.climbs
        self.runs_that_climbed += line.climbs > 0

    def include(self, other: "Tally") -> None:
        """Add all the runs of another tally."""
        self.spend = self.spend.plus(other.spend)
        for name, value in vars(other).items():
            if name != "spend":
                setattr(self, name, plus(getattr(self, name), value))

    @property
    def cost(self) -> float | None:
        return self.spend.cost

    @property
    def runs_without_cost(self) -> int:
        return self.spend.unpriced

    @property
    def prompt_tokens(self) -> int:
        return self.spend.usage.prompt

    @property
    def saving_basis(self) -> str:
        """What `best_saving` rests on, in a few words."""
        return basis_of_sum(self.runs_with_measured_basis, self.runs - self.runs_without_best_saving)

    @property
    def runs_unchecked(self) -> int:
        return self.runs - self.runs_checked

    @property
    def checked_pass_rate(self) -> float | None:
        return _share(self.runs_verified, self.runs_checked)

    @property
    def checked_first_attempt_pass_rate(self) -> float | None:
        return _share(self.runs_verified_at_first_attempt, self.runs_checked)

    @property
    def cache_read_share(self) -> float | None:
        return _share(self.spend.usage.cache_read, self.prompt_tokens)

    def to_json(self) -> Json:
        return {
            **{name: value for name, value in vars(self).items() if name not in _NOT_IN_JSON},
            "cost": self.cost,
            "runs_without_cost": self.runs_without_cost,
            "prompt_tokens": self.prompt_tokens,
            "cache_read": self.spend.usage.cache_read,
            "runs_unchecked": self.runs_unchecked,
            "checked_pass_rate": self.checked_pass_rate,
            "checked_first_attempt_pass_rate": self.checked_first_attempt_pass_rate,
            "first_attempt_pass_rate": _share(self.first_attempts_passed, self.first_attempts_judged),
            "cache_read_share": self.cache_read_share,
        }


def plus(one: float | None, other: float | None) -> float | None:
    """The sum of those that are known."""
    return other if one is None else one + (other or 0)


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
