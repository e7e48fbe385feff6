"""`tierdown demo`: `run` on a sample project, with no key and no bill."""

import argparse
import asyncio
from pathlib import Path

from tierdown.api.runtime import Runtime
from tierdown.cli.demo_stage import AGENT, PARENT, TASK, stage
from tierdown.cli.foreground import Follower
from tierdown.terminal import print_note

EXAMPLE = "tierdown demo"

_OPENING = f"""\
The model in this demo is scripted. The routing, the runtime and the tools are real, on a temporary sample project.

$ tierdown run "{TASK}" --agent {AGENT} --parent {PARENT.model} --parent-thinking {PARENT.thinking}"""
_CLOSING = """
No provider was called and nothing was billed or kept. The tokens are the script's estimate, so the figures show no
real saving. For a real child, set ANTHROPIC_API_KEY and run the command above in a project of your own."""


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def run(args: argparse.Namespace) -> int:
    print_note(_OPENING)
    with stage() as workspace:
        status = asyncio.run(_run(workspace, args.json))
    print_note(_CLOSING)
    return status


async def _run(workspace: Path, as_json: bool) -> int:
    follower = Follower(as_json)
    async with Runtime(PARENT, workspace, on_event=follower.on_event) as runtime:
        return await follower.follow(runtime.launch(TASK, agent=AGENT))
