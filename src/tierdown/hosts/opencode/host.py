"""Installing into OpenCode: one file in a folder from which it loads plugins."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from tierdown.api.routing import Router
from tierdown.base.parsing import parse_json
from tierdown.base.path_rules import with_exceptions
from tierdown.config.agents.folders import user_homes
from tierdown.config.agents.host_agents import HostAgent, host_agent
from tierdown.config.agents.permissions import Rule, rules_in
from tierdown.config.files import plain_json, read_text
from tierdown.config.instructions import HostRules, first_file
from tierdown.config.places import Places
from tierdown.errors import Refused
from tierdown.hosts.install.hook_files import (
    install_command,
    is_current_script,
    own_script,
    pinned_agents,
    read_exactly,
    write_texts,
)
from tierdown.hosts.protocol import Finding, Host, InstallOutcome, Reach, found_at, from_error

_SOURCE = Path(__file__).with_name("plugin.js")
_PERMISSION_KEYS = ("permission", "permissions")  # of OpenCode 1, and of OpenCode 2
_ACTIONS = {"read": ("read",), "edit": ("edit",), "bash": ("bash", "shell")}  # each tool's names in the two


class OpenCode(Host):
    def install(self, places: Places, *, project: bool, mcp: bool, dry_run: bool) -> InstallOutcome:
        if mcp:
            raise Refused("usage", "--mcp is not for OpenCode. To add the server there, run: opencode mcp add")
        path = _plugin_path(places, project=project)
        changes = write_texts(places, {path: own_script(_SOURCE, path, wanted=True)}, project=project, dry_run=dry_run)
        return InstallOutcome(changes, ["Start OpenCode again, so that it loads the plugin."] if changes else [])

    def uninstall(self, places: Places, *, project: bool, dry_run: bool) -> InstallOutcome:
        path = _plugin_path(places, project=project)
        texts = {path: own_script(_SOURCE, path, wanted=False)}
        return InstallOutcome(write_texts(places, texts, project=project, dry_run=dry_run), [])

    def check(self, places: Places) -> Iterator[Finding]:
        program = shutil.which("opencode")
        installed = _installed(places)
        yield found_at("opencode", program)
        for path in installed:
            is_users = path == _plugin_path(places, project=False)
            fix = f"Run: {install_command('opencode', project=not is_users)}"
            try:
                if read_exactly(path).replace("\r\n", "\n") == own_script(_SOURCE, path, wanted=True):
                    yield Finding("opencode", "ok", f"The plugin is installed in {path}.")
                else:
                    yield Finding("opencode", "warning", f"The plugin in {path} is another release's or Python's.", fix)
            except Refused as error:
                yield from_error("opencode", "warning", error)
        if program and not installed:
            yield Finding("opencode", "warning", "The plugin is not installed.", "Run: tierdown install opencode")
        if program or installed:
            yield from pinned_agents(places, "opencode")

    def update_command(self, places: Places) -> str | None:
        for path in _installed(places):
            if not is_current_script(_SOURCE, path):
                return install_command("opencode", project=path != _plugin_path(places, project=False))
        return None

    def reach(self, places: Places) -> Reach:
        is_loaded = bool(_installed(places)) and os.environ.get("OPENCODE_PURE", "").lower() not in ("1", "true")
        return Reach(routes=is_loaded, climbs="in place, by the plugin" if is_loaded else None)

    def agent_file(self, places: Places, agent: str, transcript: str) -> HostAgent | None:
        return host_agent(places, "opencode", agent)

    def rules(self, places: Places) -> HostRules:
        guides = first_file(_home(places), "AGENTS.md") or first_file(places.user / ".claude", "CLAUDE.md")
        lists = _rule_lists(places)
        return HostRules(
            guides,
            (("AGENTS.md", "CLAUDE.md"),),
            follows_imports=False,
            # A child cannot ask, so what OpenCode would ask about is denied.
            deny_read=tuple(glob for rules in lists for glob in _globs(rules, "read", ("deny", "ask"))),
            protect=tuple(glob for rules in lists for glob in _globs(rules, "edit", ("deny",))),
            deny_commands=tuple(pattern for rules in lists for pattern in _commands(rules)),
        )

    def usual_model(self, router: Router) -> str | None:
        return next((str(each["model"]) for each in reversed(_settings(router.places)) if "model" in each), None)


def _home(places: Places) -> Path:
    return Path(dict(user_homes(places))["opencode"])


def _plugin_path(places: Places, *, project: bool) -> Path:
    return (places.workspace / ".opencode" if project else _home(places)) / "plugins/tierdown.js"


def _installed(places: Places) -> list[Path]:
    folders = (_home(places), *(project / ".opencode" for project in places.projects))
    return [path for folder in folders if (path := folder / "plugins/tierdown.js").exists()]


def _settings(places: Places) -> list[dict[str, object]]:
    """The settings files that can be read, lowest precedence first. They may hold comments and trailing commas."""
    projects = (folder for project in reversed(places.projects) for folder in (project, project / ".opencode"))
    found = []
    for path in (folder / f"opencode.{end}" for folder in (_home(places), *projects) for end in ("json", "jsonc")):
        with suppress(Refused, ValueError, TypeError):
            found.append(dict(parse_json(plain_json(read_text(path), block_comments=True))))
    return found


def _rule_lists(places: Places) -> list[list[Rule]]:
    """The permissions, and then each file's policies. What one list denies, no other can allow."""
    files = _settings(places)
    permissions = [rule for each in files for key in _PERMISSION_KEYS if key in each for rule in rules_in(each[key])]
    return [permissions, *(list(_policies_in(settings)) for settings in files)]


