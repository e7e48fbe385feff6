"""JSON Lines files of tasks, as `batch` and `eval` take them."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any

from tierdown.config.files import MEGABYTE, read_text
from tierdown.errors import Refused, did_you_mean

MAX_BYTES = 64 * MEGABYTE
MAX_LINES = 100_000

_TEXT = ((str,), "a string")
_NUMBER = ((int, float), "a number")
# field -> (the JSON types that it takes, and those in words)
Fields = Mapping[str, tuple[tuple[type, ...], str]]
BATCH_FIELDS: Fields = {
    **dict.fromkeys(("task", "agent", "model", "thinking", "parent", "parent_thinking", "base_url"), _TEXT),
    **dict.fromkeys(("verify", "conversation", "strategy", "workspace", "setup"), _TEXT),
    **dict.fromkeys(("isolate", "hold", "keep_failed", "sandbox", "baseline", "review"), ((bool,), "true or false")),
    "protect": ((str, list), "a glob or a list of globs"),
    "id": ((str, int), "a name"),
    "needs": ((str, int, list), "a list of ids"),
    "tags": ((dict,), "an object of strings"),
    **dict.fromkeys(("max_time", "max_cost"), _NUMBER),
    "max_turns": ((int,), "a whole number"),
    "attach": ((str, list), "a path or a list of paths"),
    "schema": ((str, dict), "a path or a JSON Schema"),
}


@contextmanager
def on_line(source: str, number: int) -> Iterator[None]:
    """Makes a refusal name the line."""
    try:
        yield
    except Refused as error:
        raise Refused(error.code, f"{source}, line {number}: {error.message}") from None


def read_tasks(path: str, fields: Fields = BATCH_FIELDS) -> dict[int, dict[str, Any]]:
    return parse_tasks(read_text(path, MAX_BYTES), path, fields)


def parse_tasks(text: str, source: str, fields: Fields = BATCH_FIELDS) -> dict[int, dict[str, Any]]:
    """Each line's fields by line number, leaving out blank lines and null fields."""
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    if len(text) > MAX_BYTES or len(lines) > MAX_LINES:
        raise Refused("too_large", f"{source} is over the limit of {MAX_LINES:,} tasks or 64 MB. Split it.")
    if not lines:
        raise Refused("bad_line", f'{source} has no tasks. Write one a line: {{"task": "..."}}')
    tasks = {}
    for number, line in lines.items():
        with on_line(source, number):
            tasks[number] = _fields_of(line, fields)
    return tasks


def steps_of(tasks: Mapping[int, Mapping[str, Any]], source: str) -> tuple[dict[int, str], dict[int, list[int]]]:
    """By line: the id of each that has one, and the lines that each needs. Refuses unknown ids and cycles."""
    lines: dict[str, int] = {}
    needs: dict[int, list[int]] = {}
    for number, fields in tasks.items():
        with on_line(source, number):
            if len(name := str(fields.get("id", "")).strip()) > 100 or not name.isprintable():
                raise Refused("bad_line", "an id is one line of up to 100 characters.")
            if name and lines.setdefault(name, number) != number:
                raise Refused("bad_line", f"line {lines[name]} has the id {name!r} too. Give each its own.")
    for number, fields in tasks.items():
        given = fields.get("needs", [])
        names = dict.fromkeys(
            str(each).strip() for each in (given if isinstance(given, list) else [given]) if each != ""
        )
        with on_line(source, number):
            for name in names.keys() - lines.keys():
                raise Refused("bad_line", f"no line has the id {name[:100]!r}.{did_you_mean(name, lines)}")
        needs[number] = [lines[name] for name in names]
    ids = {number: name for name, number in lines.items()}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        with on_line(source, cycle[0]):
            circle = " needs ".join(ids[number] for number in cycle[:20])
            raise Refused("bad_line", f"the steps form a cycle: {circle}. Remove one of these needs.") from None
    return ids, needs


def _fields_of(line: str, fields: Fields) -> dict[str, Any]:
    form = 'Write one JSON object a line, such as {"task": "...", "agent": "explore"}.'
    if re.fullmatch(r"\[\s*({.*)?", line.strip()):
        raise Refused("bad_line", f"this starts a JSON array. {form} `jq -c '.[]' FILE` converts it.")
    try:
        written = json.loads(line)
    except json.JSONDecodeError as error:
        raise Refused("bad_line", f"this is not JSON ({error.msg}, column {error.colno}). {form}") from None
    except (RecursionError, ValueError):
        raise Refused("bad_line", f"this nests too deeply or holds too long a number. {form}") from None
    if not isinstance(written, dict):
        raise Refused("bad_line", f"this is not an object. {form}")
    found = {}
    for key, value in written.items():
        name = key.strip().lower().replace("-", "_")
        if name not in fields or name in found:
            hint = " It is there twice." if name in found else did_you_mean(name, fields)
            raise Refused("bad_line", f"{key[:80]!r} is not a field.{hint} The fields are {', '.join(fields)}.")
        types, in_words = fields[name]
        if value is None:
            continue
        if name == "needs" and isinstance(value, list):
            value = [str(each) if type(each) is int else each for each in value]
        if type(value) is float and value.is_integer() and types == (int,):  # as a data frame writes one
            value = int(value)
        if type(value) not in types or (isinstance(value, list) and not all(isinstance(each, str) for each in value)):
            raise Refused("bad_line", f"{name} must be {in_words}, not {json.dumps(value)[:80]}.")
        found[name] = value
    if "task" not in found:
        raise Refused("bad_line", f"there is no task. {form}")
    return found
