"""Tells a child's change to a file from a sibling's, where both have written it since the child began.

The child's edit then starts from the file as it would be with the siblings' work alone. That is found by doing their
calls again, or from the record of one that has ended, or by taking out what the child's own calls did. If none of these
works, the file is **entangled**, and no undo takes it back.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tierdown.decide.verdicts.edit_calls import files_in_patch, replayed
from tierdown.decide.verdicts.host_children import Action
from tierdown.hosts.hooks.state.records import HostChild
from tierdown.workspace import merge
from tierdown.workspace.record import Record, read_record
from tierdown.workspace.store import Edit, Patch, Store
from tierdown.workspace.stored.entries import FILE, PROGRAM, is_folder, mode_of, permissions_of, with_permissions


class Sibling(NamedTuple):
    child: HostChild
    actions: list[Action]
    is_at_work: bool


def with_files(actions: Sequence[Action], folder: str, root: Path) -> list[Action]:
    """The calls of a child that works in `folder`. Those of editing tools get their files, as paths from `root`."""
    located = []
    for action in actions:
        given = {}
        if action.is_edit:
            given = files_in_patch(action.arguments) or {action.arguments: action.replacements}
        files = {}
        for name, replacements in given.items():
            is_a_path = "\0" not in name and not name.startswith("{")  # else the arguments are of an unknown form
            if is_a_path:
                real = os.path.realpath(os.path.join(folder, action.folder, name))
                files[os.path.relpath(real, root)] = replacements
        located.append(action._replace(files=files))
    return located


def untangled(
    store: Store, own: Patch, actions: Sequence[Action], siblings: Sequence[Sibling], since: float
) -> tuple[Patch, set[str]]:
    """`own` without what the siblings have done to the same files since then, and the files where that fails."""
    patch = dict(own)
    entangled = set()
    rivals = [_Rival.of(store, sibling, since) for sibling in siblings]
    for path, edit in own.items():
        writers = [rival for rival in rivals if not is_folder(path) and rival.has_written(path)]
        if not writers:
            continue
        start = _with_their_work(store, path, edit, writers) or _without_own_work(store, path, edit, actions)
        if start is None:
            entangled.add(path)
        elif start == edit.new:
            del patch[path]
        else:
            patch[path] = edit._replace(old=start)
    return patch, entangled


class _Rival(NamedTuple):
    actions: list[Action]  # since the child began
    record: Record | None  # if it has ended

    @classmethod
    def of(cls, store: Store, sibling: Sibling, since: float) -> "_Rival":
        actions = [each for each in sibling.actions if each.end > since]
        has_ended = not sibling.child.is_active and not sibling.is_at_work
        return cls(actions, read_record(store, sibling.child.task.run_id) if has_ended else None)

    def has_written(self, path: str) -> bool:
        is_recorded = self.record is not None and path in self.record.applied
        return is_recorded or any(each.writes(path) for each in self.actions)

    def as_recorded(self, store: Store, path: str, entry: str) -> str | None:
        """`entry` with its recorded change."""
        if not self.record or path in self.record.entangled:
            return None
        if edit := self.record.applied.get(path):
            return merge.merged(store, base=edit.old, ours=entry, theirs=edit.new)
        return entry if path in self.record.held else None


def _with_their_work(store: Store, path: str, edit: Edit, rivals: Sequence[_Rival]) -> str | None:
    entry = edit.old
    for rival in rivals:
        after = _replayed(store, path, edit._replace(old=entry), rival.actions) or rival.as_recorded(store, path, entry)
        if after is None:
            return None
        entry = after
    return entry


def _without_own_work(store: Store, path: str, edit: Edit, actions: Sequence[Action]) -> str | None:
    with_own_work = _replayed(store, path, edit, actions)
    if with_own_work is None:
        return None
    return merge.merged(store, base=with_own_work, ours=edit.new, theirs=edit.old)


def _replayed(store: Store, path: str, edit: Edit, actions: Sequence[Action]) -> str | None:
    """The entry of the old file after these calls alone."""
    calls = [each.files.get(path) for each in actions if each.writes(path)]
    if not calls or not {mode_of(edit.old), mode_of(edit.new)} <= {FILE, PROGRAM}:
        return None
    contents = store.read((edit.old, edit.new))
    before = contents[edit.old].decode(errors="surrogateescape")
    now = contents[edit.new].decode(errors="surrogateescape")
    text = replayed(calls, before=before, now=now)
    if text is None:
        return None
    return with_permissions(store.add(FILE, text.encode(errors="surrogateescape")), permissions_of(edit.old))
