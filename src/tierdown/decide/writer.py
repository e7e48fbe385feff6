"""Makes the attempts that a strategy has chosen into decisions, each with its tools and its note."""

from collections.abc import Sequence
from typing import NamedTuple

from tierdown.decide.decision import ChosenBy, Decision, Expectation
from tierdown.decide.grants import grant, may_write
from tierdown.decide.inputs import Definition, LaunchRequest, Parent
from tierdown.decide.models.catalogue import Model
from tierdown.decide.models.levels import Level, parse_level
from tierdown.decide.note import with_note
from tierdown.decide.reasoning import Effort, Step, choose_effort, wire_limits
from tierdown.decide.reasons import ModelReason, Reason


class DecisionWriter(NamedTuple):
    request: LaunchRequest
    definition: Definition
    parent: Parent | None
    parent_model: Model | None
    parent_effort: Level | None
    named_level: Effort | None
    strategy: ChosenBy = "ladder"
    evidence: Expectation | None = None

    @property
    def remarks(self) -> tuple[Reason, ...]:
        """What the first attempt's note says besides, whichever strategy chose it."""
        given = self.parent and self.parent.thinking and parse_level(self.parent.thinking)
        clamped = [Reason("parent_clamped", str(given))] if given != self.parent_effort else []
        return (*self.request.remarks, *clamped)

    @property
    def is_writer(self) -> bool:
        """Whether the child gets a tool that can change files."""
        if self.request.writes is not None:
            return self.request.writes
        return may_write(self.definition, self.parent, self.request.read_only)

    def effort_on(self, model: Model) -> Effort:
        """The level that the ladder's rules give on `model`."""
        is_parent = self.parent is not None and self.parent.model == model.ref
        return choose_effort(model, named=self.named_level, parent_effort=self.parent_effort, on_parent_model=is_parent)

    def step_on(self, model: Model) -> Step:
        return Step(model, self.effort_on(model))

    def describe(
        self, step: Step, model_reason: ModelReason, reasons: Sequence[Reason] = (), plan_index: int | None = None
    ) -> Decision:
        model, effort = step
        tools, withheld = grant(self.definition, self.request, parent=self.parent, model=model)
        if model.address_variable:
            reasons = (*reasons, Reason("address", model.base_url, model.address_variable))
        decision = Decision(
            agent=self.definition.name,
            parent=Parent(self.parent.model, self.parent_effort) if self.parent else None,
            model=model.ref,
            model_reason=model_reason,
            thinking=effort.level,
            thinking_reason=effort.reason,
            tools=tools,
            price_ratio=_price_ratio(model, self.parent_model),
            reasons=(*reasons, *effort.reasons, *wire_limits(model, effort.level, self.parent_effort), *withheld),
            evidence=self.evidence,
            plan_index=plan_index,
            strategy=self.strategy,
        )
        return with_note(decision)


def with_unchecked_plan(checked: Decision, unchecked: Decision) -> Decision:
    """`checked`, with the plan to follow instead if its check passes before the work, where the two differ."""
    if [step.option for step in checked.plan] == [step.option for step in unchecked.plan]:
        return checked
    if checked.option != unchecked.option:
        checked = with_note(checked, Reason("unchecked_start", unchecked.option))
    return checked._replace(unchecked=unchecked)


def _price_ratio(model: Model, parent: Model | None) -> tuple[float, float] | None:
    ours = model.list_price
    theirs = parent.list_price if parent else None
    if not ours or not theirs:
        return None
    return round(ours.input / theirs.input, 6), round(ours.output / theirs.output, 6)
