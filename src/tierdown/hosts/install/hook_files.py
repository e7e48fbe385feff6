"""tierdown's entries in a host's JSON file of hooks: writing them, removing them, and what `doctor` says of them.

They are those of the host's `plugin/hooks/hooks.json`, with this installation's command.
"""

import json
import os
import re
import shlex
import shutil
import sys
from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tierdown.base.parsing import parse_json
from tierdown.base.terminal import listed
from tierdown.config.agents.folders import agent_folders, build_index
from tierdown.config.agents.host_agents import read_host_agent
from tierdown.config.files import MEGABYTE, read_text, write_atomically
from tierdown.config.places import Places
from tierdown.errors import ConfigError, Refused
from tierdown.hosts.events import matches
from tierdown.hosts.install import json_edit
from tierdown.hosts.protocol import Change, Finding, Host, Reach, found_at, from_error
from tierdown.hosts.table import HOSTS

# -P keeps the project's own modules off the path: a host starts the command in the project's folder.
MODULE = ("-P", "-m", "tierdown")
LAUNCH = "PreToolUse"
_SHORT_WAIT = 20  # seconds, for a hook that runs no check. Any other that is found in a file is the user's choice
_SCRIPT_MARK = "// Written by `tierdown install`."
_COMMAND_LINE = re.compile(r"(?m)^const COMMAND = .*$")
# For an event that is mostly the parent's own, the shell looks at it first, so that no Python starts in vain.
_FILTERED = re.compile(r'event=\$\(cat\); case .*? printf %s "\$event" \| \((.*)\);; esac')


class HookEntry(NamedTuple):
    """One handler that runs tierdown's hook."""

    event: str
    group: int
    position: int
    matcher: object
    handler: dict[str, Any]
    program: str | None  # None where the user has wrapped the command in words of their own
    alone: bool  # its group has no other handler


def command(host: str, *, project: bool = False) -> str:
    return shlex.join([sys.executable, *MODULE, "hook", host, *(["--project"] if project else [])])


def plugin_folder(host: str) -> Path:
    return Path(__file__).parents[1] / HOSTS[host].folder / "plugin"


def wanted_groups(host: str, runs: str) -> dict[str, Any]:
    """By event, the group whose handler `runs` that command."""
    events = parse_json((plugin_folder(host) / "hooks/hooks.json").read_bytes())["hooks"]
    for [group] in events.values():
        [handler] = group["hooks"]
        handler["command"] = handler["command"].replace(f"tierdown hook {host} --plugin", runs)
    return {event: group for event, [group] in events.items()}


def read_exactly(path: Path) -> str:
    """A file's text with its byte-order mark and line ends. Empty if there is no file."""
    if not path.exists():
        return ""
    read_text(path, 16 * MEGABYTE)  # for its checks
    return path.read_bytes().decode()


