"""One task for each item: a file that a glob matches, or a line of input.

The user writes a bare `{}` where the item goes, and `{{}}` for the two braces themselves. An item stays text: a
command gets it as one quoted word, and a glob gets it escaped. Quoting is safe only where the shell reads a plain word,
so a `{}` anywhere else in a command is refused.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tierdown.base.path_rules import escaped
from tierdown.base.terminal import one_line
from tierdown.base.types import Json
from tierdown.config.launch import kinds
from tierdown.config.launch.options import OPTIONS
from tierdown.config.task_files import MAX_ID, MAX_LINES
from tierdown.errors import Refused
from tierdown.tools.files.paths import Workspace
from tierdown.tools.files.walk import selector, walk
from tierdown.tools.output import Deadline, ToolError

_PLACE = re.compile(r"\{\{\}\}|\{\}")
_COMMANDS = ("verify", "setup")
_WALK_SECONDS = 120
# The start of a command, if the shell reads a plain word after it. Its pieces are an escaped character, a quotation
# with no command inside, and any other character that opens no other way of quoting.
_PLAIN_START = re.compile(r"""(?s)(?:\\.|'[^']*'|"(?:\\.|(?!\$[({\[])[^"\\`])*"|(?!<<|\(\(|\[\[|\$['{\[])[^'"\\`])*""")


def files(globs: Sequence[str], folder: Path) -> list[str]:
    """The files under `folder` that the globs match, but for ignored ones. A file's own path is no glob."""
    found: list[str] = []
    for glob in globs:
        matches = _matches(glob, folder)
        if not matches:
            advice = "Quote a glob such as 'src/**/*.ts'. Ignored files are left out."
            raise Refused("no_tasks", f"--each {glob[:200]!r} matches no file in {folder}. {advice}")
        found += matches
    # With `./` before it, no program takes the name for a flag.
    return [f"./{path}" if path.startswith("-") else path for path in found]


def _matches(glob: str, folder: Path) -> list[str]:
    if os.path.isfile(folder / glob):
        return [os.path.relpath(folder / glob, folder)]
    workspace = Workspace(folder)
    try:
        is_wanted = selector(glob.removeprefix(workspace.root))
        paths = (path for _, path in walk(workspace, workspace.root, Deadline(_WALK_SECONDS)))
        return [path for path in paths if not path.endswith("/") and is_wanted(path)]
    except ToolError as error:
        raise Refused("usage", f"--each {glob[:200]!r}: {error}") from None


def lines(text: str) -> list[str]:
    """The lines of `text` that hold anything, without the space around them."""
    found = [line.strip() for line in re.split(r"[\r\n\0]", text) if line.strip()]
    if not found:
        raise Refused("no_tasks", "Standard input has no items. Give one a line.")
    return found


def tasks_for(items: Iterable[str]) -> dict[int, Json]:
    """A plan's lines. An item that is given twice is done once."""
    distinct = list(dict.fromkeys(items))
    if len(distinct) > MAX_LINES:
        raise Refused("too_large", f"--each gives {len(distinct):,} items, over the limit of {MAX_LINES:,}. Narrow it.")
    return {line: {"id": _id_of(item), "item": item} for line, item in enumerate(distinct, 1)}


def _id_of(item: str) -> str:
    if len(item) <= MAX_ID and item.isprintable() and item == item.strip():
        return item
    digest = hashlib.sha256(item.encode(errors="surrogateescape")).hexdigest()[:8]
    start = "".join(filter(str.isprintable, one_line(item, MAX_ID - 9)))
    return f"{start} {digest}"


def require_usable(template: str, flags: Mapping[str, Any]) -> None:
    """Refuses a task that would be the same for every item, and a command in which an item could run as code."""
    if "{}" not in _PLACE.findall(template):
        raise Refused("usage", '--task has no {} for the item. Write one, as in --task "Migrate {}".')
    for name in _COMMANDS:
        command = flags.get(name, "")
        for place in _PLACE.finditer(command):
            if place[0] == "{}" and not _ends_at_a_plain_word(command[: place.start()]):
                raise Refused(
                    "usage",
                    f"In --{name}, {{}} is in or after quoting that an item could break out of. Write it bare, as in "
                    "'eslint {}', and tierdown quotes it. For two plain braces, write {{}}.",
                )


def _ends_at_a_plain_word(start: str) -> bool:
    has_comment = re.search(r"(^|[\s;&|()])#", start) is not None
    return _PLAIN_START.fullmatch(start) is not None and not has_comment and not start.endswith("$")


def filled(template: str, keywords: Json, item: str) -> tuple[str, Json]:
    """The task and the options for one item."""
    return _fill(template, item), {name: _filled_option(name, value, item) for name, value in keywords.items()}


def _filled_option(name: str, value: object, item: str) -> object:
    if name in _COMMANDS and isinstance(value, str):
        if item.startswith("-") and re.search(r"(?<!\s--)\s\{\}", value):
            advice = "Write `-- {}` in the command, or leave the item out."
            raise Refused("usage", f"--{name} would take the item {item[:100]!r} for a flag. {advice}")
        return _fill(value, shlex.quote(item))
    if not isinstance(value, list):
        return value
    as_text: Callable[[str], str] = str if OPTIONS[name].kind is kinds.PATHS else escaped
    return [_fill(each, as_text(item)) for each in value]


def _fill(text: str, word: str) -> str:
    return _PLACE.sub(lambda place: word if place[0] == "{}" else "{}", text)
