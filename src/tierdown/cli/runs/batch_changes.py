"""`tierdown diff`, `undo` and `apply` with `--batch`: what they print for all of a batch's runs."""

import argparse
from typing import Literal

from tierdown.api.batches import changes
from tierdown.api.runs import Runs
from tierdown.base.terminal import counted, listed, print_json, print_note, print_prose
from tierdown.errors import Refused

_WORDS = {"apply": ("Applied", "undo", "takes them out"), "undo": ("Undid", "apply", "puts them back")}


def add_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch", metavar="ID", help="all the runs of this batch, in place of one run")


def is_asked_for(args: argparse.Namespace) -> bool:
    if args.batch is not None and args.id:
        raise Refused("usage", "Give the id of a run, or --batch ID, and not both.")
    return args.batch is not None


def move(args: argparse.Namespace, action: Literal["apply", "undo"]) -> int:
    with Runs() as runs:
        done = changes.move(runs, args.batch, action, partial=args.partial, markers=args.markers)
    needs_settling = args.markers and any(moved.has_left_some for _, moved in done)
    if args.json:
        for run, moved in done:
            print_json(run.to_json() | {"moved": moved.files, "notes": moved.notes})
        return 1 if needs_settling else 0
    files = {name for _, moved in done for name in moved.files}
    verb, opposite, effect = _WORDS[action]
    if files:
        branches = {run.branch for run, _ in done if run.branch}
        where = f" on the branch {listed(branches)}" if branches else ""
        print_prose(f"{verb} {counted(len(done), 'run')}{where}: {listed(files, 30)}.")
        print_prose(f"`tierdown {opposite} --batch {done[0][0].batch}` {effect}.")
    else:
        print_prose(f"The batch has nothing to {action}.")
    for note in dict.fromkeys(note for _, moved in done for note in moved.notes):
        print_note(note)
    return 1 if needs_settling else 0
