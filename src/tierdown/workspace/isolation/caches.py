"""Empties a worktree's caches of what a child's commands put there, so that no check can rest on it.

No merge carries a cache, and nothing tells what a tool built in Cargo's `target` from what a child wrote there by hand.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from tierdown.workspace.folder.disk import Disk, entries_under, folders_above, has_changed_since, remove
from tierdown.workspace.folder.remade import INNER_CACHES


def remove_caches(disk: Disk, caches: Collection[str], but: Collection[str]) -> None:
    """Remove these folders, but for the files in `but`."""
    on_the_way = folders_above(but)
    paths = list(caches)
    while paths:
        path = paths.pop()
        if path in on_the_way and disk.folder(path):
            paths += [f"{path}/{name}" for name in disk.names_in(path)]
        elif path not in but and disk.status(path):
            remove(Path(disk.full(path)))


def written_in_inner_caches(disk: Disk, folder: str, since: float) -> list[str]:
    """What has been written since then in the caches inside a folder such as `node_modules`. The set-up's is older.

    Compiled Python is not among it: Python itself sees to it that such a file fits its source.
    """
    if not disk.folder(folder):
        return []
    paths = []
    for entry in (each for cache in _inner_caches(disk.full(folder)) for each in entries_under(cache)):
        if entry.name.endswith(".pyc") or entry.is_dir(follow_symlinks=False):
            continue
        with suppress(OSError):
            if has_changed_since(entry.stat(follow_symlinks=False), since):
                paths.append(os.path.relpath(entry.path, disk.root))
    return paths


def _inner_caches(top: str) -> Iterator[str]:
    folders = [top]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in (each for each in entries if each.is_dir(follow_symlinks=False)):
                if entry.name in INNER_CACHES:
                    yield entry.path
                else:
                    folders.append(entry.path)
