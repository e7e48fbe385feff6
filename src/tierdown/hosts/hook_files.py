"""tierdown's entry in a host's JSON file of hooks: writing it, removing it, and what `doctor` says of it."""

import json
import os
import re
import shlex
import shutil
import sys
from abc import abstractmethod
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tierdown.config.agents import read_host_agent
from tierdown.config.agents.folders import agent_folders, build_index
from tierdown.config.files import MEGABYTE, read_text, write_atomically
from tierdown.config.places import Places
from tierdown.errors import ConfigError, Refused
from tierdown.hosts import json_edit
from tierdown.hosts.protocol import Change, Finding, Host, from_error
from tierdown.hosts.table import HOSTS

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


def command(host: str) -> str:
    return shlex.join([sys.executable, *MODULE, "hook", host])


def read_exactly(path: Path) -> str:
    """A file's text with its byte-order mark and line ends. Empty if there is no file."""
    if not path.exists():
        return ""
    read_text(path, 16 * MEGABYTE)  # for its checks
    return path.read_bytes().decode()


class HookFile:
    """ConfigError if the file does not parse, or is not of the shape that the host reads."""

    def __init__(self, path: Path, host: str, text: str | None = None) -> None:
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

    def wrapped_steps(self) -> list[str]:
        own = self.entries[0].program is None
        return [f"{self.path} runs the hook through a command of your own, which is left as it is."] if own else []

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

    def with_hook(self, matcher: str) -> str:
        """The text with the hook. An entry is changed where it stands: a host may file its trust by position."""
        if not self.entries:
            return self._with_new_group(matcher)
        text = self._without(self.entries[1:])
        entry = self.entries[0]
        route = (*_GROUPS, entry.group)
        if entry.program is None:
            return text
        if entry.handler["command"] != command(self.host):
            text = json_edit.replace(text, (*route, "hooks", entry.position, "command"), command(self.host))
        if entry.alone and entry.matcher not in (None, matcher):
            text = json_edit.replace(text, (*route, "matcher"), matcher)
        return text

    def _with_new_group(self, matcher: str) -> str:
        handler = {"type": "command", "command": command(self.host), "timeout": _SECONDS}
        group = {"matcher": matcher, "hooks": [handler]}
        if "hooks" not in self._document:
            return json_edit.add(self._source, (), {"PreToolUse": [group]}, "hooks")
        if "PreToolUse" not in self._document["hooks"]:
            return json_edit.add(self._source, ("hooks",), [group], "PreToolUse")
        return json_edit.add(self._source, _GROUPS, group)

    def without_hook(self) -> str:
        return self._without(self.entries)

    def _without(self, entries: list[Entry]) -> str:
        """The text without `entries`. A list or object goes too, if it held nothing else."""
        text = self.text
        for entry in reversed(entries):
            hooks = json.loads(text.removeprefix("\ufeff"))["hooks"]
            route: json_edit.Route = ("hooks",)
            if len(hooks["PreToolUse"][entry.group]["hooks"]) > 1:
                route = (*_GROUPS, entry.group, "hooks", entry.position)
            elif len(hooks["PreToolUse"]) > 1:
                route = (*_GROUPS, entry.group)
            elif len(hooks) > 1:
                route = _GROUPS
            text = json_edit.remove(text, route)
        return text


def _our_words(handler: object, host: str) -> list[str]:
    written = handler.get("command") if isinstance(handler, dict) else None
    try:
        words = shlex.split(written) if isinstance(written, str) and "tierdown" in written else []
    except ValueError:
        return []
    return words if words[-2:] == ["hook", host] and os.path.basename("".join(words[-3:-2])) == "tierdown" else []


def _program(words: list[str]) -> str | None:
    return words[0] if tuple(words[1:-2]) in ((), MODULE) else None


def write_texts(places: Places, texts: dict[Path, str], *, project: bool, dry_run: bool) -> list[Change]:
    """Writes those that differ. All are checked first, so a file that is refused leaves the others alone too."""
    changed = [path for path, text in texts.items() if read_exactly(path) != text]
    for path in changed:
        if project and not path.resolve().is_relative_to(places.workspace):
            raise Refused("bad_host_file", f"{path} is a link out of the project. Leave --project out.")
    changes = [Change("update" if path.exists() else "create", path) for path in changed]
    for path in () if dry_run else changed:
        write_atomically(path, texts[path])
    return changes


class HookedHost(Host):
    name: str
    tool: str  # the one that launches a child

    @abstractmethod
    def hook_path(self, places: Places, *, project: bool) -> Path: ...

    def check_hook(
        self, places: Places, paths: list[Path], program: object
    ) -> Generator[Finding, None, list[HookFile]]:
        """Yields the state of the host and its hook, and returns the files that have the hook."""
        where = f"at {program}" if program else "not on PATH"
        yield Finding(self.name, "ok" if program else "note", f"{HOSTS[self.name].title} is {where}.")
        files = []
        for path in dict.fromkeys(paths):
            try:
                file = HookFile(path, self.name)
            except Refused as error:
                yield from_error(self.name, "broken", error)
                continue
            if file.entries:
                files.append(file)
                yield self._entry_state(places, file)
        if program and not files:
            message = "The hook is not installed, so subagents run on the parent's model and effort."
            yield Finding(self.name, "warning", message, f"Run: tierdown install {self.name}")
        return files

    def _entry_state(self, places: Places, file: HookFile) -> Finding:
        host, entry = self.name, file.entries[0]
        project = file.path != self.hook_path(places, project=False)
        again = f"tierdown install {host} --project" if project else f"tierdown install {host}"
        anew = f"Remove the hook from that file, then run: {again}"
        fix = f"Run: {again}" if file.path == self.hook_path(places, project=project) else anew
        if entry.program and not shutil.which(os.path.expandvars(os.path.expanduser(entry.program))):
            return Finding(host, "broken", f"The hook in {file.path} runs {entry.program}, which is gone.", fix)
        if not _matches(entry.matcher, self.tool):
            return Finding(host, "broken", f"The hook in {file.path} has a matcher that leaves out {self.tool}.", anew)
        if entry.program and os.path.dirname(entry.program) not in ("", os.path.dirname(sys.executable)):
            message = f"The hook in {file.path} runs another installation of tierdown, through {entry.program}."
            return Finding(host, "warning", message, fix)
        return Finding(host, "ok", f"The hook is installed in {file.path}.")


def _matches(matcher: object, tool: str) -> bool:
    try:
        return matcher in (None, "", "*") or bool(re.search(str(matcher), tool))
    except re.error:
        return False


def pinned_agents(places: Places, host: str) -> Iterator[Finding]:
    """Names the agents whose files fix a model or an effort. A broken file is reported with the agents."""
    folders = [folder._replace(boundary=None) for folder in agent_folders(places) if folder.dialect == host]
    pinned = []
    for file in build_index(folders, places.cache).files:
        with suppress(Refused):
            agent = read_host_agent(places, file)
            if written := " at ".join(filter(None, (agent.model, agent.effort))):
                pinned.append(f"{file.name} ({written})")
    if pinned:
        shown = ", ".join(pinned[:10]) + (f" and {len(pinned) - 10} more" if len(pinned) > 10 else "")
        message = f"These agents' files name a model or an effort, which the hook leaves as it is: {shown}."
        yield Finding(host, "note", message, "To have one stepped down, remove that line from its file.")
