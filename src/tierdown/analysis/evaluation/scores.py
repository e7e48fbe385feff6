"""Compares the policies, on the tasks that every one of them got to finish."""

import math
import random
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

from tierdown.base.types import Json
from tierdown.ledger.records import Attempt, Run

Policy = Literal["parent", "stepped_down", "climbing", "lead"]
POLICIES: tuple[Policy, ...] = ("parent", "stepped_down", "climbing")  # those of every comparison
Outcome = Literal["passed", "failed", "fault", "cut_off"]
Stop = Literal["budget", "faults", "interrupt", "error", "too_hard"]
Interval = tuple[float, float | None]  # None where there is no upper bound

# A model's failings, unlike its provider's faults or the whole eval's budget.
_CHILDS_OWN = ("max_turns", "max_time", "max_cost", "truncated", "refusal", "empty", "question", "unverified")

CONFIDENCE = 0.95
RESAMPLES = 2000
FEWEST_FOR_BOOTSTRAP = 5  # resampling fewer tasks gives an interval that is far too narrow


def outcome_of(run: Run) -> Outcome:
    """A pass that is in doubt ends its run as `unverified`, and so counts as a failure."""
    if run.status == "completed":
        return "passed"
    if run.status == "cancelled" or str(run.error_code).startswith("budget_"):
        return "cut_off"
    was_judged = run.attempts[-1].failure not in (None, "unavailable")
    return "failed" if was_judged or run.error_code in _CHILDS_OWN else "fault"


class Trial(NamedTuple):
    """One task under one policy."""

    line: int
    policy: Policy
    run: Run

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.run)

    @property
    def climbs(self) -> int:
        return len(self.run.climbed_from)

    def to_json(self) -> Json:
        run = self.run
        return {
            "line": self.line,
            "policy": self.policy,
            "outcome": self.outcome,
            "cost": run.cost,
            "usage": run.usage.to_json(),
            "attempts": [_attempt_json(each) for each in run.attempts],
            "text": run.text,
            "error": run.error,
        }


def _attempt_json(attempt: Attempt) -> Json:
    started = attempt.decision
    fields = {"model": started.model, "thinking": started.thinking, "failure": attempt.failure}
    if started.finisher:
        fields["finisher"] = None if attempt.at_work is started else attempt.at_work.model
    return fields


class Score(NamedTuple):
    """A cost is None unless every compared run of the policy has a price, and a ratio where nothing passed."""

    policy: Policy
    tasks: int
    passed: int
    pass_rate: float | None
    pass_rate_interval: Interval | None
    climbs: int
    cost: float | None
    cost_per_pass: float | None
    cost_per_pass_interval: Interval | None
    against_parent: float | None  # cost per passed task, over the parent policy's
    against_parent_interval: Interval | None


class EvalResults(NamedTuple):
    tasks: int
    trials: Sequence[Sequence[Trial]]  # for each task that was started, one under each of `policies`
    stopped: Stop | None
    spent_besides: float = 0.0  # on writing tasks, and on the parent's first trials of tasks that were not started
    policies: Sequence[Policy] = POLICIES

    def lines(self, outcome: Outcome) -> list[int]:
        return [task[0].line for task in self.trials if any(trial.outcome == outcome for trial in task)]

    @property
    def compared(self) -> list[Sequence[Trial]]:
        return [task for task in self.trials if all(trial.outcome in ("passed", "failed") for trial in task)]

    @property
    def counts(self) -> dict[str, int]:
        """How many tasks ended each way. A task is in just one count."""
        compared = len(self.compared)
        faulted = len(self.lines("fault"))
        cut_off = len(self.trials) - compared - faulted
        not_started = self.tasks - len(self.trials)
        return {"compared": compared, "faulted": faulted, "cut_off": cut_off, "not_started": not_started}

    @property
    def spent(self) -> float | None:
        """The cost of every trial with a price, compared or not."""
        costs = [trial.run.cost for task in self.trials for trial in task if trial.run.cost is not None]
        return sum(costs, self.spent_besides) if costs or self.spent_besides else None

    @property
    def runs_without_cost(self) -> int:
        return sum(trial.run.cost is None for task in self.trials for trial in task)

    def scores(self) -> list[Score]:
        columns = [[task[index] for task in self.compared] for index in range(len(self.policies))]
        estimates = [_costs_per_pass(trials) for trials in columns]
        return [_score(*row, estimates[0]) for row in zip(self.policies, columns, estimates, strict=True)]

    def to_json(self) -> Json:
        return {
            "tasks": {"total": self.tasks, **self.counts},
            "stopped": self.stopped,
            "spent": self.spent,
            "runs_without_cost": self.runs_without_cost,
            "intervals": {"confidence": CONFIDENCE, "pass_rate": "wilson", "cost": "percentile bootstrap over tasks"},
            "policies": [score._asdict() for score in self.scores()],
            "trials": [trial.to_json() for task in self.trials for trial in task],
        }


def wilson(passed: int, tasks: int) -> Interval:
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    middle = passed + z * z / 2
    spread = z * math.sqrt(passed * (tasks - passed) / tasks + z * z / 4)
    low, high = ((middle + side * spread) / (tasks + z * z) for side in (-1, 1))
    return low if passed else 0.0, high if passed < tasks else 1.0


def _costs_per_pass(trials: Sequence[Trial]) -> list[float]:
    """The cost per pass of the trials, then of each resample. One seed gives every policy the same resamples."""
    rows = [(cost, trial.outcome == "passed") for trial in trials if (cost := trial.run.cost) is not None]
    if not rows or len(rows) < len(trials):
        return []
    draw = random.Random(0).choices
    found = []
    for number in range(1 + RESAMPLES if len(rows) >= FEWEST_FOR_BOOTSTRAP else 1):
        costs, passes = zip(*(draw(rows, k=len(rows)) if number else rows), strict=True)
        found.append(sum(costs) / sum(passes) if any(passes) else math.inf)
    return found


def _score(policy: Policy, trials: Sequence[Trial], per_pass: list[float], parents: list[float]) -> Score:
    tasks = len(trials)
    passed = sum(trial.outcome == "passed" for trial in trials)
    pairs = zip(per_pass, parents if policy != "parent" and parents[:1] != [math.inf] else [], strict=False)
    ratios = [ours / theirs if theirs and ours < math.inf else math.inf for ours, theirs in pairs]
    cost_per_pass, cost_interval = _estimate(per_pass)
    ratio, ratio_interval = _estimate(ratios)
    return Score(
        policy=policy,
        tasks=tasks,
        passed=passed,
        pass_rate=passed / tasks if tasks else None,
        pass_rate_interval=wilson(passed, tasks) if tasks else None,
        climbs=sum(trial.climbs for trial in trials),
        cost=sum(trial.run.cost or 0.0 for trial in trials) if per_pass else None,
        cost_per_pass=cost_per_pass,
        cost_per_pass_interval=cost_interval,
        against_parent=ratio,
        against_parent_interval=ratio_interval,
    )


def _estimate(values: Sequence[float]) -> tuple[float | None, Interval | None]:
    """The first value, and the percentile interval of the others."""
    if not values or values[0] == math.inf:
        return None, None
    if not (resampled := sorted(values[1:])):
        return values[0], None
    tail = int(len(resampled) * (1 - CONFIDENCE) / 2)
    low = resampled[tail]
    high = resampled[-1 - tail]
    return values[0], (low, high if high < math.inf else None)
