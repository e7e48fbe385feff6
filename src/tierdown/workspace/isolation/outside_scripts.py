"""Follows a check's command to the files outside the project that name the user's folder. None can be led to a copy.

A script's path is often put together as it runs, as in `$TOOLS/lint.sh`. No script is evaluated here. Instead, a name
is looked for in every folder that the environment or one of the scripts mentions.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tierdown.base.logins import text_of
from tierdown.workspace.isolation.own_paths import HOME_SPELLINGS, has_path

_LARGEST_SCRIPT = 1024**2  # bytes
_SCRIPT_SUFFIXES = {".sh", ".bash", ".zsh", ".mk", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php"}
# The file whose commands each of these programs runs.
_RECIPES = {"make": "Makefile", "just": "justfile", **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "package.json")}
_PROFILES = ("rc", "profile", ".gitconfig")
_BETWEEN_WORDS = re.compile(r"[\s;&|()<>\[\],=`]+|:-")


def outside_files_that_name(
    spellings: Sequence[Path], command: str, env: Mapping[str, str], *, folder: Path, top: Path
) -> Iterator[Path]:
    """The command runs in `folder`, and `top` is that of the files there."""
    for file, text in _Search(env, folder, top).files_of(command):
        if not any(map(file.is_relative_to, (*spellings, top))) and has_path(text, spellings):
            yield file


class _Search:
    def __init__(self, env: Mapping[str, str], folder: Path, top: Path) -> None:
        self._env = env
        self._top = top
        self._folder = folder
        self._home = Path(env.get("HOME", "/"))
        self._folders = {
            Path(path) for value in env.values() for path in value.split(os.pathsep) if os.path.isabs(path)
        }
        self._words: set[str] = set()

    def files_of(self, command: str) -> Iterator[tuple[Path, str]]:
        """Each text file that the command may run or read, with its text."""
        seen: set[Path] = set()
        scripts = [(command, False)]
        while scripts:
            named = {path for text, is_outside in scripts for path in self._named_in(text, is_outside=is_outside)}
            scripts = []
            for file in sorted((named | self._guesses()) - seen):
                if not (text := _small_text(file)):
                    continue
                if _is_script(file, text):
                    scripts.append((text, not file.is_relative_to(self._top)))
                    self._folders.add(file.parent)
                elif file not in named:
                    continue
                seen.add(file)
                yield file, text

    def _named_in(self, script: str, *, is_outside: bool) -> set[Path]:
        """The paths that its words stand for. Its words and folders are noted for the guesses."""
        words = _words_in(script)
        self._words |= words
        named = {self._path_of(word) for word in words}
        self._folders.update(filter(os.path.isdir, named))
        if is_outside:  # many tools' help speaks of ~/.bashrc and its like, which name all of the user's projects
            return {path for path in named if not (path.parent == self._home and path.name.endswith(_PROFILES))}
        return named

    def _path_of(self, word: str) -> Path:
        start, slash, rest = _RECIPES.get(word, word).partition("/")
        if start in HOME_SPELLINGS:
            start = str(self._home)
        elif start.startswith("$"):
            start = self._env.get(start.strip("${}"), start)
        return Path(os.path.normpath(self._folder / f"{start}{slash}{rest}"))

    def _guesses(self) -> set[Path]:
        """Where the words lead from each mentioned folder, without their parts up to the last variable."""
        ends: dict[str, set[str]] = {}  # by their first part
        for word in self._words:
            if end := re.sub(r"^.*[$}][^/]*", "", word).removeprefix("./").lstrip("/"):
                ends.setdefault(end.partition("/")[0], set()).add(end)
        found = set()
        for folder in self._folders:
            with suppress(OSError):
                names = ends.keys() & {"..", *os.listdir(folder)}
                found |= {Path(os.path.normpath(folder / end)) for name in names for end in ends[name]}
        return found


def _words_in(script: str) -> set[str]:
    words = _BETWEEN_WORDS.split(re.sub("[\"']", "", script))
    return {word.lstrip("@") for word in words} - {""}  # a Makefile's command may start with @


def _small_text(file: Path) -> str:
    if not os.path.isfile(file) or os.path.getsize(file) > _LARGEST_SCRIPT:
        return ""
    text = text_of(file)
    return "" if "\0" in text else text


def _is_script(file: Path, text: str) -> bool:
    is_named_so = file.suffix in _SCRIPT_SUFFIXES or file.name in _RECIPES.values()
    return is_named_so or text.startswith("#!") or os.access(file, os.X_OK)
