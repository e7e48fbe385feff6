"""subagents-pydantic-ai, through its `task` tool."""

import asyncio

from pydantic_ai.messages import ToolCallPart
from subagents_pydantic_ai import SubAgentCapability, SubAgentConfig

from benchmarks.overhead import work
from benchmarks.overhead.drivers.pydantic_parent import CHILD, consume, drive_parent


class Deps:
    def clone_for_subagent(self, max_depth: int = 0) -> "Deps":
        return Deps()


reader = SubAgentConfig(
    name=work.AGENT, description=work.DESCRIPTION, instructions=work.INSTRUCTIONS, agent=CHILD, can_ask_questions=False
)
subagents = SubAgentCapability(subagents=[reader], include_general_purpose=False, event_stream_handler=consume)
asyncio.run(
    drive_parent(
        subagents, lambda task: ToolCallPart("task", {"subagent_type": work.AGENT, "description": task}), Deps()
    )
)
