"""Whether each host has tierdown, and what in the host's own setup would defeat it."""

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from tierdown.config.agents import read_host_agent
from tierdown.config.agents.folders import agent_folders, build_index
from tierdown.config.pi_install import find_pi
from tierdown.config.places import Places
from tierdown.decide import hosts
from tierdown.decide.hosts import Host
from tierdown.errors import Refused
from tierdown.hosts.claude_code import files as claude_code
from tierdown.hosts.claude_code.files import EFFORT_VARIABLE, FORCE_VARIABLE, MODEL_VARIABLE
from tierdown.hosts.codex import files as codex
from tierdown.hosts.hook_files import HookFile, hook_file
from tierdown.hosts.pi import install as install_pi

Severity = Literal["ok", "note", "warning", "broken"]

_NAMES = {"claude": "Claude Code", "codex": "Codex", "pi": "Pi"}
_TOOLS = {"claude": "Agent", "codex": "spawn_agent"}


class Finding(NamedTuple):
    area: str
    level: Severity
    message: str
    fix: str = ""


def check_claude(places: Places) -> Iterator[Finding]:
    program = shutil.which("claude")
    files = yield from _hook_files(places, "claude", claude_code.settings_files(places), program)
    if claude_code.has_mcp_server(places):
        yield Finding("claude", "ok", "The MCP server is registered.")
    if program or files:
        yield from claude_obstacles(places)
        yield from _pinned_agents(places, "claude")


def check_codex(places: Places) -> Iterator[Finding]:
    program = codex.executable()
    paths = [hook_file(places, "codex", project=False), *(each / ".codex/hooks.json" for each in places.projects)]
    files = yield from _hook_files(places, "codex", paths, str(program) if program else None)
    if not (program or files):
        return
    for file in files:
        if not codex_trusts(places, file):
            message = f"Codex has no record that you trust the hook in {file.path}, and skips it without a word."
            yield Finding("codex", "warning", message, "Start Codex, run /hooks and trust tierdown's hook.")
    config = codex.Config(places)
    if config.find("mcp_servers", "tierdown"):
        yield Finding("codex", "ok", "The MCP server is registered.")
    if config.models() is None:
        message = (
            "Codex's own list of models cannot be had, so the hook goes by the catalogue and knows no default effort."
        )
        yield Finding("codex", "note", message, "Put `codex` on PATH.")
    yield from codex_obstacles(places)
    yield from _pinned_agents(places, "codex")


def check_pi(places: Places) -> Iterator[Finding]:
    try:
        pi = find_pi()
        yield Finding("pi", "ok", f"Pi {pi.version} is at {pi.package}.")
        found = True
    except Refused as error:
        found = False
        expected = os.environ.get("TIERDOWN_PI") or shutil.which("pi")
        yield from_error("pi", "warning", error) if expected else Finding("pi", "note", "Pi is not on PATH.")
    present = False
    for project in (False, True):
        state, path = install_pi.status(places, project=project)
        again = f"tierdown install pi{' --project' * project}"
        present |= state != "absent"
        if state == "current":
            yield Finding("pi", "ok", f"The extension is installed in {path}.")
        elif state == "outdated":
            yield Finding(
                "pi", "warning", f"The extension in {path} is another release's or Python's.", f"Run: {again}"
            )
        elif state == "foreign":
            yield Finding("pi", "warning", f"{path} was not written by tierdown.", f"Move it away, then run: {again}")
    if found and not present:
        yield Finding("pi", "warning", "The extension is not installed.", "Run: tierdown install pi")


def from_error(area: str, level: Severity, error: Refused) -> Finding:
    """An error gives its fix last, unless that sentence is the one that names the file."""
    cause, _, fix = error.message.rpartition(". ")
    if cause and not fix.startswith("/"):
        return Finding(area, level, f"{cause}.", fix)
    return Finding(area, level, error.message, "Correct that file.")


def _hook_files(
    places: Places, host: Host, paths: list[Path], program: str | None
) -> Generator[Finding, None, list[HookFile]]:
    """Yields the state of the host and its hook, and returns the files that have the hook."""
    name = _NAMES[host]
    yield (
        Finding(host, "ok", f"{name} is at {program}.") if program else Finding(host, "note", f"{name} is not on PATH.")
    )
    files = []
    for path in dict.fromkeys(paths):
        try:
            file = HookFile(path, host)
        except Refused as error:
            yield from_error(host, "broken", error)
            continue
        if file.entries:
            files.append(file)
            yield _entry_state(places, file)
    if program and not files:
        message = "The hook is not installed, so subagents run on the parent's model and effort."
        yield Finding(host, "warning", message, f"Run: tierdown install {host}")
    return files


