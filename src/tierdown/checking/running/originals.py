"""Finds the user's files that a check must not read when it runs in a copy.

An editable install or an absolute path can lead it back to them, and its result would then say nothing of the copy.
"""

import filecmp
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tierdown.base.confinement import CheckedCopy
from tierdown.workspace.copies import COPY_VARIABLE, originals_in
from tierdown.workspace.worktrees import Worktree


def checked_copy(
    env: Mapping[str, str], changed: Collection[str], *, own: Worktree | None, top: Path, home: Path
) -> CheckedCopy | None:
    """The copy that `env` is for, if any. It may differ in `changed`.

    `top` is that of the child's files, and `own` is tierdown's copy of them if the check runs in one.
    """
    if not env.get(COPY_VARIABLE):
        return None
    copy = Path(env[COPY_VARIABLE])
    folders = [*map(Path, originals_in(env)), *([top] if own else [])]
    originals = tuple(sorted(set(folders)))  # the outer first: a host may keep its worktree in the main checkout
    files = (original / path for original in originals for path in _telling_paths(original, copy, changed))
    differing = frozenset(file for file in files if file.resolve() == file and not file.is_relative_to(copy))
    in_use = (home,) if top in originals else (home, top)
    return CheckedCopy(copy, originals, differing, tuple(own.borrowed if own else ()), in_use)


def _telling_paths(original: Path, copy: Path, paths: Collection[str]) -> set[Path]:
    """What a check reads in `original` if it strays there in search of the changes."""
    differing = [Path(path) for path in paths if not _are_alike(original / path, copy / path)]
    files = {path for path in differing if (original / path).is_file()}
    # A new file cannot be hidden. But a check that goes through the folders around it reads others there.
    around_new = {(folder, path.suffix) for path in differing if path not in files for folder in path.parents}
    for folder, suffix in around_new:
        if not copy.is_relative_to(original / folder):  # tools look for settings above their folder
            files.update(_first_of_kind(suffix, folder, original, copy))
    # Python passes these on its way to a module, even to a new one or one that it has compiled.
    packages = {path.parent for path in differing if path.suffix == ".py"}
    on_the_way = (package / name for package in packages for name in ("__init__.py", "__pycache__"))
    return files | {path for path in on_the_way if (original / path).exists()}


def _first_of_kind(suffix: str, folder: Path, original: Path, copy: Path) -> Iterator[Path]:
    """A file that both have in `folder`, if there is one. It has this suffix if any has."""
    with suppress(OSError):
        for name in sorted(os.listdir(original / folder), key=lambda name: (not name.endswith(suffix), name)):
            if (original / folder / name).is_file() and (copy / folder / name).is_file():
                yield folder / name
                return


def _are_alike(one: Path, other: Path) -> bool:
    try:
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False
