"""What one child did, from the transcript that Claude Code keeps for it."""

import math

from tierdown.base.types import Json
from tierdown.decide.verdicts.edit_calls import Replacement, Replacements
from tierdown.decide.verdicts.host_children import Action
from tierdown.hosts.claude_code import history
from tierdown.hosts.claude_code.files import find_transcript
from tierdown.hosts.history.activity import Activity
from tierdown.hosts.history.calls import Sheet, milliseconds


def activity(transcript: str, child: str) -> Activity:
    reader = _Transcript()
    Sheet().scan(find_transcript(transcript), lambda line: b'"message"' in line, reader.take)
    return Activity(reader.task, list(reader.actions.values()), reader.answer)


def read_calls(transcript: str, child: str, sheet: Sheet) -> None:
    history.read(find_transcript(transcript), sheet)


class _Transcript:
    def __init__(self) -> None:
        self.task = ""
        self.answer = ""
        self.actions: dict[str, Action] = {}
        self._awaited: set[str] = set()  # the calls that end with their result, as one in the background does not

    def take(self, entry: Json) -> None:
        content = entry["message"]["content"]
        when = milliseconds(entry["timestamp"]) / 1000
        blocks: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
        for block in blocks:
            if block["type"] == "text" and entry["type"] == "user":
                self.task = self.task or block["text"]
            elif block["type"] == "text":
                self.answer = block["text"]
            elif block["type"] == "tool_use":
                self._begin(block, when, entry.get("cwd") or "")
            elif block.get("tool_use_id") in self._awaited:
                self._end(block, when)

    def _begin(self, call: Json, when: float, folder: str) -> None:
        given = call["input"]
        target = given.get("file_path") or given.get("notebook_path") or given.get("command") or given
        self.actions[call["id"]] = Action(
            call["name"], str(target), when, math.inf, folder=folder, replacements=_replacements_in(given)
        )
        if not given.get("run_in_background"):
            self._awaited.add(call["id"])

    def _end(self, result: Json, when: float) -> None:
        action = self.actions[result["tool_use_id"]]._replace(end=when)
        if action.tool == "Bash" and _ended_by_itself(result):
            action = action._replace(command=action.arguments)
        if action.is_edit and result.get("is_error"):
            action = action._replace(replacements=())
        self.actions[result["tool_use_id"]] = action


def _replacements_in(given: Json) -> Replacements:
    if not isinstance(given.get("old_string"), str) or not isinstance(given.get("new_string"), str):
        return None
    return (Replacement(given["old_string"], given["new_string"], bool(given.get("replace_all"))),)


def _ended_by_itself(result: Json) -> bool:
    """A command that was denied is an error too, but has no exit code."""
    opening = str(result.get("content"))[:200]
    if "timed out" in opening or "running in background" in opening:
        return False
    return not result.get("is_error") or "Exit code" in opening
