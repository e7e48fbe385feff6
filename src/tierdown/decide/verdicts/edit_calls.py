"""Reads what the calls of a host's editing tools did to a file, so that two children's work on it can be told apart."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_FILE_HEADER = re.compile(r"(?m)^\*\*\* (Add File|Update File|Delete File|Move to): (.+)\n?")


class Replacement(NamedTuple):
    old: str
    new: str
    is_everywhere: bool = False


Replacements = tuple[Replacement, ...] | None  # None where a call did something else, such as writing the whole file


def files_in_patch(patch: str) -> dict[str, Replacements]:
    """The files that a patch in the form of Codex's `apply_patch` names, with what it does to each."""
    files: dict[str, Replacements] = {}
    parts = _FILE_HEADER.split(patch)[1:]
    for verb, file, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        files[file.strip()] = None
        if verb == "Update File" and body:
            hunks = re.split(r"(?m)^@@.*\n", body.partition("\n*** End")[0])
            files[file.strip()] = tuple(_replacement_in(hunk) for hunk in hunks if hunk.strip())
    return files


def _replacement_in(hunk: str) -> Replacement:
    lines = hunk.removesuffix("\n").split("\n")
    old = "".join(f"{line[1:]}\n" for line in lines if not line.startswith("+"))
    new = "".join(f"{line[1:]}\n" for line in lines if not line.startswith("-"))
    return Replacement(old, new)


def replayed(calls: Iterable[Replacements], *, before: str, now: str) -> str | None:
    """The text `before` after these calls alone. None if that cannot be told, or if `now` does not have their work."""
    text = before
    for replacements in calls:
        if replacements is None:
            return None
        for old, new, is_everywhere in replacements:
            if not old or old not in text or (text.count(old) > 1 and not is_everywhere):
                return None
            text = text.replace(old, new)
    added = set(text.splitlines()).difference(before.splitlines())
    removed = set(before.splitlines()).difference(text.splitlines())
    lines_now = set(now.splitlines())
    if not added <= lines_now or removed & lines_now:
        return None
    return text
