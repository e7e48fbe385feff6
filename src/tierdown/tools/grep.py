"""Search file contents, in bounded time and memory whatever the pattern and the files."""

import math
import os
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

import regex

from tierdown.tools.files import is_binary
from tierdown.tools.output import MARGIN, Deadline, Listing, OutOfTime, Redact, ToolError
from tierdown.tools.paths import Workspace, open_regular, printable
from tierdown.tools.walk import MAX_PATTERN, selector, walk

MATCH_SECONDS = 2.0
_BLOCK = 256 * 1024
_LONGEST_LINE = 4 * 1024 * 1024
_SHOWN_WIDTH = 400
_MAX_CONTEXT = 200
_MAX_REPEATS = 100_000
_MOST_SKIPPED = 10
_SIMPLER = "Avoid .* and nested repeats such as (a+)+, or set literal."
_COUNT = re.compile(r"([)}]?)\s*\{(\d+)")
_RECURSION = re.compile(r"(?<!\\)\(\?([R&]|P[>&]|[+-]?\d)")
# With one of these, a pattern can fail or crawl on a block of lines and yet match one line of it.
_NEEDS_SINGLE_LINES = re.compile(r"\\[AZz]|\\s\\S|\\S\\s|\(\?(<?!|>|[\w-]*[sm][\w-]*[:)])|[*+?}]\+")
_NEGATED_SET = re.compile(r"(?<!\\)\[\^(?![]:-])")


class _Full(Exception):
    """The result can take no more. The message says how to see the rest."""


def grep(
    workspace: Workspace,
    redact: Redact,
    deadline: Deadline,
    *,
    pattern: str,
    path: str = "",
    glob: str = "",
    ignoreCase: bool = False,
    literal: bool = False,
    context: int = 0,
    limit: int = 0,
) -> str:
    if len(pattern) > MAX_PATTERN:
        raise ToolError(f"The pattern is over {MAX_PATTERN} characters. Shorten it.")
    if "\n" in pattern:
        raise ToolError("grep matches within one line. Search for one line, and use context to see the others.")
    start = workspace.resolve(path)
    compiled = _compile(pattern, literal, ignoreCase)
    search = _Search(compiled, redact, deadline, context=min(context, _MAX_CONTEXT), limit=limit or 100)
    nothing = "No matches."
    try:
        if os.path.isdir(start):
            wanted = selector(glob or "*")
            nothing = "No file was searched: none matches `glob`, which starts at `path`." if glob else nothing
            for entry, below in walk(workspace, start, deadline):
                if entry.is_file(follow_symlinks=False) and wanted(below):
                    nothing = "No matches."
                    try:
                        search.scan(entry.path, workspace.name(entry.path))
                    except (PermissionError, FileNotFoundError):
                        search.note("Some files could not be read.")
                    except (TimeoutError, MemoryError):
                        search.skip(workspace.name(entry.path))
        elif not search.scan(start, workspace.name(start)):
            raise ToolError(f"{path} is binary or UTF-16, and grep searches UTF-8 text. Name another file.")
    except (_Full, OutOfTime) as stop:
        search.note(str(stop))
    except (TimeoutError, MemoryError):
        if not search.listing.lines:
            raise ToolError(f"The pattern is too slow on this file. {_SIMPLER}") from None
        search.note(f"The pattern is too slow on the rest of this file. {_SIMPLER}")
    return search.listing.text(*search.notes) or f"[{nothing} Binary, git-ignored and denied files are skipped.]"


def _compile(pattern: str, literal: bool, ignore_case: bool) -> regex.Pattern[str]:
    if literal:
        pattern = regex.escape(pattern)
    else:
        # The time limit covers matching only, and these two fill the memory before it applies.
        counts = [(bool(nested), max(int(count), 1)) for nested, count in _COUNT.findall(pattern)]
        unrolled = math.prod(n for nested, n in counts if nested) * (1 + sum(n for nested, n in counts if not nested))
        if unrolled > _MAX_REPEATS or _RECURSION.search(pattern):
            raise ToolError("The pattern is recursive or its {n} counts are too large. Use + or * instead.")
    try:
        return regex.compile(pattern, regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0))
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise ToolError(f"Not a regular expression: {error}. Escape special characters, or set literal.") from None


