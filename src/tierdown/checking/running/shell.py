"""The shell of every check: no key in it, confined as the settings say, and with nothing of it left afterwards."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from tierdown.base.confinement import Confinement
from tierdown.checking.case import Site
from tierdown.checking.results import MOST_OUTPUT_BYTES, Recording, Results
from tierdown.checking.running.originals import differing_originals
from tierdown.checking.verdict import CannotRun
from tierdown.config.confinement import confinement_for
from tierdown.decide.verdicts.checking import ANSWER_VARIABLE, excerpt
from tierdown.errors import Refused
from tierdown.tools.shell.shell import Shell
from tierdown.workspace.copies import environment_for, relocate
from tierdown.workspace.lock import inside, workspace_key
from tierdown.workspace.worktrees import Worktree


class LeftTheCopy(CannotRun):
    """A command that was to test a copy has read the user's own version of a changed file."""


class Result(NamedTuple):
    status: int | None  # None after `command_timeout`
    output: str
    stopped: tuple[str, ...] = ()  # what the guard kept it from doing, though it exited 0

    @property
    def timed_out(self) -> bool:
        return self.status is None


class CommandSpot(NamedTuple):
    """Where one command runs."""

    root: Path  # the top of the workspace's files
    folder: Path  # the command's own folder under that
    copy: Worktree | None = None  # it runs at the same place in this copy of the files
    changed: Collection[str] = ()  # the files, from the top, in which a copy may differ from the user's

    @property
    def real_root(self) -> Path:
        return self.copy.folder if self.copy else self.root

    @property
    def real_folder(self) -> Path:
        return self.real_root / self.folder.relative_to(self.root)


class _LedInto:
    """Leads a shell into a spot's copy. Its output keeps the copy's paths, which the readers of results go by."""

    def __init__(self, spot: CommandSpot) -> None:
        self.folder = spot.real_root
        self._spot = spot

    def into(self, text: str) -> str:
        return _led_into(self._spot, text)

    def out_of(self, text: str) -> str:
        return text


async def run_command(site: Site, command: str, spot: CommandSpot | None = None) -> Result:
    """Run the user's command as it is written, by default in the workspace. Raises `CannotRun`."""
    spot = spot or CommandSpot(site.workspace, site.workspace)
    async with _shell(site, spot, is_childs=False) as shell:
        return await _run(shell, command, {}, site=site, spot=spot, command=command)


async def run_tests(
    site: Site, command: str, spot: CommandSpot, answer: str, *, is_childs: bool = False, notes: list[str] | None = None
) -> Results:
    """Run a check, and read how each of its tests ended. Raises `CannotRun`.

    `is_childs` says that the child chose the command. What the guard stopped in a pass is added to `notes`.
    """
    async with _shell(site, spot, is_childs=is_childs) as shell:
        answer_file = shell.temporary / ".answer"
        answer_file.write_text(answer, encoding="utf-8", errors="replace")
        reports = shell.temporary / ".reports"
        reports.mkdir()
        recording = Recording(_led_into(spot, command), cwd=spot.real_folder, root=spot.real_root, scratch=reports)
        variables = {ANSWER_VARIABLE: str(answer_file)}
        result = await _run(shell, recording.script, variables, site=site, spot=spot, command=command)
        if notes is not None:
            notes += result.stopped

        def clean(text: str) -> str:
            return _led_out_of(spot, shell.redact(text))

        return await asyncio.to_thread(recording.read, result.status, result.output, redact=clean)


def confinement_of(site: Site, *, is_childs: bool) -> Confinement:
    """What binds a command at this site. In the strict sandbox, a denied file is hidden from any command."""
    confinement = confinement_for(site.places, site.settings)
    is_bound_by_denials = is_childs or confinement.strength == "strict"
    return confinement._replace(
        workspace=site.workspace,
        network=confinement.network and site.network,
        also_read=tuple(site.also_read),
        deny_read=(*site.settings.deny_read, *site.deny_read) if is_bound_by_denials else (),
        deny_commands=tuple(site.deny_commands) if is_childs else (),
    )


@asynccontextmanager
async def _shell(site: Site, spot: CommandSpot, *, is_childs: bool) -> AsyncIterator[Shell]:
    env = dict(site.env)
    confinement = confinement_of(site, is_childs=is_childs)
    if spot.copy:
        env = await asyncio.to_thread(environment_for, env, site.borrows_from or spot.root, spot.copy.folder)
        confinement = confinement._replace(also_read=(*confinement.also_read, *spot.copy.borrowed))
    elif spot.folder in site.workspace.parents and not is_childs:
        confinement = confinement._replace(also_write=(spot.folder,))
    confinement = confinement._replace(originals=await asyncio.to_thread(differing_originals, env, spot.changed))
    hold = [*site.hold, *([spot.copy.descriptor] if spot.copy else [])]
    shell = Shell(
        spot.real_folder,
        confinement,
        env=inside(env, site.places.state, workspace_key(site.workspace)),
        redact=site.redact,
        copy=_LedInto(spot) if spot.copy else None,
        hold=list(dict.fromkeys(hold)),
    )
    try:
        async with shell:
            yield shell
    except OSError as error:
        raise CannotRun(f"The check's temporary files could not be stored: {error}") from None


async def _run(
    shell: Shell, script: str, variables: Mapping[str, str], *, site: Site, spot: CommandSpot, command: str
) -> Result:
    """Run `script`, which stands for `command`."""
    limit = site.settings.command_timeout
    left = site.deadline - time.monotonic()
    try:
        result = await shell.run(script, max(0.01, min(limit, left)), variables, most_bytes=MOST_OUTPUT_BYTES)
    except Refused as refusal:
        raise CannotRun(f"tierdown cannot confine `{command}`, so run it yourself. {refusal}") from None
    output = _led_out_of(spot, result.output)
    stopped = tuple(_led_out_of(spot, stop.message) for stop in result.stops)
    if result.timed_out and left < limit:
        raise out_of_time()
    if result.exit_code is None and not result.timed_out:
        raise CannotRun(f"The check could not start: {excerpt(output)}")
    if strayed := next((stop.message for stop in result.stops if stop.kind == "original"), None):
        raise LeftTheCopy(
            f"`{command}` cannot test a copy of the project. {strayed} An absolute path leads there. So does an "
            "editable install, under `python -I` or a script that sets PYTHONPATH without keeping what it held.",
            code="cannot_isolate" if site.isolation else "check_cannot_run",
        )
    if stopped and result.exit_code != 0:
        raise CannotRun(f"`{command}` could not do its work. {' '.join(stopped)}\n{excerpt(output)}", command=command)
    return Result(result.exit_code, output, stopped)


def out_of_time() -> CannotRun:
    return CannotRun("The check did not end in the time that the host waits for it.")


def _led_into(spot: CommandSpot, command: str) -> str:
    if not spot.copy:
        return command
    return spot.copy.into(relocate(command, spot.root, spot.copy.folder))


def _led_out_of(spot: CommandSpot, text: str) -> str:
    return relocate(text, spot.copy.folder, spot.root) if spot.copy else text
