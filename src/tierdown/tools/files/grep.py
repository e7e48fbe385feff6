"""Search file contents, in bounded time and memory whatever the pattern and the files."""

import math
import os
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import groupby
from typing import BinaryIO

import regex

from tierdown.base.parsing import within_depth
from tierdown.base.terminal import printable
from tierdown.tools.files import ripgrep
from tierdown.tools.files.contents import is_binary
from tierdown.tools.files.paths import Workspace, open_regular
from tierdown.tools.files.walk import MAX_PATTERN, selector, walk
from tierdown.tools.output import MARGIN, Deadline, Listing, OutOfTime, Redact, ToolError

MATCH_SECONDS = 2.0
_BLOCK = 256 * 1024
_LONGEST_LINE = 4 * 1024 * 1024
_SHOWN_WIDTH = 400
_MAX_CONTEXT = 200
_MAX_REPEATS = 100_000
_MOST_SKIPPED = 10
_BATCH_CHARACTERS = 100_000
_UNREADABLE = "Some files could not be read."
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
    search = _Search(
        compiled, redact, deadline, name=workspace.name, context=min(context, _MAX_CONTEXT), limit=limit or 100
    )
    wanted = selector(glob) if glob else None
    is_selected = False

    def files() -> Iterator[str]:
        nonlocal is_selected
        for entry, below in walk(workspace, start, deadline):
            if entry.is_file(follow_symlinks=False) and (not wanted or wanted(below)):
                is_selected = True
                yield below

    try:
        if os.path.isdir(start):
            for batch in _batches(start, files()):
                search.scan_all(start, batch)
        elif _is_binary(start):
            raise ToolError(f"{path} is binary or UTF-16, and grep searches UTF-8 text. Name another file.")
        else:
            for real, lines in search.worth_reading(os.path.dirname(start), [os.path.basename(start)]):
                search.scan(real, lines)
    except (_Full, OutOfTime) as stop:
        search.note(str(stop))
    except (TimeoutError, MemoryError):
        if not search.listing.lines:
            raise ToolError(f"The pattern is too slow on this file. {_SIMPLER}") from None
        search.note(f"The pattern is too slow on the rest of this file. {_SIMPLER}")
    is_missed = glob and not is_selected and os.path.isdir(start)
    nothing = "No file was searched: none matches `glob`, which starts at `path`." if is_missed else "No matches."
    return search.listing.text(*search.notes) or f"[{nothing} Binary, git-ignored and denied files are skipped.]"


def _batches(start: str, files: Iterator[str]) -> Iterator[list[str]]:
    """Lists of `files`, which are paths from `start`, that each fit a command line.

    ripgrep would read all of a large binary file. So files are tested here until their extension has held text.
    """
    batch: list[str] = []
    room = _BATCH_CHARACTERS
    text_extensions = set()
    for file in files:
        if (extension := file.rpartition(".")[2]) not in text_extensions:
            with suppress(OSError):  # the search will say so
                if _is_binary(os.path.join(start, file)):
                    continue
                text_extensions.add(extension)
        batch.append(file)
        if (room := room - len(file)) < 0:
            yield batch
            batch = []
            room = _BATCH_CHARACTERS
    yield batch


def _is_binary(real: str) -> bool:
    with open_regular(real) as file:
        return is_binary(file.read(8192))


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
        return within_depth(regex.compile, pattern, regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0))
    except (regex.error, ValueError, KeyError) as error:
        raise ToolError(f"Not a regular expression: {error}. Escape special characters, or set literal.") from None


