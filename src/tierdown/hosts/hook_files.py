"""tierdown's entry among a host's hooks. Claude Code and Codex keep theirs in JSON of the same shape."""

import json
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tierdown.config.files import MEGABYTE, read_text
from tierdown.config.places import Places
from tierdown.decide.hosts import Host
from tierdown.errors import ConfigError
from tierdown.hosts import json_edit
from tierdown.hosts.claude_code import files as claude_code
from tierdown.hosts.codex import files as codex

MATCHERS: Mapping[Host, str] = {"claude": "Agent|Task|mcp__tierdown__subagent", "codex": "spawn_agent$"}
# -P keeps the project's own modules off the path: a host starts the command in the project's folder.
MODULE = ("-P", "-m", "tierdown")
_SECONDS = 20
_GROUPS = ("hooks", "PreToolUse")


class Entry(NamedTuple):
    """One handler that runs tierdown's hook."""

    group: int
    position: int
    matcher: object
    handler: dict[str, Any]
    program: str | None  # None where the user has wrapped the command in words of their own
    alone: bool  # its group has no other handler


def hook_file(places: Places, host: Host, *, project: bool) -> Path:
    """The command holds a path of this machine, so a project's goes in the file that Claude Code keeps out of git."""
    if host == "claude":
        return (
            places.workspace / ".claude/settings.local.json" if project else claude_code.home(places) / "settings.json"
        )
    return (places.workspace / ".codex" if project else codex.home(places)) / "hooks.json"


def command(host: Host) -> str:
    return shlex.join([sys.executable, *MODULE, "hook", host])


def read_exactly(path: Path) -> str:
    """With its byte-order mark and line ends. Empty if there is no file."""
    if not path.exists():
        return ""
    read_text(path, 16 * MEGABYTE)  # for its checks
    return path.read_bytes().decode()


class HookFile:
    """ConfigError if the file does not parse, or is not of the shape that the host reads."""

    def __init__(self, path: Path, host: Host, text: str | None = None) -> None:
        self.path, self.host = path, host
        self.text = read_exactly(path) if text is None else text
        self._source = self.text if self.text.lstrip("\ufeff").strip() else "{}\n"
        self._document = self._parse()
        self.groups: list[Any] = self._document.get("hooks", {}).get("PreToolUse", [])
        self.entries = [
            Entry(index, position, group.get("matcher"), handler, _program(words), len(group["hooks"]) == 1)
            for index, group in enumerate(self.groups)
            if isinstance(group, dict) and isinstance(group.get("hooks"), list)
            for position, handler in enumerate(group["hooks"])
            if (words := _our_words(handler, host))
        ]

    def _parse(self) -> dict[str, Any]:
        try:
            document = json.loads(self._source.removeprefix("\ufeff"), object_pairs_hook=self._unique)
        except json.JSONDecodeError as error:
            raise self._fault(f"is not valid JSON (line {error.lineno}: {error.msg})") from None
        except (ValueError, RecursionError):
            raise self._fault("is nested too deeply, or has too long a number") from None
        if not isinstance(document, dict):
            raise self._fault("is not a JSON object")
        if not isinstance(hooks := document.get("hooks", {}), dict):
            raise self._fault('has a "hooks" that is not an object')
        if not isinstance(hooks.get("PreToolUse", []), list):
            raise self._fault('has a "PreToolUse" that is not a list')
        return document

    def _unique(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key for key, _ in pairs]
        if twice := next((key for key in (*_GROUPS, "matcher", "command") if keys.count(key) > 1), None):
            raise self._fault(f'has "{twice}" twice in one object')
        return dict(pairs)

    def _fault(self, complaint: str) -> ConfigError:
        return ConfigError("bad_host_file", f"{self.path} {complaint}. Correct it, then try again.")

    def with_hook(self) -> str:
        """An entry is changed where it stands: Codex files its trust in each hook under that hook's position."""
        if not self.entries:
            return self._with_new_group()
        text = self._without(self.entries[1:])
        entry = self.entries[0]
        route = (*_GROUPS, entry.group)
        if entry.program is None:
            return text
        if entry.handler["command"] != command(self.host):
            text = json_edit.replace(text, (*route, "hooks", entry.position, "command"), command(self.host))
        if entry.alone and entry.matcher not in (None, MATCHERS[self.host]):
            text = json_edit.replace(text, (*route, "matcher"), MATCHERS[self.host])
        return text

    def _with_new_group(self) -> str:
        handler = {"type": "command", "command": command(self.host), "timeout": _SECONDS}
        group = {"matcher": MATCHERS[self.host], "hooks": [handler]}
        if "hooks" not in self._document:
            return json_edit.add(self._source, (), {"PreToolUse": [group]}, "hooks")
        if "PreToolUse" not in self._document["hooks"]:
            return json_edit.add(self._source, ("hooks",), [group], "PreToolUse")
        return json_edit.add(self._source, _GROUPS, group)

    def without_hook(self) -> str:
        return self._without(self.entries)

    def _without(self, entries: list[Entry]) -> str:
        """A list or object goes too, if it held nothing else."""
        text = self.text
        for entry in reversed(entries):
            now = HookFile(self.path, self.host, text)
            route: tuple[str | int, ...] = (*_GROUPS, entry.group, "hooks", entry.position)
            if len(now.groups[entry.group]["hooks"]) == 1:
                route = route[: 3 if len(now.groups) > 1 else 2 if len(now._document["hooks"]) > 1 else 1]
            text = json_edit.remove(text, route)
        return text


def _our_words(handler: object, host: Host) -> list[str]:
    written = handler.get("command") if isinstance(handler, dict) else None
    try:
        words = shlex.split(written) if isinstance(written, str) and "tierdown" in written else []
    except ValueError:
        return []
    return words if words[-2:] == ["hook", host] and os.path.basename("".join(words[-3:-2])) == "tierdown" else []


def _program(words: list[str]) -> str | None:
    return words[0] if tuple(words[1:-2]) in ((), MODULE) else None
