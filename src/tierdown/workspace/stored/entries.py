"""Entries, which say what is at one path, and the patches that are made of them.

An **entry** is a mode and an id as git prints them, and after those the permissions, if they are not the ordinary ones:
`100644 5716ca59... 600`. A **patch** gives each changed path its entry before and after. A folder's path ends in `/`.

    FILE, PROGRAM, LINK   the id is that of a git blob
    LARGE                 a file that is kept beside git's objects, under the id that its blob would have
    STAND_IN              a file, or an ignored folder, that is not stored. The id is its fingerprint
    FOLDER                a folder that is empty, or that has permissions of its own. Others follow from their files
    IMPLIED               in a patch, such a folder that follows from its files, where the other side's is private
    LEFT_OUT              a folder whose files are not followed, such as `node_modules`. The id shows where it moves
"""

import hashlib
import os
import stat
from contextlib import suppress
from typing import NamedTuple

from tierdown.base.git import nul_split
from tierdown.workspace.folder.remade import is_leftover

NO_ID = "0" * 40
ABSENT = f"000000 {NO_ID}"
IMPLIED = f"{ABSENT} 755"
FILE = "100644"
PROGRAM = "100755"
LINK = "120000"
LARGE = "170000"
FOLDER = "040000"
LEFT_OUT = "050000"
STAND_IN = "160000"  # a submodule's mode, the only one whose id git does not look up
IN_GIT = (FILE, PROGRAM, LINK)

_SAMPLE_BYTES = 64 * 1024


class Edit(NamedTuple):
    old: str
    new: str
    is_ignored: bool = False  # by git, so that it belongs in no commit and no review

    @property
    def kind(self) -> str:
        if self.old == ABSENT:
            return "added"
        if self.new == ABSENT:
            return "removed"
        return "modified"

    @property
    def is_stored(self) -> bool:
        return STAND_IN not in (mode_of(self.old), mode_of(self.new))

    @property
    def is_in_git(self) -> bool:
        """Whether git can print it as a patch."""
        return all(entry == ABSENT or mode_of(entry) in IN_GIT for entry in (self.old, self.new))


Patch = dict[str, Edit]


def is_folder(path: str) -> bool:
    return path.endswith("/")


def is_repository(path: str) -> bool:
    """Whether it is the path of a nested `.git`, which counts as a folder even where it is a submodule's file."""
    return path.endswith("/.git/")


def mode_of(entry: str) -> str:
    return entry[:6]


def id_of(entry: str) -> str:
    return entry[7:47]


def for_git(entry: str) -> str:
    """The entry as a git tree holds it."""
    if mode_of(entry) == LARGE:
        return f"{STAND_IN} {id_of(entry)}"
    return entry[:47]


def permissions_of(entry: str) -> int:
    if entry[48:]:
        return int(entry[48:], 8)
    return 0o755 if mode_of(entry) in (PROGRAM, FOLDER) else 0o644


def are_ordinary(permissions: int) -> bool:
    """Whether these are what a new file, program or folder gets under the usual masks, 022 and 002."""
    return permissions in (0o644, 0o664, 0o755, 0o775)


def with_permissions(entry: str, permissions: int) -> str:
    mode = mode_of(entry)
    if entry == ABSENT or mode in (LINK, LEFT_OUT):
        return entry
    if mode in (FILE, PROGRAM):
        mode = PROGRAM if permissions & stat.S_IXUSR else FILE
    if are_ordinary(permissions):
        permissions &= ~stat.S_IWGRP
    plain = f"{mode} {id_of(entry)}"
    if permissions == permissions_of(plain):
        return plain
    return f"{plain} {permissions:o}"


def permissions_in(status: os.stat_result) -> int:
    return status.st_mode & 0o777


def folder_entry(status: os.stat_result) -> str:
    return with_permissions(f"{FOLDER} {NO_ID}", permissions_in(status))


def left_out_entry(path: str, status: os.stat_result) -> str:
    """An entry that stays the same while the folder is only moved."""
    return f"{LEFT_OUT} {_digest(os.path.basename(path), status.st_ino, status.st_mtime_ns)}"


def repository_entry(dot_git: str, status: os.stat_result) -> str:
    """The entry of a nested `.git`. It stays the same while that is moved or used, and a new one has another."""
    made_at = 0 if stat.S_ISDIR(status.st_mode) else status.st_mtime_ns
    with suppress(OSError):
        made_at = os.lstat(f"{dot_git}/description").st_mtime_ns
    return f"{LEFT_OUT} {_digest(status.st_ino, made_at)}"


def stand_in(file: str, status: os.stat_result) -> str:
    """The entry of a file that is not stored: its size, its time and both of its ends. Moving it changes none."""
    ends = []
    with suppress(OSError), open(file, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW)) as opened:
        ends.append(opened.read(_SAMPLE_BYTES))
        opened.seek(max(0, status.st_size - _SAMPLE_BYTES))
        ends.append(opened.read(_SAMPLE_BYTES))
    return with_permissions(f"{STAND_IN} {_digest(status.st_size, status.st_mtime_ns, ends)}", permissions_in(status))


def stand_in_for_folder(status: os.stat_result) -> str:
    """The entry of a folder with too many files to store. It shows a move, and `listings.py` finds the rest."""
    return with_permissions(f"{STAND_IN} {_digest(status.st_ino)}", permissions_in(status))


def unknown_entry(path: str, when: str) -> str:
    """An entry that is like no other, for something in such a folder that nobody has looked at."""
    return f"{STAND_IN} {_digest(path, when)}"


def _digest(*facts: object) -> str:
    return hashlib.sha1(ascii(facts).encode(), usedforsecurity=False).hexdigest()


def reverse(patch: Patch) -> Patch:
    return {path: edit._replace(old=edit.new, new=edit.old) for path, edit in patch.items()}


def reviewable(patch: Patch) -> Patch:
    """The edits that belong in a review or a commit: those of files that are not ignored."""
    return {path: edit for path, edit in patch.items() if not edit.is_ignored and not is_folder(path)}


def substantial(patch: Patch) -> Patch:
    """The edits that are somebody's work, and not just what running a program leaves behind."""
    files = {path: edit for path, edit in patch.items() if not is_folder(path)}
    return {
        path: edit for path, edit in files.items() if not edit.is_ignored or (edit.is_stored and not is_leftover(path))
    }


def changes_the_project(patch: Patch) -> bool:
    """Whether it changes a file that is neither ignored nor of the kind that running a program leaves behind."""
    return any(not is_leftover(path) for path in reviewable(patch))


def folder_moves(patch: Patch) -> dict[str, str]:
    """For each folder that is not stored and that the patch only moves, its old path and its new one."""
    folders = {path: edit for path, edit in patch.items() if is_folder(path)}
    arrivals = {edit.new: path for path, edit in folders.items() if is_whole_folder(edit.new)}
    return {path: arrivals[edit.old] for path, edit in folders.items() if edit.old in arrivals}


def is_whole_folder(entry: str) -> bool:
    """Whether a folder's entry stands for all that is in it."""
    return mode_of(entry) in (LEFT_OUT, STAND_IN)


def parse_raw(output: bytes) -> Patch:
    """The patch in the output of a git diff command that was given `--raw -z`."""
    words = nul_split(output)
    patch = {}
    for facts, path in zip(words[::2], words[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = facts[1:].split()
        patch[path] = Edit(f"{old_mode} {old_id}", f"{new_mode} {new_id}")
    return patch
