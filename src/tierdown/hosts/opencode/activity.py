"""What one child did, from OpenCode's database. A child has no file of its own, so each database is asked."""

import math

from tierdown.base.parsing import parse_json
from tierdown.base.types import Json
from tierdown.config.places import locate
from tierdown.decide.verdicts.edit_calls import Replacement
from tierdown.decide.verdicts.host_children import Action
from tierdown.hosts.history.activity import Activity
from tierdown.hosts.history.calls import CallSource, Sheet
from tierdown.hosts.opencode import history


def activity(transcript: str, child: str) -> Activity:
    """Version 1 has a row for each part of a message. Version 2 keeps the parts in the message."""
    parts: list[Json] = []
    for message in _rows("session_message", child, order="seq"):
        parts += [{"type": "text", "text": message["text"]}] if "text" in message else message.get("content", [])
    parts = parts or _rows("part", child, order="id")
    texts = [part["text"] for part in parts if part["type"] == "text"]
    actions = [_action(part) for part in parts if part["type"] == "tool" and _times(part)]
    return Activity(texts[0], actions, texts[-1] if len(texts) > 1 else "")


def read_calls(transcript: str, child: str, sheet: Sheet) -> None:
    for message in _rows("session_message", child, order="seq") or _rows("message", child, order="id"):
        history.add_message(sheet, message, CallSource("child", child, child, "", ""), child)


def last_error(child: str) -> Json | None:
    """The error with which version 2 has ended the child's latest turn, if it has."""
    messages = _rows("session_message", child, order="seq")
    return messages[-1].get("error") if messages else None


def _rows(table: str, child: str, *, order: str) -> list[Json]:
    statement = f"SELECT data FROM {table} WHERE session_id = ? ORDER BY {order}"
    databases = [path for path in history.files(locate("/")) if not path.endswith(".json")]
    holding = [path for path in databases if table in history.tables(path)]
    return [parse_json(text) for path in holding for [text] in history.query(path, statement, child)]


def _times(part: Json) -> tuple[float, float] | None:
    """When a tool's call began and ended, if it has begun."""
    if when := part["state"].get("time"):
        return when["start"] / 1000, when.get("end", math.inf) / 1000
    if when := part.get("time"):
        return when["created"] / 1000, when.get("completed", math.inf) / 1000
    return None


def _action(part: Json) -> Action:
    state = part["state"]
    given = state["input"]
    targets = (given.get(name) for name in ("filePath", "path", "command", "patchText"))
    start, end = _times(part) or (0.0, math.inf)
    action = Action(part.get("tool") or part["name"], str(next(filter(None, targets), given)), start, end)
    if action.tool in ("bash", "shell"):
        action = action._replace(folder=given.get("workdir") or "")
        if (state.get("metadata") or {}).get("exit") is not None:
            return action._replace(command=given["command"])
    elif action.is_edit and state.get("status") == "error":
        return action._replace(replacements=())
    elif isinstance(given.get("oldString"), str) and isinstance(given.get("newString"), str):
        replacement = Replacement(given["oldString"], given["newString"], bool(given.get("replaceAll")))
        return action._replace(replacements=(replacement,))
    return action
