"""The answers to the events that follow a launch, in the form that Claude Code and Codex share."""

from tierdown.base.types import Json
from tierdown.hosts.events import context, required, shown, text_of
from tierdown.hosts.hooks import following, wording
from tierdown.hosts.hooks.state.records import Sighting
from tierdown.hosts.hooks.state.sessions import Session


def follow(event: Json, seen: Sighting) -> Json | None:
    """The answer to the event with which a child starts or stops."""
    if event["hook_event_name"] in ("SubagentStart", "SessionStart"):
        return context(event, following.start(seen))
    reply = following.stop(seen, str(event.get("last_assistant_message") or ""))
    if not reply.to_child:
        return None
    return {"decision": "block", "reason": reply.to_child} | shown(reply.to_user)


def list_children(host: str, event: Json) -> Json:
    """The answer to the user's command. A prompt that is blocked reaches no model, and the host shows the reason."""
    from tierdown.hosts.hooks import overview

    return {"decision": "block", "reason": overview.listing(Session(host, required(event, "session_id")).load())}


def tell_parent(host: str, event: Json) -> Json | None:
    """The answer to an event of the parent's that can carry text. A `Stop` is worth a new turn only after a failure."""
    session = text_of(event, "session_id")
    if not session:
        return None
    notes = following.notes_for(host, session, text_of(event, "agent_id"))
    if not notes:
        return None
    text = wording.for_the_parent(notes)
    for_the_user = shown(wording.for_the_user(notes))
    if event["hook_event_name"] != "Stop":
        return context(event, text) | for_the_user
    if any(note.is_failure for note in notes):
        return {"decision": "block", "reason": text} | for_the_user
    return for_the_user
