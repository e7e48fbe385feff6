"""The report's words and tables, which the terminal and the page share."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from tierdown.analysis.report import Report
from tierdown.analysis.tally import Line, Tally
from tierdown.cli.figures import count, money, percent, routed_rows
from tierdown.terminal import one_line

_FIGURES = ["runs", "spend", "saving (est.)", "first attempt", "climbs"]
_NAME_WIDTH = 60


class Headline(NamedTuple):
    name: str
    value: str
    detail: str


class Table(NamedTuple):
    title: str
    head: list[str]
    rows: list[list[str]]
    figures: range  # the columns that hold numbers


def scope(report: Report) -> str:
    runs = count(report.total.runs, "run") if report.total.runs else "No runs"
    if report.since:
        return f"{runs} since {datetime.fromtimestamp(report.since):%Y-%m-%d %H:%M}"
    return f"{runs} since {next(iter(report.by_day))}" if report.by_day else f"{runs} yet"


def headlines(report: Report) -> list[Headline]:
    total = report.total
    rate, passed, judged = total.first_attempt_pass_rate, total.first_attempts_passed, total.first_attempts_judged
    no_saving = _left_out(total.runs_without_saving, "no price or no parent")
    return [
        Headline("Spend", money(total.cost), "at list prices" + _left_out(total.runs_without_cost)),
        Headline("Saving", money(total.saving), "an estimate at equal tokens" + no_saving),
        Headline(
            "First-attempt pass rate",
            "none judged" if rate is None else percent(rate),
            f"{passed:,} of {judged:,} judged" + _left_out(total.runs - judged, "no verdict"),
        ),
        Headline("Climbs", f"{total.climbs:,}", f"in {count(total.runs_that_climbed, 'run')}"),
    ]


def _left_out(runs: int, reason: str = "no price") -> str:
    return f"; leaves out {count(runs, 'run')} with {reason}" if runs else ""


def notes(report: Report) -> list[str]:
    found = [
        "The saving prices each run's last attempt at the parent's rates. It cannot see what the parent would have "
        "used, a wasted attempt is a loss, and a run that did not complete saves nothing.",
        "A first attempt is judged when it completes, fails its check or schema, or gives up; one with no check passes "
        "by completing. Provider faults, limits and cancels give no verdict.",
        "A run counts under the model that it started on; billed is what all attempts on that model cost.",
    ]
    if report.total.runs_without_saving:
        found.append("[N] after a sum is the number of runs that it leaves out, for want of a price or a parent.")
    return found


def tables(report: Report, days: int | None = None) -> dict[str, Table]:
    """The tables that have a row. With `days`, only that many of the latest days are listed."""
    shown = list(report.by_day.items())[-(days or 0) :]
    cut = (
        f" (the latest {len(shown)} of {len(report.by_day):,}; --json has all)"
        if len(shown) < len(report.by_day)
        else ""
    )
    models = [
        [*row, money(report.billed.get(model))]
        for model, row in zip(report.by_model, _rows(report.by_model.items()), strict=True)
    ]
    hooks = [
        [*(one_line(name or "-", _NAME_WIDTH) for name in each[:-1]), f"{each.decisions:,}"] for each in report.hooks
    ]
    head, *children = routed_rows(report.host_children)
    found = {
        "agents": Table("By agent", ["agent", *_FIGURES], _rows(report.by_agent.items()), figures=range(1, 6)),
        "models": Table("By model", ["model", *_FIGURES, "billed"], models, figures=range(1, 7)),
        "days": Table(f"By day{cut}", ["day", *_FIGURES], _rows(shown), figures=range(1, 6)),
        "runs": Table(
            "Costliest runs",
            ["id", "agent", "status", "spend", "saving (est.)", "climbs", "task"],
            [_run_row(line) for line in report.costliest],
            figures=range(3, 6),
        ),
        "children": Table("The hosts' own children (not runs, so in no total)", head, children, figures=range(3, 10)),
        "hooks": Table(
            "Hook decisions",
            ["host", "agent", "model", "outcome", "decisions"],
            hooks,
            figures=range(4, 5),
        ),
    }
    return {name: table for name, table in found.items() if table.rows}


def _rows(tallies: Iterable[tuple[str, Tally]]) -> list[list[str]]:
    return [[one_line(name, _NAME_WIDTH), *_figures(tally)] for name, tally in tallies]


def _figures(tally: Tally) -> list[str]:
    if not tally.runs:  # a model that was only ever climbed to
        return ["0", "-", "-", "-", "-"]
    rate = tally.first_attempt_pass_rate
    return [
        f"{tally.runs:,}",
        _sum(tally.cost, tally.runs_without_cost),
        _sum(tally.saving, tally.runs_without_saving),
        "-" if rate is None else f"{percent(rate)} of {tally.first_attempts_judged:,}",
        f"{tally.climbs:,}",
    ]


def _sum(amount: float | None, left_out: int) -> str:
    return money(amount) + (f" [{left_out:,}]" if left_out and amount is not None else "")


def _run_row(line: Line) -> list[str]:
    run, figures = line.run, (money(line.cost), money(line.saving), str(line.climbs))
    return [run.id, one_line(run.decision.agent, 24), run.status, *figures, one_line(run.task, 60)]
