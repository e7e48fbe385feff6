"""What the two pydantic-ai peers share: a parent that only launches, and a child that streams."""

from collections.abc import Callable

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.overhead import work
from benchmarks.overhead.drivers.common import BASE_URL, STOPWATCH, drive, read

MODEL = OpenAIChatModel(work.CHILD_ID, provider=OpenAIProvider(base_url=BASE_URL, api_key=work.API_KEY))
CHILD = Agent(MODEL, name=work.AGENT, description=work.DESCRIPTION, instructions=work.INSTRUCTIONS, tools=[read])


async def consume(_context, events) -> None:
    """A run streams only if something listens."""
    async for _ in events:
        pass


class _Timed(AbstractCapability):
    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        return await STOPWATCH.time(lambda: handler(args))


async def drive_parent(subagents: AbstractCapability, call: Callable[[str], ToolCallPart], deps: object = None) -> None:
    replies = []

    async def model(_messages, _info) -> ModelResponse:
        return replies.pop(0)

    parent = Agent(FunctionModel(model), capabilities=[_Timed(), subagents], deps_type=type(deps))

    async def delegate(tasks: list[str]) -> None:
        replies[:] = ModelResponse([call(task) for task in tasks]), ModelResponse([TextPart("Noted.")])
        await parent.run("Go.", deps=deps, usage_limits=UsageLimits(request_limit=None))

    await drive(delegate)
