"""Leads a project's own paths into its copy, where its files name them, for as long as a check runs there.

A script that says `grep -r TODO /srv/shop` would otherwise test the user's folder. The files are put back afterwards,
so that neither the child nor the merge sees the change.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tierdown.base.atomic import replacing, write_draft
from tierdown.base.git import Git, nul_split
from tierdown.base.logins import text_of
from tierdown.workspace.copies import relocate
from tierdown.workspace.folder.disk import Disk
from tierdown.workspace.snapshots import Snapshots
from tierdown.workspace.store import Store

_HOME_SPELLINGS = ("~", "$HOME", "${HOME}", "$(HOME)", '"$HOME"', '"${HOME}"')


class NamingFile(NamedTuple):
    as_written: bytes
    led: bytes


def spellings_of(folder: Path, env: Mapping[str, str]) -> list[Path]:
    """How people write this real path: also through the link by which they came there, and from their home folder."""
    current = Path(env.get("PWD", "/"))
    paths = [folder, *(each for each in (current, *current.parents) if Path(os.path.realpath(each)) == folder)]
    home = Path(env.get("HOME", "/"))
    homes = (home, Path(os.path.realpath(home)))
    tails = [path.relative_to(each) for path in paths for each in homes if each in path.parents]
    return list(dict.fromkeys([*paths, *(Path(start, tail) for tail in tails for start in _HOME_SPELLINGS)]))


def led_to(text: str, spellings: Sequence[Path], copy: Path) -> str:
    for spelling in spellings:
        text = relocate(text, spelling, copy)
    return text


def files_that_name(spellings: Sequence[Path], copy: Snapshots) -> dict[str, NamingFile]:
    """The text files of the copy's last snapshot that have one of these paths."""
    found = {}
    for path in _plain_files(copy.root, _search(spellings, copy.git)):
        as_written = (copy.root / path).read_bytes()
        led = os.fsencode(led_to(os.fsdecode(as_written), spellings, copy.root))
        if led != as_written:
            found[path] = NamingFile(as_written, led)
    return found


def texts_that_may_name(spellings: Sequence[Path], store: Store, state: str, root: Path) -> Iterator[str]:
    """The contents of the text files in `root`, whose snapshot is `state`, that may have one of these paths."""
    tree = store.load(state).tree
    paths = [found.removeprefix(f"{tree}:") for found in _search(spellings, store.git, tree)]
    return (text_of(root / path) for path in _plain_files(root, paths))


def has_path(text: str, spellings: Sequence[Path]) -> bool:
    return led_to(text, spellings, Path("/")) != text


def _search(spellings: Sequence[Path], git: Git, *tree: str) -> list[str]:
    patterns = [word for spelling in spellings for word in ("-e", str(spelling))]
    return nul_split(git.output("grep", "-lzIF", *patterns, *tree, ok=(0, 1)))


@contextmanager
def leading(files: Mapping[str, NamingFile], copy: Path) -> Iterator[None]:
    try:
        _write(copy, {path: file.led for path, file in files.items()})
        yield
    finally:
        with suppress(OSError):  # what stays counts as written by the check
            _write(copy, {path: file.as_written for path, file in files.items()})


def _write(copy: Path, contents: Mapping[str, bytes]) -> None:
    """A file that the check has removed, or has made a link, stays so."""
    for path in _plain_files(copy, contents):
        with replacing(copy / path) as draft:
            write_draft(draft, contents[path], like=copy / path, new_mode=0o600)


def _plain_files(copy: Path, paths: Iterable[str]) -> list[str]:
    disk = Disk(copy)
    return [path for path in paths if (status := disk.file(path)) and stat.S_ISREG(status.st_mode)]
