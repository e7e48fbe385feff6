"""The changes of all runs of a home: seeing them, undoing them, and mending them after a crash."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tierdown.base.git import GitFailed
from tierdown.base.terminal import listed
from tierdown.errors import Refused, TierdownError
from tierdown.workspace import merge
from tierdown.workspace.isolation import committing
from tierdown.workspace.isolation.branch import Branch, Target
from tierdown.workspace.lock import WriterLock, workspace_key
from tierdown.workspace.placing import HalfPlaced
from tierdown.workspace.record import OpenRecord, Record, open_marker, read_record
from tierdown.workspace.snapshots import Snapshots, shared_index
from tierdown.workspace.store import Store
from tierdown.workspace.stored.entries import Patch, is_folder, reviewable
from tierdown.workspace.stored.notes import remove_index
from tierdown.workspace.tracker import Tracker

_LOCK_SECONDS = 5.0  # long enough for another run's merge, and not for a writer's whole task

Settled = Callable[[Record], None]  # tells the ledger how a record stands


class Diff(NamedTuple):
    """A run's changes. Paths in `patch` start at `root`, and the others at the run's workspace."""

    root: str
    patch: str = ""  # bytes that are not UTF-8 are surrogate escapes
    stat: str = ""
    files: tuple[str, ...] = ()
    not_stored: tuple[str, ...] = ()  # too large or unreadable, so in no snapshot
    changed_since: tuple[str, ...] = ()  # applied, and no longer as the run left them
    denied: int = 0  # how many files were left out
    incomplete: str | None = None  # why what commands changed is not known
    not_shown: tuple[str, ...] = ()  # ignored files, large ones and folders, which are stored and in no patch

    def notes(self) -> list[str]:
        """What a reader of the patch must know."""
        lines = [
            self.incomplete and f"What its commands changed was not recorded: {self.incomplete}.",
            self.not_stored and f"No snapshot holds {listed(self.not_stored)} as it was before or after the run.",
            self.not_shown
            and f"Changed too, and not shown, being ignored, large or a folder: {listed(self.not_shown)}.",
            self.changed_since and f"No longer as the run left them: {listed(self.changed_since)}.",
            self.denied and f"Files that you may not read are left out: {self.denied}.",
        ]
        return [str(line) for line in lines if line]


def index_of(store: Store, run_id: str, folder: Path, root: Path) -> Path:
    """The index for a series of snapshots in `folder`. A worktree keeps its own from run to run."""
    if folder == root:
        return store.folder / "indexes" / f"run-{run_id}"
    return shared_index(store, folder)


def mend(state: Path, settled: Settled) -> None:
    """Finish whatever a crash cut short: a last look at a child's changes, a merge or an undo."""
    try:
        run_ids = os.listdir(state / "snapshots/open")
    except OSError:
        return
    # What cannot be mended now, as on a full disk, keeps its marker for the next try.
    with suppress(OSError, GitFailed, TierdownError):
        for run_id in run_ids:
            with Store(state) as store:
                if (marker := open_marker(store, run_id)) is not None:
                    _mend(store, run_id, marker, settled)


def _mend(store: Store, run_id: str, marker: int, settled: Settled) -> None:
    opened = OpenRecord(store, read_record(store, run_id) or Record(run_id, "", ""), marker)
    record = opened.record
    try:
        if record.placing:
            opened.finish_placing()
        committing.finish_committing(opened)
        if record.folder and os.path.isdir(record.folder):
            folder = Path(record.folder)
            index = index_of(store, run_id, folder, opened.root)
            tracker = Tracker(opened, Snapshots(store, folder, index))
            if record.changing:
                if record.state and not index.exists():
                    record.state = None
                    record.incomplete = "its last snapshot was lost in a crash"
                tracker.look_after_crash()
                tracker.keep_unstored()
            tracker.look_into_left_out()
        record.changing = None
        record.drop_unfinished_repair()
        opened.note_history()
        if record.root:
            opened.save()
            settled(record)
        remove_index(index_of(store, run_id, opened.root, opened.root))
        (store.folder / "open" / run_id).unlink(missing_ok=True)
    finally:
        os.close(marker)


def take_marker(store: Store, run_id: str) -> int:
    """Lock a run's record. Whoever has it now is mending it, or is the guardian of a run that has just died."""
    deadline = time.monotonic() + 60
    while (marker := open_marker(store, run_id)) is None:
        if time.monotonic() > deadline:
            raise Refused("still_active", f"Another process is busy with the changes of run {run_id}. Try again.")
        time.sleep(0.01)
    return marker


def changed_since(store: Store, record: Record) -> list[str]:
    """The applied files that are no longer as the run left them."""
    if record.branch:
        return []
    files = reviewable(record.applied)
    return [path for path, now in merge.entries_now(store, Path(record.root), files).items() if now != files[path].new]


