"""Where one run's child works: its files, the record of what it changes, and the tools for each attempt."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from tierdown.base.confinement import Confinement
from tierdown.base.git import GitFailed
from tierdown.base.terminal import listed
from tierdown.checking import protection
from tierdown.checking.case import Caller, Case, Checks, Isolation, Site
from tierdown.checking.running.shell import confinement_of, run_command
from tierdown.checking.running.spot import CommandSpot
from tierdown.checking.verdict import CannotRun
from tierdown.decide.verdicts.checking import excerpt
from tierdown.errors import Refused, TierdownError
from tierdown.ledger.database import LedgerFault
from tierdown.ledger.job import Job
from tierdown.runtime.context import RunContext
from tierdown.runtime.jobs.confining import settings_of
from tierdown.runtime.services import Services
from tierdown.tools.specs import SPECS
from tierdown.tools.toolbox import Toolbox
from tierdown.tools.waiting import wait_it_out
from tierdown.workspace import changes, freeing
from tierdown.workspace.copies import Stopped, environment_for
from tierdown.workspace.isolation.branch import CannotCommit
from tierdown.workspace.lock import WriterLock, inside
from tierdown.workspace.merge import NotWhole
from tierdown.workspace.record import NotRecorded, Record
from tierdown.workspace.snapshots import NoSnapshot, Snapshot
from tierdown.workspace.store import Patch, Store
from tierdown.workspace.work import Unmergeable, Work

Result = TypeVar("Result")

_PREFETCH_SECONDS = 0.05  # then the first snapshot is taken while the model thinks


def site_of(job: Job, services: Services) -> Site:
    """Where and how a job's checks are run."""
    services.learn_secrets(Path(job.workspace))  # a check may print one that the user has just saved
    return _site(job, services)


def _site(job: Job, services: Services) -> Site:
    return Site(
        services.places,
        settings_of(job, services.settings),
        Path(job.workspace),
        services.env,
        services.redact,
        state=services.ledger.state,
        also_read=job.also_read,
        deny_commands=job.deny_commands,
    )


