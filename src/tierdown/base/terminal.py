"""Printing text that came from a user, a model or a project, so that it stays text."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

# Control characters but tab and line feed, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
# A command that the reader may copy: in backticks, or after a colon at the end of a line.
_COMMAND = "`[^`]*`|(?<=: )tierdown .*"


def plain(text: str) -> str:
    """`text` with everything that a terminal would obey written out as an escape."""
    if text.replace("\n", "").isprintable():
        return text
    return re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def printable(name: str) -> str:
    """A file name that can be stored and sent even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def one_line(text: str, width: int) -> str:
    """`text` made plain and cut to a single line of at most `width` characters."""
    return cut(plain(" ".join(text[: width * 8].split())), width)


def cut(line: str, width: int) -> str:
    """`line`, with a mark in place of whatever does not fit."""
    return line if len(line) <= width else line[: width - 1] + "…"


def counted(number: int, noun: str, plural: str = "") -> str:
    """`number` with its noun, as in `1 run` or `1,200 runs`. Give the `plural` where it is not the noun and an s."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def listed(paths: Iterable[str], most: int = 10) -> str:
    """The first few of `paths` in order, for a sentence."""
    names = sorted(paths)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(one_line(name, 200) for name in names[:most]) + more


def terminal_width(stream: TextIO) -> int | None:
    """The columns of the terminal that `stream` writes to. None for a pipe or a file."""
    try:
        return os.get_terminal_size(stream.fileno()).columns or None
    except (OSError, ValueError, AttributeError):  # the last is for a process that was started without the stream
        return None


def wrapped(line: str, width: int | None, indent: str = "  ") -> str:
    """A plain line, broken between words but never inside a command. `indent` begins each further line."""
    if width is None or len(line) <= width:
        return line
    import textwrap  # here, since a hook never needs it

    glued = re.sub(_COMMAND, lambda command: command[0].replace(" ", "\0"), line)
    filled = textwrap.fill(glued, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return filled.replace("\0", " ")


def _print_sentences(text: str, stream: TextIO) -> None:
    """A line with two spaces in a row is a table's, or quotes a command or its output, so it stays as it is."""
    width = terminal_width(stream)
    lines = [line if "  " in line else wrapped(line, width) for line in plain(text).split("\n")]
    print("\n".join(lines), file=stream, flush=True)


def print_prose(text: str) -> None:
    """Print a result that is in tierdown's own sentences. On a terminal, they break between words."""
    _print_sentences(text, sys.stdout)


def print_result(text: str) -> None:
    """Print a result."""
    print(plain(text), flush=True)


def print_note(text: str) -> None:
    """Print a note or a warning, apart from the result."""
    _print_sentences(text, sys.stderr)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_note(f"warning: {warning}")


def print_json(value: object) -> None:
    """Print one line of JSON."""
    print(json.dumps(value), flush=True)


def columns(rows: Sequence[Sequence[str]], indent: str = "", widest: int = sys.maxsize) -> str:
    """Rows of single-line cells, lined up. A cell longer than `widest` pushes only its own row out of line."""
    widths = [min(max(map(len, column)), widest) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def fitted(rows: Sequence[Sequence[str]], lesser: Sequence[str]) -> str:
    """A table for standard output. While it is too wide for a terminal, the next of the `lesser` columns goes."""
    width = terminal_width(sys.stdout)
    for name in lesser:
        if width is None or max(map(len, columns(rows).split("\n"))) <= width:
            break
        kept = [position for position, heading in enumerate(rows[0]) if heading != name]
        rows = [[row[position] for position in kept] for row in rows]
    return columns(rows)


def short_path(path: str) -> str:
    """`path` from the current folder if it is below that, and else from `~`."""
    here = os.path.join(os.getcwd(), "")
    home = os.path.expanduser("~/")
    if path.startswith(here):
        return path.removeprefix(here)
    return f"~/{path.removeprefix(home)}" if path.startswith(home) else path
