"""Runs one case's commands, on the child's files as they are or with some changes left out."""

from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

from tierdown.checking.case import Caller, Case, Site
from tierdown.checking.results import Outcome, Results
from tierdown.checking.running import sharing
from tierdown.checking.running.files import CannotCompare, Files
from tierdown.checking.running.shell import LeftTheCopy, confinement_of, run_tests
from tierdown.checking.running.spot import CommandSpot
from tierdown.checking.verdict import CannotRun
from tierdown.decide.verdicts.checking import ANSWER_VARIABLE, excerpt
from tierdown.workspace.copies import COPY_VARIABLE
from tierdown.workspace.snapshots import Snapshot
from tierdown.workspace.stored.entries import Patch, reviewable

_UNSTABLE_VARIABLES = ("_", "OLDPWD", "PWD", "SHLVL", COPY_VARIABLE)


class CheckCommand(NamedTuple):
    text: str
    folder: Path  # among the user's files
    kind: Literal["task", "setting", "childs"]  # whose it is


class CommandRunner:
    """`changes` are the child's, less what has been put back."""

    def __init__(
        self, case: Case, changes: Patch, *, site: Site, files: Files, caller: Caller, asked_at: float
    ) -> None:
        self._case = case
        self._changes = changes
        self._site = site
        self._files = files
        self._caller = caller
        self._asked_at = asked_at
        self._folder = results_folder(site)
        self.output_file: Path | None = None  # the last that was kept
        self.stopped: list[str] = []  # what the guard stopped in commands that passed all the same

    async def as_it_is(self, command: CheckCommand, *, again: bool = False) -> Results:
        """The result on the child's files. With `again`, the command surely runs. Raises `CannotRun`."""
        with self._caller.running(command.text) as progress:
            results = await self._on_the_childs_files(command, again=again)
            if results.outcome is not Outcome.PASSED:
                progress.failure = excerpt(results.output) or f"exit status {results.status}"
        return results

    async def _on_the_childs_files(self, command: CheckCommand, *, again: bool) -> Results:
        if not await self._needs_a_copy(command):
            try:
                if again or command.kind == "task":
                    return await self._in_place(command)
                return await self._shared_in_place(command, since=self._asked_at, answer=self._answer_for(command))
            except LeftTheCopy:
                # A tool may only have looked for its settings above a host's worktree. A copy has nothing above it.
                if self._files.worktree or not self._site.main_checkout:
                    raise
        try:
            return await self.without(command, {}, again=again)
        except CannotCompare as reason:
            raise CannotRun(f"The check needs a copy of the child's worktree, but {reason}") from None

    async def before_any_work(self, command: CheckCommand) -> Results:
        with self._caller.running(command.text) as progress:
            results = await self._shared_in_place(command, since=self._case.began, answer="")
            if results.outcome is not Outcome.PASSED:
                progress.failure = excerpt(results.output) or f"exit status {results.status}"
        return results

    async def without(self, command: CheckCommand, left_out: Patch, *, again: bool = False) -> Results:
        """The result in a copy from which these changes are left out. Raises `CannotCompare` and `CannotRun`."""
        files = self._files
        now = await files.now(self._changes)
        snapshot = now._replace(state=await files.call(lambda: files.state_without(now, left_out)))
        answer = self._answer_for(command)
        since = min(self._case.began, self._asked_at)
        async with AsyncExitStack() as stack:
            try:
                file = await stack.enter_async_context(self._locked(command, snapshot, answer, is_copy=True))
            except OSError as error:
                raise CannotCompare(str(error)) from None
            unrecorded = await files.call(lambda: files.unrecorded(now, in_a_copy=True))
            if not again and (known := sharing.read_result(file, since=since, unrecorded=unrecorded)):
                return known
            results = await self._in_a_copy(command, snapshot, has_the_work=not left_out)
            sharing.write_result(file, results, unrecorded)
            return results

    async def _needs_a_copy(self, command: CheckCommand) -> bool:
        """Of a host's worktree. A path is led elsewhere only in a copy, since that worktree's files are the user's."""
        return self._site.borrows or await self._files.name_the_main_checkout(command.text, self._changes)

    async def with_every_ignored_file(self, command: CheckCommand) -> Results:
        """The result in a copy of a child's worktree that also has the user's other ignored files."""
        return await self._in_a_copy(command, await self._files.now(self._changes), has_all_ignored=True)

    async def _in_a_copy(
        self, command: CheckCommand, snapshot: Snapshot, *, has_the_work: bool = True, has_all_ignored: bool = False
    ) -> Results:
        async with self._files.copy_of(snapshot, has_all_ignored=has_all_ignored) as copy:
            spot = CommandSpot(
                self._files.root, command.folder, copy, work=self._files.folder if has_the_work else None
            )
            await self._files.call(lambda: spot.real_folder.mkdir(parents=True, exist_ok=True))
            try:
                return await self._run(command, spot, self._answer_for(command))
            except LeftTheCopy as fault:
                raise CannotCompare(str(fault).removesuffix(".")) from None

    async def in_the_workspace(self, command: CheckCommand) -> Results:
        """The result on the user's own files, for a child that works in a worktree."""
        return await self._run(command, CommandSpot(self._files.root, command.folder), self._case.answer)

    def keep_output(self, results: Results) -> Path | None:
        """A file with the whole output, for a later attempt to read."""
        file = self._folder / f"{sharing.name_of(results.output)[:16]}.log"
        try:
            file.touch(0o600)
            file.write_text(results.output, encoding="utf-8", errors="replace")
        except OSError:
            return None
        self.output_file = file
        return file

    async def _run(self, command: CheckCommand, spot: CommandSpot, answer: str) -> Results:
        is_childs = command.kind == "childs"
        spot = spot._replace(changed={*self._changes, *self._case.others})
        return await run_tests(self._site, command.text, spot, answer, is_childs=is_childs, notes=self.stopped)

    async def _in_place(self, command: CheckCommand, answer: str | None = None) -> Results:
        spot = CommandSpot(self._files.root, command.folder, self._files.worktree, work=self._files.folder)
        return await self._run(command, spot, self._answer_for(command) if answer is None else answer)

    async def _shared_in_place(self, command: CheckCommand, *, since: float, answer: str) -> Results:
        files = self._files
        is_copy = files.worktree is not None
        async with AsyncExitStack() as stack:
            try:
                now = await files.now(self._changes)
                file = await stack.enter_async_context(self._locked(command, now, answer, is_copy=is_copy))
                unrecorded = await files.call(lambda: files.unrecorded(now, in_a_copy=is_copy))
            except (CannotCompare, OSError):  # nobody can tell whether their files are these
                return await self._in_place(command, answer)
            if known := sharing.read_result(file, since=since, unrecorded=unrecorded):
                return known
            results = await self._in_place(command, answer)
            if is_copy:
                sharing.write_result(file, results, unrecorded)
        if not is_copy:
            with suppress(CannotCompare, OSError):
                await self._share_with_the_next(command, answer, results, now)
        return results

    async def _share_with_the_next(
        self, command: CheckCommand, answer: str, results: Results, before: Snapshot
    ) -> None:
        """Store the result for the files as the command has left them, unless more than ignored ones have changed."""
        files = self._files
        after = await files.call(files.snapshot_now)
        if not reviewable(await files.call(lambda: files.store.compare(before.state, after.state))):
            unrecorded = await files.call(lambda: files.unrecorded(after, in_a_copy=False))
            async with self._locked(command, after, answer, is_copy=False) as file:
                sharing.write_result(file, results, unrecorded)

    def _answer_for(self, command: CheckCommand) -> str:
        """The project's tests are the same for every child, so they get the answer only if they name its file."""
        return self._case.answer if command.kind == "task" or ANSWER_VARIABLE in command.text else ""

    def _locked(
        self, command: CheckCommand, files: Snapshot, answer: str, *, is_copy: bool
    ) -> AbstractAsyncContextManager[TextIO]:
        site = self._site
        settings = self._site.settings
        env = {name: value for name, value in site.env.items() if name not in _UNSTABLE_VARIABLES}
        confinement = (confinement_of(site, is_childs=command.kind == "childs"), settings.command_timeout)
        setup = self._case.checks.setup if is_copy else None
        name = sharing.name_of(command.text, command.folder, files.state, answer, env, confinement, is_copy, setup)
        return sharing.locked(self._folder / name, site.deadline)


def results_folder(site: Site) -> Path:
    return site.places.cache / "checks"
