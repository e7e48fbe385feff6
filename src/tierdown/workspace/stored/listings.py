"""Finds what commands changed in the folders that no snapshot holds, such as `node_modules` or a large data set.

To look at each of their files around every command would take too long. So their names are listed once, before the
commands, which needs no file's status. Afterwards each file is looked at once. The listing shows what came and went.
The disk's own time of change, which no program can set, shows what was written.
"""

import itertools
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from tierdown.workspace.folder.disk import Disk, folders_above, has_changed_since
from tierdown.workspace.folder.remade import INNER_CACHES
from tierdown.workspace.stored.entries import (
    ABSENT,
    FOLDER,
    NO_ID,
    STAND_IN,
    Edit,
    Patch,
    is_folder,
    mode_of,
    permissions_of,
    stand_in,
    unknown_entry,
)
from tierdown.workspace.stored.states import State

SECONDS = 5.0  # for a listing. A folder that it did not reach is named as a whole if a file comes or goes there
_MOST_PATHS = 1000  # of one folder's changes. Past that, the folder is named as a whole
_TICK_SECONDS = 0.01  # by which the times of files lag
_PASSED_OVER = INNER_CACHES | {".DS_Store"}

# To write `dist` again is what a build is for, and no loss. An installed file may have had a patch of the user's.
Change = Literal["added", "rebuilt", "rewritten", "removed"]


class Listing(NamedTuple):
    since: float
    folders: dict[str, str]  # each that was left out, with its entry
    names: dict[str, str]  # of each folder in those, joined by slashes


class Changes(NamedTuple):
    """The paths of folders end in a slash."""

    patch: Patch  # in the folders that are the user's own, and have too many files to store
    remade: dict[str, Change]  # in those that a tool makes again


def list_left_out(root: Path, state: State, check: Callable[[], None], seconds: float) -> Listing:
    """List the folders that `state` leaves out, as far as `seconds` allow."""
    since = time.time()
    folders = _left_out(state)
    names = {}
    deadline = time.monotonic() + seconds
    queue = sorted(folders, key=lambda folder: state.left_out[folder] == "overfull")
    while queue and time.monotonic() < deadline:
        check()
        folder = queue.pop()
        entries = _entries_in(f"{root}/{folder}")
        names[folder] = "/".join(entry.name for entry in entries)
        queue += [f"{folder}/{entry.name}" for entry in entries if entry.is_dir(follow_symlinks=False)]
    if folders:  # so that whatever is written from now on has a later time
        time.sleep(max(0, since + _TICK_SECONDS - time.time()))
    return Listing(since, folders, names)


def changes_since(root: Path, listing: Listing, now: State, check: Callable[[], None]) -> Changes:
    """What has changed in the listed folders. That one of them has only moved is in the patch between the states."""
    changes = Changes({}, {})
    folders = _left_out(now)
    places = {entry: folder for folder, entry in folders.items()}
    arrived = set(folders)
    for was_at, entry in listing.folders.items():
        folder = places.get(entry, was_at)
        arrived.discard(folder)
        if folder not in folders:
            if not is_overfull(entry):
                changes.remade[f"{was_at}/"] = "removed"
            continue
        written: Change = "rebuilt" if now.left_out[folder] == "output" else "rewritten"
        found = _in_one_folder(_Comparison(root, listing, check, written).of(folder, was_at), folder)
        if is_overfull(entry):
            if permissions_of(entry) != permissions_of(folders[folder]):
                found[f"{folder}/"] = "rewritten"
            changes.patch.update(_edits(Disk(root), listing, found))
        else:
            changes.remade.update(found)
    changes.remade.update({f"{folder}/": "added" for folder in arrived if not is_overfull(folders[folder])})
    return changes


def no_listing(state: State, since: float) -> Listing:
    """Stands in where none was made. It shows where an overfull folder has changed, but not which files have gone."""
    return Listing(since, {folder: entry for folder, entry in _left_out(state).items() if is_overfull(entry)}, {})


def read_listing(file: Path) -> Listing | None:
    try:
        return Listing(*json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError):  # a power cut can leave a file empty
        return None