def _policies_in(settings: dict[str, object]) -> Iterator[Rule]:
    """OpenCode 2's statements about tools, whose resource is such as `shell:git push *`."""
    for table in (settings.get("experimental"), settings):
        statements = table.get("policies") if isinstance(table, dict) else None
        for statement in rules_in(statements if isinstance(statements, list) else []):
            if statement.tool == "tool.use":
                tool, has_pattern, pattern = str(statement.pattern).partition(":")
                yield Rule(tool, pattern if has_pattern else "*", statement.effect)


def _effects(rules: list[Rule], tool: str) -> dict[str, object]:
    """Each pattern for `tool` with its effect. Of those that match, the last decides."""
    patterns: dict[str, object] = {}
    for rule in rules:
        # An `ask` about everything has been answered, since the user let this launch through.
        if rule == ("*", "*", "ask") or not any(fnmatchcase(name, str(rule.tool)) for name in _ACTIONS[tool]):
            continue
        pattern = re.sub(r"^\$HOME(?=/)", "~", str(rule.pattern)) if tool != "bash" else str(rule.pattern)
        patterns.pop(pattern, None)  # so that it takes its place in the order
        patterns[pattern] = rule.effect
    return patterns


def _commands(rule_list: list[Rule]) -> Iterator[str]:
    rules = list(_effects(rule_list, "bash").items())
    for position, (pattern, effect) in enumerate(rules):
        if effect == "deny":
            yield with_exceptions(pattern, (later for later, its_effect in rules[position:] if its_effect == "allow"))


def _globs(rules: list[Rule], tool: str, effects: tuple[str, ...]) -> Iterator[str]:
    """A later `allow` lifts only the very pattern that it repeats. OpenCode's `*` also matches a slash."""
    patterns = _effects(rules, tool)
    for pattern in (pattern for pattern, effect in patterns.items() if effect in effects):
        yield pattern
        if "/" in pattern and "*" in pattern:
            yield re.sub(r"(^|/)\*+", r"\1**/*", pattern)


HOST = OpenCode()

if TYPE_CHECKING:  # the type checker holds the folder's other modules to their protocols
    from tierdown.hosts.history.activity import ActivityReader
    from tierdown.hosts.history.calls import History
    from tierdown.hosts.opencode import activity, history, hook
    from tierdown.hosts.table import Hook

    _ACTIVITY: ActivityReader = activity
    _HISTORY: History = history
    _HOOK: Hook = hook
