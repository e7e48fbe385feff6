"""Looks at paths under a folder without being misled by links or by a disk that ignores letter case."""

import fcntl
import os
import shutil
import stat
import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tierdown.base.types import StrPath

LITTER = frozenset({"__pycache__", ".DS_Store"})  # a folder with nothing else in it counts as empty
_FICLONE = 0x40049409


def parent_of(path: str) -> str:
    """The folder that a relative path is in. At the top it is empty."""
    return path.rstrip("/").rpartition("/")[0]


def folders_above(paths: Iterable[str]) -> set[str]:
    """Every folder on the way to one of these relative paths."""
    folders: set[str] = set()
    for path in paths:
        folder = parent_of(path)
        while folder and folder not in folders:
            folders.add(folder)
            folder = parent_of(folder)
    return folders


def is_within(path: str, places: Collection[str]) -> bool:
    """Whether a relative path is one of `places`, or inside one."""
    if not places:
        return False
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def folded(name: str) -> str:
    """What names have in common that a Mac's disk takes for the same."""
    return unicodedata.normalize("NFC", name).casefold()


class Disk:
    """One reading of the folder `root`. It remembers each folder's names, so make a new one after a change.

    A path exists only as the disk spells it, and only if no link is on the way to it.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._names: dict[str, frozenset[str]] = {}

    def full(self, path: str) -> str:
        return f"{self.root}/{path}"

    def names_in(self, folder: str) -> frozenset[str]:
        """What a folder holds. It is empty if there is no such folder, or if it cannot be read."""
        if folder not in self._names:
            self._names[folder] = frozenset()
            if not folder or self.folder(folder):
                with suppress(OSError):
                    self._names[folder] = frozenset(os.listdir(self.full(folder)))
        return self._names[folder]

    def status(self, path: str) -> os.stat_result | None:
        folder, _, name = path.rpartition("/")
        if name in self.names_in(folder):
            with suppress(OSError):
                return os.lstat(self.full(path))
        return None

    def file(self, path: str) -> os.stat_result | None:
        """The status of a file or a link."""
        status = self.status(path)
        if status and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return status
        return None

    def folder(self, path: str) -> os.stat_result | None:
        """The status of a folder."""
        status = self.status(path)
        if status and stat.S_ISDIR(status.st_mode):
            return status
        return None

    def is_empty(self, folder: str) -> bool:
        return self.names_in(folder) <= LITTER and os.access(self.full(folder), os.R_OK | os.X_OK)

    def spelling(self, path: str) -> str:
        """`path` with the letter case that the disk has for it, as far as it exists."""
        folder, _, name = path.rpartition("/")
        if folder:
            folder = self.spelling(folder)
        names = self.names_in(folder)
        if name not in names and os.path.lexists(self.full(os.path.join(folder, name))):
            name = next((each for each in names if folded(each) == folded(name)), name)
        return os.path.join(folder, name)

    def has_another_spelling(self, path: str) -> bool:
        """Whether the disk would also find this path under a name in another letter case."""
        folder, _, name = path.rpartition("/")
        other = name.swapcase()
        return other not in self.names_in(folder) and os.path.lexists(self.full(os.path.join(folder, other)))


def entries_under(folder: StrPath, skip: Collection[str] = ()) -> Iterator[os.DirEntry[str]]:
    """All that is in a folder, nearest first and in a fixed order. Folders named in `skip` are passed over."""
    folders = [os.fspath(folder)]
    for each in folders:
        entries = []
        with suppress(OSError), os.scandir(each) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name in skip:
                    continue
                folders.append(entry.path)
            yield entry


def has_changed_since(status: os.stat_result, moment: float) -> bool:
    """Whether a file has been written, renamed or given other permissions since then. A new hard link is no change."""
    changed_at = status.st_ctime
    if status.st_nlink > 1 and stat.S_ISREG(status.st_mode):
        changed_at = status.st_mtime
    if not status.st_ctime_ns % 10**9:  # a disk that counts whole seconds
        changed_at += 1
    return changed_at >= moment


def try_to_clone(source: StrPath, target: StrPath) -> bool:
    """Make a new file that shares the blocks of `source` until either is written. False where the disk cannot."""
    if sys.platform == "darwin":
        import ctypes

        return bool(ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0)
    with open(source, "rb") as original, open(target, "xb") as clone, suppress(OSError):
        fcntl.ioctl(clone, _FICLONE, original.fileno())
        return True
    os.unlink(target)
    return False


def copy_file(source: StrPath, target: StrPath) -> None:
    """Make a new file with the content, permissions and time of `source`, by a clone where the disk allows."""
    if not try_to_clone(source, target):
        shutil.copyfile(source, target)
    shutil.copystat(source, target)


def link_or_copy(source: StrPath, target: StrPath) -> None:
    """Give a file a second name. Where the disk cannot, the second is a copy."""
    try:
        os.link(source, target)
    except OSError:
        copy_file(source, target)


def remove(path: Path) -> None:
    """Remove whatever is at `path`, if anything."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:  # as Go leaves its modules
        path.chmod(0o700)
        for entry in entries_under(path):
            if entry.is_dir(follow_symlinks=False):
                os.chmod(entry.path, 0o700)
        shutil.rmtree(path)
