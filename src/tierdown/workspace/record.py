"""What one run changed, and whether that is in the workspace now.

A record is a JSON file in the store. Whoever changes it holds a lock on a file of the same name under `open/`, and says
in the record what it is about to do. So a file there that nobody holds marks work that a crash cut short.
"""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tierdown.base.terminal import listed, printable
from tierdown.errors import Refused
from tierdown.workspace import merge, placing
from tierdown.workspace.folder.disk import folders_above, is_within
from tierdown.workspace.folder.history import Refs, read_refs, read_start, reversals
from tierdown.workspace.lock import try_lock
from tierdown.workspace.store import Store
from tierdown.workspace.stored.entries import (
    FOLDER,
    Edit,
    Patch,
    id_of,
    is_folder,
    mode_of,
    reverse,
)
from tierdown.workspace.stored.listings import Change
from tierdown.workspace.stored.repositories import entry_of_repository, keep_repository, loss_of_repository

# As `Record.changing`: while a command runs, and while there is only one that the child has left running.
ANY_FILE = "/"
IN_THE_BACKGROUND = "/&"
_PATCHES = ("applied", "held", "before_repair", "placing", "applied_next", "held_next")
_LEFT_BECAUSE = {
    "in_use": "which another process is writing",
    "leftover": "which a program has written since",
    "conflict": "where later edits conflict",
    "not_stored": "which no snapshot holds",
    "entangled": "which another child changed at the same time",
}


@dataclass
class Record:
    run_id: str
    root: str  # the folder that its paths start at
    workspace: str
    applied: Patch = field(default_factory=dict)  # in the workspace, or on `branch`
    held: Patch = field(default_factory=dict)  # taken out, or never put in. It follows `applied`
    before_repair: Patch = field(default_factory=dict)  # what was held before markers were put in it
    is_undone: bool = False  # what is held has been in the workspace, and someone chose to take it out
    unrecorded: list[str] = field(default_factory=list)  # files that a tool wrote while git or the disk failed
    incomplete: str | None = None  # why what commands changed is not known
    by_command: list[str] = field(default_factory=list)  # changed in the user's folder while a command ran
    entangled: list[str] = field(default_factory=list)  # files whose edits have another child's work in them too
    refs: Refs = field(default_factory=dict)  # the repository's, before the first command
    repository: str | None = None  # the entry of its `.git` then, of which the store has a copy
    history: list[str] = field(default_factory=list)  # what became of these two, with the commands that reverse it
    remade: dict[str, Change] = field(default_factory=dict)  # its commands' work in folders such as `node_modules`
    branch: list[str] | None = None  # where its work lands as commits: the name, and the commit that it starts at
    commit: str | None = None  # its latest there
    committing: str | None = None  # one to which the branch is about to move
    # A merge or an undo that is under way: its edits, and the two patches as they will be after it.
    placing: Patch = field(default_factory=dict)
    applied_next: Patch = field(default_factory=dict)
    held_next: Patch = field(default_factory=dict)
    # What a `Tracker` needs in order to take its last look after a crash.
    folder: str | None = None  # where the child works: `root`, or a worktree
    changing: str | None = None  # the file that the child may have changed since the last look
    state: str | None = None  # at the last look
    ignored: list[str] = field(default_factory=list)  # the paths that its snapshots do not follow
    commands_ran: list[list[float]] = field(default_factory=list)  # from when to when, since its listing was made
    private: list[str] = field(default_factory=list)
    watched: dict[str, str] = field(default_factory=dict)  # files that are followed one by one, with their entries

    @property
    def changes(self) -> Literal["none", "applied", "held"]:
        if self.held:
            return "held"
        if self.applied or self.unrecorded:
            return "applied"
        return "none"

    def names(self, paths: Iterable[str]) -> list[str]:
        """Paths from the workspace, which may be a subfolder. One that is not UTF-8 is escaped."""
        if self.workspace != self.root:
            paths = [self._from_workspace(path) for path in paths]
        return sorted(map(printable, paths))

    def _from_workspace(self, path: str) -> str:
        name = os.path.relpath(os.path.join(self.root, path), self.workspace)
        return f"{name}/" if is_folder(path) else name

    def files_of(self, paths: Collection[str]) -> list[str]:
        """The names of these paths, without the folders that only follow from the files among them."""
        implied = {f"{folder}/" for folder in folders_above(paths)}
        return self.names(
            path for path in paths if path not in implied and not (is_folder(path) and path[:-1] in paths)
        )

    @property
    def files(self) -> list[str]:
        return self.files_of({*self.applied, *self.held, *self.unrecorded})

    def note_remade(self, changes: Mapping[str, Change]) -> None:
        """What the run itself has added is no loss when it goes again."""
        added = {path.rstrip("/") for path, change in self.remade.items() if change == "added"}
        self.remade |= {path: change for path, change in changes.items() if not is_within(path.rstrip("/"), added)}

    def object_ids(self) -> set[str]:
        """What the store must keep for it."""
        edits = [edit for name in _PATCHES for edit in getattr(self, name).values()]
        entries = [entry for edit in edits for entry in (edit.old, edit.new)]
        return {id_of(entry) for entry in (*entries, self.repository) if entry}

    def drop_unfinished_repair(self) -> None:
        """Hold the work as it was when it passed, and not half repaired."""
        if self.before_repair:
            self.held = self.before_repair
        self.before_repair = {}


