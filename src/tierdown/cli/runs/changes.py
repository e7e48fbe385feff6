"""`tierdown diff`, `undo` and `apply`: a run's changes to its workspace."""

import argparse
import sys
from functools import partial
from typing import Literal

from tierdown.api.batches import changes
from tierdown.api.runs import Runs
from tierdown.base.terminal import listed, print_json, print_note, print_prose, print_result, print_warnings
from tierdown.cli.options import Command
from tierdown.cli.runs import batch_changes
from tierdown.cli.runs.choosing import add_optional_run_id, chosen_run, no_change
from tierdown.workspace.changes import Diff

_WHERE_AFTER = {"apply": "in", "undo": "out of"}


def _configure_diff(parser: argparse.ArgumentParser) -> None:
    add_optional_run_id(parser)
    batch_changes.add_flag(parser)
    parser.add_argument("--stat", action="store_true", help="only the files, with their counts of lines")


def _diff(args: argparse.Namespace) -> int:
    if batch_changes.is_asked_for(args):
        with Runs() as runs:
            diff = changes.diff(runs, args.batch)
        return _print_diff(diff, args, {"batch": args.batch}, "" if diff.files else "The batch changed no file.")
    with Runs() as runs:
        run = chosen_run(runs, args)
        diff = runs.diff(run.id)
        nothing = no_change(runs, run, args) if not diff.files else ""
    return _print_diff(diff, args, {"id": run.id, "changes": run.changes}, nothing)


def _print_diff(diff: Diff, args: argparse.Namespace, whose: dict[str, object], nothing: str) -> int:
    """`nothing` is what to say in place of an empty patch."""
    if args.json:
        print_json(whose | diff._asdict())
        return 0
    if nothing:
        print_note(nothing)
    elif args.stat or sys.stdout.isatty():
        print_result((diff.stat if args.stat else diff.patch).removesuffix("\n"))
    else:  # byte for byte, for `git apply`
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(diff.patch.encode(errors="surrogateescape"))
    print_warnings(diff.notes())
    return 0


DIFF = Command("tierdown diff 3f9a --stat", _configure_diff, _diff)


def _configure_move(parser: argparse.ArgumentParser) -> None:
    add_optional_run_id(parser)
    batch_changes.add_flag(parser)
    parser.add_argument("--partial", action="store_true", help="if it cannot be whole, do what can be done")
    parser.set_defaults(markers=False)


def _configure_apply(parser: argparse.ArgumentParser) -> None:
    _configure_move(parser)
    parser.add_argument("--markers", action="store_true", help="write conflicts into the files, and exit 1 if any")


def _move(args: argparse.Namespace, *, action: Literal["apply", "undo"]) -> int:
    if batch_changes.is_asked_for(args):
        return batch_changes.move(args, action)
    with Runs() as runs:
        run_id = chosen_run(runs, args).id
        try:
            run, moved = runs.move(run_id, action, partial=args.partial, markers=args.markers)
        except KeyboardInterrupt:
            where = "in" if runs.get(run_id).changes == "applied" else "out of"
            print_note(f"Interrupted. All changes of run {run_id} are {where} the workspace.")
            raise
        nothing = no_change(runs, run, args) if run.changes == "none" else ""
    status = 1 if args.markers and moved.has_left_some else 0
    place = f"the branch {run.branch}" if run.branch else "the workspace"
    on_branch = f" on {place}" if run.branch else ""
    if args.json:
        print_json(run.to_json() | {"moved": moved.files, "notes": moved.notes})
        return status
    if moved.files and action == "undo":
        print_prose(f"Undid {listed(moved.files, 30)}{on_branch}. `tierdown apply {run.id}` puts the changes back.")
    elif moved.files:
        print_prose(f"Applied {listed(moved.files, 30)}{on_branch}. `tierdown undo {run.id}` takes the changes out.")
    elif nothing:
        print_prose(nothing)
    elif moved.has_left_some:
        print_result("No file was changed.")
    else:
        print_prose(f"The changes of run {run.id} are {_WHERE_AFTER[action]} {place} already.")
    for note in moved.notes:
        print_note(note)
    return status


UNDO = Command("tierdown undo 3f9a", _configure_move, partial(_move, action="undo"))
APPLY = Command("tierdown apply 3f9a", _configure_apply, partial(_move, action="apply"))
