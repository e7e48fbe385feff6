"""The records of a run, as callers get them. `wording` puts them into sentences."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

from tierdown.base.spend import Spend
from tierdown.base.tokens import Usage
from tierdown.base.types import Json
from tierdown.decide.decision import Decision
from tierdown.decide.grants import writes
from tierdown.ledger.lifecycle import ACTIVE, Status

# Why an attempt was found wanting. All but the last two cause a climb.
Failure = Literal[
    "check_failed",
    "invalid_result",
    "gave_up",
    "tool_as_text",
    "looped",
    "bad_citation",
    "prompt_cut",
    "overflow",
    "conflict",
    "unavailable",
]
FAILURE_TEXT: dict[Failure, str] = {
    "check_failed": "failed its check",
    "invalid_result": "gave a result that does not fit the schema",
    "gave_up": "gave up",
    "tool_as_text": "wrote a tool call as text",
    "looped": "repeated one call with no progress",
    "bad_citation": "cited a place that does not exist",
    "prompt_cut": "was given only a part of its prompt by the server",
    "overflow": "ran out of room in its context window",
    "conflict": "made changes that do not fit the workspace as it is now",
    "unavailable": "is not available to this account",
}
EventKind = Literal[
    "queued", "started", "text", "tool", "tool_result", "turn", "check", "check_result", "warning", "attempt", "ended"
]


def timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Attempt:
    decision: Decision
    status: Status
    usage: Usage
    turns: int
    cost: float | None
    cost_at_parent: float | None
    failure: Failure | None = None
    error: str | None = None  # the check's output, the child's reason, or the provider's message
    review_cost: float = 0.0  # the part of `cost` that went to a reviewer
    lead_turns: int | None = None  # under `lead`, the turns before the finisher took over. None if it has not
    lead_cost: float | None = None  # and what they cost

    @property
    def at_work(self) -> Decision:
        """The decision whose model makes this attempt's calls now, or made its last."""
        if self.decision.finisher and self.lead_turns is not None:
            return self.decision.finisher
        return self.decision

    @property
    def costs_by_model(self) -> list[tuple[str, float]]:
        """What was billed, for each model whose share is known."""
        costs = []
        if self.lead_cost is not None:
            costs.append((self.decision.model, self.lead_cost))
        if self.cost is not None:
            costs.append((self.at_work.model, self.cost - (self.lead_cost or 0)))
        return costs

    def to_json(self) -> Json:
        return {
            "decision": self.decision.to_json(),
            "status": self.status,
            "usage": self.usage.to_json(),
            "turns": self.turns,
            "cost": self.cost,
            "cost_at_parent": self.cost_at_parent,
            "failure": self.failure,
            "error": self.error,
            "review_cost": self.review_cost,
            "lead_turns": self.lead_turns,
            "lead_cost": self.lead_cost,
        }