class _Search:
    def __init__(
        self,
        pattern: regex.Pattern[str],
        redact: Redact,
        deadline: Deadline,
        *,
        name: Callable[[str], str],
        context: int,
        limit: int,
    ):
        self.listing = Listing(redact)
        self.notes: list[str] = []
        self._pattern = pattern
        # Finds, far faster, whether a block of lines is worth splitting. `[^x]` is kept from running over line ends.
        self._sieve = (
            None
            if _NEEDS_SINGLE_LINES.search(pattern.pattern)
            else regex.compile(_NEGATED_SET.sub(r"[^\\n", pattern.pattern), pattern.flags)
        )
        self._ripgrep = ripgrep.command(pattern, context)
        self._name = name
        self._redact = redact
        self._deadline = deadline
        self._context = context
        self._limit = limit
        self._matches = 0
        self._skipped = 0

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def scan_all(self, folder: str, files: list[str]) -> None:
        for real, lines in self.worth_reading(folder, files):
            try:
                self.scan(real, lines)
            except (PermissionError, FileNotFoundError):
                self.note(_UNREADABLE)
            except (TimeoutError, MemoryError):
                self._skipped += 1
                name = printable(self._name(real))
                self.note(f"The pattern is too slow on {name}, so the rest of that file was skipped.")
                if self._skipped == _MOST_SKIPPED:
                    raise _Full(f"The search stopped there. {_SIMPLER} Or narrow the path or glob.") from None

    def worth_reading(self, folder: str, files: list[str]) -> Iterator[tuple[str, Iterator[ripgrep.FoundLine] | None]]:
        """The files that may hold a match, each with the lines to try, or with None for all of them."""
        if self._ripgrep and files:
            try:
                lines = ripgrep.lines(
                    self._ripgrep, folder, files, deadline=self._deadline, unreadable=lambda: self.note(_UNREADABLE)
                )
                with closing(lines):
                    for path, of_file in groupby(lines, lambda line: line.path):
                        yield os.path.join(folder, path), of_file
                return
            except ripgrep.Unusable:
                self._ripgrep = None
        yield from ((os.path.join(folder, file), None) for file in files)

    def scan(self, real: str, lines: Iterator[ripgrep.FoundLine] | None) -> None:
        """Add one file's matches, unless it is binary."""
        with open_regular(real) as file:
            first = file.read(_BLOCK)
            if is_binary(first):
                return
            before: deque[str] = deque(maxlen=self._context)
            after = 0
            name = self._name(real)
            for number, block in self._lines(file, lines) if lines else self._blocks(file, first):
                if self._sieve and not lines and not after and not self._search(self._sieve, block):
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

    def _search(self, pattern: regex.Pattern[str], text: str) -> regex.Match[str] | None:
        self._deadline.check()
        return pattern.search(text, timeout=MATCH_SECONDS, concurrent=True)

    def _blocks(self, file: BinaryIO, data: bytes) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each after the number of lines before it."""
        number = 0
        data = data.removeprefix(BOM_UTF8)
        while data:
            block = self._to_line_end(file, data)
            yield number, block
            number += block.count("\n") + 1
            data = file.read(_BLOCK)

    def _lines(self, file: BinaryIO, lines: Iterator[ripgrep.FoundLine]) -> Iterator[tuple[int, str]]:
        """Like `_blocks`, for only these lines."""
        for line in lines:
            file.seek(line.offset)
            if data := file.readline(_BLOCK).removeprefix(b"" if line.offset else BOM_UTF8):
                yield line.number - 1, self._to_line_end(file, data)

    def _to_line_end(self, file: BinaryIO, data: bytes) -> str:
        """`data` and the rest of its last line, without that line's end."""
        rest = b"" if data.endswith(b"\n") else file.readline(_LONGEST_LINE)
        text = (data + rest).decode(errors="replace").replace("\r\n", "\n")
        if len(rest) < _LONGEST_LINE or rest.endswith(b"\n"):
            return text.removesuffix("\n")
        self.note(f"Only the first {_LONGEST_LINE >> 20} MB of a longer line were searched.")
        while rest and not rest.endswith(b"\n"):
            self._deadline.check()
            rest = file.readline(_BLOCK)
        return self._redact(text)[:-MARGIN]

    def _show(self, place: str, line: str, column: int = 0) -> None:
        if len(line) > _SHOWN_WIDTH:
            start = max(len(self._redact(line[:column])) - _SHOWN_WIDTH // 4, 0)
            line = self._redact(line)
            end = start + _SHOWN_WIDTH
            line = ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
            self.note("Long lines are cut at …; read shows more of them.")
        if not self.listing.add(f"{printable(place)} {line}"):
            raise _Full("There are more matches than fit in one result. Narrow the pattern, path, glob or context.")
