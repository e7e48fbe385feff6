"""Adding tierdown to a host, and taking it out again."""

import shlex
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from tierdown.api.routing import Router
from tierdown.config.files import write_atomically
from tierdown.config.places import Places, locate
from tierdown.errors import Refused
from tierdown.hosts import crossing
from tierdown.hosts.checks import claude_obstacles, codex_obstacles, codex_trusts
from tierdown.hosts.claude_code import files as claude_code
from tierdown.hosts.hook_files import MODULE, HookFile, hook_file, read_exactly
from tierdown.hosts.pi import install as install_pi
from tierdown.hosts.pi.install import Change

Target = Literal["claude", "codex", "pi"]
HOSTS: tuple[Target, ...] = ("claude", "codex", "pi")


class _Edit(NamedTuple):
    path: Path
    before: str
    after: str


class Outcome(NamedTuple):
    """What was changed or, in a dry run, would be."""

    changes: list[Change]
    steps: list[str]  # what is left for the user to do
    command: str | None = None  # what the host runs as its hook


def install(host: Target, *, project: bool = False, mcp: bool = False, dry_run: bool = False) -> Outcome:
    places = locate()
    if host == "pi":
        if mcp:
            raise Refused("usage", "--mcp is for claude and codex. In Pi, the extension gives the same tools.")
        changes = install_pi.install(places, project=project, dry_run=dry_run)
        steps = ["Start Pi again, or run /reload in it."] if changes else []
        return Outcome(changes, [*steps, *_crossings(host)])
    file = HookFile(hook_file(places, host, project=project), host)
    edits = [_Edit(file.path, file.text, file.with_hook())]
    if mcp and host == "codex":
        edits.append(_codex_server(file.path, present=True))
    changes = _apply(places, edits, project, dry_run)
    after = HookFile(file.path, host, edits[0].after)
    steps = _next_steps(places, after, changed=bool(changes), project=project)
    if mcp and host == "claude" and not claude_code.has_mcp_server(places):
        # Claude Code rewrites the file that holds its servers all the time, so only it can edit that safely.
        scope = "local" if project else "user"
        add = ["claude", "mcp", "add", "--scope", scope, "tierdown", "--", sys.executable, *MODULE, "mcp"]
        steps.append(f"To add the MCP server, run: {shlex.join(add)}")
    return Outcome(changes, [*steps, *_crossings(host)], after.entries[0].handler["command"])


def uninstall(host: Target, *, project: bool = False, dry_run: bool = False) -> Outcome:
    places = locate()
    if host == "pi":
        return Outcome(install_pi.uninstall(places, project=project, dry_run=dry_run), [])
    file = HookFile(hook_file(places, host, project=project), host)
    edits = [_Edit(file.path, file.text, file.without_hook())]
    steps = []
    if host == "codex":
        edits.append(_codex_server(file.path, present=False))
        if file.entries and file.entries[0].group < len(HookFile(file.path, host, edits[0].after).groups):
            steps.append("The hooks after tierdown's have moved up, so Codex may ask you to trust them again: /hooks")
    elif claude_code.has_mcp_server(places):
        steps.append("To remove the MCP server, run: claude mcp remove tierdown")
    return Outcome(_apply(places, edits, project, dry_run), steps)


def _codex_server(hooks: Path, *, present: bool) -> _Edit:
    from tierdown.hosts.codex.mcp_entry import with_server, without_server

    path = hooks.with_name("config.toml")
    text = read_exactly(path)
    return _Edit(path, text, (with_server if present else without_server)(path, text))


def _apply(places: Places, edits: list[_Edit], project: bool, dry_run: bool) -> list[Change]:
    """Every edit has been worked out before any is written, so a file that is refused leaves all of them alone."""
    edits = [edit for edit in edits if edit.before != edit.after]
    for edit in edits:
        if project and not edit.path.resolve().is_relative_to(places.workspace):
            raise Refused("bad_host_file", f"{edit.path} is a link out of the project. Leave --project out.")
    changes = [Change("update" if edit.path.exists() else "create", edit.path) for edit in edits]
    for edit in () if dry_run else edits:
        write_atomically(edit.path, edit.after)
    return changes


def _next_steps(places: Places, file: HookFile, *, changed: bool, project: bool) -> list[str]:
    host, steps = file.host, []
    if file.entries[0].program is None:
        steps.append(f"{file.path} runs the hook through a command of your own, which is left as it is.")
    if host == "claude" and changed:
        steps.append("Start Claude Code again, so that it reads the hook.")
    try:
        if host == "codex" and not codex_trusts(places, file):
            where = "in this folder, trust the project," if project else "again,"
            steps.append(f"Codex skips a hook until you trust it. Start Codex {where} run /hooks and trust tierdown's.")
        obstacles = list(claude_obstacles(places) if host == "claude" else codex_obstacles(places))
    except Refused as error:
        return [*steps, error.message, "Then start Codex, run /hooks and trust tierdown's hook."]
    return [*steps, *(f"{found.message} {found.fix}" for found in obstacles)]


def _crossings(host: Target) -> list[str]:
    try:
        router = Router()
    except Refused as error:
        return [f"No child is stepped down until this is corrected: {error.message}"]
    found = dict.fromkeys(crossing.advice(router, seat) for seat in crossing.usual_parents(router, host))
    return [f"{text} To turn it on, run: {crossing.COMMAND}" for text in found if text]
