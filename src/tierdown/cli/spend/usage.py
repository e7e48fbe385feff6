"""`tierdown usage`: what parents and children spent in the hosts, from the hosts' own histories."""

import argparse
from collections.abc import Iterator

from tierdown.analysis.spend.usage.summary import DIMENSIONS, Cell, Summary
from tierdown.api.routing import Router
from tierdown.base.spend import Spend
from tierdown.base.terminal import columns, counted, fitted, one_line, plain, print_json, print_prose
from tierdown.base.types import Json
from tierdown.cli import options
from tierdown.cli.figures import LESSER_OF_ROUTED, did_it_pay, estimated_price, money, percent, print_csv, routed_rows
from tierdown.config.places import locate
from tierdown.errors import Refused
from tierdown.hosts.history.calls import KINDS
from tierdown.hosts.hooks import upkeep
from tierdown.hosts.protocol import load_host
from tierdown.hosts.table import HOSTS

EXAMPLE = """\
tierdown usage
tierdown usage --since 2026-01-01 --until 2026-01-31 --host codex --csv"""

_MOST_ROWS = 14
_MOST_PINNED = 5
_FIGURES = ("calls", *KINDS, "cost")


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_period(parser)
    parser.add_argument("--host", action="append", choices=list(HOSTS), type=str.lower, help="only this; repeatable")
    parser.add_argument("--csv", action="store_true", help="print a row for each day, project, agent and model")


def run(args: argparse.Namespace) -> int:
    upkeep.catch_up()  # which `Runs` does for the other commands
    options.require_one_format(args)
    options.require_period(args)
    summary = Summary(Router(), list(dict.fromkeys(args.host or HOSTS)), args.since, args.until)
    if args.json:
        print_json(summary.to_json())
    elif args.csv:
        cells = sorted(item for item in summary.cells.items() if item[0].part != "side")
        print_csv((*Cell._fields, *_FIGURES), (cell._asdict() | spend.calls_json() for cell, spend in cells))
    else:
        print_prose("\n\n".join(filter(None, [*_sections(summary), "\n".join(_notes(summary))])))
    return 0


def _sections(summary: Summary) -> Iterator[str]:
    if not (days := list(summary.by("day"))):
        when = " for that time" if summary.since or summary.until else ""
        *others, last = (row.title for row in HOSTS.values())
        yield f"No calls were found{when}. tierdown reads the histories of {', '.join(others)} and {last}."
        yield from _routed(summary)
        return
    parts = {"parents": summary.total("parents"), "children": summary.total("children"), "total": summary.total()}
    rows = [[name, *_figures(spend)] for name, spend in parts.items()]
    head = ["", *(name.replace("_", " ") for name in _FIGURES)]
    yield f"From {days[0]} to {days[-1]}, at list prices:\n{columns([head, *rows])}"
    yield "\n".join(_findings(summary))
    yield from _routed(summary)
    yield "\n".join(_pinned(summary.estimates.of_pinned_agents()))
    for dimension in DIMENSIONS:
        sums, parents, children = (summary.by(dimension, *part) for part in ((), ["parents"], ["children"]))
        shown = list(sums)[-_MOST_ROWS:] if dimension == "day" else list(sums)[:_MOST_ROWS]
        rows = [
            [one_line(name or "unknown", 60), f"{sums[name].parts:,}", *(_cost(of[name]) for of in (parents, children))]
            for name in shown
        ]
        cut = f" ({len(shown)} of {len(sums):,}; --json and --csv have all)" if len(shown) < len(sums) else ""
        if rows:
            yield f"By {dimension}{cut}\n{columns([[dimension, 'calls', 'parents', 'children'], *rows])}"


def _routed(summary: Summary) -> Iterator[str]:
    if rows := summary.routed.to_json():
        verdict = did_it_pay(summary.routed.total) or "Children that tierdown routed"
        yield f"{verdict}\n{fitted(routed_rows(rows), LESSER_OF_ROUTED)}"
    yield "\n".join(plain(each.message) for each in summary.advice)


def _figures(spend: Spend) -> list[str]:
    fields = spend.calls_json()
    return [*(f"{fields[name]:,}" for name in _FIGURES[:-1]), money(fields["cost"])]


def _cost(spend: Spend) -> str:
    return money(spend.cost) if spend.parts else "-"


def _findings(summary: Summary) -> Iterator[str]:
    if (share := summary.share_on_parents_model) is not None:
        spent = money(summary.on_parents_model.known)
        yield f"{percent(share)} of the children's spend ({spent}) ran on the parent's own model."
    estimates = summary.estimates.of_installs()
    for host in summary.by("host", "children"):
        of_host = [each for each in estimates if each["host"] == host]
        if of_host:
            yield from (_estimate(each) for each in of_host)
        elif HOSTS[host].has_hook and not _is_installed(host):
            yield f"An install in {HOSTS[host].title} would have moved none of its children."


def _is_installed(host: str) -> bool:
    try:
        return load_host(host).reach(locate()).routes
    except Refused:  # a broken file, which `doctor` explains
        return False


def _estimate(estimate: Json) -> str:
    host = estimate["host"]
    with_setting = f", with {estimate['needs']} on" if estimate["needs"] else ""
    children = counted(estimate["children"], "child", "children")
    words = (
        f"In {HOSTS[host].title}{with_setting}, tierdown would have moved {children}: "
        f"{money(estimate['cost'])} would have been {money(estimate['estimated_cost'])}, going by {estimate['basis']}."
    )
    if estimate["estimated_cost"] >= estimate["cost"]:
        return f"{words} That is no saving."
    commands = [f"tierdown config set {estimate['needs']} true"] if estimate["needs"] else []
    if not _is_installed(host):
        commands.append(f"tierdown install {host}")
    return f"{words}\nTo step them down, run: {' && '.join(commands)}" if commands else words


def _pinned(agents: list[Json]) -> Iterator[str]:
    if agents:
        yield "The costliest agents whose own file names a model, which tierdown keeps unless you unpin them:"
    for each in agents[:_MOST_PINNED]:
        name = f"{one_line(each['agent'], 80)} on {one_line(each['model'], 60)}"
        yield f"  {name}: {money(each['cost'])} would have been about {money(each['estimated_cost'])}."
        yield f"    {plain(each['command'])}"


def _notes(summary: Summary) -> Iterator[str]:
    if (side := summary.total("side")).parts:
        tokens = side.usage.total
        yield f"Side calls, such as titles, are in no total. Those known: {tokens:,} tokens, {money(side.cost)}."
    for model, spend in summary.by("model").items():
        if spend.unpriced:
            calls = counted(spend.unpriced, "call")
            yield f"No price for {one_line(model, 80)}: the costs leave out {calls}. models.json can give it one."
        if spend.estimated:
            yield estimated_price(model, summary.stand_ins[model])
    if summary.launches_without_usage:
        launches = f"{summary.launches_without_usage:,} of {summary.launches:,} launches"
        yield f"{launches} left no usage to count, so the children's spend may be higher."
    for each in summary.unread:
        yield f"Not counted in {HOSTS[each.host].title}, {each.what}: {each.number:,} (see {each.example})."
