"""What `cross_versions` would do for a parent that has nothing cheaper in its own version."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tierdown.api.routing import Router
from tierdown.config.files import read_text
from tierdown.decide import hosts
from tierdown.decide.decision import Decision
from tierdown.decide.inputs import Definition, Parent, Policy, Request, Tier
from tierdown.decide.rules import decide
from tierdown.errors import Refused
from tierdown.hosts.claude_code import files as claude_code
from tierdown.hosts.codex import files as codex

COMMAND = "tierdown config set cross_versions true"
_JOBS: dict[Tier, str] = {"down": "a worker", "small": "a look-up"}


class Seat(NamedTuple):
    """A parent that the user has, and where it delegates."""

    where: str  # "codex", "claude", "pi" or "settings"
    model: str  # provider/modelId


def usual_parents(router: Router, host: str | None = None) -> Iterator[Seat]:
    """The default model of `host`, or of every host, and the settings' parent. A broken file names none."""
    if router.settings.parent:
        yield Seat("settings", router.settings.parent)
    for name, find in (("claude", _claude_model), ("codex", _codex_model), ("pi", _pi_model)):
        with suppress(Refused, ValueError, LookupError, TypeError):
            if host in (None, name) and (model := find(router)):
                yield Seat(name, model)


def _claude_model(router: Router) -> str | None:
    """An alias has no version to speak of."""
    env = claude_code.session_env(router.places)
    written = [each["model"] for each in claude_code.read_settings(router.places).values() if "model" in each]
    model = hosts.bare_id(env.get("ANTHROPIC_MODEL") or str(written[-1]))
    return f"{claude_code.account(router.places, env, model).provider}/{model}" if "claude" in model else None


def _codex_model(router: Router) -> str | None:
    """Codex starts on the first model that it lists."""
    config = codex.Config(router.places, remember=False)
    if named := config.named("model"):
        return f"{hosts.CODEX_PROVIDER}/{named.value}"
    return next((f"{hosts.CODEX_PROVIDER}/{model.slug}" for model in config.models() or () if model.listed), None)


def _pi_model(router: Router) -> str:
    return "{defaultProvider}/{defaultModel}".format_map(json.loads(read_text(router.places.pi / "settings.json")))


def advice(router: Router, seat: Seat) -> str | None:
    """None if the setting is on, or would not help this parent."""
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
    children = "children of tierdown's MCP tool" if seat.where == "claude" else "children"
    lead = f"{seat.model} has no cheaper model in its own version, so its {children} keep it."
    return f"{lead} With cross_versions, {', and '.join(gains)}." if gains else None


def decisions(router: Router, seat: Seat, policy: Policy) -> dict[Tier, Decision]:
    catalogue, ladders = router.catalogue, router.settings.ladders
    if seat.where != "codex":
        parent = Parent(seat.model)
        return {
            tier: decide(Request(), Definition("", tier=tier), parent, catalogue, ladders, policy) for tier in _JOBS
        }
    launch = hosts.HostCall("codex", "agent", seat.model.partition("/")[2], None)
    listed = codex.Config(router.places, remember=False).models() or hosts.codex_snapshot(catalogue)
    offer = hosts.codex_offer(launch.parent, listed, catalogue, ladders)
    return {tier: hosts.rewrite(launch, offer, catalogue, policy, {"agent": tier}).decision for tier in _JOBS}


def _saving(decision: Decision) -> str:
    if decision.price_ratio is None:
        return ", with no list prices to compare"
    for_input, for_output = (f"{(1 - ratio) * 100:.3g}%" for ratio in decision.price_ratio)
    saved = for_input if for_input == for_output else f"{for_input} for input and {for_output} for output"
    return f" (a saving of {saved} at list prices)"
