"""Finds the user's files that a check must not read when it runs in a copy.

An editable install or an absolute path can lead it back to them, and its result would then say nothing of the copy.
"""

import filecmp
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from tierdown.base.confinement import CheckedCopy, Watch
from tierdown.checking.running.spot import CommandSpot
from tierdown.workspace.copies import COPY_VARIABLE, originals_in
from tierdown.workspace.worktrees import Worktree


def checked_copy(env: Mapping[str, str], *, own: Worktree | None, top: Path, home: Path) -> CheckedCopy | None:
    """The copy that `env` is for, if any.

    `top` is that of the child's files, and `own` is tierdown's copy of them if the check runs in one.
    """
    if not env.get(COPY_VARIABLE):
        return None
    folders = [*map(Path, originals_in(env)), *([top] if own else [])]
    originals = tuple(sorted(set(folders)))  # the outer first: a host may keep its worktree in the main checkout
    in_use = (home,) if top in originals else (home, top)
    return CheckedCopy(Path(env[COPY_VARIABLE]), originals, tuple(own.borrowed if own else ()), in_use)


def what_to_watch(spot: CommandSpot, copy: CheckedCopy | None, main_checkout: Path | None) -> Watch:
    """Where a check would find something else in the user's folders than at its spot."""
    originals = {*(copy.originals if copy else ()), *filter(None, [main_checkout])}
    borrowed = copy.borrowed if copy else ()
    paths, folders = set(), set()
    for original in originals:
        for path, is_listed_otherwise in _differences(original, copy.folder if copy else spot.root, spot):
            if not any(path.is_relative_to(folder) or folder.is_relative_to(path) for folder in borrowed):
                paths.add(path)
                if is_listed_otherwise:
                    folders.add(path.parent)
    return Watch(tuple(sorted(paths)), tuple(sorted(folders)))


def _differences(original: Path, copy: Path, spot: CommandSpot) -> Iterator[tuple[Path, bool]]:
    """Each path in `original` that differs, and whether a list of its folder does too."""
    changed = set(map(Path, spot.changed))
    for path in changed.union(*(path.parents[:-1] for path in changed)):
        if _kind(original / path) != _kind(copy / path):
            yield original / path, True
        elif not _are_alike(original / path, copy / path):
            yield original / path, False


def _kind(path: Path) -> tuple[bool, bool]:
    return os.path.lexists(path), os.path.isdir(path)


def _are_alike(one: Path, other: Path) -> bool:
    """Of two that are of one kind."""
    if os.path.islink(one) or os.path.islink(other):
        return os.path.islink(one) and os.path.islink(other) and os.readlink(one) == os.readlink(other)
    if not os.path.isfile(one):
        return True
    try:
        return filecmp.cmp(one, other, shallow=False) and os.access(one, os.X_OK) == os.access(other, os.X_OK)
    except OSError:
        return False
