"""What the hooks decided, and where they failed. These are not runs: tierdown never sees their tokens.

One JSON object a line, with no text of any task. When the file is full it replaces the one before it, so the log holds
between one and two files' worth.
"""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from tierdown.config.places import Places

MAX_BYTES = 4 * 1024 * 1024  # of each of the two files
_MAX_TEXT = 2000

Outcome = Literal[
    "rewritten",  # the hook set the child's model, its effort or both
    "unchanged",  # it had nothing to set, and `note` says why
    "fault",  # it failed and changed nothing, and `note` says why
]


class Entry(NamedTuple):
    """Models are `provider/modelId`. `model` and `thinking` are the child's, whoever chose them."""

    host: str
    outcome: Outcome
    note: str
    agent: str | None = None
    parent: str | None = None
    parent_thinking: str | None = None
    model: str | None = None
    model_reason: str | None = None
    thinking: str | None = None
    thinking_reason: str | None = None
    workspace: str | None = None
    time: float = 0.0  # seconds since the epoch; `append` sets it


def path(places: Places) -> Path:
    return places.state / "hooks.jsonl"


def append(places: Places, entry: Entry) -> None:
    fields = entry._replace(time=entry.time or round(time.time(), 3))._asdict()
    line = json.dumps({name: value[:_MAX_TEXT] if isinstance(value, str) else value for name, value in fields.items()})
    current = path(places)
    current.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(current, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600)
    try:
        size = os.fstat(descriptor).st_size
        torn = size > 0 and os.pread(descriptor, 1, size - 1) != b"\n"
        # One write in append mode: lines from hooks that run at once do not mix.
        os.write(descriptor, b"\n" * torn + line.encode() + b"\n")
        if size + len(line) >= MAX_BYTES:
            _rotate(descriptor, current)
    finally:
        os.close(descriptor)


def _rotate(descriptor: int, current: Path) -> None:
    """A hook never waits for another. One that comes late must not move the new file over the full one."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), current.stat()):
            current.replace(_previous(current))
    except (BlockingIOError, FileNotFoundError):
        pass


def _previous(current: Path) -> Path:
    return current.with_suffix(".1.jsonl")


def read(places: Places, since: float | None = None) -> Iterator[Entry]:
    """The entries from `since` (seconds since the epoch) on, oldest first. A damaged line is passed over."""
    for file in (_previous(path(places)), path(places)):
        if file.is_file():
            with file.open("rb") as lines:
                yield from (entry for line in lines if (entry := _parse(line)) and entry.time >= (since or 0))


def _parse(line: bytes) -> Entry | None:
    try:
        fields = json.loads(line)
        entry = Entry(**{name: fields[name] for name in Entry._fields if name in fields})
    except (ValueError, TypeError, RecursionError):
        return None
    texts_fit = all(isinstance(value, str) for value in entry[:3]) and all(
        isinstance(value, str | None) for value in entry[3:-1]
    )
    return entry if texts_fit and isinstance(entry.time, int | float) else None
