"""Each host's `PreToolUse` event to a call, and the answer back into the host's words."""

import os
from typing import Any

from tierdown.errors import Refused
from tierdown.hosts.hooks import Answer, Call, claude_parent, step_down
from tierdown.terminal import plain

Json = dict[str, Any]

_CLAUDE_TOOLS = ("Agent", "Task")  # its name in older releases
_MCP_TOOL = "mcp__tierdown__subagent"
_MAX_NAME = 4096


def claude(event: Json) -> Json | None:
    """There is never a `permissionDecision`: the user's own rules decide whether the call goes ahead."""
    tool = _tool(event)
    if tool not in (*_CLAUDE_TOOLS, _MCP_TOOL):
        return None
    arguments, effort = _arguments(event), event.get("effort")
    call = Call(
        "claude",
        # Claude Code reads agents where the session began, however far its shell has moved since.
        os.environ.get("CLAUDE_PROJECT_DIR") or _text(event, "cwd") or ".",
        _text(event, "transcript_path") or "",
        _text(event, "model"),
        _word(effort.get("level") if isinstance(effort, dict) else effort),
        _text(event, "agent_id"),
    )
    if tool == _MCP_TOOL:
        parent, thinking = claude_parent(call)
        # The model's own claim about its effort goes, even where the host reports none.
        kept = {name: value for name, value in arguments.items() if name != "parent_thinking"}
        return _output({**kept, "parent": parent, **({"parent_thinking": thinking} if thinking else {})})
    if arguments.get("resume"):  # an agent that goes on keeps what it has
        return None
    agent, model = _text(arguments, "subagent_type"), _text(arguments, "model")
    answer = step_down(call._replace(agent=agent, model=model, effort=_word(arguments.get("effort"))))
    return _answer(answer, arguments, "effort")


def codex(event: Json) -> Json | None:
    """Codex takes a rewrite only together with `allow`, so that is given with a rewrite and at no other time."""
    tool = _tool(event)
    if not tool.endswith("spawn_agent") or tool.startswith("mcp__"):
        return None
    arguments = _arguments(event)
    call = Call(
        "codex",
        _text(event, "cwd") or ".",
        _text(event, "transcript_path") or "",
        _text(event, "model"),
        agent=_text(arguments, "agent_type"),
        model=_text(arguments, "model"),
        effort=_text(arguments, "reasoning_effort"),
    )
    return _answer(step_down(call), arguments, "reasoning_effort", permissionDecision="allow")


def _answer(answer: Answer, arguments: Json, effort_field: str, **extra: str) -> Json:
    added = {name: value for name, value in (("model", answer.model), (effort_field, answer.effort)) if value}
    return {
        "systemMessage": plain(f"tierdown: {answer.note}"),
        **(_output(arguments | added, **extra) if added else {}),
    }


def _output(arguments: Json, **extra: str) -> Json:
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **extra, "updatedInput": arguments}}


def _tool(event: Json) -> str:
    """Empty for any other kind of event."""
    if event.get("hook_event_name", "PreToolUse") != "PreToolUse":
        return ""
    if tool := _text(event, "tool_name"):
        return tool
    raise Refused("bad_event", "The event has no tool_name.")


def _arguments(event: Json) -> Json:
    if isinstance(arguments := event.get("tool_input"), dict):
        return arguments
    raise Refused("bad_event", "The event's tool_input is not an object.")


def _text(holder: Json, field: str) -> str | None:
    value = holder.get(field)
    if value is None or (isinstance(value, str) and len(value) <= _MAX_NAME):
        return (value or "").strip() or None
    raise Refused("bad_event", f"The event's {field} is not text of at most {_MAX_NAME} characters.")


def _word(effort: object) -> str | None:
    """Claude Code also has efforts that are numbers."""
    return None if effort is None else str(effort)[:_MAX_NAME].strip() or None
