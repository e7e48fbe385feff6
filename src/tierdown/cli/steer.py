"""`tierdown steer`: a message for a running child."""

import argparse

from tierdown.api.runs import Runs
from tierdown.cli import options
from tierdown.terminal import print_json, print_result

EXAMPLE = 'tierdown steer 3f9a "Only under src/"'


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_run_id(parser)
    parser.add_argument("text", metavar="TEXT", help="the message; - reads it from standard input")


def run(args: argparse.Namespace) -> int:
    with Runs() as runs:
        runs.steer(args.id, options.text_argument(args.text))
        steered = runs.get(args.id)
    if args.json:
        print_json(steered.to_json())
    else:
        print_result(f"Run {steered.id} gets the message before its next model call.")
    return 0
