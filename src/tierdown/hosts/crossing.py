"""What `cross_versions` would do for a parent that has nothing cheaper in its own version."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tierdown.api.routing import Router
from tierdown.decide.decision import Decision
from tierdown.decide.hosts import HostCall, rewrite
from tierdown.decide.inputs import Definition, Parent, Policy, Request, Tier
from tierdown.decide.rules import decide
from tierdown.errors import Refused
from tierdown.hosts.protocol import load_host
from tierdown.hosts.table import HOSTS

COMMAND = "tierdown config set cross_versions true"
_JOBS: dict[Tier, str] = {"down": "a worker", "small": "a look-up"}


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


def advice(router: Router, seat: Seat) -> str | None:
    """What the setting would save, in words. None if it is on, or would not help this parent."""
    if router.settings.cross_versions:
        return None
    try:
        now = decisions(router, seat, router.policy)
        if now["down"].model != seat.model:
            return None
        crossed = decisions(router, seat, router.policy._replace(cross_versions=True))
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


def decisions(router: Router, seat: Seat, policy: Policy) -> dict[Tier, Decision]:
    catalogue, ladders, model_id = router.catalogue, router.settings.ladders, seat.model.partition("/")[2]
    policy = policy._replace(strategy="ladder")
    if offer := load_host(seat.host).offer(router, model_id) if seat.host else None:
        launches = (HostCall("agent", model_id, None, tier=tier) for tier in _JOBS)
        return {launch.tier: rewrite(launch, offer, catalogue, policy, {}).decision for launch in launches}
    parent = Parent(seat.model)
    return {tier: decide(Request(), Definition("", tier=tier), parent, catalogue, ladders, policy) for tier in _JOBS}


def install_steps(host: str) -> list[str]:
    try:
        router = Router(remember=False)
    except Refused as error:
        return [f"No child is stepped down until this is corrected: {error.message}"]
    found = dict.fromkeys(advice(router, seat) for seat in usual_parents(router, host))
    return [f"{text} To turn it on, run: {COMMAND}" for text in found if text]


def _saving(decision: Decision) -> str:
    if decision.price_ratio is None:
        return ", with no list prices to compare"
    for_input, for_output = (f"{(1 - ratio) * 100:.3g}%" for ratio in decision.price_ratio)
    saved = for_input if for_input == for_output else f"{for_input} for input and {for_output} for output"
    return f" (a saving of {saved} at list prices)"
