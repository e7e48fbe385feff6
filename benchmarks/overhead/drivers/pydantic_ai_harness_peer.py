"""pydantic-ai-harness, through its `delegate_task` tool."""

import asyncio

from pydantic_ai.messages import ToolCallPart
from pydantic_ai_harness.sub_agents import SubAgent, SubAgents

from benchmarks.overhead import work
from benchmarks.overhead.drivers.pydantic_parent import CHILD, consume, drive_parent

# With shared usage, all the children together would stop at pydantic-ai's default of 50 requests.
subagents = SubAgents(agents=[SubAgent(CHILD)], event_stream_handler=consume, forward_usage=False)
asyncio.run(
    drive_parent(subagents, lambda task: ToolCallPart("delegate_task", {"agent_name": work.AGENT, "task": task}))
)
