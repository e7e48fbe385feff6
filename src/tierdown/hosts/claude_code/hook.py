"""Claude Code's hooks. `PreToolUse` gives no `permissionDecision`: the user's own rules decide that.

Auto mode reviews a call as the model wrote it. One that a hook has changed the parent must write out again, which
costs a request. So there the call stays as it is, and the mod sets the child's model, if it is loaded.
"""

import os
import re

from tierdown.api.routing import Router
from tierdown.config.agents import HostAgent
from tierdown.config.places import locate
from tierdown.decide.hosts import CALL, INHERIT, HostCall, Offer, read_level, set_tier
from tierdown.errors import Refused
from tierdown.hosts import hook_log, hooks
from tierdown.hosts.children.following import Child
from tierdown.hosts.claude_code import files
from tierdown.hosts.claude_code.aliases import bare_id, make_offer
from tierdown.hosts.claude_code.files import EFFORT_VARIABLE, FORCE_VARIABLE, MODEL_VARIABLE
from tierdown.hosts.hooks import LeftAlone, first_named, text_of
from tierdown.hosts.table import HOSTS
from tierdown.types import Json

_AGENT_TOOLS = ("Agent", "Task")  # its name in older releases
_MCP_TOOLS = ("mcp__tierdown__subagent", "mcp__plugin_tierdown_tierdown__subagent")
_MOD_VARIABLE = "TIERDOWN_MOD"  # the mod sets it, once it is loaded


def answer(event: Json) -> Json | None:
    kind = event.get("hook_event_name")
    if kind in ("SubagentStart", "SubagentStop"):
        return hooks.follow(event, child) if (child := _child(event)).agent else None  # the host's own have no type
    if kind in ("PostToolUse", "UserPromptSubmit"):
        return hooks.tell_parent("claude", event, ended=_ended(event))
    if kind == "Mod":
        from tierdown.hosts.claude_code import mod

        return mod.answer(event)
    tool = hooks.tool_name(event)
    if tool not in (*_AGENT_TOOLS, *_MCP_TOOLS):
        return None
    arguments, workspace = hooks.tool_input(event), _workspace(event)
    if tool in _MCP_TOOLS:
        return _with_parent(event, arguments)
    if arguments.get("resume"):  # an agent that goes on keeps what it has
        return None
    agent = text_of(arguments, "subagent_type") or "general-purpose"
    call = hooks.call_of(event, text_of(event, "tool_use_id"), arguments.get("description"), arguments.get("prompt"))
    is_auto = event.get("permission_mode") == "auto"
    by_the_mod = is_auto and files.is_on(os.environ, _MOD_VARIABLE)
    if is_auto and not by_the_mod:
        call = call._replace(named=(text_of(arguments, "model"), effort_of(arguments)))
    try:
        note, model, effort = hooks.step_down(
            "claude", workspace, agent, lambda each: _launch(each, event, agent), call
        )
    except _ForTheMod:
        entry = hook_log.Entry("claude", "deferred", "", agent, parent=_parent(event), parent_thinking=effort_of(event))
        hook_log.append(locate(workspace), entry._replace(session=call.session, call=call.id, launcher=call.launcher))
        return None
    return hooks.launch_answer(note, arguments, {} if by_the_mod else {"model": model, "effort": effort})


def _ended(event: Json) -> str | None:
    """The child whose end a parent's event reports: in the foreground by its result, else by a notification."""
    if isinstance(result := event.get("tool_response"), dict):
        return result.get("agentId") if result.get("status") == "completed" else None
    return found[1] if (found := re.search(r"<task-id>(\w+)<", str(event.get("prompt")))) else None


def _with_parent(event: Json, arguments: Json) -> Json | None:
    """The MCP tool's launch with the real parent. The model's own claim goes, even where the host reports no effort."""
    if (arguments.get("action") or "launch") != "launch":
        return None
    parent, thinking = _parent(event), read_level(effort_of(event))
    provider = files.account(locate(_workspace(event)), os.environ, parent).provider
    told = {name: value for name, value in arguments.items() if name != "parent_thinking"}
    told |= {"parent": f"{provider}/{bare_id(parent)}"} | ({"parent_thinking": thinking} if thinking else {})
    return None if told == arguments else hooks.updated_call(told)


