"""One call of a host's own subagent tool, decided from the user's files and the host's, and logged."""

import os
from contextlib import suppress
from typing import NamedTuple

from tierdown.api.routing import Router
from tierdown.config.agents import HostAgent
from tierdown.config.places import locate
from tierdown.decide import hosts
from tierdown.decide.hosts import CALL, Host, HostCall, Named, Offer
from tierdown.errors import Refused
from tierdown.hosts import hook_log


class Call(NamedTuple):
    """What a host tells its hook, in the host's words. It holds no text of the task."""

    host: Host
    workspace: str
    transcript: str = ""
    parent: str | None = None
    parent_effort: str | None = None
    parent_id: str | None = None  # where the parent is itself a subagent
    agent: str | None = None
    model: str | None = None
    effort: str | None = None


class Answer(NamedTuple):
    """What to add to the call, and the launch note."""

    note: str
    model: str | None = None
    effort: str | None = None


class _LeftAlone(Exception):
    """The call is one that no hook should touch. The argument completes "AGENT is left as it is, since ..."."""


def step_down(call: Call) -> Answer:
    """Raises on any fault, and then the call must stay as it is."""
    router = Router(call.workspace)
    agent = call.agent or hosts.DEFAULT_AGENTS[call.host]
    entry = hook_log.Entry(call.host, "unchanged", "", agent, workspace=str(router.places.workspace))
    try:
        launch, offer = (_claude if call.host == "claude" else _codex)(call, agent, router)
    except _LeftAlone as cause:
        answer = Answer(f"{agent} is left as it is, since {cause}.")
    else:
        decision, model, effort = hosts.rewrite(
            launch, offer, router.catalogue, router.policy, router.settings.host_tiers
        )
        answer = Answer(decision.note, model, effort)
        entry = entry._replace(
            outcome="rewritten" if model or effort else "unchanged",
            parent=offer.parent.ref,
            parent_thinking=decision.parent.thinking if decision.parent else None,
            model=decision.model,
            model_reason=decision.model_reason,
            thinking=decision.thinking,
            thinking_reason=decision.thinking_reason,
        )
    with suppress(OSError):  # a full disk must not put the child back on the dear model
        hook_log.append(router.places, entry._replace(note=answer.note))
    return answer


def claude_parent(call: Call) -> tuple[str, str | None]:
    """Claude Code's model as `provider/modelId`, and its level. No setting of tierdown's is needed for this."""
    from tierdown.hosts.claude_code import files as claude_code

    parent = _claude_model(call)
    provider = claude_code.account(locate(call.workspace), os.environ, parent).provider
    return f"{provider}/{hosts.bare_id(parent)}", hosts.read_level(call.parent_effort)


def log_fault(host: str, message: str) -> None:
    hook_log.append(locate("/"), hook_log.Entry(host, "fault", message))


def _claude_model(call: Call) -> str:
    from tierdown.hosts.claude_code import files as claude_code

    if parent := call.parent or claude_code.transcript_model(call.transcript, call.parent_id):
        return parent
    raise Refused("no_parent", "Claude Code named no model, and its transcript has none.")


def _first(*choices: tuple[str | None, str] | None) -> Named | None:
    return next(
        (Named(choice[0].strip(), choice[1]) for choice in choices if choice and choice[0] and choice[0].strip()), None
    )


def _claude(call: Call, agent: str, router: Router) -> tuple[HostCall, Offer]:
    from tierdown.hosts.claude_code import files as claude_code
    from tierdown.hosts.claude_code.files import EFFORT_VARIABLE, FORCE_VARIABLE, MODEL_VARIABLE

    agent = claude_code.spelled_as_in((*router.settings.host_tiers, *hosts.CLAUDE_BUILT_IN), agent)
    env, name = os.environ, agent.lower()
    if name == hosts.CLAUDE_FORK:
        raise _LeftAlone("a fork always runs on its parent's model and effort")
    parent = _claude_model(call)
    has_tier = hosts.set_tier(agent, router.settings.host_tiers) is not None
    found = claude_code.agent_file(router.places, agent, call.transcript)
    if found is None and ":" in agent and not has_tier:
        raise _LeftAlone("its plugin's file, which may name a model, was not found; `host_tiers` can give it a tier")
    own_model = None if has_tier else hosts.CLAUDE_OWN_MODELS.get(name)
    file = found or HostAgent("Claude Code", own_model, None)
    default = env.get(MODEL_VARIABLE, "").strip()
    forced = claude_code.is_on(env, FORCE_VARIABLE)
    takes_default = default.lower() != hosts.INHERIT and (found or name not in hosts.CLAUDE_INHERITING)
    # Each in the order in which Claude Code itself would take them.
    model = _first(
        (default or hosts.INHERIT, FORCE_VARIABLE) if forced else None,
        (call.model, CALL),
        (file.model, file.path),
        (default, MODEL_VARIABLE) if takes_default else None,
    )
    effort = _first((env.get(EFFORT_VARIABLE), EFFORT_VARIABLE), (call.effort, CALL), (file.effort, file.path))
    account = claude_code.account(router.places, env, parent)
    offer = hosts.claude_offer(parent, account, router.catalogue, router.settings.ladders)
    return HostCall("claude", agent, parent, call.parent_effort, model, effort), offer


def _codex(call: Call, agent: str, router: Router) -> tuple[HostCall, Offer]:
    from tierdown.hosts.codex import files as codex

    if not call.parent:
        raise Refused("no_parent", "Codex named no model.")
    config = codex.Config(router.places)
    listed = config.models() or hosts.codex_snapshot(router.catalogue)
    default = next((model.default for model in listed if model.slug == call.parent), None)
    try:
        parent_effort = codex.transcript_effort(call.transcript) or default
    except LookupError:
        parent_effort = None
    file = config.agent_file(agent) or HostAgent("", None, None)
    # Each in the order in which Codex itself would take them.
    model = _first((file.model, file.path), (call.model, CALL), config.named("agents", "default_subagent_model"))
    effort = _first(
        (file.effort, file.path), (call.effort, CALL), config.named("agents", "default_subagent_reasoning_effort")
    )
    offer = hosts.codex_offer(call.parent, listed, router.catalogue, router.settings.ladders)
    return HostCall("codex", agent, call.parent, parent_effort, model, effort), offer