class NotRecorded(Refused):
    def __init__(self, why: str) -> None:
        super().__init__("not_recorded", f"Not all of the run's changes are known, so no file was changed: {why}.")


class Moved(NamedTuple):
    """What an undo or an apply did."""

    files: tuple[str, ...] = ()  # that it changed, from the workspace
    notes: tuple[str, ...] = ()  # whole sentences: what it left, and what the user should look at
    has_left_some: bool = False


class _PutIn(NamedTuple):
    made: Patch
    applied_before: Patch
    held_before: Patch


def read_record(store: Store, run_id: str) -> Record | None:
    try:
        stored: dict[str, Any] = json.loads((store.folder / "runs" / run_id).read_bytes())
        stored |= {name: {path: Edit(*edit) for path, edit in stored.get(name, {}).items()} for name in _PATCHES}
    except (FileNotFoundError, ValueError):  # a power cut can leave a file empty
        return None
    return Record(**stored)


def open_marker(store: Store, run_id: str) -> int | None:
    """Lock a run's record. None if someone else has it."""
    path = store.folder / "open" / run_id
    marker = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    with suppress(FileNotFoundError):
        if try_lock(marker) and os.stat(path).st_ino == os.fstat(marker).st_ino:  # or its last holder removed it
            return marker
    os.close(marker)
    return None


