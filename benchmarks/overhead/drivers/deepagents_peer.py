"""deepagents, through its `task` tool."""

import asyncio

from deepagents import create_deep_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import ChatOpenAI

from benchmarks.overhead import work
from benchmarks.overhead.drivers.common import BASE_URL, STOPWATCH, drive, read

replies: list[AIMessage] = []


class Parent(BaseChatModel):
    """It only launches."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=replies.pop(0))])


class Timed(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        if request.tool_call["name"] != "task":
            return await handler(request)
        return await STOPWATCH.time(lambda: handler(request))


model = ChatOpenAI(model=work.CHILD_ID, base_url=BASE_URL, api_key=work.API_KEY, streaming=True, stream_usage=True)
reader = {
    "name": work.AGENT,
    "description": work.DESCRIPTION,
    "system_prompt": work.INSTRUCTIONS,
    "tools": [read],
    "model": model,
}
parent = create_deep_agent(Parent(), subagents=[reader], middleware=[Timed()])


async def delegate(tasks: list[str]) -> None:
    calls = [
        {"name": "task", "id": f"call_{index}", "args": {"subagent_type": work.AGENT, "description": task}}
        for index, task in enumerate(tasks)
    ]
    replies[:] = AIMessage("", tool_calls=calls), AIMessage("Noted.")
    await parent.ainvoke({"messages": [("user", "Go.")]})


asyncio.run(drive(delegate))
