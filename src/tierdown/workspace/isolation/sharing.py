"""Gives worktrees the project's installed dependencies, such as `node_modules`, for the room of one copy.

The user's folder is copied once for all worktrees, and each of them gets clones of that copy's files or, where the disk
cannot clone, hard links to them. So nothing that a child writes can reach the user's own. A child that writes through a
hard link changes the one copy, which its fingerprint then shows. It is made again, and a check that may have used it is
run again in a worktree that shares nothing.
"""

import json
import os
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tierdown.workspace.copies import Copier
from tierdown.workspace.folder.disk import copy_file, entries_under, link_or_copy, remove, try_to_clone
from tierdown.workspace.folder.remade import INNER_CACHES
from tierdown.workspace.isolation.slots import NOTES, claim, read_notes
from tierdown.workspace.store import Store, name_for

_CACHES = INNER_CACHES - {"__pycache__"}  # which is copied, since it is slow to make again


def fingerprint(path: Path) -> list[int] | None:
    """Numbers that change when a file does, or any file in a folder. A new hard link to one changes nothing."""
    try:
        status = path.lstat()
    except OSError:
        return None
    if not stat.S_ISDIR(status.st_mode):
        return [status.st_size, status.st_ctime_ns]
    count = 0
    total = 0
    for entry in entries_under(path, skip=INNER_CACHES):
        if not entry.is_dir(follow_symlinks=False):
            with suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                count += 1
                total += status.st_mtime_ns + status.st_size + status.st_mode + status.st_ino
                total += zlib.crc32(os.fsencode(entry.path))
    return [count, total]


def share(store: Store, pool: Path, root: Path, path: str, worktree: Path, original: object) -> object:
    """Put the user's folder `path`, whose fingerprint is `original`, into a worktree. Returns the one copy's."""
    slot = _slot_for(pool, path)
    copy = slot / "files"
    with _turn_at(store, slot):
        prints = [original, fingerprint(copy / path)]
        if read_notes(slot).get("prints") != prints:
            (slot / NOTES).write_text("{}")
            remove(copy)
            (copy / path).parent.mkdir(parents=True)
            copy_unshared(store, root, path, copy)
            prints = [original, fingerprint(copy / path)]
        (slot / NOTES).write_text(json.dumps({"prints": prints}))
        linker = _Linker(copy / path)
        Copier(copy, worktree, store.stop, (), copy_file=linker.put).copy(copy / path, worktree / path)
    return prints[1]


def copy_unshared(store: Store, root: Path, path: str, target: Path) -> None:
    """Put a copy of the user's folder `path` at the same place under `target`."""
    Copier(root, target, store.stop, (), skipped_names=_CACHES).copy(root / path, target / path)


def fingerprint_of_shared(pool: Path, path: str) -> object:
    return fingerprint(_slot_for(pool, path) / "files" / path)


def _slot_for(pool: Path, path: str) -> Path:
    return pool / f"shared-{name_for(Path(path))}"


class _Linker:
    def __init__(self, top: Path) -> None:
        self._top = top
        self._can_clone = True

    def put(self, source: Path, target: Path) -> None:
        if source.parent == self._top:  # where a package manager keeps its lists, which it rewrites in place
            copy_file(source, target)
        elif self._can_clone and try_to_clone(source, target):
            status = source.stat()
            target.chmod(stat.S_IMODE(status.st_mode))
            os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        else:
            self._can_clone = False
            link_or_copy(source, target)


@contextmanager
def _turn_at(store: Store, slot: Path) -> Iterator[None]:
    while (descriptor := claim(slot)) is None:
        store.check()
        time.sleep(0.02)
    try:
        yield
    finally:
        os.close(descriptor)
