"""The one function that decides for every front: first the model, then the reasoning level, then the tools."""

from tierdown.decide.catalogue import Catalogue, Model
from tierdown.decide.decision import Decision
from tierdown.decide.escalation import Step, plan_climbs
from tierdown.decide.grants import grant
from tierdown.decide.inputs import Definition, Parent, Policy, Request
from tierdown.decide.ladders import Ladders
from tierdown.decide.levels import Level, clamp, parse_level
from tierdown.decide.note import write_note
from tierdown.decide.reasoning import Effort, choose_effort, wire_limits
from tierdown.decide.reasons import ModelReason, Reason
from tierdown.decide.routing import Routed, route
from tierdown.decide.runnable import obstacle, require_ref, require_runnable, unknown_model
from tierdown.errors import Refused

_HOW_TO_GIVE_A_PARENT = "Pass --parent provider/modelId, or set it once: tierdown config set parent provider/modelId"


def decide(
    request: Request,
    definition: Definition,
    parent: Parent | None,
    catalogue: Catalogue,
    ladders: Ladders,
    policy: Policy,
) -> Decision:
    """What the child gets. Raises `Refused` where the launch cannot go ahead exactly as asked."""
    named_level = _named_level(request, definition)
    given_effort = parse_level(parent.thinking) if parent and parent.thinking is not None else None
    parent_model = _parent_model(parent, given_effort, catalogue) if parent else None
    parent_effort = clamp(parent_model, given_effort) if parent_model and given_effort else None
    routed, better = _choose_model(
        request, definition, parent_model, catalogue=catalogue, ladders=ladders, policy=policy
    )

    def effort_on(model: Model) -> Effort:
        on_parent_model = parent is not None and parent.model == model.ref
        return choose_effort(model, named=named_level, parent_effort=parent_effort, on_parent_model=on_parent_model)

    def describe(step: Step, model_reason: ModelReason, *reasons: Reason) -> Decision:
        model, effort = step
        tools, withheld = grant(definition, request, parent=parent, model=model)
        limits = wire_limits(model, effort.level, parent_effort)
        decision = Decision(
            agent=definition.name,
            parent=Parent(parent.model, parent_effort) if parent else None,
            model=model.ref,
            model_reason=model_reason,
            thinking=effort.level,
            thinking_reason=effort.reason,
            tools=tools,
            price_ratio=_price_ratio(model, parent_model),
            reasons=(*reasons, *effort.reasons, *limits, *withheld),
        )
        return decision._replace(note=write_note(decision))

    first = Step(routed.model, effort_on(routed.model))
    climbs = plan_climbs(
        first, better, parent=parent_model, ceiling=None if named_level else parent_effort, effort_on=effort_on
    )
    clamped = [Reason("parent_clamped", str(given_effort))] if given_effort != parent_effort else []
    return describe(first, routed.reason, *routed.reasons, *request.remarks, *clamped)._replace(
        climbs=tuple(
            describe(step, "climbed" if better else routed.reason) for step in (climbs if policy.escalate else ())
        ),
        fallbacks=tuple(describe(Step(model, effort_on(model)), "fallback") for model in better),
    )


def _named_level(request: Request, definition: Definition) -> Effort | None:
    if request.thinking is not None:
        return Effort(parse_level(request.thinking), "request")
    return Effort(definition.thinking, "definition") if definition.thinking else None


def _parent_model(parent: Parent, effort: Level | None, catalogue: Catalogue) -> Model:
    """The parent's model. One outside the catalogue is taken to reason, at the usual levels and at its own."""
    require_ref(parent.model, catalogue, "parent")
    provider, _, model_id = parent.model.partition("/")
    return catalogue.get(parent.model) or Model(
        {"provider": provider, "id": model_id, "reasoning": True, "thinkingLevelMap": {effort: effort}}
    )


def _choose_model(
    request: Request,
    definition: Definition,
    parent: Model | None,
    *,
    catalogue: Catalogue,
    ladders: Ladders,
    policy: Policy,
) -> tuple[Routed, tuple[Model, ...]]:
    """The child's model, and the usable ones above it up to the parent's."""
    if request.model is not None:
        return Routed(_exactly(request.model, request, parent, catalogue=catalogue, policy=policy), "request"), ()
    if definition.model is not None:
        named_in = (Reason("model_file", definition.model_file),) if definition.model_file else ()
        ref = _definition_ref(definition, parent)
        try:
            model = _exactly(ref, request, parent, catalogue=catalogue, policy=policy)
        except Refused as refusal:
            where = f" in {definition.model_file}" if definition.model_file else ""
            raise Refused(refusal.code, f"Agent {definition.name} names its model{where}, but {refusal}") from None
        return Routed(model, "definition", named_in), ()
    if parent is None:
        raise Refused("no_parent", f"There is no parent to step down from, and no --model. {_HOW_TO_GIVE_A_PARENT}")

    routed = route(parent, definition.tier, request=request, catalogue=catalogue, ladders=ladders, policy=policy)
    if definition.tier_alias:
        routed = routed._replace(
            reasons=(Reason("tier_alias", definition.tier_alias, definition.tier), *routed.reasons)
        )
    known = catalogue.get(parent.ref) is not None
    stop = obstacle(parent, request, policy) if known else None
    if routed.model is not parent:
        return routed, (*routed.between, *([parent] if known and not stop else []))
    if known and not stop:
        return routed, ()
    if policy.obstacle is None:  # a dry run still shows the decision
        cause = stop.cause if stop else "is not in the catalogue"
        return routed._replace(reasons=(*routed.reasons, Reason("not_runnable", detail=cause))), ()
    if known:
        require_runnable(parent, request, policy)
    raise unknown_model(parent.ref, catalogue, "The child would keep the parent's model, which is not runnable: ")


def _definition_ref(definition: Definition, parent: Model | None) -> str:
    if not definition.model_is_bare:
        return str(definition.model)
    if parent is None:
        raise Refused(
            "no_parent",
            f"Agent {definition.name} names {definition.model!r} on the parent's provider, and there is no parent. "
            + _HOW_TO_GIVE_A_PARENT,
        )
    return f"{parent.provider}/{definition.model}"


def _exactly(ref: str, request: Request, parent: Model | None, *, catalogue: Catalogue, policy: Policy) -> Model:
    require_ref(ref, catalogue, "model", parent)
    model = catalogue.get(ref)
    if model is None:
        raise unknown_model(ref, catalogue, parent=parent)
    require_runnable(model, request, policy)
    return model


def _price_ratio(model: Model, parent: Model | None) -> tuple[float, float] | None:
    ours, theirs = model.list_price, parent and parent.list_price
    return (round(ours.input / theirs.input, 6), round(ours.output / theirs.output, 6)) if ours and theirs else None