class _ForTheMod(Exception):
    """The call cannot set this child's model, or no file says whether it has one of its own."""


def _workspace(event: Json) -> str:
    """Where the session began: Claude Code reads its agents there, however far its shell has moved since."""
    return os.environ.get("CLAUDE_PROJECT_DIR") or text_of(event, "cwd") or "."


def _child(event: Json) -> Child:
    session, child = hooks.required(event, "session_id"), hooks.required(event, "agent_id")
    transcript = text_of(event, "agent_transcript_path")
    transcript = transcript or files.child_transcript(text_of(event, "transcript_path") or "", child)
    facts = files.child_facts(transcript)
    return Child(
        "claude",
        session,
        child,
        agent=text_of(event, "agent_type") or "",
        workspace=os.path.realpath(_workspace(event)),
        transcript=transcript,
        call=facts.get("toolUseId"),
        folder=facts.get("worktreePath"),
        # There a child reports by a tool call, so its turn goes on, and effort changes only between turns.
        keeps_level=event.get("permission_mode") == "auto",
    )


def _launch(router: Router, event: Json, agent: str) -> tuple[HostCall, Offer]:
    agent = files.spelled_as_in((*router.settings.host_tiers, *files.BUILT_IN), agent)
    env, name, arguments = os.environ, agent.lower(), event["tool_input"]
    has_mod = files.is_on(env, _MOD_VARIABLE)
    if name == files.FORK:
        raise _ForTheMod if has_mod else LeftAlone("a fork always runs on its parent's model and effort")
    parent = _parent(event)
    has_tier = set_tier(agent, router.settings.host_tiers) is not None
    found = files.agent_file(router.places, agent, text_of(event, "transcript_path") or "")
    names_nothing = not (text_of(arguments, "model") or effort_of(arguments))
    if has_mod and found is None and name not in files.BUILT_IN and names_nothing and not has_tier:
        raise _ForTheMod
    if found is None and ":" in agent and not has_tier:
        raise LeftAlone("its plugin's file, which may name a model, was not found; `host_tiers` can give it a tier")
    file = found or HostAgent("Claude Code", None if has_tier else files.OWN_MODELS.get(name), None)
    default = env.get(MODEL_VARIABLE, "").strip()
    takes_default = default.lower() != INHERIT and (found or name not in files.INHERITING)
    # Each in the order in which Claude Code itself would take them.
    model = first_named(
        (default or INHERIT, FORCE_VARIABLE) if files.is_on(env, FORCE_VARIABLE) else None,
        (text_of(arguments, "model"), CALL),
        (file.model, file.path),
        (default, MODEL_VARIABLE) if takes_default else None,
    )
    fixed = (env.get(EFFORT_VARIABLE), EFFORT_VARIABLE)
    effort = first_named(fixed, (effort_of(arguments), CALL), (file.effort, file.path))
    model = model and model._replace(value=bare_id(model.value))
    return with_offer(router, HostCall(agent, parent, effort_of(event), model=model, effort=effort))


def with_offer(router: Router, launch: HostCall) -> tuple[HostCall, Offer]:
    launch = launch._replace(tier=HOSTS["claude"].tier(launch.agent), checked=hooks.will_check(router, "claude"))
    account = files.account(router.places, os.environ, launch.parent)
    return launch, make_offer(launch.parent, account, router.catalogue, router.settings.ladders)


def _parent(event: Json) -> str:
    transcript = text_of(event, "transcript_path") or ""
    if parent := text_of(event, "model") or files.transcript_model(transcript, text_of(event, "agent_id")):
        return parent
    raise Refused("no_parent", "Claude Code named no model, and its transcript has none.")


def effort_of(holder: Json) -> str | None:
    """The effort in an event or a call, as a word. Claude Code also has efforts that are numbers."""
    effort = holder.get("effort")
    level = effort.get("level") if isinstance(effort, dict) else effort
    return None if level is None else str(level)[:4096].strip() or None
