"""What a run adds to a report, and the sums of many."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from tierdown.ledger.records import Attempt, Run, timestamp
from tierdown.types import Json


class Line(NamedTuple):
    """One run in a report. `cost` and `saving` are the run's own."""

    run: Run
    first: Attempt  # a model that the account turned out to lack made no attempt
    day: str  # local
    cost: float | None
    saving: float | None
    passed: bool | None  # the first attempt's verdict; None where a fault, a limit or a cancel left it without one
    climbs: int
    climb_cost: float  # of the attempts that were climbed from

    @classmethod
    def of(cls, run: Run) -> "Line":
        first = next((attempt for attempt in run.attempts if attempt.failure != "unavailable"), run.attempts[-1])
        wanting = [attempt for attempt in run.attempts[:-1] if attempt.failure != "unavailable"]
        was_judged = first.status == "completed" or first.failure not in (None, "unavailable")
        return cls(
            run=run,
            first=first,
            day=date.fromtimestamp(run.created_at).isoformat(),
            cost=run.cost,
            saving=run.saving,
            passed=first.status == "completed" if was_judged else None,
            climbs=len(wanting),
            climb_cost=sum(each.cost or 0 for each in wanting),
        )

    def to_json(self) -> Json:
        run, decision = self.run, self.first.decision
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
            **run.usage.to_json(),
            "cost": self.cost,
            "cost_at_parent": run.cost_at_parent,
            "saving": self.saving,
            "task": run.task,
        }


@dataclass
class Tally:
    """The sums of many runs. A sum is None until a run with a price joins it."""

    runs: int = 0
    cost: float | None = None
    runs_without_cost: int = 0
    saving: float | None = None
    runs_without_saving: int = 0
    first_attempts_judged: int = 0
    first_attempts_passed: int = 0
    climbs: int = 0
    runs_that_climbed: int = 0

    def add(self, line: Line) -> None:
        self.runs += 1
        if line.cost is None:
            self.runs_without_cost += 1
        else:
            self.cost = (self.cost or 0.0) + line.cost
        if line.saving is None:
            self.runs_without_saving += 1
        else:
            self.saving = (self.saving or 0.0) + line.saving
        self.first_attempts_judged += line.passed is not None
        self.first_attempts_passed += line.passed is True
        self.climbs += line.climbs
        self.runs_that_climbed += line.climbs > 0

    @property
    def first_attempt_pass_rate(self) -> float | None:
        return self.first_attempts_passed / self.first_attempts_judged if self.first_attempts_judged else None

    def to_json(self) -> Json:
        return {**vars(self), "first_attempt_pass_rate": self.first_attempt_pass_rate}
