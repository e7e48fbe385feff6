"""`tierdown wait`: a run's result, once it has one."""

import argparse

from tierdown.api.runs import Runs
from tierdown.cli import options
from tierdown.cli.outcome import print_outcome

EXAMPLE = "tierdown wait 3f9a --timeout 10m"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_run_id(parser)
    parser.add_argument("--timeout", type=options.seconds, metavar="TIME", help="then print the run as it stands")


def run(args: argparse.Namespace) -> int:
    with Runs() as runs:
        return print_outcome(runs.wait(args.id, args.timeout), args.json)
