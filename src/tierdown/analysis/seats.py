"""The user's usual parents, and what `cross_versions` and `measured` would do under them: for install and doctor."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tierdown.api.routing import Router
from tierdown.decide.decision import Decision
from tierdown.decide.hosts import HostCall, Offer, rewrite
from tierdown.decide.inputs import Definition, LaunchRequest, Parent, Strategy, Tier
from tierdown.decide.rules import decide
from tierdown.errors import Refused
from tierdown.hosts.protocol import load_host
from tierdown.hosts.table import HOSTS

CROSS = "tierdown config set cross_versions true"
_JOBS: dict[Tier, str] = {"down": "a worker", "small": "a look-up"}
_USUAL_EFFORT = "high"  # a host tells its effort only at a launch


class Seat(NamedTuple):
    """A parent that the user has, and where it delegates."""

    host: str | None  # None for the parent in the settings
    model: str  # provider/modelId


def usual_parents(router: Router, host: str | None = None) -> Iterator[Seat]:
    """The default model of `host`, or of every host, and the settings' parent. A broken file names none."""
    if router.settings.parent:
        yield Seat(None, router.settings.parent)
    for name in [host] if host else HOSTS:
        with suppress(Refused, ValueError, LookupError, TypeError):
            if model := load_host(name).usual_model(router):
                yield Seat(name, model)


def decision_under(
    router: Router,
    seat: Seat,
    tier: Tier = "down",
    *,
    effort: str | None = None,
    strategy: Strategy | None = None,
    crosses: bool = False,
) -> Decision:
    """What a child of that tier would get: one of the seat's host, else one of a launch with a check."""
    policy = router.policy._replace(strategy=strategy, cross_versions=crosses or router.settings.cross_versions)
    catalogue = router.catalogue
    model_id = seat.model.partition("/")[2]
    if offer := _offer(router, seat):
        launch = HostCall("worker", model_id, effort, tier=tier)
        return rewrite(launch, offer, catalogue, policy, {}).decision
    definition = Definition("worker", tier=tier)
    parent = Parent(seat.model, effort)
    return decide(LaunchRequest(checked=True), definition, parent, catalogue, router.settings.ladders, policy)


def _offer(router: Router, seat: Seat) -> Offer | None:
    """What the seat's host can run, if it has children of its own."""
    return load_host(seat.host).offer(router, seat.model.partition("/")[2]) if seat.host else None


def crossing(router: Router, seat: Seat) -> str | None:
    """What `cross_versions` would save, in words. None if it is on, or would not help this parent."""
    if router.settings.cross_versions:
        return None
    try:
        if decision_under(router, seat).model != seat.model:
            return None
        crossed = {tier: decision_under(router, seat, tier, crosses=True) for tier in _JOBS}
    except Refused:
        return None
    gains = [
        f"{_JOBS[tier]} would run on {decision.model}{_saving(decision)}"
        for tier, decision in crossed.items()
        if decision.model != seat.model
    ]
    children = "children of tierdown's MCP tool" if seat.host and load_host(seat.host).routes_by_alias else "children"
    lead = f"{seat.model} has no cheaper model in its own version, so its {children} keep it."
    return f"{lead} With cross_versions, {', and '.join(gains)}." if gains else None


def strategies(router: Router, seat: Seat) -> tuple[str, str] | None:
    """A worker's plan in words. Where `measured` has a cheaper one, that too, and how to switch to it.

    None if the parent is refused.
    """
    settings = router.settings
    effort = _USUAL_EFFORT
    if seat.model == settings.parent and settings.parent_thinking:
        effort = settings.parent_thinking
    try:
        in_use = decision_under(router, seat, effort=effort, strategy=router.policy.strategy)
        measured = decision_under(router, seat, effort=effort, strategy="measured")
    except Refused:
        return None
    worker = "A worker" if _offer(router, seat) else "A worker with a check"
    words = f"{worker} under {seat.model} at {effort} {_plan(in_use)}."
    if not is_worth_a_switch(measured, in_use):
        return words, ""
    return f"{words} With `measured` it {_plan(measured)}.", "To switch, run: tierdown config set strategy measured"


def is_worth_a_switch(measured: Decision, in_use: Decision) -> bool:
    """Whether the strategy `measured` would make other attempts than are made now, and they would cost less."""
    is_the_same = [step.option for step in measured.plan] == [step.option for step in in_use.plan]
    if is_the_same or not (measured.is_measured and measured.evidence and measured.evidence.cost_ratio):
        return False
    if in_use.evidence:
        return measured.evidence.cost_ratio < (in_use.evidence.cost_ratio or math.inf)
    # The present plan has no results, so only the prices of the first models can be compared.
    return measured.evidence.cost_ratio < 1 and _price(measured) <= _price(in_use)


def _price(decision: Decision) -> float:
    """The list price of its model's input, over the parent's."""
    return decision.price_ratio[0] if decision.price_ratio else 1.0


def crossing_in(host: str) -> str | None:
    """What `cross_versions` would save, if the host's own children step down only with it."""
    with suppress(Refused):
        router = Router(remember=False)
        for seat in usual_parents(router, host):
            if seat.host and not load_host(host).routes_by_alias:
                return crossing(router, seat)
    return None


def install_steps(host: str) -> list[str]:
    try:
        router = Router(remember=False)
    except Refused as error:
        return [f"No child is stepped down until this is corrected: {error.message}"]
    seats = list(usual_parents(router, host))
    steps = [" ".join(filter(None, words)) for seat in seats if (words := strategies(router, seat))]
    steps += [f"{text} To turn it on, run: {CROSS}" for seat in seats if (text := crossing(router, seat))]
    return list(dict.fromkeys(steps))


def _plan(decision: Decision) -> str:
    plan = f"tries {', then '.join(step.option for step in decision.plan)}"
    expected = decision.evidence
    if expected is None or expected.cost_ratio is None:
        return plan
    return (
        f"{plan}: about {expected.cost_ratio:.0%} of the parent's cost per passed task, with {expected.pass_rate:.0%} "
        f"passed against its {expected.parent_pass_rate:.0%}, by {expected.source}"
    )


def _saving(decision: Decision) -> str:
    if decision.price_ratio is None:
        return ", with no list prices to compare"
    for_input, for_output = (f"{(1 - ratio) * 100:.3g}%" for ratio in decision.price_ratio)
    saved = for_input if for_input == for_output else f"{for_input} for input and {for_output} for output"
    return f" (a saving of {saved} at list prices)"
