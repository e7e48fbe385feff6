"""Plans how a patch goes into a folder: three ways around later edits, and all or nothing. `place` carries it out."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from tierdown.base.terminal import listed
from tierdown.errors import Refused
from tierdown.workspace.folder import in_use, remade
from tierdown.workspace.folder.disk import LITTER, Disk, folders_above, is_within
from tierdown.workspace.placing import place
from tierdown.workspace.store import Store
from tierdown.workspace.stored.entries import (
    ABSENT,
    FILE,
    FOLDER,
    IMPLIED,
    PROGRAM,
    STAND_IN,
    Edit,
    Patch,
    folder_entry,
    folder_moves,
    id_of,
    is_folder,
    is_repository,
    is_whole_folder,
    mode_of,
    permissions_of,
    with_permissions,
)
from tierdown.workspace.text_merge import Sides, marked_text, merged_text

__all__ = [
    "Conflict",
    "MergePlan",
    "NotWhole",
    "clean_plan",
    "combine",
    "forced_plan",
    "marked",
    "merged",
    "place",
    "plan",
]

# Why a path's edit cannot be made. The last two hold up nothing else.
Obstacle = Literal["conflict", "entangled", "not_stored", "in_use", "leftover"]


class Conflict(Refused):
    def __init__(self, paths: list[str], what: str = "Later edits conflict with the run's") -> None:
        super().__init__("conflict", f"{what} in {listed(paths)}, so no file was changed.")
        self.paths = paths


class NotWhole(Refused):
    def __init__(self, paths: list[str]) -> None:
        why = "which was past a limit of size or could not be read"
        super().__init__("not_stored", f"No snapshot holds {listed(paths)}, {why}, so no file was changed.")
        self.paths = paths


class MergePlan(NamedTuple):
    edits: Patch
    obstacles: dict[str, Obstacle]

    def paths_with(self, obstacle: Obstacle) -> list[str]:
        return [path for path, each in self.obstacles.items() if each == obstacle]

    def require_whole(self) -> None:
        """Raises `NotWhole` or `Conflict`."""
        if lacking := self.paths_with("not_stored"):
            raise NotWhole(lacking)
        if conflicts := self.paths_with("conflict"):
            raise Conflict(conflicts)
        if entangled := self.paths_with("entangled"):
            raise Conflict(entangled, "Another child's edits cannot be told from the run's")


def merged(store: Store, *, base: str, ours: str, theirs: str, file: Path | None = None) -> str | None:
    """The entry that has both sides' changes to `base`, or None if they conflict. Permissions never conflict.

    `file` is where the entry belongs. With it, both sides' additions to a changelog are kept.
    """
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    content = _merged_content(store, base=base, ours=ours, theirs=theirs, file=file)
    if content is None or ABSENT in (base, ours, theirs):
        return content
    changed = permissions_of(base) ^ permissions_of(theirs)
    return with_permissions(content, permissions_of(ours) & ~changed | permissions_of(theirs) & changed)


def _merged_content(store: Store, *, base: str, ours: str, theirs: str, file: Path | None) -> str | None:
    if _have_same_content(ours, base):
        return theirs
    if _have_same_content(theirs, base) or _have_same_content(theirs, ours):
        return ours
    sides = _texts(store, base=base, ours=ours, theirs=theirs)
    if sides is None or (base == ABSENT and not (sides.ours and sides.theirs)):  # an empty new file is a file too
        return None
    content = merged_text(store, sides, file)
    return None if content is None else store.add(FILE, content)


def _texts(store: Store, *, base: str, ours: str, theirs: str) -> Sides | None:
    """The three contents, unless a side is no plain file. Two sides that added a file start from an empty one."""
    if any(mode_of(side) not in (FILE, PROGRAM) for side in (ours, theirs)):
        return None
    if base != ABSENT and mode_of(base) not in (FILE, PROGRAM):
        return None
    contents = store.read((ours, base, theirs))
    return Sides(contents[ours], contents.get(base, b""), contents[theirs])


class Marked(NamedTuple):
    patch: Patch  # goes in with no conflict
    with_markers: list[str]
    left_out: list[str]  # conflicts that markers cannot show: a binary file, or one that a side removed


def marked(store: Store, patch: Patch, conflicts: Collection[str], now: Mapping[str, str]) -> Marked:
    """`patch` with each conflict written into its file between markers. `now` has those files' present entries."""
    result = Marked(dict(patch), [], [])
    for path in conflicts:
        edit = patch[path]
        ours = now.get(path, ABSENT)
        sides = _texts(store, base=edit.old, ours=ours, theirs=edit.new)
        text = None if sides is None else marked_text(store, sides)
        if text is None:
            del result.patch[path]
            result.left_out.append(path)
        else:
            entry = with_permissions(store.add(FILE, text), permissions_of(ours))
            result.patch[path] = edit._replace(old=ours, new=entry)
            result.with_markers.append(path)
    return result


def _have_same_content(one: str, other: str) -> bool:
    modes = {mode_of(one), mode_of(other)}
    return id_of(one) == id_of(other) and (len(modes) == 1 or modes == {FILE, PROGRAM})


def combine(store: Store, first: Patch, second: Patch) -> Patch:
    """One patch that does both. What someone else changed in a file between the two stays out of it where it can."""
    if not first:
        return dict(second)
    both = dict(first)
    for path, edit in second.items():
        if not (earlier := first.get(path)):
            both[path] = edit
            continue
        original = None
        if not is_folder(path):
            original = merged(store, base=earlier.new, ours=edit.old, theirs=earlier.old)
        both[path] = Edit(original or earlier.old, edit.new, earlier.is_ignored)
    return {path: edit for path, edit in both.items() if edit.old != edit.new}