class HookFile:
    """ConfigError if the file does not parse, or is not of the shape that the host reads."""

    def __init__(self, path: Path, host: str, text: str | None = None) -> None:
        self.path = path
        self.host = host
        self.text = read_exactly(path) if text is None else text
        self._source = self.text if self.text.lstrip("\ufeff").strip() else "{}\n"
        self._events = list(wanted_groups(host, ""))
        self._document = self._parse()
        self.groups: dict[str, list[Any]] = {
            event: groups for event, groups in self._document.get("hooks", {}).items() if isinstance(groups, list)
        }
        self.entries = [
            HookEntry(event, index, position, group.get("matcher"), handler, _program(words), len(group["hooks"]) == 1)
            for event, groups in sorted(self.groups.items(), key=lambda each: each[0] != LAUNCH)
            for index, group in enumerate(groups)
            if isinstance(group, dict) and isinstance(group.get("hooks"), list)
            for position, handler in enumerate(group["hooks"])
            if (words := _our_words(handler, host))
        ]

    def wrapped_steps(self) -> list[str]:
        own = self.entries[0].program is None
        return [f"{self.path} runs the hook through a command of your own, which is left as it is."] if own else []

    def _parse(self) -> dict[str, Any]:
        try:
            document = parse_json(self._source.removeprefix("\ufeff"), object_pairs_hook=self._unique)
        except json.JSONDecodeError as error:
            raise self._fault(f"is not valid JSON (line {error.lineno}: {error.msg})") from None
        except ValueError:
            raise self._fault("is nested too deeply, or has too long a number") from None
        if not isinstance(document, dict):
            raise self._fault("is not a JSON object")
        if not isinstance(hooks := document.get("hooks", {}), dict):
            raise self._fault('has a "hooks" that is not an object')
        for event in self._events:
            if not isinstance(hooks.get(event, []), list):
                raise self._fault(f'has a "{event}" that is not a list')
        return document

    def _unique(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key for key, _ in pairs]
        if twice := next((key for key in ("hooks", "matcher", "command", *self._events) if keys.count(key) > 1), None):
            raise self._fault(f'has "{twice}" twice in one object')
        return dict(pairs)

    def _fault(self, complaint: str) -> ConfigError:
        return ConfigError("bad_host_file", f"{self.path} {complaint}.", fix="Correct it, then try again.")

    def with_hooks(self, *, project: bool) -> "HookFile":
        """The file with every hook. A command that the user has wrapped serves for the other events too."""
        runs = command(self.host, project=project)
        if self.entries and self.entries[0].program is None:
            runs = _unfiltered(self.entries[0].handler["command"])
        file = self
        for event, group in wanted_groups(self.host, runs).items():
            file = HookFile(self.path, self.host, file.with_group(event, group))
        return file

    def with_group(self, event: str, group: dict[str, Any]) -> str:
        """The text with one event's hook. An entry is changed where it stands: a host may file trust by position."""
        entries = [entry for entry in self.entries if entry.event == event]
        if "hooks" not in self._document:
            return json_edit.add(self._source, (), {event: [group]}, "hooks")
        if event not in self.groups:
            return json_edit.add(self._source, ("hooks",), [group], event)
        if not entries:
            return json_edit.add(self._source, ("hooks", event), group)
        text = self._without(entries[1:])
        entry = entries[0]
        runs = group["hooks"][0]["command"]
        route = ("hooks", event, entry.group)
        if entry.program is None:
            return text
        if entry.handler["command"] != runs:
            text = json_edit.replace(text, (*route, "hooks", entry.position, "command"), runs)
        wanted_wait = group["hooks"][0]["timeout"]
        if entry.handler.get("timeout") == _SHORT_WAIT and wanted_wait != _SHORT_WAIT:
            text = json_edit.replace(text, (*route, "hooks", entry.position, "timeout"), wanted_wait)
        if entry.alone and entry.matcher is not None and entry.matcher != group.get("matcher", entry.matcher):
            text = json_edit.replace(text, (*route, "matcher"), group["matcher"])
        return text

    def without_hooks(self) -> str:
        return self._without(self.entries)

    def _without(self, entries: list[HookEntry]) -> str:
        """The text without `entries`. A list or object goes too, if it held nothing else."""
        text = self.text
        for entry in reversed(entries):
            hooks = parse_json(text.removeprefix("\ufeff"))["hooks"]
            route: json_edit.Route = ("hooks",)
            if len(hooks[entry.event][entry.group]["hooks"]) > 1:
                route = ("hooks", entry.event, entry.group, "hooks", entry.position)
            elif len(hooks[entry.event]) > 1:
                route = ("hooks", entry.event, entry.group)
            elif len(hooks) > 1:
                route = ("hooks", entry.event)
            text = json_edit.remove(text, route)
        return text


def _unfiltered(written: str) -> str:
    return found[1] if (found := _FILTERED.fullmatch(written)) else written


