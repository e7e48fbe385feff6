"""A caller's Python functions as a child's tools."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, NamedTuple, cast

from tierdown.decide.grants import BUILT_IN_TOOLS, READ_ONLY_TOOLS
from tierdown.errors import Refused
from tierdown.tools.output import MAX_BYTES
from tierdown.types import ToolResult, ToolSpec


class Function(NamedTuple):
    spec: ToolSpec
    call: Callable[[Mapping[str, Any]], Awaitable[ToolResult]]


def as_tools(functions: Iterable[Callable[..., Any]]) -> dict[str, Function]:
    tools: dict[str, Function] = {}
    for function in functions:
        name = getattr(function, "__name__", "")
        if not callable(function) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
            raise Refused("bad_tool", f"{function!r} cannot be a tool. Pass a function that has a name.")
        if name in tools or name in BUILT_IN_TOOLS | READ_ONLY_TOOLS:
            raise Refused("bad_tool", f"There is a tool called {name} already. Rename the function.")
        tools[name] = _as_tool(name, function)
    return tools


def _as_tool(name: str, function: Callable[..., Any]) -> Function:
    from pydantic import PydanticUserError, validate_call
    from pydantic.json_schema import GenerateJsonSchema
    from pydantic.type_adapter import TypeAdapter
    from pydantic_core import to_json

    class ByKeyword(GenerateJsonSchema):
        def arguments_schema(self, schema: Any) -> Any:
            return self.kw_arguments_schema(schema["arguments_schema"], schema.get("var_kwargs_schema"))

    try:
        validated = validate_call(function)
        parameters = TypeAdapter(cast(Any, function)).json_schema(schema_generator=ByKeyword)
    except (PydanticUserError, NameError) as error:
        reason = str(error).partition("\n")[0]
        raise Refused("bad_tool", f"The parameters of {name} must be types that JSON can hold: {reason}") from None

    async def call(arguments: Mapping[str, Any]) -> ToolResult:
        try:
            value = await asyncio.to_thread(validated, **arguments)
            if inspect.isawaitable(value):
                value = await value
            text = value if isinstance(value, str) else to_json(value, fallback=str).decode()
        except (Exception, SystemExit) as error:  # argparse exits at a bad argument, and would take every sibling along
            return ToolResult(f"{type(error).__name__}: {error}"[:MAX_BYTES], is_error=True)
        more = (
            f"\n[Cut after {MAX_BYTES:,} of {len(text):,} characters. Ask for less.]" if len(text) > MAX_BYTES else ""
        )
        return ToolResult(text[:MAX_BYTES] + more)

    return Function(ToolSpec(name, inspect.getdoc(function) or name, parameters), call)
