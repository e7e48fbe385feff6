"""`tierdown cancel`: stop a run, whichever process owns it."""

import argparse

from tierdown.api.runs import Runs
from tierdown.cli import options
from tierdown.terminal import print_json, print_result

EXAMPLE = "tierdown cancel 3f9a"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_run_id(parser)


def run(args: argparse.Namespace) -> int:
    with Runs() as runs:
        stopped = runs.cancel(args.id)
    if args.json:
        print_json(stopped.to_json())
    elif stopped.status == "cancelled":
        print_result(f"Run {stopped.id}: cancelled. {stopped.bill()}")
    elif stopped.done:
        print_result(f"Run {stopped.id} had ended already: {stopped.status}.")
    else:
        print_result(
            f"The owner of run {stopped.id} does not answer; it may be suspended. It will cancel the run when it wakes."
        )
    return 0 if stopped.done else 1
