"""Leads a project's own paths into its copy, where its files name them, for as long as a check runs there.

A script that says `grep -r TODO /srv/shop` would otherwise test the user's folder. The files are put back afterwards,
so that neither the child nor the merge sees the change.
"""

import os
import re
import shutil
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
_LARGEST_SCRIPT = 1024**2  # bytes
_SHELL_SCRIPT = re.compile(r"#!.*\b(ba|da|k|z)?sh\b")
# The file whose commands each of these programs runs.
_RECIPES = {"make": "Makefile", "just": "justfile", **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "package.json")}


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


def outside_files_that_name(
    spellings: Sequence[Path], command: str, env: Mapping[str, str], *, folder: Path, top: Path
) -> Iterator[Path]:
    """The text files outside the project that have one of these paths, and that the command or its scripts name.

    None can be led. The command runs in `folder`, and `top` is that of the files there.
    """
    scripts = [command]
    seen = set()
    while scripts:
        for file in _files_named_in(scripts.pop(), folder, env):
            if file in seen or "\0" in (text := text_of(file)):
                continue
            seen.add(file)
            if not any(map(file.is_relative_to, (*spellings, top))) and has_path(text, spellings):
                yield file
            if file.suffix == ".sh" or file.name in _RECIPES.values() or _SHELL_SCRIPT.match(text):
                scripts.append(text)


def _files_named_in(script: str, folder: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """The files that its words stand for, if they are small enough to be scripts."""
    for word in dict.fromkeys(re.split(r"[\s;&|()<>]+", re.sub("[\"']", "", script))):
        word = word.rstrip(",").lstrip("@")  # as in JSON, and in a Makefile
        start, slash, rest = word.partition("/")
        if start in _HOME_SPELLINGS:
            start = env.get("HOME", "")
        names = [f"{start}/{rest}"] if slash else [word, _RECIPES.get(word), shutil.which(word, path=env.get("PATH"))]
        for file in (Path(os.path.normpath(folder / name)) for name in names if name):
            if os.path.isfile(file) and os.path.getsize(file) <= _LARGEST_SCRIPT:
                yield file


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
