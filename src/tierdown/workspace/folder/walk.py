"""Walks the parts of a folder that a snapshot's index knows nothing of, and decides which folders stay out.

It goes down a level at a time, so that git is asked once for each level which of its folders are ignored.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from tierdown.base.git import common_folder_of, git_folder_of
from tierdown.base.path_rules import PathRules
from tierdown.workspace.folder import remade
from tierdown.workspace.folder.disk import Disk, entries_under, is_within, parent_of
from tierdown.workspace.folder.ignoring import Ignoring

FILES_ALWAYS_RECORDED = 20_000  # of one ignored folder. One with more is recorded only if all of it fits
_NEW_PATHS_WORTH_A_COUNT = 10  # in one folder
_ANY_NAME = "any name at all"
_PLACEHOLDER = re.compile(r"\.(gitkeep|keep|gitignore)|README(\.\w+)?")
_NOBODYS = re.compile(r"\.DS_Store|\.tierdown-new(-\d+)?|\.tierdown-.*\.tmp")

# Why a folder stays out. "foreign" is another checkout of the same repository, or a folder that cannot be read.
Reason = remade.Kind | Literal["overfull", "foreign"]


class TooManyFiles(Exception):
    pass


class Room(NamedTuple):
    """What one snapshot can still take in of ignored folders."""

    files: int
    size: int


class Walk:
    """One walk. `settled` are the folders that stayed out at the last look, and `bare` those that held no file."""

    def __init__(
        self,
        disk: Disk,
        ignoring: Ignoring,
        *,
        private: Collection[str],
        protected: PathRules | None,
        settled: Mapping[str, Reason],
        bare: Collection[str],
        room: Callable[[], Room],
    ) -> None:
        self.files: list[str] = []
        self.folders: list[str] = []
        self.left_out: dict[str, Reason] = {}
        self.repositories: list[str] = []  # folders with a `.git` of their own
        self._disk = disk
        self._ignoring = ignoring
        self._private = private
        self._protected = protected
        self._settled = settled
        self._bare = bare
        self._room = room
        self._counted: dict[str, Room] = {}  # the ignored folders that fit, with what each takes

    def go(self, paths: Iterable[str], *, most: int, check: Callable[[], None]) -> None:
        """Walk these paths, of which folders end in a slash. Raises `TooManyFiles` past `most` files."""
        level = self._sort(paths)
        while level:
            check()
            self.left_out |= self.reasons_for(level)
            entered = [folder for folder in level if folder not in self.left_out]
            self.folders += entered
            level = []
            for folder in entered:
                check()
                level += self._sort(self._inside(folder))
                self._require_at_most(most)
        self._require_at_most(most)

    def _require_at_most(self, most: int) -> None:
        """Ignored folders have room of their own, so that they never end the snapshots of the source."""
        if len(self.files) > most and len(self.files) - sum(each.files for each in self._counted.values()) > most:
            raise TooManyFiles

    def reasons_for(self, folders: Collection[str]) -> dict[str, Reason]:
        """Which of these folders stay out, and why."""
        reasons = {folder: self._settled[folder] for folder in folders if folder in self._settled}
        undecided = []
        for folder in folders:
            if folder in reasons or self._is_still_bare(folder):
                continue
            if reason := self._reason_by_itself(folder):
                reasons[folder] = reason
            elif folder not in self._ignoring.folders_with_tracked_files:
                undecided.append(folder)
        matched = self._ignoring.matched([*undecided, *(f"{folder}/{_ANY_NAME}" for folder in undecided)])
        for folder in undecided:
            if f"{folder}/{_ANY_NAME}" not in matched:
                continue
            if (row := self._row_for(folder)) and self._holds_only_ignored(folder, matched):
                reasons[folder] = row.kind
            elif self._is_overfull(folder) and self._holds_only_ignored(folder, matched):
                reasons[folder] = "overfull"
        return reasons

    def overfull_around(self, paths: Iterable[str]) -> list[str]:
        """The folders, recorded so far, that have become overfull with these new paths."""
        counts = Counter(map(parent_of, paths))
        filled = [folder for folder, count in counts.items() if folder and count > _NEW_PATHS_WORTH_A_COUNT]
        return [folder for folder, reason in self.reasons_for(filled).items() if reason == "overfull"]

    def large_ignored_folders(self) -> set[str]:
        """Those that it has entered although they have very many files."""
        return {folder for folder, taken in self._counted.items() if taken.files > FILES_ALWAYS_RECORDED}

    def remade_among(self, folders: Iterable[str]) -> dict[str, Reason]:
        """Which of these folders, whose files have been recorded so far, a tool makes again."""
        return self.reasons_for([folder for folder in folders if self._row_for(folder)])

    def _sort(self, paths: Iterable[str]) -> list[str]:
        """Note the files among `paths`, and return the folders."""
        folders = []
        for path in paths:
            if is_within(path.rstrip("/"), self._private):
                continue
            if path.endswith("/"):
                folders.append(path[:-1])
            elif not _NOBODYS.fullmatch(path.rpartition("/")[2]):
                self.files.append(path)
        return folders

    def _inside(self, folder: str) -> list[str]:
        paths = []
        with suppress(OSError), os.scandir(self._disk.full(folder)) as entries:
            for entry in entries:
                if entry.name == ".git":
                    self.repositories.append(folder)
                elif entry.is_dir(follow_symlinks=False):
                    paths.append(f"{folder}/{entry.name}/")
                elif entry.is_symlink() or entry.is_file():
                    paths.append(f"{folder}/{entry.name}")
        return paths

    def _is_still_bare(self, folder: str) -> bool:
        """Whether it holds nothing that is new, so that git need not be asked about it at every look."""
        if folder not in self._bare or not os.access(self._disk.full(folder), os.R_OK | os.X_OK):
            return False
        inside = (f"{folder}/{name}" for name in self._disk.names_in(folder))
        return all(path in self._bare or path in self._settled for path in inside)

    def _reason_by_itself(self, folder: str) -> Reason | None:
        """The reason that holds whether or not the folder is ignored."""
        if not os.access(self._disk.full(folder), os.R_OK | os.X_OK) or self._is_another_checkout(folder):
            return "foreign"
        row = self._row_for(folder)
        if row and row.is_certain(os.path.basename(folder), self._disk.names_in(folder)):
            return row.kind
        return None

    def _row_for(self, folder: str) -> remade.Remade | None:
        row = remade.row_for(self._disk.full(folder), self._disk.names_in(folder))
        if not row or folder in self._ignoring.folders_with_tracked_files:
            return None
        if row.kind != "cache" and self._is_protected(folder):
            return None
        return row

    def _is_protected(self, folder: str) -> bool:
        """Whether a rule names the folder or a place in it. One such as `*.json` does not reach into it."""
        if not self._protected:
            return False
        full = self._disk.full(folder)
        is_named_inside = any(place.path.startswith(f"{full}/") for place in self._protected.places)
        is_covered = self._protected.rule_for(full) and not self._protected.rule_for(os.path.dirname(full))
        return bool(is_named_inside or is_covered)

    def _is_another_checkout(self, folder: str) -> bool:
        if ".git" not in self._disk.names_in(folder):
            return False
        ours = git_folder_of(self._disk.root / ".git")
        theirs = git_folder_of(Path(self._disk.full(folder), ".git"))
        return bool(ours and theirs and common_folder_of(ours) == common_folder_of(theirs))

    def _holds_only_ignored(self, folder: str, matched: Collection[str]) -> bool:
        """The rule `data/*` ignores no folder, but all that is in one. A placeholder there may be tracked."""
        if folder in matched:
            return True
        inside = [f"{folder}/{name}" for name in self._disk.names_in(folder) if not _PLACEHOLDER.fullmatch(name)]
        return len(self._ignoring.matched(inside)) == len(inside)

    def _is_overfull(self, folder: str) -> bool:
        if is_within(folder, self._counted):
            return False
        listing = entries_under(self._disk.full(folder), skip=(".git", *remade.NAMES_OF_TOOLS))
        entries = list(islice(listing, FILES_ALWAYS_RECORDED + 1))
        size = 0
        if len(entries) > FILES_ALWAYS_RECORDED:
            room = self._room_left()
            entries += islice(listing, max(0, room.files))
            if len(entries) > room.files:
                return True
            for entry in entries:
                size += _size_of(entry)
                if size > room.size:
                    return True
        self._counted[folder] = Room(len(entries), size)
        return False

    def _room_left(self) -> Room:
        room = self._room()
        taken = self._counted.values()
        return Room(room.files - sum(each.files for each in taken), room.size - sum(each.size for each in taken))


def _size_of(entry: os.DirEntry[str]) -> int:
    with suppress(OSError):
        if not entry.is_dir(follow_symlinks=False):
            return entry.stat(follow_symlinks=False).st_size
    return 0
