"""`tierdown run`: one child."""

import argparse
import asyncio

from tierdown.api.runtime import Runtime
from tierdown.cli import options
from tierdown.cli.foreground import Follower
from tierdown.config.attachments import read_conversation
from tierdown.terminal import print_note

EXAMPLE = """\
tierdown run "Where are retries configured?" --agent explore \\
    --parent anthropic/claude-opus-5-5 --parent-thinking high"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="what the child should do; - reads it from standard input")
    options.add_launching(parser)
    parser.add_argument("--conversation", metavar="FILE", help="the parent's conversation, for agents such as debug")
    parser.add_argument("--background", action="store_true", help="print the run's id and return at once")


def run(args: argparse.Namespace) -> int:
    return asyncio.run(_run(args, options.text_argument(args.task)))


async def _run(args: argparse.Namespace, task: str) -> int:
    follower = Follower(args.json)
    async with Runtime(catalogue=args.catalogue, engine=args.engine, on_event=follower.on_event) as runtime:
        for warning in runtime.warnings:
            print_note(f"warning: {warning}")
        launch = runtime.launch(
            task,
            parent=runtime.parent(args.parent, args.parent_thinking),
            conversation=args.conversation and read_conversation(args.conversation),
            background=args.background,
            **options.launch_options(args),
        )
        return await follower.follow(launch, args.background)
