"""Walk a tree as git sees it, with or without a repository."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tierdown.tools.globs import Glob
from tierdown.tools.output import Deadline, ToolError
from tierdown.tools.paths import Workspace, open_regular, repository_top

_MAX_IGNORE_FILE = 1024 * 1024

Parts = tuple[str, ...]


class _IgnoreFile:
    def __init__(self, text: str, depth: int) -> None:
        self._depth = depth
        self._rules: list[tuple[Glob, bool]] = []
        for line in reversed(text.split("\n")):  # the last rule that matches decides
            line = line.removesuffix("\r")
            rule = line.rstrip(" ")
            rule += " " if rule.endswith("\\") and rule != line else ""
            if rule and not rule.startswith("#"):
                self._rules.append((Glob(rule.removeprefix("!")), not rule.startswith("!")))
        # Most names match no rule, and one expression shows that much faster than a loop.
        self._any_name = re.compile("|".join(glob.name_expression for glob, _ in self._rules))

    def verdict(self, parts: Parts, is_folder: bool) -> bool | None:
        if self._any_name.match(parts[-1]):
            below = parts[self._depth :]
            for glob, ignores in self._rules:
                if glob.matches(below, is_folder):
                    return ignores
        return None


Rules = tuple[_IgnoreFile, ...]  # the nearest first


def _rules_in(folder: str, depth: int, inherited: Rules) -> Rules:
    names = [".gitignore"]
    if os.path.exists(f"{folder}/.git"):  # a repository takes no rules from the one around it
        names, inherited = [".git/info/exclude", *names], ()
    for name in names:
        try:
            with open_regular(f"{folder}/{name}") as file:
                text = file.read(_MAX_IGNORE_FILE).decode("utf-8-sig", "surrogateescape")
        except (OSError, ToolError):
            continue
        inherited = (_IgnoreFile(text, depth), *inherited)
    return inherited


def _ignored(rules: Rules, parts: Parts, is_folder: bool) -> bool:
    for file in rules:
        if (verdict := file.verdict(parts, is_folder)) is not None:
            return verdict
    return False


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        return iter(sorted(os.scandir(folder), key=lambda entry: entry.name))
    except OSError:  # unreadable, or removed meanwhile
        return iter(())


def walk(workspace: Workspace, start: str, deadline: Deadline) -> Iterator[tuple[os.DirEntry[str], Parts]]:
    """What is under `start` and not ignored, in order, each with its path from `start`. Links are not followed."""
    folder = repository_top(workspace.root) or workspace.root
    above = Path(start).relative_to(folder).parts
    rules = _rules_in(folder, 0, ())
    for depth, name in enumerate(above, 1):
        folder = os.path.join(folder, name)
        # An ignored folder that was asked for by name is searched, so the rules that hide it are set aside.
        rules = _rules_in(folder, depth, () if _ignored(rules, above[:depth], True) else rules)

    stack = [(_entries(start), above, rules)]
    while stack:
        deadline.check()
        entries, parent, rules = stack[-1]
        entry = next(entries, None)
        if entry is None:
            stack.pop()
            continue
        parts, is_folder = (*parent, entry.name), entry.is_dir(follow_symlinks=False)
        if entry.name == ".git" or _ignored(rules, parts, is_folder):
            continue
        yield entry, parts[len(above) :]
        if is_folder:
            stack.append((_entries(entry.path), parts, _rules_in(entry.path, len(parts), rules)))