def _our_words(handler: object, host: str) -> list[str]:
    written = handler.get("command") if isinstance(handler, dict) else None
    if not (isinstance(written, str) and "tierdown" in written):
        return []
    try:
        words = shlex.split(_unfiltered(written).removesuffix(" --project"))
    except ValueError:
        return []
    return words if words[-2:] == ["hook", host] and os.path.basename("".join(words[-3:-2])) == "tierdown" else []


def _program(words: list[str]) -> str | None:
    return words[0] if tuple(words[1:-2]) in ((), MODULE) else None


def write_texts(places: Places, texts: Mapping[Path, str | None], *, project: bool, dry_run: bool) -> list[Change]:
    """Writes those that differ, and removes those that are None. All are checked first, so a file that is refused
    leaves the others alone too."""
    changed = {path: text for path, text in texts.items() if read_exactly(path) != (text or "")}
    for path in changed:
        if project and not path.resolve().is_relative_to(places.workspace):
            raise Refused("bad_host_file", f"{path} is a link out of the project. Leave --project out.")
    changes = [_change_to(path, text) for path, text in changed.items()]
    for path, text in () if dry_run else changed.items():
        if text is None:
            path.unlink()
        else:
            write_atomically(path, text)
    return changes


def own_script(source: Path, target: Path, *, wanted: bool) -> str | None:
    """The text for `target`: `source` with this installation's command. Refuses to replace someone else's file."""
    if target.exists() and _SCRIPT_MARK not in read_exactly(target):
        raise Refused(
            "foreign_extension", f"{target} was not written by tierdown.", fix="Move it away, then try again."
        )
    runs = json.dumps([sys.executable, *MODULE])
    text = source.read_text().replace('const COMMAND = ["tierdown"]', f"const COMMAND = {runs}")
    return f"{_SCRIPT_MARK} Run that again after an upgrade; edits here are lost.\n{text}" if wanted else None


def is_current_script(source: Path, target: Path) -> bool:
    """Whether `target` is this release's script, whichever Python it runs."""
    lines = (_COMMAND_LINE.sub("", read_exactly(path)).splitlines() for path in (source, target))
    wanted, installed = ([line for line in each if not line.startswith(_SCRIPT_MARK)] for each in lines)
    return wanted == installed


def is_current_plugin(host: str, root: Path) -> bool:
    """Whether the marketplace's plugin in `root` has this release's hooks."""
    own = plugin_folder(host) / "hooks"
    return all(is_current_script(file, root / "hooks" / file.name) for file in own.iterdir())


def install_command(host: str, *, project: bool) -> str:
    return f"tierdown install {host} --project" if project else f"tierdown install {host}"


