"""The runs of hosts' own children. A host runs its child, so the ledger hears of one only when it has ended.

A task is one run. A child that takes it up again, as a relaunch does, adds its attempts to those of the child before.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tierdown.base.tokens import Usage
from tierdown.decide.decision import Decision
from tierdown.ledger.database import FILE_NAME
from tierdown.ledger.journal import cut
from tierdown.ledger.lifecycle import Status
from tierdown.ledger.statements import insert, update
from tierdown.ledger.store import Ledger


class HostAttempt(NamedTuple):
    decision: Decision
    usage: Usage
    turns: int
    cost: float | None
    cost_at_parent: float | None
    failure: str | None
    error: str | None
    sent_back_for: str | None
    lead_turns: int | None = None
    lead_cost: float | None = None


class HostEnding(NamedTuple):
    """Each field is the column of that name."""

    status: Status
    ended_at: float
    text: str = ""
    error: str | None = None
    error_code: str | None = None
    verified: bool | None = None
    verdict: str | None = None
    warnings: Sequence[str] = ()
    changes: str | None = "none"  # None if there is no snapshot to tell by
    files_changed: Sequence[str] = ()


class HostRun(NamedTuple):
    id: str
    host: str
    session: str
    child: str
    task: str
    workspace: str
    project: str
    created_at: float
    attempts: Sequence[HostAttempt]  # this child's
    ending: HostEnding


def store(ledger: Ledger, run: HostRun) -> None:
    """Adds the run, or brings it up to date. Storing the same child again replaces its attempts."""
    db = ledger.db
    ending = run.ending._asdict() | {
        "text": cut(run.ending.text),
        "warnings": json.dumps(run.ending.warnings),
        "files_changed": json.dumps(run.ending.files_changed),
    }
    with db.transaction():
        seq = db.value("SELECT seq FROM runs WHERE id = ?", (run.id,))
        if seq is None:
            seq = db.execute(*insert("runs", _new_row(run) | ending)).lastrowid
            db.execute(*insert("jobs", {"run": seq, "task": run.task, "job": "{}"}))
        else:
            db.execute(*update("runs", ending, seq=seq))
            db.execute("DELETE FROM attempts WHERE run = ? AND host_child = ?", (seq, run.child))
        last = db.value("SELECT coalesce(max(number), 0) FROM attempts WHERE run = ?", (seq,))
        for number, attempt in enumerate(run.attempts, last + 1):
            columns = attempt._asdict() | attempt.usage.to_json() | {"decision": json.dumps(attempt.decision.to_json())}
            del columns["usage"]
            db.execute(*insert("attempts", {"run": seq, "number": number, "host_child": run.child} | columns))


def _new_row(run: HostRun) -> dict[str, object]:
    never_queued = {"owner": "", "ticket": 0, "pool": "", "concurrency": 0, "sealed": 1}
    return never_queued | {
        "id": run.id,
        "host": run.host,
        "host_session": run.session,
        "workspace": run.workspace,
        "project": run.project,
        "created_at": run.created_at,
        "started_at": run.created_at,
    }


def of_session(ledger: Ledger, host: str, session: str) -> list[str]:
    """The ids of a conversation's runs, oldest first."""
    sql = "SELECT id FROM runs WHERE host = ? AND host_session = ? ORDER BY created_at"
    return [row["id"] for row in ledger.db.rows(sql, (host, session))]


def model_reasons(state: Path, host: str) -> dict[str, str]:
    """Why each child that tierdown has followed first got its model, by the host's id for it. No ledger is made."""
    if not (state / FILE_NAME).exists():
        return {}
    sql = """SELECT host_child, json_extract(decision, '$.model_reason') FROM runs JOIN attempts ON run = seq
        WHERE host = ? ORDER BY number DESC"""
    with closing(Ledger(state)) as ledger:
        return {row[0]: row[1] for row in ledger.db.rows(sql, (host,))}


def reasons_sent_back(ledger: Ledger) -> dict[str, list[str]]:
    """By run, the failures for which a child was sent back to go on with the same attempt."""
    sql = "SELECT id, sent_back_for FROM runs JOIN attempts ON run = seq WHERE host NOT NULL AND sent_back_for NOT NULL"
    reasons: defaultdict[str, list[str]] = defaultdict(list)
    for run_id, reason in ledger.db.rows(sql):
        reasons[run_id].append(reason)
    return reasons
