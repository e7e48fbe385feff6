"""The files that a child's work is judged on: its own folder, and copies from which some changes are left out.

Nothing is ever swapped in the user's folder to make a comparison. "Before" is a copy of the files as they are now with
the child's changes undone, so what the user has saved or mended meanwhile is on both sides.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import TypeVar

from tierdown.base.git import GitFailed
from tierdown.base.terminal import listed, printable
from tierdown.checking.case import Case, Site
from tierdown.checking.running.shell import run_command
from tierdown.checking.running.spot import CommandSpot
from tierdown.decide.verdicts.checking import excerpt
from tierdown.tools.waiting import wait_it_out
from tierdown.workspace import merge
from tierdown.workspace.isolation import own_paths
from tierdown.workspace.isolation.sharing import fingerprint
from tierdown.workspace.snapshots import NoSnapshot, Snapshot, root_of, snapshot_of
from tierdown.workspace.store import Patch, Store, reverse
from tierdown.workspace.worktrees import Worktree

Value = TypeVar("Value")


class CannotCompare(Exception):
    """There is no snapshot to go by, or no copy could be made. The message is the reason."""


class Files:
    """`root` is the top of the user's files. `folder` is where the child has them: there, or in its worktree."""

    def __init__(self, case: Case, site: Site) -> None:
        self._case = case
        self._site = site
        self.root = root_of(site.workspace)
        self.worktree = site.isolation.worktree if site.isolation else None
        self.is_merged = site.is_merged
        self.folder = self.worktree.folder if self.worktree else self.root
        self._store = Store(site.state or site.places.state)
        self._is_open = False
        self._now: Snapshot | None = None
        self._name_the_main_checkout: bool | None = None

    @property
    def store(self) -> Store:
        """Opened at its first use, since a check can run where nothing can be stored."""
        if not self._is_open:
            self._store.__enter__()
            self._is_open = True
        return self._store

    def close(self) -> None:
        if self._is_open:
            self._store.__exit__()

    async def call(self, function: Callable[[], Value]) -> Value:
        """Call a function that blocks on git or the disk. Raises `CannotCompare` for a fault of theirs."""
        with _comparing():
            return await wait_it_out(asyncio.ensure_future(asyncio.to_thread(function)), self._store.stop.set)

    def names(self, paths: Iterable[str]) -> list[str]:
        """The paths as seen from the workspace."""
        relative = (os.path.relpath(self.root / path, self._site.workspace) for path in paths)
        return sorted(map(printable, relative))

    @property
    def is_apart(self) -> bool:
        """Whether the child works in a worktree, be it tierdown's or a host's."""
        return bool(self.worktree or self._site.main_checkout)

    async def name_the_main_checkout(self, command: str, changes: Patch) -> bool:
        """Whether the text files of a host's worktree, or this command, have the main checkout's path."""
        site = self._site
        if not site.main_checkout:
            return False
        main = own_paths.spellings_of(site.main_checkout, site.env)
        own = own_paths.spellings_of(self.root, site.env)

        def names_it(text: str) -> bool:
            # The worktree's own path is set aside, since it may start with the main checkout's.
            return own_paths.has_path(own_paths.led_to(text, own, Path("worktree")), main)

        if names_it(command):
            return True
        if self._name_the_main_checkout is None:  # like `now`, it is settled when first asked for
            try:
                now = await self.now(changes)
                self._name_the_main_checkout = await self.call(
                    lambda: any(map(names_it, own_paths.texts_that_may_name(main, self.store, now.state, self.root)))
                )
            except CannotCompare:
                return not self._case.unknown  # work with no snapshot is in doubt already, and can have no copy
        return self._name_the_main_checkout

    async def now(self, changes: Patch) -> Snapshot:
        """The child's files when they were first asked for. `changes` are its own."""
        if self._now is None:
            self._now = await self.call(lambda: self._snapshot(changes))
        return self._now

    def snapshot_now(self) -> Snapshot:
        """The user's files at this moment."""
        return snapshot_of(self.store, self.root, self._site.places.private)

    def _snapshot(self, changes: Patch) -> Snapshot:
        if isolation := self._site.isolation:
            entries = {path: edit.new for path, edit in changes.items()}
            return isolation.source._replace(state=self.store.state_with(entries, isolation.source.state))
        return self.snapshot_now()

    def unrecorded(self, snapshot: Snapshot, *, in_a_copy: bool) -> str:
        """A name that changes with the folders that no snapshot holds. A copy has only the installed ones."""
        root = self._site.borrows_from or self.root
        reasons = self.store.load(snapshot.state).left_out
        paths = [path for path in sorted(snapshot.left_out) if not (in_a_copy and reasons.get(path) == "output")]
        return json.dumps({path: fingerprint(root / path) for path in paths})

    def state_without(self, now: Snapshot, left_out: Patch) -> str:
        """`now` with these changes undone. A later edit of the same file stays, where the two can be told apart."""
        if not left_out:
            return now.state
        planned = merge.plan(self.store, self.folder, reverse(left_out), overwrite=True)
        if lost := planned.paths_with("not_stored"):
            raise merge.NotWhole(lost)
        entries = {path: edit.old for path, edit in left_out.items()}
        entries |= {path: edit.new for path, edit in planned.edits.items()}
        return self.store.state_with(entries, now.state)

    @asynccontextmanager
    async def copy_of(self, snapshot: Snapshot, *, has_all_ignored: bool = False) -> AsyncIterator[Worktree]:
        """A copy that has the snapshot's files and the project's dependencies. Raises `CannotCompare`."""
        site = self._site
        setup = self._case.checks.setup
        source = site.borrows_from or self.root
        if site.borrows_from:
            snapshot = await self.call(lambda: self._with_ignored_of(source, snapshot))
        async with AsyncExitStack() as stack:
            with _comparing():
                copy = Worktree(self.store, site.places.worktrees(source), source, f"check-{os.getpid()}")
            stack.callback(copy.close)
            # A copy must be like the folder that it is compared with. The user's has all, and a worktree its own few.
            like = None if has_all_ignored else self.worktree
            ignored = like.also if like else self.store.load(snapshot.state).ignored
            needs_setup = await self.call(lambda: copy.reset(snapshot, setup, ignored))
            if needs_setup and setup:
                await self._set_up(copy, setup)
            yield copy

    def _with_ignored_of(self, checkout: Path, snapshot: Snapshot) -> Snapshot:
        """The snapshot's own files, with the dependencies and the other ignored files of another checkout."""
        store = self.store
        lender = snapshot_of(store, checkout, self._site.places.private)
        edits = store.compare(snapshot.state, lender.state)
        lent = {path: edit.new for path, edit in edits.items() if edit.is_ignored and edit.kind == "added"}
        state = store.load(store.state_with(lent, snapshot.state))
        state = state._replace(ignored=state.ignored.union(lent), left_out=store.load(lender.state).left_out)
        return lender._replace(state=store.save(state))

    async def _set_up(self, copy: Worktree, command: str) -> None:
        result = await run_command(self._site, command, CommandSpot(self.root, self._site.workspace, copy))
        if result.status != 0:
            raise CannotCompare(f"the set-up `{command}` failed in a copy: {excerpt(result.output)[-300:]}")
        await self.call(copy.note_setup)


@contextmanager
def _comparing() -> Iterator[None]:
    try:
        yield
    except merge.NotWhole as refusal:
        raise CannotCompare(f"no snapshot holds {listed(refusal.paths)}") from None
    except merge.Conflict as refusal:
        raise CannotCompare(f"other files are in the way of {listed(refusal.paths)}") from None
    except (NoSnapshot, GitFailed, OSError) as error:
        raise CannotCompare(str(error).rstrip(".")) from None
