"""Runs checks that have passed again, on the files as many tasks have left them, and finds the task that broke one.

The breaker is found by bisection, in copies from which the later tasks' changes are left out.
"""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import NamedTuple

from tierdown.checking.case import Case, Checks, Site
from tierdown.checking.results import Outcome, Results, failure_text
from tierdown.checking.running.files import CannotCompare, Files
from tierdown.checking.running.shell import run_tests
from tierdown.checking.running.spot import CommandSpot
from tierdown.checking.verdict import CannotRun
from tierdown.workspace.isolation.branch import Branch, Target
from tierdown.workspace.record import read_record
from tierdown.workspace.snapshots import Snapshot
from tierdown.workspace.worktrees import Worktree


class Passed(NamedTuple):
    """A check that a task has passed."""

    command: str
    answer: str  # the task's, which the command may read
    later_runs: Sequence[str]  # the ids of the runs whose changes landed after the task's, in that order


class Breakage(NamedTuple):
    evidence: str
    run_id: str | None = None  # the later run that broke it, if one is found
    could_not_run: bool = False  # it is not known to fail, and not known to pass


class FinalFiles:
    """One workspace's or branch's files at the end. With `in_a_copy`, no check runs in the user's own folder."""

    def __init__(self, site: Site, setup: str | None, *, in_a_copy: bool, branch: Target | None = None) -> None:
        self._branch = branch
        self._site = site
        self._in_a_copy = in_a_copy
        self._files = Files(Case(Checks(setup=setup), "", "", {}), site)
        self._stack = AsyncExitStack()
        self._stack.callback(self._files.close)
        self._snapshot: Snapshot | None = None
        self._copy: Worktree | None = None  # shared by all checks, since most of them pass

    async def aclose(self) -> None:
        await self._stack.aclose()

    async def examine(self, check: Passed) -> Breakage | None:
        """None if the check still passes. A failure counts only if it happens twice."""
        try:
            if _has_passed(await self._first_try(check)):
                return None
            results = await self._second_try(check)
        except (CannotRun, CannotCompare) as fault:
            return Breakage(str(fault), could_not_run=True)
        if _has_passed(results):
            return None
        return Breakage(failure_text(results), await self._breaker(check))

    async def _first_try(self, check: Passed) -> Results:
        if self._in_a_copy and self._copy is None:
            self._copy = await self._stack.enter_async_context(self._files.copy_of(await self._final()))
        return await self._run(check, self._copy)

    async def _second_try(self, check: Passed) -> Results:
        """In a fresh copy, where there is one at all, since another check may have written in the shared one."""
        if self._in_a_copy:
            return await self._without(check, ())
        return await self._run(check, None)

    async def _breaker(self, check: Passed) -> str | None:
        later = check.later_runs
        try:
            if not later or not _has_passed(await self._without(check, later)):
                return None
            passes_with = 0  # how many of the later runs it is known to pass with
            fails_with = len(later)
            while fails_with - passes_with > 1:
                middle = (passes_with + fails_with) // 2
                if _has_passed(await self._without(check, later[middle:])):
                    passes_with = middle
                else:
                    fails_with = middle
        except (CannotRun, CannotCompare):
            return None
        return later[fails_with - 1]

    async def _final(self) -> Snapshot:
        if self._snapshot is None:
            self._snapshot = await self._files.call(self._take_snapshot)
        return self._snapshot

    def _take_snapshot(self) -> Snapshot:
        users = self._files.snapshot_now()
        if self._branch is None:
            return users
        branch = Branch(self._files.store, self._files.root, self._branch)
        return branch.snapshot(users, branch.tip())

    async def _without(self, check: Passed, run_ids: Sequence[str]) -> Results:
        """The result with each file that these runs changed as it was before the first of them."""
        final = await self._final()
        state = await self._files.call(lambda: self._state_before(final, run_ids))
        async with self._files.copy_of(final._replace(state=state)) as copy:
            return await self._run(check, copy)

    def _state_before(self, final: Snapshot, run_ids: Sequence[str]) -> str:
        store = self._files.store
        entries: dict[str, str] = {}
        for run_id in reversed(run_ids):
            if (record := read_record(store, run_id)) is None:
                raise CannotCompare(f"run {run_id} has no snapshot")
            entries |= {path: edit.old for path, edit in record.applied.items()}
        return store.state_with(entries, final.state) if entries else final.state

    async def _run(self, check: Passed, copy: Worktree | None) -> Results:
        spot = CommandSpot(self._files.root, self._site.workspace, copy)
        if copy:
            await self._files.call(lambda: spot.real_folder.mkdir(parents=True, exist_ok=True))
        return await run_tests(self._site, check.command, spot, check.answer)


def _has_passed(results: Results) -> bool:
    return results.outcome is Outcome.PASSED
