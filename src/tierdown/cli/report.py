"""`tierdown report`: what the runs cost and saved."""

import argparse
import csv
import sys
import time
from collections.abc import Iterable
from datetime import datetime

from tierdown.analysis import report
from tierdown.analysis.report import Report
from tierdown.analysis.tally import Line
from tierdown.cli import options, pages, report_page, report_text
from tierdown.errors import Refused
from tierdown.terminal import columns, plain, print_json, print_result

EXAMPLE = """\
tierdown report --since 7d
tierdown report --since 2026-01-01 --html report.html"""

_TERMINAL_DAYS = 31
_CSV_COLUMNS = (
    *("id", "created_at", "day", "status", "agent", "parent", "model", "thinking", "last_model", "first_attempt"),
    *("climbs", "input", "output", "cache_read", "cache_write", "cost", "cost_at_parent", "saving", "task"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", type=_moment, metavar="WHEN", help="12h, 7d or a date (default: every run)")
    parser.add_argument("--csv", action="store_true", help="print a row for each run")
    parser.add_argument("--html", metavar="FILE", help="write one offline page with charts")


def run(args: argparse.Namespace) -> int:
    if args.csv and args.json:
        raise Refused("usage", "--csv and --json both print to standard output. Choose one.")
    if args.html is not None:
        pages.require_file(args.html)
    if args.html or not args.csv:
        built = report.build(args.since)
        if args.html:
            pages.write(args.html, "report.html.jinja", **report_page.contents(built))
        if args.json:
            print_json(built.to_json())
        elif not args.html:
            print_result(_text(built))
    if args.csv:
        _print_csv(report.lines(args.since))
    return 0


def _moment(text: str) -> float:
    """Seconds since the epoch. A date or time that names no zone is local."""
    try:
        return max(0.0, datetime.fromisoformat(text.strip().upper()).timestamp())
    except (ValueError, OverflowError):
        pass
    try:
        return max(0.0, time.time() - options.seconds(text, unit="d"))
    except argparse.ArgumentTypeError:
        forms = "a length of time, such as 12h or 7d, nor a date, such as 2026-01-31"
        raise argparse.ArgumentTypeError(f"{text[:80]!r} is neither {forms}") from None


def _text(built: Report) -> str:
    parts = [f"{report_text.scope(built)}."]
    if built.total.runs:
        parts[0] += "".join(f"\n{each.name}: {each.value} ({each.detail})" for each in report_text.headlines(built))
    parts += (plain(each.message) for each in built.advice)
    for table in report_text.tables(built, days=_TERMINAL_DAYS).values():
        parts.append(f"{table.title}\n{columns([table.head, *table.rows])}")
    if built.total.runs:
        parts.append("\n".join(report_text.notes(built)))
    return "\n\n".join(parts)


def _print_csv(lines: Iterable[Line]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(_CSV_COLUMNS)
    for line in lines:
        fields = line.to_json()
        writer.writerow(_cell(fields[name]) for name in _CSV_COLUMNS)


def _cell(value: object) -> object:
    """`value` as a cell that stays text: a spreadsheet takes a leading =+-@ for a formula, unless after a `'`."""
    if isinstance(value, float):
        return f"{value:.9f}"
    if not isinstance(value, str):
        return value
    # Where a spreadsheet splits at semicolons, each piece is a cell. With no line end or tab, nothing else starts one.
    pieces = plain(" ".join(value.split())).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(tuple("=+-@＝＋－＠")) else piece for piece in pieces)  # noqa: RUF001
