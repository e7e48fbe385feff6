"""What every host's hook does: read the event, put the launch to `decide`, log it, and answer in the host's words."""

from collections.abc import Callable
from contextlib import suppress

from tierdown.api.routing import Router
from tierdown.decide.hosts import HostCall, Named, Offer, rewrite
from tierdown.errors import Refused
from tierdown.hosts import hook_log
from tierdown.terminal import plain
from tierdown.types import Json

_MAX_NAME = 4096


class LeftAlone(Exception):
    """The call is one that no hook should touch. The argument completes "AGENT is left as it is, since ..."."""


def step_down(
    host: str, workspace: str, agent: str, read_launch: Callable[[Router], tuple[HostCall, Offer]]
) -> tuple[str, str | None, str | None]:
    """The launch note, and the model and effort to add to the call. After any fault the call must stay as it is."""
    router = Router(workspace)
    entry = hook_log.Entry(host, "unchanged", "", agent=agent, workspace=str(router.places.workspace))
    try:
        launch, offer = read_launch(router)
    except LeftAlone as cause:
        note, model, effort = f"{agent} is left as it is, since {cause}.", None, None
    else:
        decision, model, effort = rewrite(launch, offer, router.catalogue, router.policy, router.settings.host_tiers)
        note = decision.note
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
        hook_log.append(router.places, entry._replace(note=note))
    return note, model, effort


def first_named(*choices: tuple[str | None, str] | None) -> Named | None:
    """The first (value, source) whose value is not blank."""
    for value, source in filter(None, choices):
        if value and value.strip():
            return Named(value.strip(), source)
    return None


def launch_answer(note: str, arguments: Json, added: Json, **extra: str) -> Json:
    """The note for the user and, if any of `added` is set, the call with it."""
    answer = {"systemMessage": plain(f"tierdown: {note}")}
    added = {name: value for name, value in added.items() if value}
    return answer | updated_call(arguments | added, **extra) if added else answer


def updated_call(arguments: Json, **extra: str) -> Json:
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **extra, "updatedInput": arguments}}


def tool_name(event: Json) -> str:
    """The tool that is about to be called. Empty for any other kind of event."""
    if event.get("hook_event_name", "PreToolUse") != "PreToolUse":
        return ""
    if tool := text_of(event, "tool_name"):
        return tool
    raise Refused("bad_event", "The event has no tool_name.")


def tool_input(event: Json) -> Json:
    if isinstance(arguments := event.get("tool_input"), dict):
        return arguments
    raise Refused("bad_event", "The event's tool_input is not an object.")


def text_of(holder: Json, field: str) -> str | None:
    value = holder.get(field)
    if value is None or (isinstance(value, str) and len(value) <= _MAX_NAME):
        return (value or "").strip() or None
    raise Refused("bad_event", f"The event's {field} is not text of at most {_MAX_NAME} characters.")
