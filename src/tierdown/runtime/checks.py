"""Judges an answer: against its schema, and by the caller's check."""

import asyncio
import inspect
import json
import re
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

from tierdown.decide.catalogue import Json
from tierdown.errors import Refused
from tierdown.tools.toolbox import Toolbox

_EVIDENCE_CHARACTERS = 3000
_CANNOT_EXECUTE = (126, 127)  # the shell's own statuses


class CheckCannotRun(Exception):
    """The check is at fault and not the child, so a better model would not help."""


def validator(schema: Json, source: str = "The schema") -> Any:
    import jsonschema
    import referencing

    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise Refused(
            "bad_schema", f"{source} is not a valid JSON Schema at {error.json_path}: {error.message}"
        ) from None
    return kind(schema, registry=referencing.Registry())  # an empty registry, so that no $ref is ever fetched


def structured(answer: str, schema: Json, parse: Callable[[str], object] | None) -> Any:
    """The JSON value in `answer`. Raises ValueError with what the child should fix."""
    from referencing.exceptions import Unresolvable

    fenced = re.fullmatch(r"[^{\[`]*```\w*\n(.*)\n```[^`]*", answer.strip(), re.DOTALL)
    text = fenced[1] if fenced else answer
    try:
        value = json.loads(text, parse_constant=_not_json)
        problems = [f"{e.json_path}: {e.message[:300]}" for e in islice(validator(schema).iter_errors(value), 8)]
    except json.JSONDecodeError as error:
        raise ValueError(f"It is not JSON: {error}") from None
    except RecursionError:
        raise ValueError("It nests too deeply.") from None
    except Unresolvable as error:
        raise CheckCannotRun(f"The schema refers to {error.ref}, which is not in it.") from None
    if problems:
        raise ValueError("\n".join(problems))
    if parse:
        parse(text)
    return value


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON.")


async def run_command(command: str, answer: str, toolbox: Toolbox, state: Path) -> str | None:
    """None if the check passes, else its output."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", errors="replace", dir=state, prefix="answer-") as file:
        file.write(answer)
        file.flush()
        result = await toolbox.shell(command, {"TIERDOWN_ANSWER_FILE": file.name})
    if result.exit_code == 0:
        return None
    output = evidence(result.output)
    if result.timed_out:
        return f"{output}\n(stopped at the time limit, command_timeout)".strip()
    if result.exit_code is None or result.exit_code in _CANNOT_EXECUTE:
        raise CheckCannotRun(f"The check `{command}` could not start: {output}")
    return f"{output}\n(exit status {result.exit_code})".strip()


async def run_function(check: Callable[[str], object], answer: str) -> str | None:
    """A true value passes. A string, a false value or an AssertionError fails, so a forgotten return cannot pass."""
    try:
        verdict = await asyncio.to_thread(check, answer)
        if inspect.isawaitable(verdict):
            verdict = await verdict
    except AssertionError as error:
        return evidence(str(error)) or "An assertion in the check failed."
    except Exception as error:
        raise CheckCannotRun(f"The check raised {type(error).__name__}: {error}") from error
    if isinstance(verdict, str) and verdict:
        return evidence(verdict)
    return None if verdict else f"The check returned {verdict!r}."


def evidence(output: str) -> str:
    """The start and, where test runners put their verdict, the end."""
    output = output.strip()
    if len(output) <= _EVIDENCE_CHARACTERS:
        return output
    head = _EVIDENCE_CHARACTERS // 4
    return f"{output[:head]}\n[...]\n{output[head - _EVIDENCE_CHARACTERS :]}"
