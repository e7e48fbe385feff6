"""The shell of every check: no key in it, confined as the settings say, and with nothing of it left afterwards."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import NamedTuple

from tierdown.base.confinement import Confinement, Reach
from tierdown.base.git import GitFailed
from tierdown.base.terminal import listed
from tierdown.checking.case import Site
from tierdown.checking.results import MOST_OUTPUT_BYTES, Outcome, Recording, Results
from tierdown.checking.running.originals import checked_copy, what_to_watch
from tierdown.checking.running.spot import CommandSpot, LedInto
from tierdown.checking.running.watching import CheckRun, watched
from tierdown.checking.verdict import CannotRun
from tierdown.config.confinement import confinement_for
from tierdown.decide.verdicts.checking import ANSWER_VARIABLE, excerpt
from tierdown.errors import Refused
from tierdown.tools.shell.shell import Shell
from tierdown.workspace.copies import environment_for
from tierdown.workspace.isolation import own_paths
from tierdown.workspace.lock import inside, workspace_key


class LeftTheCopy(CannotRun):
    """A command that was to test a copy goes to the user's own folder."""


class Result(NamedTuple):
    status: int | None  # None after `command_timeout`
    output: str
    stopped: tuple[str, ...] = ()  # what the guard kept it from doing, though it exited 0
    reach: Reach = Reach()  # if it was watched

    @property
    def timed_out(self) -> bool:
        return self.status is None


async def run_command(site: Site, command: str, spot: CommandSpot | None = None) -> Result:
    """Run the user's command as it is written, by default in the workspace. Raises `CannotRun`."""
    spot = spot or CommandSpot(site.workspace, site.workspace)
    async with _shell(site, spot, is_childs=False, is_check=False, is_watched=False) as shell:
        return await _run(shell, command, {}, site=site, spot=spot, command=command)


async def run_tests(
    site: Site, command: str, spot: CommandSpot, answer: str, *, is_childs: bool = False, notes: list[str] | None = None
) -> Results:
    """Run a check, and read how each of its tests ended. Raises `CannotRun`.

    `is_childs` says that the child chose the command. What the guard stopped in a pass is added to `notes`.
    """
    once = partial(_run_tests_once, site, command, spot, answer, is_childs=is_childs)
    results, led, _ = await watched(partial(once, notes=notes, may_lead=True), site, spot)
    if not led or results.outcome is not Outcome.FAILED:
        return results
    # The failure may come from the other path itself, as when a linter finds the line too long.
    as_written, *_ = await watched(partial(once, notes=None, may_lead=False), site, spot)
    if any(as_written.outcome_of(test) is not Outcome.FAILED for test in results.failures):
        why = f"Your folder is named in {listed(led)}, and the check fails only once that path leads to the copy."
        raise _left_the_copy(site, command, f"{why} Use a relative path there.\n{excerpt(results.output)}".strip())
    return results


