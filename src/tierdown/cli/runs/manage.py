"""The commands that act on a run in the ledger, whichever process owns it: show, wait, steer, cancel and prune."""

import argparse
import textwrap
import time

from tierdown.api.runs import CANCEL_SECONDS, Runs
from tierdown.base.terminal import listed, print_json, print_note, print_prose, print_result
from tierdown.cli import options
from tierdown.cli.options import Command
from tierdown.cli.runs.choosing import add_optional_run_id, chosen_run
from tierdown.errors import Refused, TierdownError
from tierdown.hosts.hooks import upkeep
from tierdown.hosts.table import HOSTS
from tierdown.ledger import batches, wording
from tierdown.ledger.lifecycle import POLL_SECONDS
from tierdown.ledger.records import Run


def print_outcome(run: Run, as_json: bool, already_told: frozenset[str] = frozenset()) -> int:
    """Print the answer to standard output and all else to standard error. Returns the exit status."""
    if as_json:
        print_json(run.to_json())
    else:
        if claim := wording.claim_text(run):
            print_note(claim)
        if run.text:
            print_result(run.text)
        for line in remarks(run):
            if line not in already_told:
                print_note(line)
    return 0 if run.status == "completed" else 1


def remarks(run: Run) -> list[str]:
    """What happened on the way, and then the closing lines: outcome, check, files, cost and the next command."""
    has_long_error = "\n" in (run.error or "")
    lines = [
        run.attempts[0].decision.note,
        *wording.steps(run),
        *(f"warning: {warning}" for warning in run.warnings),
        has_long_error and run.error,
        f"Run {run.id}: {run.status}.",
        run.waiting_for and f"Waiting for {run.waiting_for}.",
        not has_long_error and run.error,
        wording.check_text(run),
        wording.changes_text(run),
        run.bill(),
        run.status == "limit" and f"To continue: tierdown resume {run.id} TEXT",
    ]
    return [str(line) for line in lines if line]


def _show(args: argparse.Namespace) -> int:
    with Runs() as runs:
        shown = chosen_run(runs, args)
        transcript = runs.transcript(shown.id)
        changes = []
        if shown.changes != "none" and not args.json:
            try:
                diff = runs.diff(shown.id)
                changes = [*filter(None, [diff.stat.rstrip()]), *diff.notes()]
            except TierdownError as error:
                changes = [error.message] if shown.files_changed else []
    if args.json:
        print_json({**shown.to_json(), "transcript": [entry._asdict() for entry in transcript]})
        return 0
    if not transcript:
        print_result(f"[task]\n{textwrap.indent(shown.task, '    ')}\n")
    for entry in transcript:
        attempt = f"attempt {entry.attempt}: " if len(shown.attempts) > 1 else ""
        heading = " ".join(filter(None, [entry.role.replace("_", " "), entry.name]))
        print_result(f"[{attempt}{heading}]\n{textwrap.indent(entry.text, '    ')}\n")
    if shown.text and shown.status == "completed" and not transcript:  # as for a host's child, whose host keeps that
        print_result(f"[answer]\n{textwrap.indent(shown.text, '    ')}\n")
    if shown.text and shown.status != "completed":
        print_result(f"[the work so far]\n{textwrap.indent(shown.text, '    ')}\n")
    batch = [f"Batch: {shown.batch}, {shown.step or f'line {shown.line}'}"] if shown.batch else []
    host = [f"Host: {HOSTS[shown.host].title}"] if shown.host in HOSTS else []
    print_prose("\n".join([f"Workspace: {shown.workspace}", *host, *batch, *changes, *remarks(shown)]))
    return 0


SHOW = Command("tierdown show 3f9a", add_optional_run_id, _show)


def _add_run_ids(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="*", metavar="ID", help="runs' ids, or unique starts of them")
    parser.add_argument("--batch", metavar="ID", help="the runs of this batch")