@dataclass(frozen=True)
class Run:
    """A run as the ledger had it when it was read. Costs are US dollars, None where no price is known."""

    id: str
    status: Status
    task: str
    workspace: str
    text: str
    error: str | None
    attempts: tuple[Attempt, ...]
    created_at: float
    error_code: str | None = None  # a fault's kind, an attempt's failure, or the setting whose limit was reached
    started_at: float | None = None
    ended_at: float | None = None
    reset_at: float | None = None  # when an exhausted quota returns
    output: Any = None  # the structured result, where a schema asked for one
    result_path: str | None = None  # the whole of a `text` that was cut
    warnings: tuple[str, ...] = ()
    files_changed: tuple[str, ...] = ()
    last_action: str | None = None
    waiting_for: str | None = None
    line: int | None = None
    verified: bool | None = None  # None with no check, and until the run ends
    check_before: Literal["passed", "failed"] | None = None
    changes: Literal["none", "applied", "held"] | None = None  # None if there is no snapshot to tell by
    project: str | None = None  # the repository that holds the workspace, else the workspace
    batch: str | None = None
    step: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict, hash=False)
    verdict: str | None = None  # the judge's summary, which completes "The child ..."
    host: str | None = None  # the host whose own child it was, if tierdown did not run it
    branch: str | None = None  # where its changes are applied, if not in the workspace
    commit: str | None = None  # its latest on that branch

    @property
    def done(self) -> bool:
        return self.status not in ACTIVE

    @property
    def decision(self) -> Decision:
        """What the child runs on now, or ran on last."""
        return self.attempts[-1].at_work

    @cached_property
    def spend(self) -> Spend:
        """Of all attempts. An earlier one that used no token needs no price."""
        counted = [*(attempt for attempt in self.attempts[:-1] if attempt.usage.total), self.attempts[-1]]
        return Spend.total(Spend.of(attempt.usage, attempt.cost) for attempt in counted)

    @property
    def usage(self) -> Usage:
        return self.spend.usage

    @property
    def cost(self) -> float | None:
        return self.spend.whole_cost

    @property
    def cost_at_parent(self) -> float | None:
        """The last attempt's tokens at the parent's prices: an estimate at equal tokens."""
        return self.attempts[-1].cost_at_parent

    @property
    def saving(self) -> float | None:
        """Negative for a loss. A run that did not complete saves nothing, nor does a writer that changed nothing."""
        cost = self.cost
        at_parent = self.cost_at_parent
        return None if cost is None or at_parent is None else self._kept(at_parent - cost)

    @property
    def first_attempt(self) -> Attempt:
        """A model that the account turned out to lack made no attempt."""
        for attempt in self.attempts:
            if attempt.failure != "unavailable":
                return attempt
        return self.attempts[-1]

    @property
    def climbed_from(self) -> list[Attempt]:
        """The attempts that were found wanting and followed by another."""
        return [attempt for attempt in self.attempts[:-1] if attempt.failure != "unavailable"]

    @cached_property
    def saving_measured(self) -> float | None:
        """As `saving`, but against what the parent would have spent to pass as much, by a source of measured results.

        That is the first attempt's cost, times the parent's measured cost over that option's, times the share of the
        parent's passes that the plan makes.
        """
        first = self.first_attempt
        factor = first.decision.parent_cost_factor
        expected = first.decision.evidence
        if factor is None or expected is None or first.cost is None or self.cost is None:
            return None
        share_of_passes = expected.pass_rate / expected.parent_pass_rate
        if self.verified is not None:  # what climbs add to a plan's passes is modelled, so it earns no credit
            share_of_passes = min(share_of_passes, 1.0)
        measured = self._kept((first.cost - first.review_cost) * factor * share_of_passes - self.cost)
        if self._climbed_to_the_parent and self.saving is not None:  # what the parent's model costs was then seen
            return min(measured, self.saving)
        return measured

    @property
    def _climbed_to_the_parent(self) -> bool:
        if self.first_attempt is self.attempts[-1]:
            return False
        parent = self.decision.parent
        return parent is not None and parent.model == self.decision.model

    @property
    def best_saving(self) -> float | None:
        """The one saving that people are shown: the measured one where there is one, else that at equal tokens."""
        measured = self.saving_measured
        return self.saving if measured is None else measured

    @property
    def best_saving_is_measured(self) -> bool:
        """After a climb to the parent's model, even `saving_measured` may be the figure at equal tokens."""
        is_capped = self._climbed_to_the_parent and self.saving_measured == self.saving
        return self.saving_measured is not None and not is_capped

    @property
    def accepted(self) -> bool | None:
        """A reviewer's verdict. None for any other agent, and for a review that did not complete or gave none."""
        if self.status != "completed" or self.decision.agent.lower() != "reviewer":
            return None
        from tierdown.decide.verdicts.answers import accepts  # here, since few runs are reviews

        return accepts(self.text)

    @property
    def hindrance(self) -> str | None:
        """Why a step that needs this ended run cannot start, to follow the word "which"."""
        if self.status != "completed":
            return f"ended as {self.status}"
        return f"has changes that are held (`tierdown apply {self.id}`)" if self.changes == "held" else None

    def _kept(self, saving: float) -> float:
        did_nothing = self.changes == "none" and writes(self.decision.tools)
        if self.status != "completed" or self.verified is False or did_nothing:
            return min(0.0, saving)
        return saving

    def bill(self) -> str:
        """A sentence on what it cost and saved."""
        from tierdown.ledger import wording  # here, since that module is built on this one

        return wording.bill(self)

    def summary(self) -> str:
        """The text that a parent model is given."""
        from tierdown.ledger import wording

        return wording.summary(self)

    def to_json(self) -> Json:
        """The public JSON. Its names are spelt out, so that renaming an attribute cannot change them."""
        fields = {
            "id": self.id,
            "status": self.status,
            "task": self.task,
            "workspace": self.workspace,
            "text": self.text,
            "error": self.error,
            "attempts": [attempt.to_json() for attempt in self.attempts],
            "created_at": timestamp(self.created_at),
            "error_code": self.error_code,
            "started_at": timestamp(self.started_at),
            "ended_at": timestamp(self.ended_at),
            "reset_at": timestamp(self.reset_at),
            "output": self.output,
            "result_path": self.result_path,
            "warnings": list(self.warnings),
            "files_changed": list(self.files_changed),
            "last_action": self.last_action,
            "waiting_for": self.waiting_for,
            "decision": self.decision.to_json(),
            "usage": self.usage.to_json(),
            "cost": self.cost,
            "cost_at_parent": self.cost_at_parent,
            "saving_measured": self.saving_measured,
            "saving": self.saving,
            "verified": self.verified,
            "accepted": self.accepted,
            "check_before": self.check_before,
            "changes": self.changes,
            "batch": self.batch,
            "step": self.step,
            "tags": dict(self.tags),
            "verdict": self.verdict,
            "host": self.host,
            "branch": self.branch,
            "commit": self.commit,
        }
        if not isinstance(self.output, str | int | float | None):
            from pydantic_core import to_jsonable_python

            fields["output"] = to_jsonable_python(self.output)
        if self.line is not None:
            fields["line"] = self.line
        return fields


class TranscriptItem(NamedTuple):
    """One item of a run's transcript."""

    attempt: int
    role: Literal["user", "assistant", "tool_call", "tool_result", "tool_error", "check", "notice"]
    name: str | None  # a tool's
    text: str


class Event(NamedTuple):
    """Something that a run of this owner just did. `usage` and `cost` are totals since its launch or resume."""

    run_id: str
    kind: EventKind
    text: str = ""
    usage: Usage = Usage()
    cost: float | None = None
    name: str | None = None  # a tool's or a check's
    arguments: Json | None = None
    result: str | None = None
    failed: bool = False


class Ending(NamedTuple):
    status: Status
    text: str = ""
    error: str | None = None
    error_code: str | None = None
    output: Any = None
    reset_at: float | None = None
    verified: bool | None = None  # unless the run has completed, None leaves it as at the launch: false with a check
