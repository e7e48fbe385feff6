"""Frees the store: on `prune`, and by itself whenever it has grown enough to be worth it.

Content is only freed while nobody else has the store open, and while no crash awaits mending.
"""

import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from tierdown.base.git import GitFailed
from tierdown.base.temporary import remove_abandoned
from tierdown.workspace import pins
from tierdown.workspace.changes import reporting_faults
from tierdown.workspace.folder.disk import remove
from tierdown.workspace.record import read_record
from tierdown.workspace.store import Store
from tierdown.workspace.stored.entries import id_of
from tierdown.workspace.stored.notes import read_notes, remove_index

GROWTH_BYTES = 200 * 1024**2  # since the last time, or as much as was kept then, if that is more
_STATES = 2000  # each look that finds a change leaves one
_CHECK_SECONDS = 60  # between two measurements of the store
_INDEX_SECONDS = 14 * 86400  # for so long the files of an unused workspace are kept, to spare it a first snapshot


def never_applied(state: Path, run_ids: Collection[str]) -> set[str]:
    """Those of the runs whose work is held and has never been in the workspace, so that the store has its only copy."""
    store = Store(state)
    records = (read_record(store, run_id) for run_id in run_ids)
    return {record.run_id for record in records if record and record.held and not record.is_undone}


def prune(state: Path, is_kept: Callable[[Collection[str]], Collection[str]], *, before: float) -> None:
    """Remove the records of runs that `is_kept` does not give back, and all content that no other record needs.

    A kept patch goes once it is older than `before` and has no run.
    """
    if not (state / "snapshots").exists():
        return
    with reporting_faults(), Store(state) as store:
        run_ids = os.listdir(store.folder / "runs")
        for run_id in set(run_ids).difference(is_kept(run_ids), pins.pinned(store)):
            (store.folder / "runs" / run_id).unlink(missing_ok=True)
        for patch in (store.folder / "kept").iterdir():
            has_run = (store.folder / "runs" / patch.name.partition("-")[0]).exists()
            with suppress(FileNotFoundError):  # its run or another `prune` has just removed it
                if not has_run and patch.stat().st_mtime < before:
                    patch.unlink()
        remove_abandoned(store.folder / "tmp")
        with suppress(GitFailed):  # there is no room for the new pack, and the old ones stay
            _collect(store, indexes_since=max(before, time.time() - _INDEX_SECONDS))


def free_if_due(state: Path) -> None:
    """Free what nothing refers to, if the store has grown enough since the last time. It never fails."""
    with suppress(OSError, GitFailed), Store(state) as store:
        file = store.folder / "kept-bytes"
        if file.exists() and time.time() - file.stat().st_mtime < _CHECK_SECONDS:
            return
        if not store.try_to_be_alone():
            return
        file.touch(0o600)
        kept = int(file.read_text() or 0)
        has_grown = store.size() - kept > max(GROWTH_BYTES, min(kept, store.room))
        if has_grown or len(os.listdir(store.folder / "states")) > _STATES:
            _collect(store, indexes_since=time.time() - _INDEX_SECONDS)


def _collect(store: Store, *, indexes_since: float) -> None:
    if not store.try_to_be_alone() or os.listdir(store.folder / "open"):
        return
    for left in (*(store.folder / "tmp").iterdir(), store.folder / "baselines"):
        remove(left)
    pinned = pins.pinned(store)
    for listing in store.folder.glob("listings/*"):
        if listing.name not in pinned:
            listing.unlink()
    ids = _ids_of_indexes(store, indexes_since).union(*pinned.values())
    for run_id in os.listdir(store.folder / "runs"):
        if record := read_record(store, run_id):
            ids |= record.object_ids()
    store.collect(ids)
    store.write(store.folder / "kept-bytes", str(store.size()))


def _ids_of_indexes(store: Store, since: float) -> set[str]:
    """What the indexes of workspaces that were used since then name. All other indexes are removed."""
    ids = set()
    for index in list((store.folder / "indexes").iterdir()):
        turn = index.with_suffix(".turn")
        if index.suffix:
            continue
        with suppress(GitFailed):
            if turn.exists() and turn.stat().st_mtime >= since and (notes := read_notes(index)):
                git = store.git.within(str(store.folder), {"GIT_INDEX_FILE": str(index)})
                ids |= {git.output("write-tree").decode().strip(), *map(id_of, notes.others.values())}
                continue
        remove_index(index)
    for file in list((store.folder / "indexes").iterdir()):
        if not file.with_suffix("").exists():
            file.unlink()
    return ids
