"""Numbers as the report and `usage` print them, in words and as CSV."""

import csv
import sys
from collections.abc import Iterable, Sequence

from tierdown.analysis.spend.tally import Tally
from tierdown.base.terminal import counted, one_line, plain
from tierdown.base.types import Json
from tierdown.ledger.cost import dollars

LESSER_OF_ROUTED = ("tokens", "gave up", "failed", "climbs", "checks passed")  # columns, the least first


def money(amount: float | None) -> str:
    return "no price" if amount is None else dollars(round(amount, 12))


def percent(share: float) -> str:
    """`share` in whole percent, where only all is 100% and only none is 0%."""
    return f"{min(0.99, max(0.01, share)) if 0 < share < 1 else share:.0%}"


def estimated_price(model: str, stand_in: str) -> str:
    return f"The cost of {one_line(model, 80)} is an estimate: it has no known price, and is priced as {stand_in}."


def did_it_pay(routed: Tally) -> str | None:
    """The net saving on the hosts' children that tierdown moved down, as a sentence."""
    if routed.best_saving is None:
        return None
    tasks = counted(routed.runs, "task")
    outcome = f"{'saved' if routed.best_saving >= 0 else 'lost'} {money(abs(routed.best_saving))}"
    basis = f"after wasted attempts and lost caches ({routed.saving_basis})"
    return f"In the hosts, tierdown routed {tasks} and {outcome}, {basis}."


def routed_rows(routed: list[Json]) -> list[list[str]]:
    """A heading, and a row for each kind of host's child that tierdown has moved down."""
    head = [
        "host",
        "agent",
        "model",
        "children",
        "tokens",
        "spend",
        "saved",
        "checks passed",
        "gave up",
        "climbs",
        "failed",
    ]
    rows = [
        [
            *(one_line(row[name], 60) for name in head[:3]),
            f"{row['children']:,}",
            f"{row['input'] + row['output'] + row['cache_read'] + row['cache_write']:,}",
            money(row["cost"]),
            money(row["saving"]) if row["children"] else "-",  # a row may hold only a climb
            f"{row['checks_passed']:,} of {row['checks_passed'] + row['checks_failed']:,}",
            *(f"{row[name]:,}" for name in ("gave_up", "climbs", "failed")),
        ]
        for row in routed
    ]
    return [head, *rows]


def print_csv(names: Sequence[str], rows: Iterable[Json]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(names)
    writer.writerows([_cell(row[name]) for name in names] for row in rows)


def _cell(value: object) -> object:
    """`value` as a cell that stays text: a spreadsheet takes a leading =+-@ for a formula, unless after a `'`."""
    if isinstance(value, float):
        return f"{value:.9f}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        value = ";".join(f"{key}={each}" for key, each in value.items())
    if not isinstance(value, str):
        return value
    # Where a spreadsheet splits at semicolons, each piece is a cell. With no line end or tab, nothing else starts one.
    pieces = plain(" ".join(value.split())).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(tuple("=+-@＝＋－＠")) else piece for piece in pieces)  # noqa: RUF001