def is_overfull(entry: str) -> bool:
    return mode_of(entry) == STAND_IN


def _left_out(state: State) -> dict[str, str]:
    folders = [folder for folder, reason in state.left_out.items() if reason != "foreign"]
    return {folder: state.others[f"{folder}/"] for folder in folders if f"{folder}/" in state.others}


def _entries_in(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry for entry in entries if entry.name not in _PASSED_OVER]
    return []


class _Comparison(NamedTuple):
    root: Path
    listing: Listing
    check: Callable[[], None]
    written: Change  # what it is called that a file has been written again

    def of(self, top: str, was_at: str) -> Iterator[tuple[str, Change]]:
        """The changes in the folder `top`, which was listed as `was_at`."""
        queue = [(top, False)]
        while queue:
            self.check()
            folder, is_new = queue.pop()
            entries = _entries_in(f"{self.root}/{folder}")
            listed_as = was_at + folder.removeprefix(top)
            listed = "" if is_new else self.listing.names.get(listed_as)
            now = {entry.name for entry in entries}
            before = now if listed is None else set(listed.split("/")) - {""}
            if not is_new and self._is_changed_as_a_whole(folder, is_listed=listed is not None, is_top=folder == top):
                yield f"{folder}/", "rewritten"
                continue
            for name in before - now:
                ending = "/" if f"{listed_as}/{name}" in self.listing.names else ""
                yield f"{folder}/{name}{ending}", "removed"
            for entry in entries:
                is_added = entry.name not in before
                if entry.is_dir(follow_symlinks=False):
                    queue.append((f"{folder}/{entry.name}", is_added))
                    if is_added:
                        yield f"{folder}/{entry.name}/", "added"
                elif is_added:
                    yield f"{folder}/{entry.name}", "added"
                elif self._is_rewritten(entry):
                    yield f"{folder}/{entry.name}", self.written

    def _is_changed_as_a_whole(self, folder: str, *, is_listed: bool, is_top: bool) -> bool:
        """Whether a folder that was not listed has changed, or a listed one has been exchanged for an older one."""
        with suppress(OSError):
            status = os.lstat(f"{self.root}/{folder}")
            if has_changed_since(status, self.listing.since):
                return not is_listed or (not is_top and status.st_mtime < min(status.st_ctime, self.listing.since))
        return False

    def _is_rewritten(self, file: os.DirEntry[str]) -> bool:
        try:
            return has_changed_since(file.stat(follow_symlinks=False), self.listing.since)
        except OSError:
            return True


def _in_one_folder(changes: Iterator[tuple[str, Change]], folder: str) -> dict[str, Change]:
    """The changes by their paths or, if they are too many, the folder with the gravest of them."""
    found = dict(itertools.islice(changes, _MOST_PATHS + 1))
    if len(found) <= _MOST_PATHS:
        return found
    kinds = {*found.values(), *(change for _, change in changes)}
    if kinds & {"rewritten", "removed"}:
        return {f"{folder}/": "rewritten"}
    return {f"{folder}/": "rebuilt" if "rebuilt" in kinds else "added"}


def _edits(disk: Disk, listing: Listing, found: dict[str, Change]) -> Patch:
    """New files can be taken out again. Beside a loss they are left alone, since they may be what it was made into."""
    lost = {path: change for path, change in found.items() if change != "added" or path[:-1] in listing.folders}
    edits = {}
    for path, change in (lost or found).items():
        new = unknown_entry(path, "after")
        if change == "removed":
            new = ABSENT
        elif status := disk.file(path):
            new = stand_in(disk.full(path), status)
        elif not lost and is_folder(path):
            new = f"{FOLDER} {NO_ID}"
        edits[path] = Edit(unknown_entry(path, "before") if lost else ABSENT, new, is_ignored=True)
    for folder in () if lost else folders_above(found):
        if listing.names.get(folder) == "":
            edits[f"{folder}/"] = Edit(f"{FOLDER} {NO_ID}", ABSENT, is_ignored=True)
    return edits
