"""Finds and reads a project's private `.env` files."""

import io
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from tierdown.base.git import Git, GitFailed, nul_split

_NAME = re.compile(r"\.env([._-].*)?|.+\.env|\.envrc(\..*)?|\.dev\.vars(\..*)?|\.flaskenv", re.IGNORECASE)
_SAMPLE = re.compile(r"example|sample|template|\.dist$", re.IGNORECASE)
_NOT_THE_USERS = {".git", "node_modules", "site-packages", "__pycache__", ".venv", ".tox", ".cache", ".next", "target"}
_MOST_FOLDERS = 10_000  # the nearest to the top
_MOST_BYTES = 1024 * 1024


def is_env_file(path: str | os.PathLike[str]) -> bool:
    """Whether it is named as a `.env` file, and small enough to be read as one."""
    return (
        bool(_NAME.fullmatch(os.path.basename(path))) and os.path.isfile(path) and os.path.getsize(path) <= _MOST_BYTES
    )


def env_files_under(top: str) -> list[str]:
    """The `.env` files of a project, but for samples."""
    return [path for path in _named_so(top) if is_env_file(path) and not _SAMPLE.search(os.path.basename(path))]


def untracked(files: list[str], top: str) -> list[str]:
    """Those of `files` that git does not track. One that it tracks is as public as the code."""
    if files and os.path.exists(os.path.join(top, ".git")):
        with suppress(GitFailed):
            listing = Git(top, os.environ, reads_files=False).output("ls-files", "-z", "--", *files)
            tracked = {os.path.join(top, name) for name in nul_split(listing)}
            return [path for path in files if path not in tracked]
    return files


def variables_in(path: str | os.PathLike[str]) -> list[dict[str, str]]:
    """The variables that a file sets, even in a comment. A name that comes again starts a new mapping."""
    from dotenv.parser import parse_stream  # most projects have no such file

    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MOST_BYTES)
    except OSError:  # then no command can read it either
        return []
    # People keep the other environment's password in a comment.
    comments = re.findall(r"(?m)^[ \t]*#+[ \t]*((?:export )?\w+=.*)", text)
    bindings = [each for part in (text, *comments) for each in parse_stream(io.StringIO(part))]
    layers: list[dict[str, str]] = [{}]
    for binding in bindings:
        if binding.key and binding.value:
            if binding.key in layers[-1]:
                layers.append({})
            layers[-1][binding.key] = binding.value
    return layers


def _named_so(top: str) -> Iterator[str]:
    folders = deque([top])
    for _ in range(_MOST_FOLDERS):
        if not folders:
            return
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _NOT_THE_USERS:
                        folders.append(entry.path)
                elif _NAME.fullmatch(entry.name):
                    yield entry.path
