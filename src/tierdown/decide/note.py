"""The launch note: one sentence on the model and one on reasoning and tools, made from a decision's reasons.

It is the first thing that a new user reads, so its words are everyday ones.
"""

from collections.abc import Iterator, Mapping, Sequence

from tierdown.decide.decision import Decision
from tierdown.decide.reasons import Kind, ModelReason, Reason, ThinkingReason

_MODEL: dict[ModelReason, str] = {
    "request": "as you asked",
    "definition": "as the agent asks",
    "stepped_down": "stepped down from {parent}",
    "on_target": "the parent's own model, which already suits this agent",
    "no_lower_rung": "the parent's own model, since no smaller one can be used",
    "unknown_family": "the parent's own model, since tierdown does not know which models are smaller",
    "routing_off": "the parent's own model, since routing is off",
    "measured": "chosen by measured results",
    "held_back": "held back from a smaller model",
    "lead": "the parent's own model, until its first change to a file",
    "finisher": "to finish what {parent} began",
    "climbed": "a stronger try",
    "fallback": "in place of a model that is not available",
}
_THINKING: dict[ThinkingReason, str] = {
    "not_applicable": "Reasoning is not applicable to this model",
    "request": "Reasoning is {level}, as you asked",
    "definition": "Reasoning is {level}, as the agent asks",
    "default": "Reasoning is {level}, the default when the parent's effort is unknown",
    "stepped_down": "Reasoning is {level}, stepped down from {effort}",
    "stands": "Reasoning stands at the parent's {level}",
    "no_lower_rung": "Reasoning is {level}, above the parent's {effort}, since the model's levels have no lower rung",
    "climbed": "Reasoning rises to {level}",
    "measured": "Reasoning is {level}, chosen by measured results",
    "held_back": "Reasoning is {level}, held back from a lower level",
    "highest": "Reasoning is {level}, the model's highest",
}
_NOMINAL_STEP = "Reasoning is {level} in name only, against the parent's {effort}"

# Reasons that differ only in their subject make one clause; {subject} is then a list of them.
_HELD_BACK: dict[Kind, str] = {
    "costs_more": "{subject} costs {percent} of what the parent does per passed task on {detail}",
    "passes_nothing": "{subject} passes no task on {detail}",
    "passes_less": "{subject} passes {points} points less than the parent on {detail}",
    "earlier_version": "those results are for version {subject}, as there are none for the parent's",
}
_ON_THE_MODEL: dict[Kind, str] = {
    "address": "it is called at {subject}, as {detail} says",
    "model_file": "the model comes from the project's {subject}",
    "namesake_model": "another host's agent of this name asks for {subject}, which cannot run under this parent",
    "tier_alias": "the agent's model {subject} was read as tier: {detail}",
    "expected": "expect about {cost} of the parent's cost per passed task, on {subject}'s {tasks} tasks, "
    "with {passes} passed against the parent's {parent_passes}",
    "expected_uncounted": "expect about {cost} of the parent's cost per passed task, on {subject}, "
    "with {passes} passed against the parent's {parent_passes}",
    "parent_is_best": "nothing cheaper that it may use can be counted on to pass as much",
    "unchecked_start": "if the check passes before the work, it starts on {subject} instead",
    "no_evidence": "measured results were not used, since {detail}",
    "no_lead": "the strategy lead was not used, since {detail}",
    **_HELD_BACK,
    "lost_cache": "{subject} would not repay the loss of the parent's {tokens} cached tokens within ten calls",
    "missing_rung": "{detail} has no {subject} model here",
    "skipped": "skipped {subject}, {which} {detail}",
    "crossed_version": "the setting cross_versions allows the other version",
    "other_version": "the setting cross_versions = true would choose {subject}",
    "not_runnable": "a real run would be refused, since the model {detail}",
    "host_unpinned": "host_unpin sets aside its own {subject}",
    "host_version": "the host picks the version of {subject}",
    "host_window": "the parent's {subject} window is not passed on, so the child's may be as small as 200k tokens",
    "host_not_allowed": "the model is not on the `models` allow-list, which does not stop a host's own launch",
}
_ON_THE_REST: dict[Kind, str] = {
    "parent_clamped": "the parent's model has no level {subject}, so it really runs at {effort}",
    "clamped": "the model has no level {subject}, and {level} is the nearest",
    "level_discarded": "the level {subject} was discarded",
    "level_not_sent": "the provider has no way to express the level",
    "step_not_sent": "the provider has no way to express the step, since {level} and {subject} are sent alike",
    "level_sent_alike": "the provider has no way to express {level} apart from {subject}",
    "tool_withheld": "withheld {subject} ({detail})",
    "no_search": "there is no web search here, so web_search is withheld",
}
# These take the place of a sentence's usual reason: a hook has left the matter to someone else.
_HOST_MODEL: dict[Kind, str] = {"host_model": "as {subject} has it"}
_HOST_THINKING: dict[Kind, str] = {
    "host_effort": "Reasoning is left at {subject}, set by {detail}",
    "host_no_level": "Reasoning is left to the host, which lists no levels for this model",
}
_MOST_SUBJECTS = 6


