"""The run that a command is about: the one that is named, or else this workspace's last."""

import argparse

from tierdown.api.runs import Runs
from tierdown.base.terminal import one_line, print_note
from tierdown.errors import Refused
from tierdown.ledger.records import Run


def add_optional_run_id(parser: argparse.ArgumentParser) -> None:
    what = "a run's id, or a unique start of it (default: this workspace's last run)"
    parser.add_argument("id", nargs="?", metavar="ID", help=what)


def chosen_run(runs: Runs, args: argparse.Namespace) -> Run:
    """It says which run that is, unless the user has."""
    if args.id is not None:
        return runs.get(args.id)
    if not (run := runs.last()):
        raise Refused("unknown_run", "This workspace has no run. Give the id of one: `tierdown ls` lists them all.")
    title = run.task.strip().partition("\n")[0]
    print_note(f"The last run here is {run.id}: {one_line(title, 45)}")
    return run


def no_change(runs: Runs, run: Run, args: argparse.Namespace) -> str:
    """Says that a run changed no file. If the user did not name it, they may have meant an earlier one."""
    text = f"Run {run.id} changed no file."
    if args.id is None and (earlier := runs.last(with_changes=True)):
        text += f" The last that did is {earlier.id}."
    return text
