"""Installing into Claude Code, and what in its setup would defeat the hook."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tierdown.api.delegation import catalogue_ref
from tierdown.api.routing import Router
from tierdown.config.agents import servers
from tierdown.config.agents.host_agents import HostAgent
from tierdown.config.instructions import HostRules
from tierdown.config.places import Places
from tierdown.decide.hosts import INHERIT
from tierdown.hosts.claude_code import files
from tierdown.hosts.claude_code.aliases import bare_id, pin_variable
from tierdown.hosts.claude_code.files import EFFORT_VARIABLE, FORCE_VARIABLE, MODEL_VARIABLE
from tierdown.hosts.claude_code.rules import rules
from tierdown.hosts.hooks import hook_log
from tierdown.hosts.install.hook_files import (
    MODULE,
    HookedHost,
    HookFile,
    is_current_script,
    own_script,
    pinned_agents,
    plugin_folder,
    write_texts,
)
from tierdown.hosts.protocol import Finding, InstallOutcome, Reach

_SCRIPT = "hooks/register.js"


class ClaudeCode(HookedHost):
    name = "claude"
    tool = "Agent"
    routes_by_alias = True
    plugin_update = "claude plugin update tierdown@tierdown"

    def hook_path(self, places: Places, *, project: bool) -> Path:
        """The command holds a path of this machine, so a project's goes in the file that is kept out of git."""
        return places.workspace / ".claude/settings.local.json" if project else files.home(places) / "settings.json"

    def hook_paths(self, places: Places) -> list[Path]:
        return files.settings_files(places)

    def has_plugin(self, places: Places) -> bool:
        return _is_enabled(places, "tierdown@tierdown") is True

    def install(self, places: Places, *, project: bool, mcp: bool, dry_run: bool) -> InstallOutcome:
        after, *others = self.installed_files(places, project=project)
        texts = {file.path: file.text for file in (after, *others)} | _mod_files(places, project=project, wanted=True)
        changes = write_texts(places, texts, project=project, dry_run=dry_run)
        steps = after.wrapped_steps()
        if changes:
            steps.append("Start Claude Code again, so that it reads the hooks and the mod.")
        steps += (f"{found.message} {found.fix}" for found in _obstacles(places))
        if mcp and not _has_mcp_server(places):
            # Claude Code rewrites the file that holds its servers all the time, so only it can edit that safely.
            scope = "local" if project else "user"
            add = ["claude", "mcp", "add", "--scope", scope, "tierdown", "--", sys.executable, *MODULE, "mcp"]
            steps.append(f"To add the MCP server, run: {shlex.join(add)}")
        return InstallOutcome(changes, steps, after.entries[0].handler["command"])

    def uninstall(self, places: Places, *, project: bool, dry_run: bool) -> InstallOutcome:
        file = HookFile(self.hook_path(places, project=project), self.name)
        texts = {file.path: file.without_hooks(), **_mod_files(places, project=project, wanted=False)}
        changes = write_texts(places, texts, project=project, dry_run=dry_run)
        mod = _mod_folder(places, project=project)
        for folder in () if dry_run else (mod / "hooks", mod / ".claude-plugin", mod):
            with suppress(OSError):
                folder.rmdir()
        steps = ["To remove the MCP server, run: claude mcp remove tierdown"] if _has_mcp_server(places) else []
        if self.has_plugin(places):
            steps.append("The marketplace's plugin still acts. Run: claude plugin uninstall tierdown@tierdown")
        return InstallOutcome(changes, steps)

    def reach(self, places: Places) -> Reach:
        if any(_hook_switches(places)):
            return Reach(routes=False, climbs=None)
        reach = super().reach(places)
        has_mod = any((_mod_folder(places, project=each) / _SCRIPT).exists() for each in (False, True))
        if not (self.has_plugin(places) or (has_mod and _is_enabled(places, "tierdown@skills-dir") is not False)):
            return reach
        loaded = [line.has_mod for line in hook_log.read(places) if line.host == self.name and line.has_mod is not None]
        how = "in place, by the mod"
        if loaded and not loaded[-1]:
            how = "by a relaunch, since the mod did not load for the last child"
        return reach._replace(climbs=reach.climbs and how)

    def is_outdated(self, places: Places, *, project: bool) -> bool:
        script = _mod_folder(places, project=project) / _SCRIPT
        has_old_mod = script.exists() and not is_current_script(plugin_folder(self.name) / _SCRIPT, script)
        return has_old_mod or super().is_outdated(places, project=project)

    def check(self, places: Places) -> Iterator[Finding]:
        program = shutil.which("claude")
        hooked = yield from self.check_hook(places, program)
        if _has_mcp_server(places):
            yield Finding("claude", "ok", "The MCP server is registered.")
        if program or hooked:
            yield from _obstacles(places)
            yield from pinned_agents(places, "claude")

    def agent_file(self, places: Places, agent: str, transcript: str) -> HostAgent | None:
        return files.agent_file(places, agent, files.session_transcript(transcript))

    def rules(self, places: Places) -> HostRules:
        return rules(places)

    def usual_model(self, router: Router) -> str | None:
        """None for an alias, which has no version."""
        env = files.session_env(router.places)
        written = [each["model"] for each in files.read_settings(router.places).values() if "model" in each]
        model = bare_id(env.get("ANTHROPIC_MODEL") or str(written[-1]))
        return f"{files.account(router.places, env, model).provider}/{model}" if "claude" in model else None

    def mcp_model(self, router: Router, model: str) -> str:
        if not (model := bare_id(model)).startswith("anthropic/"):
            return model
        # Claude Code hands its variables on, and behind a gateway the key among them is the gateway's.
        address = os.environ.get("ANTHROPIC_BASE_URL", "").strip()
        otherwise = "start this server with an empty ANTHROPIC_BASE_URL"
        return catalogue_ref(router.catalogue, "anthropic", model.removeprefix("anthropic/"), address, otherwise)