class _Search:
    def __init__(self, pattern: regex.Pattern[str], redact: Redact, deadline: Deadline, *, context: int, limit: int):
        self.listing = Listing(redact)
        self.notes: list[str] = []
        self._pattern = pattern
        # Finds, far faster, whether a block of lines is worth splitting. `[^x]` is kept from running over line ends.
        self._sieve = (
            None
            if _NEEDS_SINGLE_LINES.search(pattern.pattern)
            else regex.compile(_NEGATED_SET.sub(r"[^\\n", pattern.pattern), pattern.flags)
        )
        self._redact = redact
        self._deadline = deadline
        self._context = context
        self._limit = limit
        self._matches = self._skipped = 0

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def skip(self, name: str) -> None:
        self._skipped += 1
        self.note(f"The pattern is too slow on {printable(name)}, so the rest of that file was skipped.")
        if self._skipped == _MOST_SKIPPED:
            raise _Full(f"The search stopped there. {_SIMPLER} Or narrow the path or glob.")

    def scan(self, real: str, name: str) -> bool:
        """Add one file's matches. False if it is binary."""
        with open_regular(real) as file:
            first = file.read(_BLOCK)
            if is_binary(first):
                return False
            before: deque[str] = deque(maxlen=self._context)
            number = after = 0
            for block in self._blocks(file, first.removeprefix(BOM_UTF8)):
                if self._sieve and not after and not self._search(self._sieve, block):
                    number += block.count("\n") + 1
                    before.extend(block.rsplit("\n", self._context)[-self._context :])
                    continue
                for line in block.split("\n"):
                    number += 1
                    match = self._search(self._pattern, line)
                    if match and self._matches < self._limit:
                        self._matches += 1
                        for earlier, text in enumerate(before, number - len(before)):
                            self._show(f"{name}-{earlier}-", text)
                        before.clear()
                        self._show(f"{name}:{number}:", line, match.start())
                        after = self._context
                    elif match:
                        raise _Full(f"There are more than {self._limit} matches. Raise limit, or narrow the search.")
                    elif after:
                        after -= 1
                        self._show(f"{name}-{number}-", line)
                    else:
                        before.append(line)
        return True

    def _search(self, pattern: regex.Pattern[str], text: str) -> regex.Match[str] | None:
        self._deadline.check()
        return pattern.search(text, timeout=MATCH_SECONDS, concurrent=True)

    def _blocks(self, file: BinaryIO, data: bytes) -> Iterator[str]:
        """Runs of whole lines, without the last line end."""
        while data:
            rest = b"" if data.endswith(b"\n") else file.readline(_LONGEST_LINE)
            text = (data + rest).decode(errors="replace").replace("\r\n", "\n")
            if len(rest) == _LONGEST_LINE and not rest.endswith(b"\n"):
                self.note(f"Only the first {_LONGEST_LINE >> 20} MB of a longer line were searched.")
                yield self._redact(text)[:-MARGIN]
                while rest and not rest.endswith(b"\n"):
                    self._deadline.check()
                    rest = file.readline(_BLOCK)
            else:
                yield text.removesuffix("\n")
            data = file.read(_BLOCK)

    def _show(self, place: str, line: str, column: int = 0) -> None:
        if len(line) > _SHOWN_WIDTH:
            start = max(len(self._redact(line[:column])) - _SHOWN_WIDTH // 4, 0)
            line = self._redact(line)
            end = start + _SHOWN_WIDTH
            line = ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
            self.note("Long lines are cut at …; read shows more of them.")
        if not self.listing.add(f"{printable(place)} {line}"):
            raise _Full("There are more matches than fit in one result. Narrow the pattern, path, glob or context.")