class OpenRecord:
    """A record that is ours to change until `close`."""

    def __init__(self, store: Store, record: Record, marker: int) -> None:
        self.store = store
        self.record = record
        self.marker = marker
        self.root = Path(record.root)
        self._saved = ""
        self._last_put_in: _PutIn | None = None

    def save(self) -> None:
        stored = {each.name: getattr(self.record, each.name) for each in fields(Record)}
        text = json.dumps(stored)
        if text != self._saved:
            self.store.write(self.store.folder / "runs" / self.record.run_id, text)
            self._saved = text

    def close(self, *, is_settled: bool = True) -> None:
        """Unless it `is_settled`, the marker stays, and the next command tells the ledger how the record stands."""
        try:
            if is_settled and not (self.record.placing or self.record.changing or self.record.committing):
                self.record.folder = None
                self.record.state = None
                self.record.ignored = []
                self.record.private = []
                self.record.watched = {}
                with suppress(OSError):  # on a full disk, the record stays as it was last saved
                    if self.record.incomplete or (self.store.folder / "runs" / self.record.run_id).exists():
                        self.save()
                (self.store.folder / "open" / self.record.run_id).unlink(missing_ok=True)
        finally:
            os.close(self.marker)

    def remember_history(self) -> None:
        """Before the child's first command."""
        record = self.record
        record.refs = read_start(self.root)
        if not record.repository:
            keep_repository(self.store.large, self.root)
            record.repository = entry_of_repository(self.root)

    def note_history(self) -> str | None:
        """The child's commands have ended. Returns a warning if the repository itself has gone."""
        record = self.record
        before = record.refs
        record.refs = {}
        if not before:
            return None
        if loss := loss_of_repository(self.store.large, self.root, record.repository):
            record.history = [loss]
            return loss
        record.repository = None
        record.history = [*reversals(self.root, before, read_refs(self.root)), *record.history]
        return None

    def put_in(self, *, partial: bool = False) -> Moved:
        """Put the held changes into the workspace. Unless `partial`, raises `Refused` if that cannot be whole."""
        record = self.record
        with self.store.turn_at(self.root):
            if record.applied and not record.held:
                return self._put_in_again()
            planned = self._plan(
                record.held, partial=partial, unknown=None if record.is_undone else self._why_incomplete()
            )
            left = {path: edit for path, edit in record.held.items() if path in planned.obstacles}
            done = {path: edit for path, edit in record.held.items() if path not in left}
            self._last_put_in = _PutIn(_as_made(done, planned.edits), record.applied, record.held)
            applied = merge.combine(self.store, record.applied, self._last_put_in.made)
            held = {path: edit for path, edit in left.items() if planned.obstacles[path] != "leftover"}
            self._place(planned.edits, applied=applied, held=held)
        return Moved(self._changed_by(planned.edits), self._notes_on(planned), bool(planned.obstacles))

    def take_back(self) -> None:
        """Make it as if the last `put_in` had not been. Raises `Refused` if that cannot be whole."""
        assert self._last_put_in
        made, applied, held = self._last_put_in
        with self.store.turn_at(self.root):
            self._place(self._plan(reverse(made), partial=False, unknown=None).edits, applied=applied, held=held)

    def put_in_with_markers(self) -> Moved:
        """As `put_in`, but a conflict goes in between markers. One that markers cannot show stays held."""
        record = self.record
        conflicts = merge.plan(self.store, self.root, record.held).paths_with("conflict")
        if not conflicts:
            return self.put_in()
        with self.store.turn_at(self.root):
            now = merge.entries_now(self.store, self.root, {path: record.held[path] for path in conflicts})
            marked = merge.marked(self.store, record.held, conflicts, now)
            planned = self._plan(marked.patch, partial=False, unknown=self._why_incomplete())
            applied = merge.combine(self.store, record.applied, _as_made(marked.patch, planned.edits))
            self._place(planned.edits, applied=applied, held={path: record.held[path] for path in marked.left_out})
        notes = list(self._notes_on(merge.MergePlan({}, dict.fromkeys(marked.left_out, "conflict"))))
        if marked.with_markers:
            notes.append(f"Settle the conflicts in {listed(record.names(marked.with_markers))}: see each `<<<<<<<`.")
        return Moved(self._changed_by(planned.edits), tuple(notes), has_left_some=True)

    def take_out(self, *, partial: bool = False) -> Moved:
        """The opposite of `put_in`."""
        record = self.record
        if not record.applied and record.held:
            return Moved()
        with self.store.turn_at(self.root):
            planned = self._plan(
                reverse(record.applied), partial=partial, unknown=self._why_incomplete(), entangled=record.entangled
            )
            left = {path: edit for path, edit in record.applied.items() if path in planned.obstacles}
            done = {path: edit for path, edit in record.applied.items() if path not in left}
            held = merge.combine(self.store, done | reverse(_of_files(planned.edits)), record.held)
            record.is_undone = record.is_undone or not record.held
            self._place(planned.edits, applied=left, held=held)
        notes = list(self._notes_on(planned))
        if record.remade:
            notes.append(
                f"Left the changes to {listed(record.files_of(record.remade))}, in a folder that a tool makes again."
            )
        if unsure := record.names(_of_files(planned.edits).keys() & record.by_command):
            which = "any of these" if len(unsure) == len(_of_files(planned.edits)) > 1 else listed(unsure)
            notes.append(f"If you edited {which} while the child ran a command, your edit is undone too.")
        return Moved(self._changed_by(planned.edits), (*notes, *record.history), bool(planned.obstacles))

    def finish_placing(self) -> None:
        """Finish what a crash cut short. A file that has since been edited in the same place keeps that edit."""
        record = self.record
        with self.store.turn_at(self.root):
            if self.root.is_dir():
                placing.clear_leftovers(self.root, record.placing)
                merge.place(self.store, self.root, merge.plan(self.store, self.root, record.placing).edits)
            self.settle_next()

    def _put_in_again(self) -> Moved:
        """Put back what the user has taken out by hand, as with `git checkout .`."""
        applied = self.record.applied
        planned = merge.plan(self.store, self.root, applied)
        edits = {path: edit for path, edit in planned.edits.items() if is_folder(path) or edit == applied[path]}
        if not _of_files(edits):
            return Moved()
        self._place(edits, applied=applied, held={})
        return Moved(self._changed_by(edits), self._notes_on(planned))

    def _plan(
        self, patch: Patch, *, partial: bool, unknown: str | None, entangled: Collection[str] = ()
    ) -> merge.MergePlan:
        planned = merge.plan(
            self.store, self.root, {path: edit for path, edit in patch.items() if path not in entangled}
        )
        planned.obstacles.update(dict.fromkeys(patch.keys() & entangled, "entangled"))
        if partial:
            return planned
        if unknown:
            raise NotRecorded(unknown)
        planned.require_whole()
        return planned

    def _why_incomplete(self) -> str | None:
        record = self.record
        if record.unrecorded:
            return record.incomplete or f"{listed(record.names(record.unrecorded))} could not be stored"
        return record.incomplete

    def _changed_by(self, edits: Patch) -> tuple[str, ...]:
        return tuple(self.record.files_of([path for path, edit in edits.items() if edit.old != edit.new]))

    def _notes_on(self, planned: merge.MergePlan) -> tuple[str, ...]:
        notes = []
        for obstacle, because in _LEFT_BECAUSE.items():
            if paths := [path for path, each in planned.obstacles.items() if each == obstacle]:
                notes.append(f"Left {listed(self.record.names(paths))}, {because}.")
        return tuple(notes)

    def _place(self, edits: Patch, *, applied: Patch, held: Patch) -> None:
        record = self.record
        with placing.signals_deferred(self.store):
            record.placing = edits
            record.applied_next = applied
            record.held_next = held
            try:
                self.save()
                merge.place(self.store, self.root, edits)
            except placing.HalfPlaced:  # the record still says what is under way, so the next command finishes it
                raise
            except BaseException:
                record.applied_next = record.applied
                record.held_next = record.held
                self.settle_next()
                raise
            self.settle_next()

    def settle_next(self) -> None:
        """What was under way is done."""
        record = self.record
        record.applied = record.applied_next
        record.held = record.held_next
        if not record.held:  # the repaired work has landed
            record.before_repair = {}
        record.placing = {}
        record.applied_next = {}
        record.held_next = {}
        self.save()


def _as_made(patch: Patch, edits: Patch) -> Patch:
    """What undo is to take out, once `edits` have put `patch` in.

    A file that was already as the patch wants it is someone else's work. But if the whole patch was there already,
    the user has applied it by hand.
    """
    made = _of_files(edits)
    as_it_was = {path for path, edit in patch.items() if not is_folder(path) and (made or edit.is_ignored)}
    return {path: edit for path, edit in patch.items() if path not in as_it_was} | made


def _of_files(edits: Patch) -> Patch:
    """The edits but for those of plain folders, which a plan words differently from a patch."""
    return {path: edit for path, edit in edits.items() if FOLDER not in (mode_of(edit.old), mode_of(edit.new))}
