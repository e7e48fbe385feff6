"""A **state** is a folder's files at one moment: a git tree, and beside it all that a tree cannot say."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from tierdown.workspace.folder.disk import folders_above, is_within, parent_of
from tierdown.workspace.stored.entries import (
    ABSENT,
    FOLDER,
    IMPLIED,
    STAND_IN,
    Edit,
    Patch,
    are_ordinary,
    folder_moves,
    id_of,
    is_folder,
    is_repository,
    is_whole_folder,
    mode_of,
    permissions_of,
    with_permissions,
)

_EMPTY_FILE = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


class State(NamedTuple):
    tree: str
    permissions: Mapping[str, int] = {}  # of the tree's files, where they are not the ordinary ones
    others: Mapping[str, str] = {}  # the entries of large files, stand-ins and folders
    ignored: frozenset[str] = frozenset()  # files
    left_out: Mapping[str, str] = {}  # the folders that were not looked into, with the reason. Caches are not named
    is_whole: bool = True  # false for a bare tree of release 0.1, which lacks every ignored file

    def to_json(self) -> str:
        return json.dumps(self._replace(ignored=sorted(self.ignored))._asdict(), sort_keys=True)  # type: ignore[arg-type]

    @classmethod
    def from_json(cls, text: bytes) -> "State":
        stored = json.loads(text)
        return cls(**stored | {"ignored": frozenset(stored["ignored"])})

    def entry_of(self, path: str, in_tree: str) -> str:
        """The whole entry of a path, given what the tree has for it."""
        if path in self.others:
            return self.others[path]
        if path in self.permissions:
            return with_permissions(in_tree, self.permissions[path])
        return in_tree


def difference(old: State, new: State, of_trees: Patch, list_tree: Callable[[str], Mapping[str, str]]) -> Patch:
    """The patch from `old` to `new`, given the one between their trees. What either did not look at is not in it."""
    if not old.is_whole:
        return {path: edit for path, edit in of_trees.items() if edit.is_stored and path not in new.ignored}
    edits = dict(of_trees)
    for path, _ in old.others.items() ^ new.others.items():
        edits.setdefault(path, Edit(ABSENT, ABSENT))
    if only_permissions := {path for path, _ in old.permissions.items() ^ new.permissions.items()} - edits.keys():
        entries = list_tree(new.tree)
        edits |= {path: Edit(entries[path], entries[path]) for path in only_permissions if path in entries}
    unseen = old.left_out.keys() | new.left_out.keys()
    patch = {}
    for path, edit in edits.items():
        before = old.entry_of(path, edit.old)
        after = new.entry_of(path, edit.new)
        if before != after and not is_within(parent_of(path), unseen):
            ignored = new.ignored if before == ABSENT else old.ignored
            patch[path] = Edit(before, after, is_ignored=path in ignored)
    _mark_implied_folders(patch, old, new, list_tree)
    return _keeping_moved_files_ignored(_with_only_moves_of_left_out_folders(patch))


def _mark_implied_folders(patch: Patch, old: State, new: State, list_tree: Callable[[str], Mapping[str, str]]) -> None:
    """Tell a folder whose permissions changed from a private one that came or went. Only the first is opened up."""

    @cache
    def folders_of(*, is_old: bool) -> set[str]:
        state = old if is_old else new
        return folders_above([*list_tree(state.tree), *state.others])

    for path, edit in patch.items():
        if edit.old == ABSENT and _is_private_folder(edit.new) and path[:-1] in folders_of(is_old=True):
            patch[path] = edit._replace(old=IMPLIED)
        elif edit.new == ABSENT and _is_private_folder(edit.old) and path[:-1] in folders_of(is_old=False):
            patch[path] = edit._replace(new=IMPLIED)


def _is_private_folder(entry: str) -> bool:
    return mode_of(entry) == FOLDER and not are_ordinary(permissions_of(entry))


def _with_only_moves_of_left_out_folders(patch: Patch) -> Patch:
    """That a tool has made, changed or removed such a folder is no work of anyone's. A nested `.git` is.

    An overfull folder that has come or gone is in the patch. What changed inside one, its listing shows.
    """
    moves = folder_moves(patch)
    moved = {*moves, *moves.values()}
    kept = {}
    for path, edit in patch.items():
        modes = (mode_of(edit.old), mode_of(edit.new))
        if not is_folder(path):
            kept[path] = edit
        elif path in moved or modes.count(STAND_IN) == 1 or is_repository(path):
            kept[path] = edit._replace(is_ignored=True)
        elif not is_whole_folder(edit.old) and not is_whole_folder(edit.new):
            kept[path] = edit
    return kept


def _keeping_moved_files_ignored(patch: Patch) -> Patch:
    """An `.env` that is moved out of its rule's reach is still no file for a commit."""
    gone = {id_of(edit.old) for edit in patch.values() if edit.is_ignored and edit.new == ABSENT} - {_EMPTY_FILE}
    for path, edit in patch.items():
        if edit.old == ABSENT and id_of(edit.new) in gone:
            patch[path] = edit._replace(is_ignored=True)
    return patch