def _mod_folder(places: Places, *, project: bool) -> Path:
    """Claude Code loads a plugin from among the skills with no marketplace."""
    return (places.workspace / ".claude" if project else files.home(places)) / "skills" / "tierdown"


def _mod_files(places: Places, *, project: bool, wanted: bool) -> dict[Path, str | None]:
    """The plugin without its hooks, which are in the settings so that they run where mods are not allowed."""
    source = plugin_folder("claude")
    folder = _mod_folder(places, project=project)
    texts = {
        _SCRIPT: own_script(source / _SCRIPT, folder / _SCRIPT, wanted=wanted),
        "hooks/hooks.json": '{"modules": ["./register.js"]}\n',
        ".claude-plugin/plugin.json": (source / ".claude-plugin/plugin.json").read_text(),
        "SKILL.md": (source / "SKILL.md").read_text(),  # `/tierdown`, where the mod does not load
        ".gitignore": "*\n",  # the script holds a path of this machine
    }
    return {folder / name: text if wanted else None for name, text in texts.items()}


def _is_enabled(places: Places, plugin: str) -> object:
    lists = [each.get("enabledPlugins") for each in files.read_settings(places).values()]
    return next((each[plugin] for each in reversed(lists) if isinstance(each, dict) and plugin in each), None)


def _hook_switches(places: Places) -> Iterator[Finding]:
    for key in ("disableAllHooks", "allowManagedHooksOnly"):
        setters = [(path, each[key]) for path, each in files.read_settings(places).items() if key in each]
        if setters and setters[-1][1] is True:
            message = f"{key} in {setters[-1][0]} stops the hook from running."
            yield Finding("claude", "warning", message, "Remove it, or ask whoever manages that file.")


def _obstacles(places: Places) -> Iterator[Finding]:
    settings = files.read_settings(places)
    env = files.session_env(places)

    def unset(variable: str) -> str:
        setters = [path for path, each in settings.items() if variable in files.settings_env(each)]
        return f'Remove it from "env" in {setters[-1]}.' if setters else "Unset it."

    yield from _hook_switches(places)
    if env.get(EFFORT_VARIABLE, "").strip():
        message = f"{EFFORT_VARIABLE} fixes every subagent's effort."
        yield Finding("claude", "warning", message, f"{unset(EFFORT_VARIABLE)} Set your own effort with /effort.")
    if files.is_on(env, FORCE_VARIABLE):
        yield Finding("claude", "warning", f"{FORCE_VARIABLE} fixes every subagent's model.", unset(FORCE_VARIABLE))
    elif (model := env.get(MODEL_VARIABLE, "").strip()).lower() not in ("", INHERIT):
        message = f"{MODEL_VARIABLE} puts subagents on {model}, and the hook leaves that as it is."
        yield Finding("claude", "warning", message, unset(MODEL_VARIABLE))
    account = files.account(places, env)
    lower = ("sonnet", "haiku")
    if account.platform and (unpinned := [alias for alias in lower if alias not in account.pins]):
        message = f"With {account.platform}, no subagent is put on {' or '.join(unpinned)}: the account may lack it."
        variables = " and ".join(map(pin_variable, unpinned))
        yield Finding("claude", "warning", message, f"Set {variables} to ids that your account has.")
    if excluded := [alias for alias in lower if not account.allows(alias)]:
        message = f"Claude Code's availableModels leaves out {' and '.join(excluded)}."
        yield Finding("claude", "warning", message, "Add that to the list, or ask whoever manages it.")


def _has_mcp_server(places: Places) -> bool:
    return servers.look_up(places, "tierdown")[0] is not None


HOST = ClaudeCode()

if TYPE_CHECKING:  # the type checker holds the folder's other modules to their protocols
    from tierdown.hosts.claude_code import activity, history, hook
    from tierdown.hosts.history.activity import ActivityReader
    from tierdown.hosts.history.calls import History
    from tierdown.hosts.table import Hook

    _ACTIVITY: ActivityReader = activity
    _HISTORY: History = history
    _HOOK: Hook = hook