def entries_now(store: Store, root: Path, patch: Patch) -> dict[str, str]:
    """The entries that the files of a patch have now. Their content is stored."""
    files = {path: edit for path, edit in patch.items() if not is_folder(path)}
    return store.add_files(root, files, expected=[entry for edit in files.values() for entry in (edit.old, edit.new)])


def plan(store: Store, root: Path, patch: Patch, *, overwrite: bool = False) -> MergePlan:
    """The edits that put `patch` into the files as they are now, and what is in the way. Nothing is changed.

    With `overwrite`, a file that conflicts gets the patch's content.
    """
    edits: Patch = {}
    obstacles: dict[str, Obstacle] = {}
    for path, now in entries_now(store, root, patch).items():
        edit = patch[path]
        result = merged(store, base=edit.old, ours=now, theirs=edit.new, file=root / path)
        if result is None and overwrite:
            result = edit.new
        if result is None:
            obstacles[path] = "leftover" if edit.is_ignored and remade.is_leftover(path) else "conflict"
        elif result != now:
            edits[path] = Edit(now, result, edit.is_ignored)
    if not overwrite:
        suspects = [path for path, edit in patch.items() if edit.is_ignored or in_use.is_database_or_log(path)]
        written = in_use.being_written(root, suspects)
        obstacles |= dict.fromkeys(written & {*edits, *obstacles}, "in_use")
    obstacles |= dict.fromkeys(_lacking(store, edits) - obstacles.keys(), "not_stored")
    edits = {path: edit for path, edit in edits.items() if path not in obstacles}

    disk = Disk(root)
    of_folders = _plan_folders(store, disk, patch, edits)
    edits |= of_folders.edits
    obstacles |= of_folders.obstacles
    removed = {path.rstrip("/") for path, edit in edits.items() if edit.new == ABSENT and mode_of(edit.old) != FOLDER}
    for path, edit in list(edits.items()):
        if edit.old == ABSENT and _is_blocked(disk, path, edit, removed):
            obstacles[path] = "conflict"
    for source, target in folder_moves(edits).items():
        if target in obstacles:
            obstacles[source] = "conflict"
    return MergePlan({path: edit for path, edit in edits.items() if path not in obstacles}, obstacles)


def clean_plan(store: Store, root: Path, patch: Patch) -> Patch:
    """The edits of `plan`. Raises `NotWhole` or `Conflict` unless all of the patch can go in."""
    planned = plan(store, root, patch)
    planned.require_whole()
    return planned.edits


def forced_plan(store: Store, root: Path, patch: Patch) -> Patch:
    """The edits of `plan`, and edits that overwrite the files where it conflicts.

    Raises `NotWhole`, or `Conflict` if something that the patch does not name is in a file's way.
    """
    planned = plan(store, root, patch, overwrite=True)
    planned.require_whole()
    return planned.edits


def _lacking(store: Store, edits: Patch) -> set[str]:
    """The files whose new content is neither in the store nor in a file that these edits move."""
    moved = {id_of(edit.old) for edit in edits.values()}
    stand_ins = {path: edit.new for path, edit in edits.items() if mode_of(edit.new) == STAND_IN}
    return {path for path, entry in stand_ins.items() if id_of(entry) not in moved and not store.large.has(entry)}


def _plan_folders(store: Store, disk: Disk, patch: Patch, of_files: Mapping[str, Edit]) -> MergePlan:
    edits: Patch = {}
    obstacles: dict[str, Obstacle] = {}
    folders = {path: edit for path, edit in patch.items() if is_folder(path)}
    for source, target in folder_moves(folders).items():
        leaving = folders.pop(source, None)
        arriving = folders.pop(target, None)
        if leaving and arriving and disk.status(source[:-1]):
            edits |= {source: leaving._replace(new=ABSENT), target: arriving._replace(old=ABSENT)}
    emptied = folders_above(path for path, edit in (folders | edits | dict(of_files)).items() if edit.new == ABSENT)
    for path, edit in folders.items():
        if is_repository(path):
            now = edit.old if disk.status(path[:-1]) else ABSENT
            if now == edit.new or (edit.old == ABSENT and disk.status(path[:-1])):
                continue
            if edit.new == ABSENT or store.large.has(edit.new):
                edits[path] = edit._replace(old=now)
            else:
                obstacles[path] = "not_stored"
        elif is_whole_folder(edit.old) or is_whole_folder(edit.new):
            if not edit.is_stored:
                obstacles[path] = "not_stored"
        elif edit.new != IMPLIED or disk.folder(path[:-1]):
            status = disk.folder(path[:-1])
            now = folder_entry(status) if status else ABSENT
            # A folder that is right already is still named where the removal of its last file would take it along.
            if now != edit.new or (status and path[:-1] in emptied):
                edits[path] = Edit(now, edit.new)
    return MergePlan(edits, obstacles)


def _is_blocked(disk: Disk, path: str, edit: Edit, removed: set[str]) -> bool:
    """Whether something that stays is in the way: a file or link where a folder must be, or the opposite."""
    if not os.path.lexists(disk.full(path.rstrip("/"))) and disk.folder(os.path.dirname(path.rstrip("/"))):
        return False
    spelt = disk.spelling(path.rstrip("/"))
    if is_within(spelt, removed):
        return False
    if any(disk.status(folder) and not disk.folder(folder) for folder in folders_above([spelt])):
        return True
    if not disk.folder(spelt):
        return disk.status(spelt) is not None
    return mode_of(edit.new) != FOLDER and _holds_what_stays(disk, spelt, removed)


def _holds_what_stays(disk: Disk, folder: str, removed: set[str]) -> bool:
    inside = {f"{folder}/{name}" for name in disk.names_in(folder) - LITTER} - removed
    return any(not disk.folder(path) or _holds_what_stays(disk, path, removed) for path in inside)
