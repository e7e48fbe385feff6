"""Bound what a tool gives back. Text is always redacted before it is cut, so that half a key cannot show."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

MAX_LINES = 2000
END = 2**62  # a line number past the end of any file
MAX_BYTES = 50 * 1024
# Longer than any key. Text taken from a stream carries this much extra at a cut end, dropped after redaction.
MARGIN = 16 * 1024
NO_OUTPUT = "[No output.]"

Redact = Callable[[str], str]


class ToolError(Exception):
    """A call cannot be served. The message tells the model what to do instead."""


class OutOfTime(ToolError):
    pass


class Deadline:
    """Lets work in a thread notice that it is late or no longer wanted."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._ends = time.monotonic() + seconds
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def check(self) -> None:
        if self._cancelled.is_set():
            raise OutOfTime("The call was cancelled.")
        if time.monotonic() > self._ends:
            raise OutOfTime(f"Stopped after {self._seconds:g} seconds. Ask for less, such as a narrower path.")


def redacted(data: bytes, redact: Redact) -> bytes:
    return redact(data.decode(errors="replace")).encode()


def start_of(data: bytes, size: int) -> str:
    return data[:size].decode(errors="ignore")


def with_note(text: str, note: str) -> str:
    return f"{text}\n\n[{note}]" if text else f"[{note}]"


class Page(NamedTuple):
    text: str
    lines: range  # those that it shows whole; up to `END` if none follow


def page(chunks: Iterable[bytes], redact: Redact, offset: int = 1, *, limit: int = MAX_LINES) -> Page:
    """Lines from `offset` on, with a note if more follow. Reads no further into `chunks` than it must."""
    offset = max(offset, 1)
    limit = min(limit or MAX_LINES, MAX_LINES)
    to_skip = offset - 1
    window = b""
    ended = True
    open_line = False
    for chunk in chunks:
        if to_skip:
            skipped = min(to_skip, chunk.count(b"\n"))
            to_skip -= skipped
            open_line = not chunk.endswith(b"\n") if chunk else open_line
            chunk = b"" if to_skip else chunk.split(b"\n", skipped)[-1]
        window += chunk[: MAX_BYTES + MARGIN + 1 - len(window)]
        if len(window) > MAX_BYTES + MARGIN:
            ended = False
            break
    if not window and offset > 1:
        raise ToolError(f"offset {offset} is past the end. The last line is {offset - 1 - to_skip + open_line}.")

    data = redacted(window, redact)
    data = data if ended else data[:-MARGIN]
    whole = ended and len(data) <= MAX_BYTES
    *lines, rest = start_of(data, MAX_BYTES).split("\n", limit)
    if whole and (len(lines) < limit or not rest):
        return Page("\n".join([*lines, rest]), range(offset, END))
    if not lines:
        note = f"Line {offset} is cut. grep shows any part of it. Go on with offset={offset + 1}."
        return Page(with_note(rest, note), range(0))
    after = offset + len(lines)
    note = f"Lines {offset}-{after - 1}. More follow: go on with offset={after}."
    return Page(with_note("\n".join(lines), note), range(offset, after))


class Listing:
    """Lines of a result, collected until it is full."""

    def __init__(self, redact: Redact) -> None:
        self.lines: list[str] = []
        self._redact = redact
        self._room = MAX_BYTES

    def add(self, line: str) -> bool:
        """Add a line. Returns False, now and from now on, if it does not fit."""
        line = self._redact(line)
        self._room -= len(line.encode(errors="replace")) + 1
        if self._room >= 0:
            self.lines.append(line)
        return self._room >= 0

    def text(self, *notes: str) -> str:
        text = "\n".join(self.lines)
        return with_note(text, " ".join(notes)) if notes else text
