"""Turns the ledger's rows into records."""

import json
import math
import sqlite3
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from tierdown.base.tokens import Usage
from tierdown.decide.decision import Decision
from tierdown.ledger.database import Database
from tierdown.ledger.lifecycle import ACTIVE, Status
from tierdown.ledger.records import Attempt, Run

Row = sqlite3.Row | dict[str, Any]

RUNS = "SELECT runs.*, task FROM runs JOIN jobs ON jobs.run = runs.seq"
ATTEMPTS = "SELECT * FROM attempts WHERE run = ? ORDER BY number"
_BILLS = """
    SELECT id, status, substr(task, 1, 500) AS task, workspace, created_at, NULL AS error,
        verified, check_before, changes, project, batch, step, tags, host, review_cost, lead_turns, lead_cost,
        decision, input, attempts.output, cache_read, cache_write, turns, cost, cost_at_parent, failure
    FROM runs CROSS JOIN jobs ON jobs.run = seq CROSS JOIN attempts ON attempts.run = seq
    WHERE created_at >= ? AND created_at < ? AND batch IS coalesce(?, batch)
    ORDER BY created_at, seq, number"""
_IN_A_BILL = (
    *("id", "status", "task", "workspace", "created_at", "check_before", "changes"),
    *("project", "batch", "step", "host"),
)
_AS_STORED = (*_IN_A_BILL, "text", "error", "error_code", "last_action", "line", "started_at", "ended_at", "reset_at")


class Selection(NamedTuple):
    """The runs that were created from `since` up to `until`, in seconds since the epoch, and are of `batch`."""

    since: float | None = None
    until: float | None = None
    batch: str | None = None


def run(row: Row, attempts: Sequence[Row], state: Path, waiting_for: str | None = None) -> Run:
    """The record of a row of `RUNS` and its rows of `ATTEMPTS`, in the home whose folder is `state`."""
    return Run(
        **{name: row[name] for name in _AS_STORED},
        attempts=_attempts(attempts, row["status"]),
        verified=_verified(row),
        verdict=row["verdict"],
        branch=row["branch"],
        commit=row["commit_id"],
        tags=_tags(row),
        output=json.loads(row["output"] or "null"),
        result_path=row["result_file"] and str(state / row["result_file"]),
        warnings=tuple(json.loads(row["warnings"])),
        files_changed=tuple(json.loads(row["files_changed"])),
        waiting_for=waiting_for,
    )


def bills(db: Database, selection: Selection) -> Iterator[Run]:
    until = math.inf if selection.until is None else selection.until
    with db.reading():
        found = db.rows(_BILLS, (selection.since or 0, until, selection.batch))
        for _, group in groupby(found, itemgetter("id")):
            rows = list(group)
            fields = {name: rows[0][name] for name in _IN_A_BILL}
            fields |= {"verified": _verified(rows[0]), "tags": _tags(rows[0])}
            yield Run(**fields, text="", error=None, attempts=_attempts(rows, fields["status"]))


def _tags(row: Row) -> dict[str, str]:
    return json.loads(row["tags"]) if row["tags"] else {}


def _verified(row: Row) -> bool | None:
    return None if row["verified"] is None or row["status"] in ACTIVE else bool(row["verified"])


def _attempts(rows: Sequence[Row], status: Status) -> tuple[Attempt, ...]:
    return tuple(
        Attempt(
            decision=_decision(row["decision"]),
            status=status if row is rows[-1] else "failed",
            usage=Usage(
                input=row["input"], output=row["output"], cache_read=row["cache_read"], cache_write=row["cache_write"]
            ),
            turns=row["turns"],
            cost=row["cost"],
            cost_at_parent=row["cost_at_parent"],
            failure=row["failure"],
            error=row["error"],
            review_cost=row["review_cost"],
            lead_turns=row["lead_turns"],
            lead_cost=row["lead_cost"],
        )
        for row in rows
    )


# Most runs share their decision with many others, and parsing it is most of the cost of reading one.
@lru_cache(4096)
def _decision(stored: str) -> Decision:
    return Decision.from_json(json.loads(stored))
