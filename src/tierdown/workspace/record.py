"""What one run changed, and whether that is in the workspace now.

A record is a JSON file in the store. Whoever changes it holds a lock on a file of the same name under `open/`, and says
in the record what it is about to do. So a file there that nobody holds marks work that a crash cut short.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from tierdown.workspace import merge
from tierdown.workspace.lock import try_lock
from tierdown.workspace.store import Edit, Patch, Store, id_of, mode_of, reverse

ANY_FILE = "/"  # as `Record.changing`, while a command runs
_PATCHES = ("applied", "held", "placing", "applied_next", "held_next")


@dataclass
class Record:
    run_id: str
    root: str  # the folder that its paths start at
    workspace: str
    applied: Patch = field(default_factory=dict)  # in the workspace
    held: Patch = field(default_factory=dict)  # taken out, or never put in. It follows `applied`
    unrecorded: list[str] = field(default_factory=list)  # files that a tool wrote while git or the disk failed
    incomplete: str | None = None  # why what commands changed is not known
    # A merge or an undo that is under way: its edits, and the two patches as they will be after it.
    placing: Patch = field(default_factory=dict)
    applied_next: Patch = field(default_factory=dict)
    held_next: Patch = field(default_factory=dict)
    # What a `Tracker` needs in order to take its last look after a crash.
    folder: str | None = None  # where the child works: `root`, or a worktree
    changing: str | None = None  # the file that the child may have changed since the last look
    state: str | None = None  # at the last look
    ignored: list[str] = field(default_factory=list)
    private: list[str] = field(default_factory=list)
    watched: dict[str, str] = field(default_factory=dict)  # files that are followed one by one, with their entries

    @property
    def changes(self) -> Literal["none", "applied", "held"]:
        return "held" if self.held else "applied" if self.applied or self.unrecorded else "none"

    def names(self, paths: Iterable[str]) -> list[str]:
        """Paths from the workspace, which may be a subfolder. One that is not UTF-8 is escaped."""
        if self.workspace != self.root:
            paths = (os.path.relpath(os.path.join(self.root, path), self.workspace) for path in paths)
        return sorted(os.fsencode(path).decode(errors="backslashreplace") for path in paths)

    @property
    def files(self) -> list[str]:
        return self.names({*self.applied, *self.held, *self.unrecorded})

    def object_ids(self) -> set[str]:
        """What the store must keep for it."""
        entries = [entry for name in _PATCHES for edit in getattr(self, name).values() for entry in edit]
        return {id_of(entry) for entry in entries if mode_of(entry).startswith(("10", "12"))}


def read_record(store: Store, run_id: str) -> Record | None:
    try:
        stored: dict[str, Any] = json.loads((store.folder / "runs" / run_id).read_bytes())
        stored |= {name: {path: Edit(*edit) for path, edit in stored[name].items()} for name in _PATCHES}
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
        self.store, self.record, self.marker = store, record, marker
        self.root = Path(record.root)

    def save(self) -> None:
        stored = {each.name: getattr(self.record, each.name) for each in fields(Record)}
        self.store.write(self.store.folder / "runs" / self.record.run_id, json.dumps(stored))

    def close(self) -> None:
        try:
            if not (self.record.placing or self.record.changing):
                self.record.folder, self.record.state = None, None
                self.record.ignored, self.record.private, self.record.watched = [], [], {}
                with suppress(OSError):  # on a full disk, the record stays as it was last saved
                    if self.record.incomplete or (self.store.folder / "runs" / self.record.run_id).exists():
                        self.save()
                (self.store.folder / "open" / self.record.run_id).unlink(missing_ok=True)
        finally:
            os.close(self.marker)

    def put_in(self) -> list[str]:
        """Put the held changes into the workspace, and return the files that this changed. Raises `Conflict`."""
        record = self.record
        with self.store.turn_at(self.root):
            edits = merge.clean_plan(self.store, self.root, record.held)
            applied = merge.combine(self.store, record.applied, record.held | edits)
            if not record.held:  # the user may have taken some out by hand
                again, _ = merge.plan(self.store, self.root, applied)
                edits = {path: edit for path, edit in again.items() if edit == applied[path]}
            return self._place(edits, applied=applied, held={})

    def take_out(self, *, overwrite: bool = False) -> list[str]:
        """The opposite of `put_in`. With `overwrite`, a later edit that conflicts is held with the run's own."""
        record = self.record
        with self.store.turn_at(self.root):
            make_plan = merge.forced_plan if overwrite else merge.clean_plan
            edits = make_plan(self.store, self.root, reverse(record.applied))
            held = merge.combine(self.store, record.applied | reverse(edits), record.held)
            return self._place(edits, applied={}, held=held)

    def finish_placing(self) -> None:
        """Finish what a crash cut short. A file that has since been edited in the same place keeps that edit."""
        record = self.record
        with self.store.turn_at(self.root):
            merge.clear_leftovers(self.root, record.placing)
            edits = merge.plan(self.store, self.root, record.placing)[0] if self.root.is_dir() else {}
            merge.place(self.store, self.root, edits)
            self._placed()

    def _place(self, edits: Patch, *, applied: Patch, held: Patch) -> list[str]:
        record = self.record
        record.placing, record.applied_next, record.held_next = edits, applied, held
        try:
            self.save()
            merge.place(self.store, self.root, edits)
        except BaseException:  # `place` has taken back what it did
            record.applied_next, record.held_next = record.applied, record.held
            raise
        finally:
            self._placed()
        return record.names(edits)

    def _placed(self) -> None:
        record = self.record
        record.applied, record.held = record.applied_next, record.held_next
        record.placing, record.applied_next, record.held_next = {}, {}, {}
        self.save()
