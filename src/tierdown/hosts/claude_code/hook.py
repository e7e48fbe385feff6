"""Claude Code's hooks. `PreToolUse` allows no call: the user's own rules decide that. It denies one past a budget.

Where the mod is loaded, it sets a child's model and the call stays as it is. A rewritten call would undo another hook's
rewrite, and in auto mode the parent must write it out again, which costs a request.
"""

import os
from typing import TYPE_CHECKING

from tierdown.api.routing import Router
from tierdown.base.types import Json
from tierdown.config.places import locate
from tierdown.decide.hosts import HostCall, Offer, read_level
from tierdown.hosts import events
from tierdown.hosts.claude_code import files
from tierdown.hosts.claude_code.aliases import bare_id
from tierdown.hosts.claude_code.launch import MOD_VARIABLE, effort_of, parent_of, read_launch
from tierdown.hosts.events import text_of
from tierdown.hosts.hooks import launching
from tierdown.hosts.hooks.rivals import leave_to_another_hook
from tierdown.hosts.hooks.state.sessions import Session

if TYPE_CHECKING:  # a launch must not wait for it
    from tierdown.hosts.hooks.state.records import Sighting

_MCP_TOOLS = ("mcp__tierdown__subagent", "mcp__plugin_tierdown_tierdown__subagent")


def answer(event: Json) -> Json | None:
    if event.get("hook_event_name", "PreToolUse") != "PreToolUse":
        return _after_the_launch(event)
    tool = events.tool_name(event)
    if tool in _MCP_TOOLS:
        return _with_parent(event, events.tool_input(event))
    if tool in files.AGENT_TOOLS:
        return _launch(event, events.tool_input(event))
    if tool in ("Skill", "Workflow") and not files.is_on(os.environ, MOD_VARIABLE):
        return _hold_to_the_budgets(event, tool)
    return None


def _hold_to_the_budgets(event: Json, tool: str) -> Json | None:
    """No hook is asked before these tools start a child, so past a budget the tool's own call is denied."""
    from tierdown.hosts.claude_code import skills

    router = Router(_workspace(event))
    if tool == "Skill" and not skills.is_forked(router.places, events.required(events.tool_input(event), "skill")):
        return None
    session = Session("claude", events.required(event, "session_id")).load()
    refusal = launching.past_a_budget(router, session, launching.Call("claude", _workspace(event), tool))
    return events.refusal(refusal) if refusal else None


def _launch(event: Json, arguments: Json) -> Json | None:
    if arguments.get("resume"):  # an agent that goes on keeps what it has
        return None
    agent = text_of(arguments, "subagent_type") or "general-purpose"
    has_mod = files.is_on(os.environ, MOD_VARIABLE)
    call = launching.call_of("claude", _workspace(event), agent, event)._replace(
        description=str(arguments.get("description") or ""),
        prompt=str(arguments.get("prompt") or ""),
        name=text_of(arguments, "name"),
        named=(text_of(arguments, "model"), effort_of(arguments)),
        is_reviewed=event.get("permission_mode") == "auto" and not has_mod,
        has_mod=has_mod,
    )

    def read(router: Router) -> tuple[HostCall, Offer]:
        if not has_mod:
            leave_to_another_hook(files.hook_files(router.places), events.tool_name(event), router.places)
        return read_launch(router, event, agent)

    routed = launching.step_down(call, read)
    if routed.refusal:
        return events.shown(routed.note) | events.refusal(routed.refusal)
    return events.launch_answer(routed.note, arguments, {"model": routed.model, "effort": routed.effort})


def _after_the_launch(event: Json) -> Json | None:
    from tierdown.hosts.claude_code import ends, mod
    from tierdown.hosts.hooks import answering

    kind = event["hook_event_name"]
    is_a_childs = bool(text_of(event, "agent_type"))  # the host's own helpers have no type
    if kind in ("SubagentStart", "SubagentStop") and is_a_childs:
        return answering.follow(event, _sighting(event))
    if kind in ("SessionStart", "Stop") and (teammate := _sighting_in_a_pane(event)):
        return answering.follow(event, teammate)
    if kind == "UserPromptExpansion":
        return answering.list_children("claude", event)
    if kind in ("StopFailure", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit"):
        ends.close_the_reported(event)
    if kind in ("PostToolUse", "PostToolUseFailure", "UserPromptSubmit", "Stop"):
        return answering.tell_parent("claude", event)
    if kind == "Mod":
        return mod.answer(event)
    return None


def _with_parent(event: Json, arguments: Json) -> Json | None:
    """The MCP tool's launch with the real parent. The model's own claim goes, even where the host reports no effort."""
    if (arguments.get("action") or "launch") != "launch":
        return None
    parent = parent_of(event)
    thinking = read_level(effort_of(event))
    provider = files.account(locate(_workspace(event)), os.environ, parent).provider
    told = {name: value for name, value in arguments.items() if name != "parent_thinking"}
    told |= {"parent": f"{provider}/{bare_id(parent)}"} | ({"parent_thinking": thinking} if thinking else {})
    return None if told == arguments else events.updated_call(told)


def _workspace(event: Json) -> str:
    """Where the session began: Claude Code reads its agents there, however far its shell has moved since."""
    return os.environ.get("CLAUDE_PROJECT_DIR") or text_of(event, "cwd") or "."


def _sighting_in_a_pane(event: Json) -> "Sighting | None":
    from tierdown.hosts.claude_code import panes
    from tierdown.hosts.hooks.state.records import Sighting

    teammate = panes.teammate_of(events.required(event, "session_id"), os.environ.get("CLAUDE_PID"))
    if teammate is None:
        return None
    return Sighting(
        "claude",
        teammate.leads_session,
        teammate.id,
        agent=teammate.name,
        workspace=os.path.realpath(_workspace(event)),
        transcript=events.required(event, "transcript_path"),
        folder=text_of(event, "cwd"),
    )


def _sighting(event: Json) -> "Sighting":
    from tierdown.hosts.hooks.state.records import Sighting

    session = events.required(event, "session_id")
    child = events.required(event, "agent_id")
    transcript = text_of(event, "agent_transcript_path")
    transcript = transcript or files.child_transcript(text_of(event, "transcript_path") or "", child)
    facts = files.child_facts(transcript)
    return Sighting(
        "claude",
        session,
        child,
        agent=text_of(event, "agent_type") or "",
        workspace=os.path.realpath(_workspace(event)),
        transcript=transcript,
        call=facts.get("toolUseId"),
        folder=facts.get("worktreePath") or text_of(event, "cwd"),
        can_lead=files.is_on(os.environ, MOD_VARIABLE),
        # There a child reports by a tool call, so its turn goes on, and effort changes only between turns.
        keeps_level=event.get("permission_mode") == "auto",
    )
