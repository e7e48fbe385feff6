"""Finds the user's files that a check must not read when it runs in a copy.

An editable install or an absolute path can lead it back to them, and its result would then say nothing of the copy.
"""

import filecmp
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tierdown.workspace.copies import COPY_VARIABLE, originals_in


def differing_originals(env: Mapping[str, str], paths: Collection[str]) -> dict[Path, Path]:
    """The originals of those `paths` that differ in the copy that `env` is for, each with its place in the copy."""
    if not (copy := env.get(COPY_VARIABLE)):
        return {}
    found = {
        Path(original, path): Path(copy, path)
        for original in originals_in(env)
        for path in _telling_paths(Path(original), Path(copy), paths)
    }
    return {file: place for file, place in found.items() if file.resolve() == file and not file.is_relative_to(copy)}


def _telling_paths(original: Path, copy: Path, paths: Collection[str]) -> set[Path]:
    """What a check reads in `original` if it strays there in search of the changes."""
    differing = [Path(path) for path in paths if not _are_alike(original / path, copy / path)]
    files = {path for path in differing if (original / path).is_file()}
    # A new file cannot be hidden. But a check that goes through the folders around it reads others of its kind.
    around_new = {(folder, path.suffix) for path in differing if path not in files for folder in path.parents}
    for folder, suffix in around_new:
        if suffix and not copy.is_relative_to(original / folder):  # tools look for settings above their folder
            files.update(_first_of_kind(suffix, folder, original, copy))
    # Python passes these on its way to a module, even to a new one or one that it has compiled.
    packages = {path.parent for path in differing if path.suffix == ".py"}
    on_the_way = (package / name for package in packages for name in ("__init__.py", "__pycache__"))
    return files | {path for path in on_the_way if (original / path).exists()}


def _first_of_kind(suffix: str, folder: Path, original: Path, copy: Path) -> Iterator[Path]:
    """A file that both have in `folder`, if there is one."""
    with suppress(OSError):
        for name in sorted(os.listdir(original / folder)):
            if name.endswith(suffix) and (original / folder / name).is_file() and (copy / folder / name).is_file():
                yield folder / name
                return


def _are_alike(one: Path, other: Path) -> bool:
    try:
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False
