"""The launch note: one sentence on the model and one on reasoning and tools, made from a decision's reasons.

A third warns of a ladder's choice that is seen to do worse than the parent.
"""

from collections.abc import Iterator, Mapping, Sequence

from tierdown.decide.decision import Decision
from tierdown.decide.reasons import Kind, ModelReason, Reason, ThinkingReason

_MODEL: dict[ModelReason, str] = {
    "request": "as the request names it",
    "definition": "as its definition names it",
    "stepped_down": "stepped down from {parent}",
    "on_target": "the parent's model, which already is what its tier asks for",
    "no_lower_rung": "the parent's model, since nothing usable is below it",
    "unknown_family": "the parent's model, which is on no known ladder",
    "routing_off": "the parent's model, since routing is off",
    "measured": "chosen by measured results",
    "climbed": "a climb toward the parent",
    "fallback": "the next rung toward the parent",
}
_THINKING: dict[ThinkingReason, str] = {
    "not_applicable": "Reasoning is not applicable to this model",
    "request": "Reasoning is {level}, set by the request",
    "definition": "Reasoning is {level}, set by its definition",
    "default": "Reasoning is {level}, the default when the parent's effort is unknown",
    "stepped_down": "Reasoning is {level}, stepped down from {effort}",
    "stands": "Reasoning stands at the parent's {level}",
    "no_lower_rung": "Reasoning is {level}, above the parent's {effort}, since the model has no lower rung",
    "climbed": "Reasoning climbs to {level}",
    "measured": "Reasoning is {level}, chosen by measured results",
}
_NOMINAL_STEP = "Reasoning is {level} in name only, against the parent's {effort}"

# Reasons that share a kind and a detail make one clause; {subject} is then a list of them.
_ON_THE_MODEL: dict[Kind, str] = {
    "address": "it is called at {subject}, as {detail} says",
    "model_file": "the model comes from the project's {subject}",
    "namesake_model": "another host's agent of this name asks for {subject}, which cannot run under this parent",
    "tier_alias": "the alias {subject} was read as the tier {detail}",
    "expected": "expect about {cost} of the parent's cost per passed task, on {subject}'s {tasks} tasks, "
    "with {passes} passed against the parent's {parent_passes}",
    "parent_is_best": "nothing cheaper that it may use is seen to pass as much",
    "unchecked_start": "if the check passes before the work, it starts on {subject} instead",
    "no_evidence": "the ladder chose, not measured results, since {detail}",
    "missing_rung": "this version and scope has no {subject} rung",
    "skipped": "skipped {subject}, {which} {detail}",
    "crossed_version": "cross_versions allows the other version",
    "other_version": "cross_versions = true would choose {subject}",
    "not_runnable": "a real run would be refused, since the model {detail}",
    "host_version": "the host picks the version of {subject}",
    "host_window": "the parent's {subject} window is not passed on, so the child's may be as small as 200k tokens",
    "host_not_allowed": "the model is not on the `models` allow-list, but a hook cannot refuse a launch",
}
_ON_THE_REST: dict[Kind, str] = {
    "parent_clamped": "the parent's {subject} was clamped to {effort}, which is what its model runs at",
    "clamped": "{subject} was clamped to {level}, since the model does not support it",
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
# Each of these is a sentence of its own.
_DOUBTS: dict[Kind, str] = {
    "seen_to_fail": "By {subject}, expect this to pass {passes} of tasks to the parent's {parent_passes}: "
    "see the setting strategy = measured.",
    "seen_dearer": "By {subject}, expect this to cost {cost} of what the parent does per passed task: "
    "see the setting strategy = measured.",
}
_MOST_SUBJECTS = 6


def write_note(decision: Decision) -> str:
    parent = decision.parent
    facts = {"parent": parent and parent.model, "effort": parent and parent.thinking, "level": decision.thinking}
    if expected := decision.evidence:
        facts |= {
            "tasks": f"{expected.tasks:,}",
            "cost": _percent(expected.cost_ratio or 0),
            "passes": f"{expected.pass_rate:.0%}",
            "parent_passes": f"{expected.parent_pass_rate:.0%}",
        }
    why = next(_clauses(_HOST_MODEL, decision.reasons, facts), _MODEL[decision.model_reason].format(**facts))
    model = f"{decision.agent} runs on {decision.model}, {why}"
    unsent = any(reason.kind in ("level_not_sent", "step_not_sent") for reason in decision.reasons)
    nominal = unsent and decision.thinking_reason == "stepped_down"
    thinking = (_NOMINAL_STEP if nominal else _THINKING[decision.thinking_reason]).format(**facts)
    thinking = next(_clauses(_HOST_THINKING, decision.reasons, facts), thinking)
    sentences = (
        [model + _price(decision), *_clauses(_ON_THE_MODEL, decision.reasons, facts)],
        [thinking, *_clauses(_ON_THE_REST, decision.reasons, facts)],
    )
    doubts = _clauses(_DOUBTS, decision.reasons, facts)
    return " ".join([*("; ".join(clauses) + "." for clauses in sentences), *doubts])


def _clauses(texts: dict[Kind, str], reasons: Sequence[Reason], facts: Mapping[str, object]) -> Iterator[str]:
    grouped: dict[tuple[Kind, str], list[str]] = {}
    for reason in reasons:
        if reason.kind in texts:
            grouped.setdefault((reason.kind, reason.detail), []).append(reason.subject)
    for (kind, detail), subjects in grouped.items():
        if len(subjects) > _MOST_SUBJECTS:
            subjects[_MOST_SUBJECTS - 1 :] = [f"{len(subjects) - _MOST_SUBJECTS + 1} more"]
        joint = " or " if kind == "missing_rung" else " and "
        listed = joint.join(filter(None, [", ".join(subjects[:-1]), subjects[-1]]))
        which = "each of which" if len(subjects) > 1 else "which"
        yield texts[kind].format(subject=listed, detail=detail, which=which, **facts)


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
