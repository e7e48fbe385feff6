"""Finds and reads a project's private `.env` files, and its other usual files of secrets."""

import io
import os
import re
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from tierdown.base.git import Git, GitFailed, nul_split

_NAME = re.compile(r"\.env([._-].*)?|.+\.env|\.envrc(\..*)?|\.dev\.vars(\..*)?|\.flaskenv", re.IGNORECASE)
_OTHER_NAME = re.compile(
    r"\.(npmrc|pypirc|netrc|yarnrc\.yml|git-credentials)|auth\.json|local\.settings\.json|.+\.tfvars"
    r"|(.*[._-])?(secrets?|credentials|service[_-]?account)([._-].*)?\.(ya?ml|json|toml|ini|properties|txt)"
    r"|\.?(secrets|credentials)",
    re.IGNORECASE,
)
# A name and its value as INI, YAML, JSON, TOML and .netrc write them.
_SETTING = re.compile(
    r"""(?<![\w-])([\w-]{1,100}+)(?:["']?[ \t]*[=:][ \t]*|(?<=password)[ \t]+)"""
    r"""("(?:[^"\\\n]|\\.){1,8192}+"|'[^'\n]{1,8192}+'|[^\s"'{\[]{1,8192}+)"""
)
_SAMPLE = re.compile(r"example|sample|template|\.dist$", re.IGNORECASE)
_NOT_THE_USERS = {".git", "node_modules", "site-packages", "__pycache__", ".venv", ".tox", ".cache", ".next", "target"}
_MOST_FOLDERS = 10_000  # the nearest to the top
_MOST_BYTES = 1024 * 1024
_TICK_SECONDS = 0.02  # within which two changes can get the same time


def is_env_file(path: str | os.PathLike[str]) -> bool:
    """Whether it is named as a `.env` file, and small enough to be read as one."""
    return bool(_NAME.fullmatch(os.path.basename(path))) and _is_small_file(path)


def _is_small_file(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) <= _MOST_BYTES


class SecretFiles:
    """A project's `.env` files and other files of secrets, but for samples."""

    def __init__(self, top: str) -> None:
        self._top = top
        self._times: dict[str, float | None] = {}  # when each of those files, and each folder, had last changed
        self._inside: dict[str, tuple[list[str], list[str]]] = {}  # each folder's folders, and its files of secrets

    def changed(self) -> list[str]:
        """Those that are new or have changed since the last call. Only a folder that has changed is listed again."""
        settled_at = time.time() - _TICK_SECONDS
        folders = deque([self._top])
        found = []
        for _ in range(_MOST_FOLDERS):
            if not folders:
                break
            folder = folders.popleft()
            if self._has_changed(folder, settled_at):
                self._inside[folder] = _listed(folder)
            subfolders, files = self._inside[folder]
            folders += subfolders
            found += [file for file in files if self._has_changed(file, settled_at) and _is_small_file(file)]
        return found

    def _has_changed(self, path: str, settled_at: float) -> bool:
        changed_at = _changed_at(path)
        is_known = changed_at is not None and self._times.get(path) == changed_at
        self._times[path] = changed_at if changed_at and changed_at < settled_at else None
        return not is_known


def _listed(folder: str) -> tuple[list[str], list[str]]:
    folders = []
    files = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in _NOT_THE_USERS:
                    folders.append(entry.path)
            elif (_NAME.fullmatch(entry.name) or _OTHER_NAME.fullmatch(entry.name)) and not _SAMPLE.search(entry.name):
                files.append(entry.path)
    return folders, files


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
    if not _NAME.fullmatch(os.path.basename(path)):
        return _in_layers((name, _unquoted(value)) for name, value in _SETTING.findall(text))
    # People keep the other environment's password in a comment.
    comments = re.findall(r"(?m)^[ \t]*#+[ \t]*((?:export )?\w+=.*)", text)
    bindings = [each for part in (text, *comments) for each in parse_stream(io.StringIO(part))]
    return _in_layers((binding.key, binding.value) for binding in bindings if binding.key and binding.value)


def _in_layers(variables: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    layers: list[dict[str, str]] = [{}]
    for name, value in variables:
        if name in layers[-1]:
            layers.append({})
        layers[-1][name] = value
    return layers


def _unquoted(value: str) -> str:
    return value[1:-1].replace("\\n", "\n") if value.startswith(("'", '"')) else value


def _changed_at(path: str) -> float | None:
    try:
        return os.stat(path).st_ctime
    except OSError:
        return None
