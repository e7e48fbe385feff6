"""Reads runs back."""

import json
import sqlite3
from collections.abc import Iterator

from tierdown.decide.admission import Load
from tierdown.decide.decision import Decision
from tierdown.errors import Refused
from tierdown.ledger import states
from tierdown.ledger.database import Database
from tierdown.ledger.job import Job
from tierdown.ledger.lifecycle import Status
from tierdown.ledger.records import Attempt, Entry, Run
from tierdown.tokens import Usage

_RUNS = "SELECT runs.*, task FROM runs JOIN jobs ON jobs.run = runs.seq"


def full_id(db: Database, prefix: str) -> str:
    start = prefix.strip().lower()
    found = [row[0] for row in db.execute("SELECT id FROM runs WHERE id >= ? AND id < ? LIMIT 6", (start, start + "~"))]
    if not found or not start:
        raise Refused("unknown_run", f"No run has an id that starts with {prefix!r}. See `tierdown ls`.")
    if len(found) > 1:
        raise Refused("ambiguous_run", f"Several runs start with {prefix!r}, such as {', '.join(found)}. Give more.")
    return str(found[0])


def status_of(db: Database, run_id: str) -> Status | None:
    status: Status | None = db.value("SELECT status FROM runs WHERE id = ?", (run_id,))
    return status


def get(db: Database, run_id: str) -> Run:
    for run in _select(db, "WHERE id = ?", (run_id,)):
        return run
    raise Refused("unknown_run", f"Run {run_id} has been pruned.")


def latest(db: Database, limit: int | None) -> list[Run]:
    """Every active run and the newest `limit` of all, newest first."""
    active = "SELECT seq FROM runs WHERE status IN ('queued', 'running')"
    newest = "SELECT seq FROM (SELECT seq FROM runs ORDER BY seq DESC LIMIT ?)"
    return list(_select(db, f"WHERE seq IN ({active} UNION {newest}) ORDER BY seq DESC", (limit or -1,)))


def since(db: Database, start: float) -> Iterator[Run]:
    """Runs created from `start` on, oldest first, one in memory at a time."""
    return _select(db, "WHERE created_at >= ? ORDER BY created_at", (start,))


def job_of(db: Database, run_id: str) -> Job:
    job, decision = db.execute(
        "SELECT job, decision FROM runs JOIN jobs ON jobs.run = seq JOIN attempts ON attempts.run = seq"
        " WHERE id = ? AND number = 1",
        (run_id,),
    ).fetchone()
    return Job.from_json(json.loads(job), Decision.from_json(json.loads(decision)))


def transcript(db: Database, run_id: str) -> list[Entry]:
    sql = (
        "SELECT attempt, role, name, text FROM transcript WHERE run = (SELECT seq FROM runs WHERE id = ?) ORDER BY seq"
    )
    return [Entry(*row) for row in db.execute(sql, (run_id,))]


def _select(db: Database, clause: str, parameters: tuple[object, ...]) -> Iterator[Run]:
    # While the outer cursor is open, every query below sees the same snapshot.
    living = states.mark_orphans_interrupted(db)
    load: Load | None = None
    for row in db.execute(f"{_RUNS} {clause}", parameters):
        waiting_for = None
        if row["status"] == "queued":
            load = load or Load(claim for owner in living for claim in states.claims(db, "running", owner))
            otherwise = f"the workspace lock on {row['lock_key']}" if row["lock_key"] else "its turn"
            waiting_for = load.wait_for(states.claim_of(db, row["id"])) or otherwise
        yield _run(db, row, waiting_for)


def _run(db: Database, row: sqlite3.Row, waiting_for: str | None) -> Run:
    stored = db.execute("SELECT * FROM attempts WHERE run = ? ORDER BY number", (row["seq"],)).fetchall()
    attempts = tuple(
        Attempt(
            Decision.from_json(json.loads(attempt["decision"])),
            row["status"] if attempt is stored[-1] else "failed",
            Usage(attempt["input"], attempt["output"], attempt["cache_read"], attempt["cache_write"]),
            *(attempt[name] for name in ("turns", "cost", "cost_at_parent", "failure", "error")),
        )
        for attempt in stored
    )
    as_stored = ("id", "status", "task", "workspace", "text", "error", "error_code", "last_action", "line")
    times = ("created_at", "started_at", "ended_at", "reset_at")
    return Run(
        **{name: row[name] for name in as_stored + times},
        attempts=attempts,
        output=json.loads(row["output"] or "null"),
        result_path=row["result_file"] and str(db.state / row["result_file"]),
        warnings=tuple(json.loads(row["warnings"])),
        files_changed=tuple(json.loads(row["files_changed"])),
        waiting_for=waiting_for,
    )
