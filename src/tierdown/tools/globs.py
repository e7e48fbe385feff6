"""Globs as .gitignore reads them. They match name by name, so no pattern can backtrack without end."""

import fnmatch
import re
from collections.abc import Callable, Sequence

from tierdown.tools.output import ToolError

_MAX_ALTERNATIVES = 256
_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")
_ESCAPE_OR_SET = re.compile(r"\\(.)|\[([!^]?)(\]?(?:\[:\w+:\]|[^\]])*)\]")
_CLASSES = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z", "space": " \t"}


def _for_fnmatch(match: re.Match[str]) -> str:
    escaped, negated, members = match.groups()
    if escaped:
        return f"[{escaped}]" if escaped in "*?[" else escaped
    members = re.sub(r"\[:(\w+):\]", lambda named: _CLASSES.get(named[1], ""), members)
    return f"[{'!' if negated else ''}{members}]"


def _expression(name: str) -> str:
    return fnmatch.translate(_ESCAPE_OR_SET.sub(_for_fnmatch, name))


class Glob:
    """With no slash but at its end it matches a name at any depth, else a whole path."""

    def __init__(self, pattern: str) -> None:
        self._folders_only = pattern.endswith("/")
        *folders, last = pattern.removesuffix("/").split("/")
        self._anywhere = not folders
        if folders and last == "**":
            folders.append("**")
        self.name_expression = _expression(last)
        self._name = re.compile(self.name_expression)
        self._folders = [None if name == "**" else re.compile(_expression(name)) for name in folders if name]

    def matches(self, parts: Sequence[str], is_folder: bool) -> bool:
        if (self._folders_only and not is_folder) or not self._name.match(parts[-1]):
            return False
        if self._anywhere:
            return True
        depth = len(parts) - 1
        reached = [0]  # the numbers of folders that the pattern so far can stand for, rising
        for folder in self._folders:
            if folder is None:
                reached = list(range(reached[0], depth + 1))
            else:
                reached = [at + 1 for at in reached if at < depth and folder.match(parts[at])]
            if not reached:
                return False
        return reached[-1] == depth


def selector(pattern: str) -> Callable[[Sequence[str], bool], bool]:
    """A test for a model's glob, which may also have `{a,b}` and a leading `!` or `./`."""
    negated = pattern.startswith("!")
    pending, globs = [pattern.removeprefix("!")], []
    while pending:
        text = pending.pop()
        if braces := next((found for found in _BRACES.finditer(text) if "," in found[1]), None):
            pending += [text[: braces.start()] + option + text[braces.end() :] for option in braces[1].split(",")]
        else:
            globs.append(Glob(text[1:] if text.startswith("./") else text))
        if len(pending) + len(globs) > _MAX_ALTERNATIVES:
            raise ToolError(f"The glob has over {_MAX_ALTERNATIVES} alternatives. Use * in place of some braces.")
    return lambda parts, is_folder: any(glob.matches(parts, is_folder) for glob in globs) != negated
