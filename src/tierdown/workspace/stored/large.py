"""The files that are kept beside git's objects, each under its entry's id.

A large file is cloned here, which takes no room on a disk that can clone. A file that no snapshot holds is **parked**
here, whatever its size, when a merge or an undo is about to replace it. So no only copy is ever removed. A
repository's `.git` is kept here too.
"""

import hashlib
import math
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tierdown.base.atomic import replacing
from tierdown.workspace.folder.disk import copy_file, entries_under, link_or_copy, remove
from tierdown.workspace.stored.entries import LARGE, STAND_IN, id_of, mode_of, stand_in

_CHUNK_BYTES = 1024**2


class LargeFiles:
    """`temporary` is a folder on the same disk, and `check` stops the work by raising."""

    def __init__(self, folder: Path, temporary: Path, check: Callable[[], None]) -> None:
        self.folder = folder
        self._temporary = temporary
        self._check = check

    def file_of(self, entry: str) -> Path:
        return self.folder / id_of(entry)

    def has(self, entry: str) -> bool:
        file = self.file_of(entry)
        if mode_of(entry) != STAND_IN:
            return file.exists()
        with suppress(OSError):  # a parked file may have a second name in the workspace, and be changed through that
            return id_of(stand_in(str(file), file.lstat())) == id_of(entry)
        return False

    def add(self, file: str) -> str:
        """Keep a copy of a file, and return its entry."""
        status = os.lstat(file)
        entry = f"{LARGE} {self._id_of(file)}"
        if self.has(entry):
            return entry
        copy = self._draft()
        try:
            copy_file(file, copy)
            if os.lstat(file).st_ctime_ns != status.st_ctime_ns:  # it was written meanwhile
                entry = f"{LARGE} {self._id_of(str(copy))}"
            copy.chmod(0o600)
            copy.replace(self.file_of(entry))
        finally:
            copy.unlink(missing_ok=True)
        return entry

    def park(self, file: str, entry: str) -> None:
        """Keep the file that a stand-in stands for."""
        if not self.has(entry):
            with replacing(self.file_of(entry), self._draft()) as draft:
                link_or_copy(file, draft)

    def keep_repository(self, dot_git: Path, entry: str, *, most: float = math.inf) -> None:
        """Keep a `.git` as it is now, unless that means copying over `most` bytes."""
        kept = self.file_of(entry)
        changed_at = _last_change(dot_git)
        if kept.exists() and kept.stat().st_mtime_ns == changed_at:
            return
        is_copied = not self._can_link(dot_git / "HEAD")
        if is_copied and sum(each.stat(follow_symlinks=False).st_size for each in entries_under(dot_git)) > most:
            return
        copy = self._draft()
        try:
            copy_repository(dot_git, copy, self._check)
            os.utime(copy, ns=(changed_at, changed_at))
            remove(kept)
            copy.rename(kept)
        finally:
            remove(copy)

    def keep_only(self, ids: set[str]) -> None:
        for file in self.folder.iterdir():
            if file.name not in ids:
                remove(file)

    def size(self) -> int:
        total = 0
        for file in self.folder.iterdir():
            with suppress(FileNotFoundError):
                total += file.lstat().st_size
        return total

    def _can_link(self, file: Path) -> bool:
        """Only a try shows it: two mounts of one disk, as in a container, allow no link between them."""
        link = self._draft()
        try:
            os.link(file, link)
        except OSError:
            return False
        link.unlink()
        return True

    def _draft(self) -> Path:
        return self._temporary / os.urandom(8).hex()

    def _id_of(self, file: str) -> str:
        with open(file, "rb") as opened:
            digest = hashlib.sha1(b"blob %d\0" % os.fstat(opened.fileno()).st_size, usedforsecurity=False)
            while chunk := opened.read(_CHUNK_BYTES):
                self._check()
                digest.update(chunk)
        return digest.hexdigest()


def copy_repository(dot_git: Path, target: Path, check: Callable[[], None]) -> None:
    """Copy a `.git`. Its objects never change, so they are only given second names where the disk allows."""

    def copy(source: str, to: str) -> None:
        check()
        if "/objects/" in source.removeprefix(str(dot_git)):
            link_or_copy(source, to)
        elif os.path.isfile(source):  # not the socket of a file system monitor
            copy_file(source, to)

    if dot_git.is_dir():
        shutil.copytree(dot_git, target, symlinks=True, copy_function=copy)
    else:
        copy_file(dot_git, target)


def _last_change(dot_git: Path) -> int:
    """When a repository's refs or settings last changed. Its index is left out, which any `git status` may write."""
    entries = entries_under(dot_git, skip=("objects", "lfs", "hooks"))
    times = [entry.stat(follow_symlinks=False).st_mtime_ns for entry in entries if entry.name != "index"]
    return max(times, default=dot_git.stat().st_mtime_ns)
