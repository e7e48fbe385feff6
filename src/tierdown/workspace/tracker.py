"""Follows what one child changes in the folder where it works.

In the user's own folder it looks before and after each command, and at a file before and after a tool writes it. So
what the user saves while the child thinks is not put down to the child. In a worktree every change is the child's, but
for a check's, and it looks only when it must. Files are compared by content, so staging and committing are no change,
and hide nothing.
"""

import json
import math
import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from tierdown.base.git import GitFailed
from tierdown.workspace import merge
from tierdown.workspace.folder.disk import Disk, is_within, parent_of
from tierdown.workspace.record import ANY_FILE, IN_THE_BACKGROUND, OpenRecord
from tierdown.workspace.snapshots import NoSnapshot, Snapshots
from tierdown.workspace.stored import listings
from tierdown.workspace.stored.entries import (
    ABSENT,
    STAND_IN,
    Edit,
    Patch,
    folder_entry,
    is_folder,
    is_repository,
    mode_of,
)

_CLOCK_SECONDS = 0.02  # by which the times of files lag
_LARGE_INDEX_BYTES = 2 * 1024**2  # about 20,000 files

# Who may have made the changes since the last look: a command that the child waited for, one that it left running, or
# someone else.
Author = Literal["command", "background", "other"]


class Tracker:
    """Any thread may call it. No fault of git's or the disk's stops the child: the record then says what it lacks."""

    def __init__(self, opened: OpenRecord, snapshots: Snapshots) -> None:
        self.folder = snapshots.root
        self.is_shared = snapshots.root == opened.root  # with the user
        self.is_slow = False  # a look takes long enough to be worth sparing
        self.has_begun = False
        self.has_run_commands = False
        self.beside: Patch = {}  # what changed while only a command in the background ran, and may be the user's work
        self._opened = opened
        self._record = opened.record
        self._store = opened.store
        self._snapshots = snapshots
        self._lock = threading.RLock()
        self._awaited = 0  # commands that the child is waiting for
        self._listing: listings.Listing | None = None  # it is in its file from when a command may change those folders
        self._before_check: dict[str, str] = {}  # the entries of the child's files
        self._has_unseen_check = False  # one has run since the last look
        self._by_checks: Patch = {}  # in a worktree
        self._looked_until = 0.0
        self._look_took = 0.0

    @property
    def patch(self) -> Patch:
        """The child's changes as of the last look."""
        return self._record.applied if self.is_shared else self._record.held

    def begin(self) -> None:
        """Take the first snapshot, unless that has been done."""
        with self._lock:
            if self.has_begun:
                return
            record = self._record
            record.folder = str(self.folder)
            record.state = None
            record.watched = {}
            record.changing = None
            with self._noting_faults():
                record.state = self._snapshots.begin().state
                record.ignored = list(self._snapshots.unfollowed)
                record.private = list(self._snapshots.private)
                self._list_left_out()
                self.is_slow = self._snapshots.index.stat().st_size > _LARGE_INDEX_BYTES
            self.has_begun = True
            self._looked_until = time.monotonic()

    def before_command(self, *, others_active: bool) -> None:
        with self._lock, self._noting_faults():
            is_first = not self.has_begun
            self.begin()
            # A look that takes longer than the time since the last would miss as much as it saw.
            is_fresh = is_first or (self.is_slow and time.monotonic() - self._looked_until < self._look_took)
            try:
                if self._has_unseen_check or (self.is_shared and not is_fresh):
                    self._look(self._author())
                if self.is_shared and not self._record.refs:
                    self._opened.remember_history()
                self._keep_listing()
                if self.has_overfull_folders and not (others_active and self._awaited > 0):
                    self._record.commands_ran.append([time.time() - _CLOCK_SECONDS, math.inf])
            finally:
                self.has_run_commands = True
                self._awaited = self._awaited + 1 if others_active else 1
                self._changing(ANY_FILE)

    def after_command(self, *, others_active: bool) -> None:
        with self._lock:
            self._awaited -= 1
            if self._awaited <= 0:
                self._commands_ended(time.time())
            if self.is_shared:
                self.settle(others_active=others_active)

    def settle(self, *, others_active: bool = False) -> None:
        """Bring `patch` up to date with the commands that have run."""
        with self._lock, self._noting_faults():
            if not self._record.changing:
                return
            self._look(self._author())
            if not others_active:
                self._changing(None)
            elif self.is_shared and self._awaited <= 0:
                self._changing(IN_THE_BACKGROUND)
            else:
                self._changing(ANY_FILE)

    def expect_check(self) -> None:
        """The caller's own command is about to run."""
        self.look_into_left_out()
        with self._lock, self._noting_faults():
            if self.is_shared:
                self._before_check = merge.entries_now(self._store, self.folder, self.patch)
            else:
                self._before_check = {path: edit.new for path, edit in self.patch.items() if not is_folder(path)}

    def disown(self) -> None:
        """The caller's own command has run. What it did to the child's files, as a formatter, may count.

        In the user's folder it counts only where undo could not go around it, since it may be a save of the user's.
        """
        with self._lock, self._noting_faults():
            self._has_unseen_check = True
            self._listing = None  # one that was made meanwhile
            before = self._before_check
            self._before_check = {}
            own = {path: edit for path, edit in self.patch.items() if path in before}
            edits = {}
            for path, now in merge.entries_now(self._store, self.folder, own).items():
                if now == before[path]:
                    continue
                if not self.is_shared or not merge.merged(
                    self._store, base=own[path].new, ours=now, theirs=own[path].old
                ):
                    edits[path] = Edit(before[path], now, own[path].is_ignored)
                    self._record.watched[path] = now
            self._add(edits, by_command=True)

    @contextmanager
    def writing(self, real: str) -> Iterator[None]:
        """Around a tool's write of one file."""
        record = self._record
        disk = Disk(self.folder)
        path = disk.spelling(os.path.relpath(real, self.folder))
        with self._lock:
            self.begin()
            if is_within(path, self._snapshots.private):
                yield
                return
            before = record.changing
            filled = _empty_folder_above(disk, path)
            with self._noting_faults():
                if before or (self._has_unseen_check and not self.is_shared):
                    self._look(self._author())
                if is_within(path, self._snapshots.notes.left_out):  # a command may have changed this very file
                    self.look_into_left_out()
                record.watched |= self._store.add_files(self.folder, [path])
                self._changing(before or path)
            try:
                yield
                if path not in record.watched:
                    record.unrecorded.append(path)
            finally:
                with self._noting_faults():
                    if path in record.watched and (edits := self._watched_edits([path])):
                        self._add(filled | edits)
                    self._changing(before)

    def place(self, edits: Patch) -> None:
        """Make edits in the child's name."""
        with self._lock:
            self.begin()
            files = {path: edit for path, edit in edits.items() if not is_folder(path)}
            self._record.watched |= {path: edit.old for path, edit in files.items()}
            before = self._record.changing
            self._changing(ANY_FILE)
            try:
                merge.place(self._store, self.folder, edits)
                self._record.watched |= {path: edit.new for path, edit in files.items()}
                self._add(edits)
                for folder in filter(is_folder, edits):
                    self.patch.pop(folder, None)
            finally:
                self._changing(before)

    def pass_over(self) -> None:
        """What has changed since the last look is nobody's work."""
        with self._lock, self._noting_faults():
            self._look("other")
            self._by_checks = {}

    def keep_unstored(self) -> None:
        """In a worktree, which will be cleared: keep the child's files that no snapshot holds, whatever their size."""
        if self.is_shared:
            return
        with self._lock, self._noting_faults():
            disk = Disk(self.folder)
            large = self._store.large
            for path, edit in self.patch.items():
                if is_repository(path) and edit.old == ABSENT and disk.status(path[:-1]):
                    large.keep_repository(self.folder / path, edit.new)
                elif mode_of(edit.new) == STAND_IN and disk.file(path):
                    large.park(disk.full(path), edit.new)

    @property
    def has_overfull_folders(self) -> bool:
        return "overfull" in self._snapshots.notes.left_out.values()

    def look_into_left_out(self) -> None:
        """In the user's folder: find what the commands so far have changed in the folders that no snapshot holds."""
        with self._lock, self._noting_faults():
            record = self._record
            file = self._store.listing_file(record.run_id)
            listing = listings.read_listing(file)
            self._listing = None
            file.unlink(missing_ok=True)
            if not listing or not record.state:
                return
            if record.changing:  # a command is still running
                self._keep_listing()
            found = listings.changes_since(self.folder, listing, self._store.load(record.state), self._store.check)
            edits = {path: edit for path, edit in found.patch.items() if not self._is_anothers_new_file(path, edit)}
            self._add({path: edit for path, edit in edits.items() if path not in record.watched}, by_command=True)
            record.note_remade({path: each for path, each in found.remade.items() if path not in record.watched})
            record.commands_ran = record.commands_ran[-1:] if record.changing else []
            self._opened.save()

    def _is_anothers_new_file(self, path: str, edit: Edit) -> bool:
        """A time shows only the last change. So it can clear the child of a new file, but never of a loss."""
        if edit.old != ABSENT:
            return False
        changed_at = _changed_at(self.folder / path, edit)
        return not any(start <= changed_at <= end for start, end in self._record.commands_ran)

    def _keep_listing(self) -> None:
        """From now on, a command may change the folders that no snapshot holds."""
        self._list_left_out()
        if self._listing and self._listing.folders:
            file = self._store.listing_file(self._record.run_id)
            if not file.exists():
                self._store.write(file, json.dumps(self._listing))

    def _list_left_out(self) -> None:
        if self.is_shared and self._record.state and not self._listing:
            state = self._snapshots.notes.state(tree="")
            self._listing = listings.list_left_out(self.folder, state, self._store.check, listings.SECONDS)

    def look_after_crash(self) -> None:
        """The guardian stamps the marker when the last command is dead, so later edits are known to be the user's."""
        record = self._record
        self._snapshots.unfollowed = set(record.ignored)
        self._snapshots.private = set(record.private)
        self._snapshots.read_again()
        self._commands_ended(os.fstat(self._opened.marker).st_mtime or math.inf)
        with self._noting_faults():
            if record.changing in (ANY_FILE, IN_THE_BACKGROUND):
                self._look(self._author(), until=os.fstat(self._opened.marker).st_mtime if self.is_shared else 0)
            else:
                self._add(self._watched_edits([str(record.changing)]))
        record.changing = None

    def _commands_ended(self, moment: float) -> None:
        for times in self._record.commands_ran[-1:]:
            times[1] = min(times[1], moment)

    def _author(self) -> Author:
        changing = self._record.changing
        if changing == IN_THE_BACKGROUND:
            return "background"
        if changing == ANY_FILE and not self._has_unseen_check:
            return "command"
        return "other"

    def _changing(self, what: str | None) -> None:
        self._record.changing = what
        os.utime(self._opened.marker, (0, 0))
        self._opened.save()

    def _look(self, author: Author, *, until: float = 0) -> None:
        record = self._record
        started = time.monotonic()
        edits: Patch = {}
        if record.state:
            try:
                state = self._snapshots.take()
                edits = self._store.compare(record.state, state)
                record.state = state
            except NoSnapshot as reason:
                record.state = None
                record.incomplete = str(reason)
        edits = {path: edit for path, edit in edits.items() if path not in record.watched}
        edits |= self._watched_edits(list(record.watched))
        if until:
            edits = {path: edit for path, edit in edits.items() if _changed_at(self.folder / path, edit) <= until}
        if author == "command":
            self._add(edits, by_command=True)
        elif author == "background":
            self._share_out(edits)
        elif not self.is_shared:
            self._by_checks = edits | self._by_checks
        self._has_unseen_check = False
        self._looked_until = time.monotonic()
        self._look_took = self._looked_until - started

    def _share_out(self, edits: Patch) -> None:
        """Of what changes beside a command in the background, the child's are its new files and protected ones."""
        protected = self._snapshots.protected
        own = {}
        others = {}
        for path, edit in edits.items():
            is_its_file = path in self.patch and self.patch[path].old == ABSENT
            if is_its_file or (protected and protected.rule_for(self.folder / path)):
                own[path] = edit
            else:
                others[path] = edit
        self._add(own, by_command=True)
        if not self._has_unseen_check:
            self.beside = merge.combine(self._store, self.beside, others)

    def _watched_edits(self, paths: Collection[str]) -> Patch:
        known = self._record.watched
        now = self._store.add_files(self.folder, paths, expected=[known[path] for path in paths])
        edits = {}
        for path, entry in now.items():
            if entry != known[path]:
                is_ignored = self.patch[path].is_ignored if path in self.patch else self._snapshots.is_ignored(path)
                edits[path] = Edit(known[path], entry, is_ignored)
        known.update(now)
        return edits

    def _add(self, edits: Patch, *, by_command: bool = False) -> None:
        # A file that a check wrote before the child did starts from what the user has.
        for path in edits.keys() & self._by_checks.keys() - self.patch.keys():
            edits[path] = edits[path]._replace(old=self._by_checks.pop(path).old)
        combined = merge.combine(self._store, self.patch, edits)
        if not self.is_shared:
            self._record.held = combined
            return
        self._record.applied = combined
        if by_command and edits:
            self._record.by_command = sorted({*self._record.by_command, *edits})

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except (NoSnapshot, GitFailed, OSError) as reason:
            self._record.incomplete = self._record.incomplete or str(reason).rstrip(".")


def _empty_folder_above(disk: Disk, path: str) -> Patch:
    """The edit by which a folder stops being empty once the file at `path` is written."""
    folder = parent_of(path)
    while folder and not disk.folder(folder):
        folder = parent_of(folder)
    if folder and (status := disk.folder(folder)) and disk.is_empty(folder):
        return {f"{folder}/": Edit(folder_entry(status), ABSENT)}
    return {}


def _changed_at(file: Path, edit: Edit) -> float:
    """Nothing says when a file was removed. To put it back does no harm, so that counts as early."""
    with suppress(OSError):
        if edit.new != ABSENT:
            return file.lstat().st_ctime
    return 0.0
