"""Judges an answer: against its schema, and by the caller's check."""

import asyncio
import inspect
import json
import math
import re
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

from tierdown.errors import Refused
from tierdown.tools.toolbox import Toolbox
from tierdown.types import Json

_EVIDENCE_CHARACTERS = 3000
_CANNOT_EXECUTE = (126, 127)  # the shell's own statuses


class CheckCannotRun(Exception):
    """The check is at fault and not the child, so a better model would not help."""


def validator(schema: Json, source: str = "The schema") -> Any:
    import jsonschema
    import referencing

    kind: Any = jsonschema.Draft202012Validator
    if isinstance(schema.get("$schema"), str):
        kind = jsonschema.validators.validator_for(schema, kind)
    try:
        kind.check_schema(schema)
    except RecursionError:
        raise Refused("bad_schema", f"{source} nests too deeply.") from None
    except jsonschema.SchemaError as error:
        raise Refused(
            "bad_schema", f"{source} is not a valid JSON Schema at {error.json_path}: {error.message}"
        ) from None
    return kind(schema, registry=referencing.Registry())  # an empty registry, so that no $ref is ever fetched


def require_usable(schema: Json, source: str = "The schema") -> None:
    """Refuses a schema that no answer could be judged by, before one is paid for."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import specification_with

    meta = validator(schema, source).META_SCHEMA
    root = specification_with(meta["$schema"]).create_resource(schema)
    pending = [(Registry().resolver_with_root(root), root)]
    while pending:
        resolver, part = pending.pop()
        ref = part.contents.get("$ref") if isinstance(part.contents, dict) else None
        if isinstance(ref, str) and "//json-schema.org/" not in ref:  # the validator has those built in
            try:
                resolver.lookup(ref)
            except (Unresolvable, ValueError):
                message = f"{source} refers to {ref}, which is not in it. Put that schema under $defs."
                raise Refused("bad_schema", message) from None
        pending += ((resolver.in_subresource(each), each) for each in part.subresources())


def structured(answer: str, schema: Json, parse: Callable[[str], object] | None) -> Any:
    """The JSON value in `answer`. Raises ValueError with what the child should fix."""
    from referencing.exceptions import Unresolvable

    # No line of JSON starts with a fence, so three parts are one block and the words around it.
    parts = re.split(r"(?m)^ {0,3}```.*", answer)
    text = parts[1] if len(parts) == 3 else answer
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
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


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number[:40]} is not a number that JSON can hold.")
    return value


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
    """Only True or a match passes: an exit status of 1 and a list of errors are true values too."""
    try:
        verdict = await asyncio.to_thread(check, answer)
        if inspect.isawaitable(verdict):
            verdict = await verdict
    except AssertionError as error:
        return evidence(str(error)) or "An assertion in the check failed."
    except (Exception, SystemExit) as error:  # a SystemExit would end the loop, and every sibling with it
        raise CheckCannotRun(f"The check raised {type(error).__name__}: {error}") from error
    if verdict is True or isinstance(verdict, re.Match):
        return None
    if verdict is False or verdict is None or isinstance(verdict, str):
        return evidence(verdict or "") or f"The check returned {verdict!r}."
    raise CheckCannotRun(
        f"The check returned a value of type {type(verdict).__name__}, which could mean either. "
        "Return True, False, or a string that says what is wrong."
    )


def evidence(output: str) -> str:
    """The start and, where test runners put their verdict, the end."""
    output = output.strip()
    if len(output) <= _EVIDENCE_CHARACTERS:
        return output
    head = _EVIDENCE_CHARACTERS // 4
    return f"{output[:head]}\n[...]\n{output[head - _EVIDENCE_CHARACTERS :]}"