def with_note(decision: Decision, *more: Reason) -> Decision:
    """The decision with `more` among its reasons, and the note that says them all."""
    decision = decision._replace(reasons=(*decision.reasons, *more))
    facts = _facts(decision)
    sentences = (_on_the_model(decision, facts), _on_the_rest(decision, facts))
    return decision._replace(note=" ".join("; ".join(clauses) + "." for clauses in sentences))


def why_held_back(decision: Decision) -> str:
    """What measured results say against the attempts that were dropped, to follow the word "since"."""
    return "; ".join(_clauses(_HELD_BACK, decision.reasons, {}))


def _facts(decision: Decision) -> dict[str, object]:
    parent = decision.parent
    facts: dict[str, object] = {
        "parent": parent and parent.model,
        "effort": parent and parent.thinking,
        "level": decision.thinking,
    }
    if expected := decision.evidence:
        facts |= {
            "tasks": f"{expected.tasks:,}",
            "cost": _percent(expected.cost_ratio or 0),
            "passes": f"{expected.pass_rate:.0%}",
            "parent_passes": f"{expected.parent_pass_rate:.0%}",
        }
    return facts


def _on_the_model(decision: Decision, facts: Mapping[str, object]) -> list[str]:
    usual = _MODEL[decision.model_reason].format(**facts)
    why = next(_clauses(_HOST_MODEL, decision.reasons, facts), usual)
    clauses = [f"{decision.agent} runs on {decision.model}, {why}{_price(decision)}"]
    if finisher := decision.finisher:
        clauses.append(f"then {finisher.option} finishes{_price(finisher)}")
    clauses += _clauses(_ON_THE_MODEL, decision.reasons, facts)
    kinds = {reason.kind for reason in decision.reasons}
    if "passes_less" in kinds:
        clauses.append("to start lower, give a check that fails before the work (--verify), or pass --strategy ladder")
    elif kinds & {"costs_more", "passes_nothing"}:
        clauses.append("to start lower anyway, pass --strategy ladder")
    return clauses


def _on_the_rest(decision: Decision, facts: Mapping[str, object]) -> list[str]:
    template = _THINKING[decision.thinking_reason]
    is_unsent = any(reason.kind in ("level_not_sent", "step_not_sent") for reason in decision.reasons)
    if is_unsent and decision.thinking_reason == "stepped_down":
        template = _NOMINAL_STEP
    thinking = next(_clauses(_HOST_THINKING, decision.reasons, facts), template.format(**facts))
    return [thinking, *_clauses(_ON_THE_REST, decision.reasons, facts)]


def _clauses(texts: dict[Kind, str], reasons: Sequence[Reason], facts: Mapping[str, object]) -> Iterator[str]:
    grouped: dict[Reason, list[str]] = {}
    for reason in reasons:
        if reason.kind in texts:
            grouped.setdefault(reason._replace(subject=""), []).append(reason.subject)
    for reason, subjects in grouped.items():
        amount = reason.amount or 0
        yield texts[reason.kind].format(
            subject=_listed(subjects, "or" if reason.kind == "missing_rung" else "and"),
            detail=reason.detail,
            which="each of which" if len(subjects) > 1 else "which",
            percent=_percent(amount),
            points=f"{amount * 100:.{0 if amount >= 0.06 else 1}f}",
            tokens=f"{amount:,.0f}",
            **facts,
        )


def _listed(subjects: list[str], joint: str) -> str:
    if len(subjects) > _MOST_SUBJECTS:
        subjects = [*subjects[: _MOST_SUBJECTS - 1], f"{len(subjects) - _MOST_SUBJECTS + 1} more"]
    if len(subjects) == 1:
        return subjects[0]
    return f"{', '.join(subjects[:-1])} {joint} {subjects[-1]}"


def _percent(ratio: float) -> str:
    return f"{ratio * 100:.{0 if ratio >= 0.1 else 1}f}%"


def _price(decision: Decision) -> str:
    if decision.parent is None or decision.model == decision.parent.model or decision.is_measured:
        return ""
    if decision.price_ratio is None:
        return ", with no list prices to compare"
    for_input, for_output = map(_percent, decision.price_ratio)
    if for_input == for_output:
        return f", at {for_input} of the parent's list price"
    return f", at {for_input} of the parent's list price for input and {for_output} for output"
