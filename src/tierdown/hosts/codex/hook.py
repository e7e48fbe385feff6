"""Codex's hooks. Codex takes a rewrite only together with `allow`, which is given at no other time."""

import os
from typing import TYPE_CHECKING

from tierdown.api.routing import Router
from tierdown.base.types import Json
from tierdown.config.agents.host_agents import HostAgent
from tierdown.decide.hosts import CALL, HostCall, Offer
from tierdown.errors import Refused
from tierdown.hosts import events
from tierdown.hosts.codex import files
from tierdown.hosts.events import text_of
from tierdown.hosts.hooks import launching
from tierdown.hosts.hooks.launching import first_named
from tierdown.hosts.hooks.likely_prices import with_likely_prices
from tierdown.hosts.hooks.rivals import leave_to_another_hook
from tierdown.hosts.table import HOSTS

if TYPE_CHECKING:  # a launch must not wait for it
    from tierdown.hosts.hooks.state.records import Sighting

_COMMAND = "$tierdown"  # Codex refuses any slash command but its own


def answer(event: Json) -> Json | None:
    if event.get("hook_event_name", "PreToolUse") != "PreToolUse":
        return _after_the_launch(event)
    tool = events.tool_name(event)
    if not tool.endswith("spawn_agent") or tool.startswith("mcp__"):
        return None
    arguments = events.tool_input(event)
    agent = text_of(arguments, "agent_type") or "default"
    call = launching.call_of("codex", text_of(event, "cwd") or ".", agent, event)
    if name := text_of(arguments, "task_name"):
        call = call._replace(id=name, description=name)
    routed = launching.step_down(call, lambda router: _launch(router, event, agent))
    if routed.refusal:
        return events.shown(routed.note) | events.refusal(routed.refusal)
    added = {"model": routed.model, "reasoning_effort": routed.effort}
    return events.launch_answer(routed.note, arguments, added, permissionDecision="allow")


def _after_the_launch(event: Json) -> Json | None:
    from tierdown.hosts.hooks import answering

    kind = event["hook_event_name"]
    if kind in ("SubagentStart", "SubagentStop"):
        return answering.follow(event, _sighting(event))
    if kind in ("PostToolUse", "Stop"):
        return answering.tell_parent("codex", event)
    if kind == "UserPromptSubmit" and str(event.get("prompt")).strip() == _COMMAND:
        return answering.list_children("codex", event)
    return None


def _sighting(event: Json) -> "Sighting":
    from tierdown.hosts.hooks.state.records import Sighting

    transcript = text_of(event, "agent_transcript_path") or text_of(event, "transcript_path") or ""
    return Sighting(
        "codex",
        events.required(event, "session_id"),
        events.required(event, "agent_id"),
        agent=text_of(event, "agent_type") or "default",
        workspace=os.path.realpath(text_of(event, "cwd") or "."),
        transcript=transcript,
        call=files.task_name(transcript),
        model=text_of(event, "model"),
    )


def _launch(router: Router, event: Json, agent: str) -> tuple[HostCall, Offer]:
    parent = text_of(event, "model")
    arguments = event["tool_input"]
    if not parent:
        raise Refused("no_parent", "Codex named no model.")
    config = files.Config(router.places)
    leave_to_another_hook(config.hook_files(), events.tool_name(event), router.places)
    listed = config.models()
    default = next((model.default for model in listed or () if model.slug == parent), None)
    try:
        parent_effort = files.transcript_effort(text_of(event, "transcript_path") or "") or default
    except LookupError:
        parent_effort = None
    file = config.agent_file(agent) or HostAgent("", None, None)
    # Each in the order in which Codex itself would take them.
    model = first_named(
        (file.model, file.path), (text_of(arguments, "model"), CALL), config.named("agents", "default_subagent_model")
    )
    effort = first_named(
        (file.effort, file.path),
        (text_of(arguments, "reasoning_effort"), CALL),
        config.named("agents", "default_subagent_reasoning_effort"),
    )
    launch = HostCall(agent, parent, parent_effort, model=model, effort=effort, tier=HOSTS["codex"].tier(agent))
    offer = files.make_offer(parent, listed, router.catalogue, router.settings.ladders)
    if not _inherits_the_conversation(event):
        return launch, offer
    tokens = files.conversation_tokens(text_of(event, "transcript_path") or "")
    return launch._replace(inherited_tokens=tokens), with_likely_prices(router, offer) if tokens else offer


def _inherits_the_conversation(event: Json) -> bool:
    """Newer models' tool passes it on unless told not to. The older tool, which names no task, does only if told to."""
    arguments = event["tool_input"]
    if turns := text_of(arguments, "fork_turns"):
        return turns.strip().lower() != "none"
    is_newer_tool = "task_name" in arguments or events.tool_name(event).startswith("collaboration")
    return is_newer_tool or arguments.get("fork_context") is True
