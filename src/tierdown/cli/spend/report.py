"""`tierdown report`: what the runs cost and saved."""

import argparse
import sys

from tierdown.analysis.spend import report
from tierdown.analysis.spend.report import Report
from tierdown.base.terminal import cut, fitted, plain, print_json, print_prose, terminal_width
from tierdown.cli import options, pages
from tierdown.cli.figures import LESSER_OF_ROUTED, print_csv
from tierdown.cli.spend import report_page, report_text
from tierdown.ledger.rows import Selection

EXAMPLE = """\
tierdown report --since 7d --by project
tierdown report --since 2026-01-01 --until 2026-01-31 --by tag:team
tierdown report --html report.html"""

_TERMINAL_DAYS = 31
_LESSER_COLUMNS = ("cached", "at first", *LESSER_OF_ROUTED, "checked")
_CSV_COLUMNS = (
    *("id", "created_at", "day", "status", "agent", "parent", "model", "thinking", "last_model", "first_attempt"),
    *("climbs", "input", "output", "cache_read", "cache_write", "cost", "cost_at_parent", "saving", "task"),
    *("saving_measured", "verified", "workspace", "project", "batch", "step", "tags"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_period(parser)
    parser.add_argument("--batch", metavar="ID", help="this batch's runs alone")
    parser.add_argument("--by", type=_grouping, metavar="project|tag:KEY", help="add a table by project or by a tag")
    parser.add_argument("--csv", action="store_true", help="print a row for each run")
    parser.add_argument("--html", metavar="FILE", help="write one offline page with charts")


def _grouping(text: str) -> str:
    kind, _, key = text.strip().partition(":")
    if (kind.lower(), bool(key)) not in (("project", False), ("tag", True)):
        raise argparse.ArgumentTypeError("give project or tag:KEY. Agents, models and days are always shown")
    return f"tag:{key}" if key else "project"


def run(args: argparse.Namespace) -> int:
    options.require_one_format(args)
    options.require_period(args)
    selection = Selection(args.since, args.until, args.batch)
    if args.html is not None:
        pages.require_file(args.html)
    if args.html or not args.csv:
        built = report.build(selection, args.by)
        if args.html:
            pages.write(args.html, "report.html.jinja", **report_page.contents(built))
        if args.json:
            print_json(built.to_json())
        elif not args.html:
            print_prose(_text(built))
    if args.csv:
        print_csv(_CSV_COLUMNS, (line.to_json() for line in report.lines(selection)))
    return 0


def _text(built: Report) -> str:
    parts = [f"{report_text.scope(built)}."]
    if built.total.runs:
        parts[0] += "".join(f"\n{each.name}: {each.value} ({each.detail})" for each in report_text.headlines(built))
    parts += (plain(each.message) for each in built.advice)
    for table in report_text.tables(built, days=_TERMINAL_DAYS).values():
        parts.append(f"{table.title}\n{_fitted(table)}")
    if built.total.runs:
        parts.append("\n".join(report_text.notes(built)))
    return "\n\n".join(parts)


def _fitted(table: report_text.Table) -> str:
    """A table that is too wide for the terminal loses its lesser columns, and then the ends of its tasks."""
    text = fitted([table.head, *table.rows], _LESSER_COLUMNS)
    width = terminal_width(sys.stdout)
    if width is None or table.head[-1] != "task":
        return text
    return "\n".join(cut(line, width) for line in text.split("\n"))