class HookedHost(Host):
    name: str
    tool: str  # the one that launches a child
    plugin_update: str  # the command that updates the marketplace's plugin

    @abstractmethod
    def hook_path(self, places: Places, *, project: bool) -> Path: ...

    @abstractmethod
    def hook_paths(self, places: Places) -> list[Path]:
        """Every file from which the host takes hooks here, the user's first."""

    @abstractmethod
    def has_plugin(self, places: Places) -> bool:
        """Whether the plugin from the marketplace is turned on."""

    def is_trusted(self, places: Places, file: HookFile, entry: HookEntry) -> bool:
        return True

    def acting_scope(self, places: Places, event: str, tool: str | None = None) -> str | None:
        for path in self.hook_paths(places):
            with suppress(Refused):
                file = HookFile(path, self.name)
                for entry in file.entries:
                    fits = entry.event == event and (tool is None or matches(entry.matcher, tool))
                    if fits and not _is_gone(entry) and self.is_trusted(places, file, entry):
                        return "user" if path == self.hook_path(places, project=False) else "project"
        return None

    def update_command(self, places: Places) -> str | None:
        if root := os.environ.get("CLAUDE_PLUGIN_ROOT"):  # both hosts set it for a plugin's hooks
            return None if is_current_plugin(self.name, Path(root)) else self.plugin_update
        for project in (False, True):
            if self.is_outdated(places, project=project):
                return install_command(self.name, project=project)
        return None

    def is_outdated(self, places: Places, *, project: bool) -> bool:
        events = {entry.event for entry in HookFile(self.hook_path(places, project=project), self.name).entries}
        return bool(events) and not events.issuperset(wanted_groups(self.name, ""))

    def installed_files(self, places: Places, *, project: bool) -> list[HookFile]:
        """The hook files as an install leaves them. Where this project has hooks too, they learn to yield."""
        path = self.hook_path(places, project=project)
        projects = self.hook_path(places, project=True)
        is_users = path.resolve() == self.hook_path(places, project=False).resolve()
        files = [HookFile(path, self.name).with_hooks(project=not is_users)]
        with suppress(Refused):
            if projects != path and projects.resolve() == projects and (other := HookFile(projects, self.name)).entries:
                files.append(other.with_hooks(project=True))
        return files

    def reach(self, places: Places) -> Reach:
        has_plugin = self.has_plugin(places) and bool(shutil.which("tierdown"))
        routes, follows = (has_plugin or self.acting_scope(places, each) for each in (LAUNCH, "SubagentStop"))
        return Reach(routes=bool(routes), climbs="by a relaunch" if follows else None)

    def check_hook(self, places: Places, program: object) -> Generator[Finding, None, list[HookFile]]:
        """Yields the state of the host and its hook, and returns the files that have the hook."""
        yield found_at(self.name, program)
        files = []
        for path in dict.fromkeys(self.hook_paths(places)):
            try:
                file = HookFile(path, self.name)
            except Refused as error:
                yield from_error(self.name, "broken", error)
                continue
            if file.entries:
                files.append(file)
                yield self._entry_state(places, file)
        if self.has_plugin(places) and not shutil.which("tierdown"):
            fix = "Put it there, or remove the plugin."
            yield Finding(self.name, "broken", "The marketplace's plugin runs `tierdown`, which is not on PATH.", fix)
        elif self.has_plugin(places):
            yield Finding(self.name, "ok", "The marketplace's plugin is on. Its hooks yield to installed ones.")
        elif program and not files:
            message = "The hook is not installed, so subagents run on the parent's model and effort."
            yield Finding(self.name, "warning", message, f"Run: tierdown install {self.name}")
        return files

    def _entry_state(self, places: Places, file: HookFile) -> Finding:
        host = self.name
        entry = file.entries[0]
        project = file.path != self.hook_path(places, project=False)
        again = install_command(host, project=project)
        anew = f"Remove the hook from that file, then run: {again}"
        fix = f"Run: {again}" if file.path == self.hook_path(places, project=project) else anew
        if _is_gone(entry):
            return Finding(host, "broken", f"The hook in {file.path} runs {entry.program}, which is gone.", fix)
        if entry.event != LAUNCH or not matches(entry.matcher, self.tool):
            return Finding(host, "broken", f"The hook in {file.path} has a matcher that leaves out {self.tool}.", anew)
        if entry.program and os.path.dirname(entry.program) not in ("", os.path.dirname(sys.executable)):
            message = f"The hook in {file.path} runs another installation of tierdown, through {entry.program}."
            return Finding(host, "warning", message, fix)
        if wanted_groups(host, "").keys() - {each.event for each in file.entries}:
            return Finding(host, "warning", f"The hooks in {file.path} are an earlier tierdown's.", fix)
        return Finding(host, "ok", f"The hook is installed in {file.path}.")


def _is_gone(entry: HookEntry) -> bool:
    return bool(entry.program and not shutil.which(os.path.expandvars(os.path.expanduser(entry.program))))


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
        message = f"These agents' files name a model or an effort, which the hook leaves as it is: {listed(pinned)}."
        yield Finding(host, "note", message, "To have one stepped down, remove that line from its file.")


def _change_to(path: Path, text: str | None) -> Change:
    if text is None:
        return Change("remove", path)
    return Change("update" if path.exists() else "create", path)