class Workplace:
    """`open` comes first and `close` always last. `work` is None for a reader, and where nothing can be recorded."""

    def __init__(self, context: RunContext, lock: Sequence[int]) -> None:
        """`lock` is the workspace lock's descriptors."""
        self.work: Work | None = None
        self._context = context
        self._services = context.services
        self._lock = lock
        self._workspace = Path(context.job.workspace)
        self._toolbox: Toolbox | None = None
        self._source: Snapshot | None = None  # the user's files, as an isolated attempt starts from them
        self._prefetch: asyncio.TimerHandle | None = None
        self._is_resumed = context.journal.standing(context.job)[1] > 0
        # A run from before snapshots has its files in the ledger alone.
        self._files_before = context.journal.files() if context.journal.get("changes") is None else []

    @property
    def _job(self) -> Job:
        return self._context.job

    @cached_property
    def _store(self) -> Store:
        return Store(self._services.ledger.state)

    @cached_property
    def _thread(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1, "tierdown-workplace")

    @property
    def _private(self) -> tuple[Path, ...]:
        return (*self._services.places.private, self._services.ledger.state.resolve())

    @property
    def toolbox(self) -> Toolbox:
        assert self._toolbox
        return self._toolbox

    async def call(self, function: Callable[[], Result], *, can_stop: bool = False) -> Result:
        """Call a blocking function. A cancellation waits for it, and with `can_stop` cuts it short."""
        future = asyncio.wrap_future(self._thread.submit(function))
        try:
            return await wait_it_out(future, self._store.stop.set if can_stop else lambda: None)
        finally:
            self._store.stop.clear()

    def out_of(self, text: str) -> str:
        """`text` with the workspace's paths for the worktree's."""
        return self.work.worktree.out_of(text) if self.work and self.work.worktree else text

    async def open(self) -> None:
        if self._job.is_writer or self._job.branch:  # a reader too must see the branch's files
            await self._open_work()
        if (work := self.work) and self._job.isolate:
            await self.start_from_the_workspace(carried=work.record.held)
            return
        if work and work.record.held:
            moved = await self.call(work.opened.put_in)
            self._context.notice(f"putting the held changes back: {listed(moved.files)}")
        await self._renew_toolbox()
        if work:
            self._prefetch = asyncio.get_running_loop().call_later(_PREFETCH_SECONDS, self._thread.submit, work.begin)

    async def _open_work(self) -> None:
        def begin() -> None:
            run_id = self._context.run_id
            protect = self._job.protect
            self.work = Work(self._store, run_id, self._workspace, private=self._private, protect=protect)
            if self._job.isolate:
                self.work.isolate(self._services.places.worktrees(self.work.root), self._job.branch)

        await self._mend()
        try:
            await self.call(begin)
        except OSError as error:
            if self._job.isolate:
                raise _cannot_isolate(error) from None
            self._context.warn(f"Its changes are not recorded and cannot be undone: {error}.")

    async def _mend(self) -> None:
        """Finish what another process was killed in the middle of, so that this run never builds on half a merge."""
        mended: list[Record] = []
        await self.call(partial(changes.mend, self._services.ledger.state, mended.append))
        with suppress(LedgerFault), self._services.ledger.impatient():
            for record in mended:
                self._services.ledger.set_changes(record.run_id, record.changes, record.files, record.commit)

    async def start_from_the_workspace(
        self, carried: Patch | None = None, source: Snapshot | None = None, also: Collection[str] = ()
    ) -> None:
        """Make the worktree as the user's files are now, with `carried` in it.

        `source` spares a new look at them, and `also` are more of the user's ignored files to copy.
        """
        self._source = source or await self._snapshot()
        await self._reset(carried or {}, also)

    async def leave_only_what_merges(self, also: Collection[str], source: Snapshot | None = None) -> None:
        """Make the worktree as the workspace will be after the merge, `also` with these of the user's ignored files."""
        assert self.work
        await self.start_from_the_workspace(self.work.record.held, source or self._source, also)

    async def set_apart(self) -> Unmergeable:
        """End the child's commands, and find what it did in its worktree that no merge carries."""
        assert self.work
        await self._end_commands()
        await self.put_back_protected()
        return await self.call(self.work.set_apart)

    async def newer_files(self) -> Snapshot | None:
        """The user's files, if they differ from those that the worktree started from."""
        assert self.work and self._source
        now = await self._snapshot()
        return now if await self.call(partial(self.work.has_moved_on, self._source, now)) else None

    async def _snapshot(self) -> Snapshot:
        assert self.work
        try:
            return await self.call(self.work.snapshot, can_stop=True)
        except NoSnapshot as reason:
            raise _cannot_isolate(reason) from None

    @property
    def branchs_commit(self) -> str | None:
        """The commit that the worktree was made from, where the work lands on a branch."""
        return self._source.commit if self._source else None

    def site(self) -> Site:
        """Where and how this run's checks are run."""
        work = self.work
        site = site_of(self._job, self._services)._replace(hold=(*self._lock, *(work.locks if work else ())))
        if work and work.worktree and self._source:
            return site._replace(isolation=Isolation(work.worktree, self._source, not (work.branch or self._job.hold)))
        return site

    async def put_back_protected(self) -> None:
        if not self.work or not self._job.protect:
            return
        case = Case(Checks(protect=self._job.protect), "", "", await self.patch(), owner=self._context.run_id)
        restored = await protection.put_back(case, self.site(), RecordingCaller(self))
        for note in restored.notes:
            self._context.warn(note)
        self.note_changes()

    async def protect_too(self, globs: Sequence[str]) -> None:
        """Put these files back, and keep the child from them from now on."""
        self._context.replace_job(protect=(*self._job.protect, *globs))
        await self._end_commands()
        await self.put_back_protected()
        await self._renew_toolbox()

    def let_read(self, file: Path) -> None:
        space = self.toolbox.space
        space.also_read = (*space.also_read, str(file.resolve()))

    def why_unknown(self) -> str | None:
        """Why `patch` may lack some of the run's changes."""
        if not (work := self.work):
            return "its changes are not recorded" if self._job.is_writer else None
        if work.record.unrecorded:
            return f"its changes to {listed(work.record.names(work.record.unrecorded))} are not recorded"
        return work.record.incomplete

    async def patch(self) -> Patch:
        """All that the run has changed by now."""
        if not self.work:
            return {}
        is_idle = await self.toolbox.idle()
        if is_idle and not self.work.tracker.has_begun:
            return dict(self.work.record.applied)
        patch = await self.call(partial(self.work.patch, others_active=not is_idle))
        self.note_changes()
        return patch

    def note_changes(self) -> None:
        if self.work:
            files = sorted({*self.work.record.files, *self._files_before})
            self._context.changed(self.work.record.changes, files)

    @asynccontextmanager
    async def turn_to_merge(self) -> AsyncIterator[None]:
        lock = WriterLock()
        key = self.work.branch.turn if self.work and self.work.branch else self._job.workspace_key
        if not lock.try_take(key):
            self._context.notice("waiting for its turn to merge")
            await lock.take(key)
        try:
            await self._mend()
            yield
        finally:
            lock.release()

    async def merge_in(self, commit_message: str) -> None:
        """Raises `Conflict`. The commands end first: after a crash, their guardian would keep the record locked."""
        assert self.work
        await self._end_commands()
        await self.put_back_protected()
        try:
            await self.call(partial(self.work.merge_in, commit_message))
            if self.work.record.commit:
                self._context.journal.set(commit_id=self.work.record.commit)
        except CannotCommit as refusal:
            raise TierdownError(refusal.code, f"The work is held and not committed. {refusal.message}") from None
        except (NotWhole, NotRecorded) as refusal:
            raise TierdownError("not_merged", f"The work is held and not merged. {refusal.message}") from None

    async def take_the_merge_back(self) -> None:
        assert self.work
        try:
            await self.call(self.work.opened.take_back)
        except Refused as refusal:
            self._context.warn(f"The work was merged before its last check, and stays. {refusal.message}")

    async def close(self) -> None:
        """End the run's commands and settle its record."""
        await wait_it_out(asyncio.ensure_future(self._close()))

    async def _close(self) -> None:
        try:
            await self._end_commands()
            if (work := self.work) and (work.tracker.has_begun or work.record.changes != "none"):
                await self._settle(work)
        except (OSError, GitFailed) as error:  # the answer and the bill must still get out
            self._context.warn(f"The record of its changes may be incomplete: {error}")
        finally:
            self.note_changes()
            if self.work:
                self.work.close()
                self._thread.submit(freeing.free_if_due, self._services.ledger.state)
            self._thread.shutdown(wait=False)

    async def _settle(self, work: Work) -> None:
        if self._toolbox:
            await self.put_back_protected()
        for warning in await self.call(work.finish):
            self._context.warn(warning)

    async def _end_commands(self) -> None:
        if self._prefetch:
            self._prefetch.cancel()
        work = self.work
        if work and self._prefetch and not work.tracker.has_begun:
            self._store.stop.set()  # no tool has changed anything, so a first snapshot under way is not needed
        try:
            if self._toolbox:
                await self._toolbox.aclose()
        finally:
            if work and (work.tracker.has_begun or work.is_beginning):
                await self.call(work.tracker.settle)
            self._store.stop.clear()

    async def _reset(self, carried: Patch, also: Collection[str]) -> None:
        work = self.work
        source = self._source
        setup = self._job.setup
        assert work and work.worktree and source
        await self._end_commands()
        try:
            if await self.call(partial(work.worktree.reset, source, setup, also, carried), can_stop=True) and setup:
                await self._set_up(setup)
                await self.call(work.worktree.note_setup, can_stop=True)
            await self.call(partial(work.start_in_worktree, carried))
        except (OSError, GitFailed, NoSnapshot, Stopped) as error:
            raise _cannot_isolate(error) from None
        await self._renew_toolbox()
        self.note_changes()

    async def _set_up(self, command: str) -> None:
        assert self.work
        self._context.notice(f"setting up: {command}")
        spot = CommandSpot(self.work.root, self._workspace, self.work.worktree)
        spot.real_folder.mkdir(parents=True, exist_ok=True)
        try:
            result = await run_command(self.site(), command, spot)
        except CannotRun as fault:
            raise TierdownError("setup_failed", f"The set-up failed. {fault}") from None
        if result.status != 0:
            how = "ran past command_timeout" if result.timed_out else "failed"
            raise TierdownError("setup_failed", f"The set-up `{command}` {how}:\n{excerpt(result.output)}")

    async def _renew_toolbox(self) -> None:
        job = self._job
        services = self._services
        work = self.work
        worktree = work.worktree if work else None
        folder = self._workspace
        env = services.env
        if work and worktree:
            folder = worktree.folder / self._workspace.relative_to(work.root)
            folder.mkdir(parents=True, exist_ok=True)
            env = await self.call(partial(environment_for, env, work.root, worktree.folder))
        self._toolbox = Toolbox(
            folder,
            [tool for tool in job.decision.tools if tool in SPECS],
            confinement=self._childs_confinement(),
            env=inside(env, services.ledger.state, job.workspace_key),
            redact=services.redact,
            command_timeout=services.settings.command_timeout,
            hold=(*self._lock, *(work.locks if work else ())),
            resumed=self._is_resumed,
            protect=job.protect,
            copy=worktree,
            watcher=work.tracker if work else None,
        )

    def reviewers_toolbox(self, tools: Collection[str]) -> Toolbox:
        """Read-only tools on the files as the child has them."""
        return Toolbox(
            Path(self.toolbox.space.root),
            tools,
            confinement=self._childs_confinement(),
            env=self._services.env,
            redact=self._services.redact,
            command_timeout=self._services.settings.command_timeout,
        )

    def _childs_confinement(self) -> Confinement:
        return confinement_of(_site(self._job, self._services), is_childs=True)


class RecordingCaller(Caller):
    """Has the run's record follow the protected files that the judge puts back."""

    def __init__(self, workplace: Workplace) -> None:
        self._workplace = workplace

    def place(self, store: Store, folder: Path, edits: Patch) -> None:
        assert self._workplace.work
        self._workplace.work.tracker.place(edits)


def _cannot_isolate(reason: Exception) -> TierdownError:
    return TierdownError("cannot_isolate", f"No worktree could be made: {str(reason).rstrip('.')}. Run it in place.")