def _await_runs(runs: Runs, args: argparse.Namespace, timeout: float | None, *, cancel: bool = False) -> list[Run]:
    """The chosen runs once all have ended, or at the timeout. For a batch, that is the newest run of each step."""
    if bool(args.id) == bool(args.batch):
        raise Refused("usage", "Give the ids of runs, or --batch ID.")
    ledger = runs.ledger
    started = time.monotonic()
    run_ids = list(dict.fromkeys(map(ledger.full_id, args.id)))
    batch = args.batch and batches.full_id(ledger, args.batch)
    while True:
        may_launch = batch and batches.is_active(ledger, batch)
        active = batches.active_runs(ledger, batch) if batch else list(filter(ledger.is_active, run_ids))
        for run_id in reversed(active if cancel else []):  # the last first, or it would start in another's place
            ledger.ask_to_cancel(run_id)
        if not (active or may_launch) or (timeout is not None and time.monotonic() - started >= timeout):
            break
        time.sleep(POLL_SECONDS)
    if not batch:
        return [runs.get(run_id) for run_id in run_ids]
    return list({run.step or run.line: run for run in runs.of_batch(batch)}.values())


def _configure_wait(parser: argparse.ArgumentParser) -> None:
    _add_run_ids(parser)
    parser.add_argument("--timeout", type=options.seconds, metavar="TIME", help="then print the runs as they stand")


def _wait(args: argparse.Namespace) -> int:
    with Runs() as runs:
        ended = _await_runs(runs, args, args.timeout)
        is_partial = args.batch and len(ended) < batches.size(runs.ledger, str(ended[0].batch))
    return max(*(print_outcome(run, args.json) for run in ended), 1 if is_partial else 0)


WAIT = Command("tierdown wait 3f9a --timeout 10m", _configure_wait, _wait)


def _configure_steer(parser: argparse.ArgumentParser) -> None:
    options.add_run_id(parser)
    parser.add_argument("text", metavar="TEXT", help="the message; - reads it from standard input")


def _steer(args: argparse.Namespace) -> int:
    with Runs() as runs:
        runs.steer(args.id, options.text_argument(args.text))
        steered = runs.get(args.id)
    if args.json:
        print_json(steered.to_json())
    else:
        print_result(f"Run {steered.id} gets the message before its next model call.")
    return 0


STEER = Command('tierdown steer 3f9a "Only under src/"', _configure_steer, _steer)


def _cancel(args: argparse.Namespace) -> int:
    with Runs() as runs:
        stopped = _await_runs(runs, args, CANCEL_SECONDS, cancel=True)
    for run in stopped:
        if args.json:
            print_json(run.to_json())
        elif run.status == "cancelled":
            print_result(f"Run {run.id}: cancelled. {run.bill()}")
        elif run.done:
            print_result(f"Run {run.id} had ended already: {run.status}.")
        else:
            print_result(
                f"The owner of run {run.id} does not answer; it may be suspended. It will cancel the run when it wakes."
            )
    return 0 if all(run.done for run in stopped) else 1


CANCEL = Command("tierdown cancel 3f9a", _add_run_ids, _cancel)


def _configure_prune(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--older-than",
        type=_age,
        default="30d",
        metavar="AGE",
        help="remove runs that ended longer ago than this (default: 30d)",
    )
    parser.add_argument("--dry-run", action="store_true", help="only count them")
    parser.add_argument("--held", action="store_true", help="also remove runs whose work was never applied")


def _age(text: str) -> float:
    seconds = options.seconds(text, unit="d")
    if text.strip().lower().endswith("m"):  # taken for minutes, six months would remove nearly everything
        raise argparse.ArgumentTypeError(f"{text!r} could be minutes or months. Use s, h, d or w, such as 180d")
    return seconds


def _prune(args: argparse.Namespace) -> int:
    days = args.older_than / 86400
    with Runs() as runs:
        held = runs.never_applied(days)
        count = runs.prune(days, dry_run=args.dry_run, held=args.held)
    if not args.dry_run:
        upkeep.remove_old_sessions()
    if args.json:
        print_json({"removed": count, "dry_run": args.dry_run, "kept": [] if args.held else held})
        return 0
    print_result(f"{'Would remove' if args.dry_run else 'Removed'} {count} run{'' if count == 1 else 's'}.")
    if held and args.held:
        print_result(f"That includes work that was never applied: {listed(held)}.")
    elif held:
        print_result(f"Kept for work that was never applied: {listed(held)}. `--held` removes those too.")
    return 0


PRUNE = Command("tierdown prune --older-than 90d --dry-run", _configure_prune, _prune)