def diff(state: Path, run_id: str, *, is_denied: Callable[[str], object], binary: bool) -> Diff | None:
    """None for a run with no record. `is_denied` takes an absolute path."""
    with reporting_faults(), Store(state) as store:
        if (record := read_record(store, run_id)) is None:
            return None
        return _diff_of(store, record, is_denied=is_denied, binary=binary)


def diff_of_all(state: Path, run_ids: Sequence[str]) -> Diff:
    """The changes of these runs of one project, one after the other, as one patch."""
    with reporting_faults(), Store(state) as store:
        records = [read_record(store, run_id) for run_id in run_ids]
        whole = Record("", "", "")
        for run_id, record in zip(run_ids, records, strict=True):
            if record is None:
                raise Refused("no_snapshot", f"Run {run_id} has no snapshot any more: it was removed from the disk.")
            if whole.root not in ("", record.root):
                raise Refused("usage", "These runs changed several projects. Take the diff of each run by its id.")
            whole.root = record.root
            whole.workspace = record.root
            whole.incomplete = whole.incomplete or record.incomplete
            _add(store, whole.held, record)
        return _diff_of(store, whole, is_denied=lambda _: None, binary=True)


def _add(store: Store, whole: Patch, record: Record) -> None:
    """Add a run's changes to those before it. Held work may have started from the same files as those did."""
    for path, edit in merge.combine(store, record.applied, record.held).items():
        if path not in whole or is_folder(path):
            whole[path] = edit
            continue
        both = merge.merged(store, base=edit.old, ours=whole[path].new, theirs=edit.new, file=Path(record.root, path))
        if both is None and record.held:
            why = f"The held work of run {record.run_id} conflicts with another run's in {listed([path])}"
            raise Refused("conflict", f"{why}, so they make no one patch. Take the diff of each run by its id.")
        whole[path] = whole[path]._replace(new=both or edit.new)
        if whole[path].old == whole[path].new:
            del whole[path]


def _diff_of(store: Store, record: Record, *, is_denied: Callable[[str], object], binary: bool) -> Diff:
    whole = merge.combine(store, record.applied, record.held)
    patch = {path: edit for path, edit in whole.items() if not is_denied(os.path.join(record.root, path))}
    stored = {path: edit for path, edit in patch.items() if edit.is_stored}
    shown = record.names(path for path, edit in reviewable(patch).items() if edit.is_in_git)
    return Diff(
        patch=store.show(patch, "--patch", *(["--binary", "--full-index"] if binary else [])),
        stat=store.show(patch, "--stat=100"),
        root=record.root,
        files=tuple(record.files_of(patch)),
        not_shown=tuple(sorted(set(record.files_of(stored)).difference(shown))),
        not_stored=tuple(record.names(path for path, edit in patch.items() if not edit.is_stored)),
        changed_since=tuple(record.names(path for path in changed_since(store, record) if path in patch)),
        denied=len(whole) - len(patch),
        incomplete=record.incomplete or ("the run is still under way" if record.changing else None),
    )


@contextmanager
def editing(state: Path, run_id: str, settled: Settled) -> Iterator[OpenRecord | None]:
    """A run's record, with its workspace locked against other writers. None for a run with no record."""
    lock = WriterLock()
    with reporting_faults(), Store(state) as store:
        if (record := read_record(store, run_id)) is None:
            yield None
            return
        if not os.path.isdir(record.root):
            raise Refused("no_workspace", f"The run's workspace {record.root} is gone. `tierdown diff` still works.")
        deadline = time.monotonic() + _LOCK_SECONDS
        key = workspace_key(Path(record.root))
        if record.branch:
            key = Branch(store, Path(record.root), Target(record.branch[0], record.branch[1])).turn
        while not lock.try_take(key):
            if time.monotonic() > deadline:
                raise Refused("workspace_busy", f"A child is writing in {record.root}. Wait for it, or cancel it.")
            time.sleep(0.02)
        try:
            mend(state, settled)
            marker = take_marker(store, run_id)
            opened = OpenRecord(store, read_record(store, run_id) or record, marker)
            is_settled = False
            try:
                yield opened
                settled(opened.record)
                is_settled = True
            finally:
                opened.close(is_settled=is_settled)
        finally:
            lock.release()


@contextmanager
def reporting_faults() -> Iterator[None]:
    try:
        yield
    except HalfPlaced as error:
        raise TierdownError(
            "system", f"Only some files were changed. The next command finishes the rest. {error}"
        ) from error
    except (GitFailed, OSError) as error:
        raise TierdownError(
            "system", f"No file was changed, because of a fault of the disk's or git's. {error}"
        ) from error