async def _run_tests_once(
    site: Site,
    command: str,
    spot: CommandSpot,
    answer: str,
    *,
    is_childs: bool,
    notes: list[str] | None,
    may_lead: bool,
    is_watched: bool,
) -> CheckRun:
    originals = filter(None, (spot.root, site.main_checkout)) if spot.copy else ()
    spellings = [spelling for folder in originals for spelling in own_paths.spellings_of(folder, site.env)]
    checks_shell = _shell(site, spot, is_childs=is_childs, is_check=True, is_watched=is_watched)
    async with AsyncExitStack() as until_all_has_ended, checks_shell as shell:
        led = {}
        with _confining(command):
            if spot.copy and may_lead and not await shell.has_stand_in():
                led = await asyncio.to_thread(own_paths.files_that_name, spellings, spot.copy.snapshots)
                until_all_has_ended.enter_context(own_paths.leading(led, spot.real_root))
        answer_file = shell.temporary / ".answer"
        answer_file.write_text(answer, encoding="utf-8", errors="replace")
        reports = shell.temporary / ".reports"
        reports.mkdir()
        there = spot.led_into(own_paths.led_to(command, spellings, spot.real_root))
        recording = Recording(there, cwd=spot.real_folder, root=spot.real_root, scratch=reports, original=spot.root)
        variables = {ANSWER_VARIABLE: str(answer_file)}
        result = await _run(shell, recording.script, variables, site=site, spot=spot, command=command)
        if notes is not None:
            notes += result.stopped

        def clean(text: str) -> str:
            return spot.led_out_of(shell.redact(text))

        results = await asyncio.to_thread(recording.read, result.status, result.output, redact=clean)
        return CheckRun(results, sorted(led), result.reach)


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
async def _shell(
    site: Site, spot: CommandSpot, *, is_childs: bool, is_check: bool, is_watched: bool
) -> AsyncIterator[Shell]:
    """A check must test the copy. A set-up may fetch what the copy lacks from the user's folder."""
    env = dict(site.env)
    confinement = confinement_of(site, is_childs=is_childs)
    if spot.copy:
        env = await asyncio.to_thread(environment_for, env, site.borrows_from or spot.root, spot.copy.folder)
        confinement = confinement._replace(also_read=(*confinement.also_read, *map(str, spot.copy.borrowed)))
    elif spot.folder in site.workspace.parents and not is_childs:
        confinement = confinement._replace(also_write=(spot.folder,))
    copy = checked_copy(env, own=spot.copy, top=spot.root, home=confinement.home) if is_check else None
    watch = await asyncio.to_thread(what_to_watch, spot, copy, site.main_checkout) if is_watched else None
    confinement = confinement._replace(checked_copy=copy, watch=watch)
    hold = [*site.hold, *([spot.copy.descriptor] if spot.copy else [])]
    shell = Shell(
        spot.real_folder,
        confinement,
        env=inside(env, site.places.state, workspace_key(site.workspace)),
        redact=site.redact,
        copy=LedInto(spot) if spot.copy else None,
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
    with _confining(command):
        result = await shell.run(script, max(0.01, min(limit, left)), variables, most_bytes=MOST_OUTPUT_BYTES)
    output = spot.led_out_of(result.output)
    stopped = tuple(spot.led_out_of(stop.message) for stop in result.stops)
    if result.timed_out and left < limit:
        raise out_of_time()
    if result.exit_code is None and not result.timed_out:
        raise CannotRun(f"The check could not start: {excerpt(output)}")
    reach = result.reach or Reach()
    # Such a pass is good enough for work that goes nowhere by itself. It is then not verified.
    is_tolerated = result.exit_code == 0 and spot.copy and spot.work and not site.is_merged
    if reach.paths and not is_tolerated:
        raise _left_the_copy(
            site,
            command,
            f"It reads {listed(reach.paths)} in your folder, and not the copy that it is to test. An absolute path "
            "leads there. So does an editable install, under `python -I` or a script that sets PYTHONPATH without "
            "keeping what it held.",
        )
    is_run_again = reach.is_disturbed and result.exit_code
    if stopped and result.exit_code != 0 and not is_run_again:
        raise CannotRun(f"`{command}` could not do its work. {' '.join(stopped)}\n{excerpt(output)}", command=command)
    return Result(result.exit_code, output, stopped, reach)


@contextmanager
def _confining(command: str) -> Iterator[None]:
    try:
        yield
    except (Refused, GitFailed) as refusal:
        raise CannotRun(f"tierdown cannot confine `{command}`, so run it yourself. {refusal}") from None


def _left_the_copy(site: Site, command: str, why: str) -> LeftTheCopy:
    code = "cannot_isolate" if site.isolation else "check_cannot_run"
    return LeftTheCopy(f"`{command}` cannot test a copy of the project. {why}", code=code)


def out_of_time() -> CannotRun:
    return CannotRun("The check did not end in the time that the host waits for it.")
