"""`tierdown prune`: remove old runs from the ledger."""

import argparse

from tierdown.api.runs import Runs
from tierdown.cli import options
from tierdown.terminal import print_json, print_result

EXAMPLE = "tierdown prune --older-than 90d --dry-run"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--older-than",
        type=_age,
        default="30d",
        metavar="AGE",
        help="remove runs that ended longer ago than this (default: 30d)",
    )
    parser.add_argument("--dry-run", action="store_true", help="only count them")


def _age(text: str) -> float:
    seconds = options.seconds(text, unit="d")
    if text.strip().lower().endswith("m"):  # taken for minutes, six months would remove nearly everything
        raise argparse.ArgumentTypeError(f"{text!r} could be minutes or months. Use s, h, d or w, such as 180d")
    return seconds


def run(args: argparse.Namespace) -> int:
    with Runs() as runs:
        count = runs.prune(args.older_than / 86400, dry_run=args.dry_run)
    if args.json:
        print_json({"removed": count, "dry_run": args.dry_run})
    else:
        print_result(f"{'Would remove' if args.dry_run else 'Removed'} {count} run{'' if count == 1 else 's'}.")
    return 0