def _entry_state(places: Places, file: HookFile) -> Finding:
    host, entry = file.host, file.entries[0]
    project = file.path != hook_file(places, host, project=False)
    again = f"tierdown install {host}{' --project' * project}"
    anew = f"Remove the hook from that file, then run: {again}"
    fix = f"Run: {again}" if file.path == hook_file(places, host, project=project) else anew
    if entry.program and not shutil.which(os.path.expandvars(os.path.expanduser(entry.program))):
        return Finding(host, "broken", f"The hook in {file.path} runs {entry.program}, which is gone.", fix)
    if not _matches(entry.matcher, _TOOLS[host]):
        return Finding(host, "broken", f"The hook in {file.path} has a matcher that leaves out {_TOOLS[host]}.", anew)
    if entry.program and os.path.dirname(entry.program) not in ("", os.path.dirname(sys.executable)):
        message = f"The hook in {file.path} runs another installation of tierdown, through {entry.program}."
        return Finding(host, "warning", message, fix)
    return Finding(host, "ok", f"The hook is installed in {file.path}.")


def _matches(matcher: object, tool: str) -> bool:
    try:
        return matcher in (None, "", "*") or bool(re.search(str(matcher), tool))
    except re.error:
        return False


def codex_trusts(places: Places, file: HookFile) -> bool:
    """Codex records a digest of each hook that the user has approved. Only the user may add one."""
    entry = file.entries[0]
    hook = {"async": False, "timeout": 600, **entry.handler}
    matcher = {} if entry.matcher is None else {"matcher": entry.matcher}
    identity = {"event_name": "pre_tool_use", "hooks": [hook], **matcher}
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode())
    config = codex.Config(places._replace(projects=()))
    for path in (file.path, file.path.parent.resolve() / file.path.name):
        found = config.find("hooks", "state", f"{path}:pre_tool_use:{entry.group}:{entry.position}")
        if found and isinstance(state := found[0], dict):
            return state.get("trusted_hash") == f"sha256:{digest.hexdigest()}" and state.get("enabled") is not False
    return False


def claude_obstacles(places: Places) -> Iterator[Finding]:
    settings, env = claude_code.read_settings(places), claude_code.session_env(places)

    def unset(variable: str) -> str:
        files = [path for path, each in settings.items() if variable in claude_code.settings_env(each)]
        return f'Remove it from "env" in {files[-1]}.' if files else "Unset it."

    for key in ("disableAllHooks", "allowManagedHooksOnly"):
        setters = [(path, each[key]) for path, each in settings.items() if key in each]
        if setters and setters[-1][1] is True:
            message = f"{key} in {setters[-1][0]} stops the hook from running."
            yield Finding("claude", "warning", message, "Remove it, or ask whoever manages that file.")
    if env.get(EFFORT_VARIABLE, "").strip():
        message = f"{EFFORT_VARIABLE} fixes every subagent's effort."
        yield Finding("claude", "warning", message, f"{unset(EFFORT_VARIABLE)} Set your own effort with /effort.")
    if claude_code.is_on(env, FORCE_VARIABLE):
        yield Finding("claude", "warning", f"{FORCE_VARIABLE} fixes every subagent's model.", unset(FORCE_VARIABLE))
    elif (model := env.get(MODEL_VARIABLE, "").strip()).lower() not in ("", hosts.INHERIT):
        message = f"{MODEL_VARIABLE} puts subagents on {model}, and the hook leaves that as it is."
        yield Finding("claude", "warning", message, unset(MODEL_VARIABLE))
    account = claude_code.account(places, env)
    lower = ("sonnet", "haiku")
    if account.platform and (unpinned := [alias for alias in lower if alias not in account.pins]):
        message = f"With {account.platform}, no subagent is put on {' or '.join(unpinned)}: the account may lack it."
        variables = " and ".join(map(hosts.pin_variable, unpinned))
        yield Finding("claude", "warning", message, f"Set {variables} to ids that your account has.")
    if excluded := [alias for alias in lower if not account.allows(alias)]:
        message = f"Claude Code's availableModels leaves out {' and '.join(excluded)}."
        yield Finding("claude", "warning", message, "Add that to the list, or ask whoever manages it.")


def codex_obstacles(places: Places) -> Iterator[Finding]:
    config = codex.Config(places)
    if (found := config.find("features", "hooks")) and found[0] is False:
        yield Finding("codex", "warning", f"features.hooks in {found[1]} turns all hooks off.", "Remove that line.")
    for key in ("default_subagent_model", "default_subagent_reasoning_effort"):
        if named := config.named("agents", key):
            message = f"{named.source} puts subagents on {named.value}, and the hook leaves that as it is."
            yield Finding("codex", "warning", message, "Remove that line.")


def _pinned_agents(places: Places, host: Host) -> Iterator[Finding]:
    """A file that is broken is reported with the agents."""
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
