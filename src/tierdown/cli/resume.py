"""`tierdown resume`: continue a run that has ended."""

import argparse
import asyncio

from tierdown.api.runs import Runs
from tierdown.api.runtime import Runtime
from tierdown.cli import options
from tierdown.cli.foreground import Follower
from tierdown.errors import Refused

EXAMPLE = 'tierdown resume 3f9a "Now check the tests too"'


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_run_id(parser)
    parser.add_argument("text", metavar="TEXT", help="the next message; - reads it from standard input")
    options.add_limits(parser)
    parser.add_argument("--background", action="store_true", help="print the run's id and return at once")


def run(args: argparse.Namespace) -> int:
    with Runs() as runs:
        workspace = runs.get(args.id).workspace
    try:
        return asyncio.run(_resume(args, workspace, options.text_argument(args.text)))
    except Refused as error:
        raise Refused(error.code, f"Cannot resume {args.id}: {error.message}") from None


async def _resume(args: argparse.Namespace, workspace: str, text: str) -> int:
    follower = Follower(args.json)
    async with Runtime(workspace=workspace, on_event=follower.on_event) as runtime:
        limits = {name: getattr(args, name) for name in options.LIMITS}
        return await follower.follow(
            runtime.resume(args.id, text, background=args.background, **limits), args.background
        )
