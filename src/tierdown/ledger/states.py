"""Moves runs through their lifecycle, and carries steers and cancels from one process to another."""

import json
import os
import time

from tierdown.decide.admission import Claim
from tierdown.errors import Refused
from tierdown.ledger import owners
from tierdown.ledger.database import Database
from tierdown.ledger.job import Job
from tierdown.ledger.journal import Journal
from tierdown.ledger.lifecycle import Status, sources

_CLAIM = "SELECT ticket, id, owner, pool, lock_key, concurrency, pool_concurrency FROM runs"
_ACTIVE = "status IN ('queued', 'running')"
_NEXT_TICKET = "(SELECT coalesce(max(ticket), 0) + 1 FROM runs)"

Caps = tuple[str, int, int | None]  # pool, concurrency, pool concurrency


def move(db: Database, run_id: str, target: Status, **columns: object) -> bool:
    """False, with nothing changed, unless the lifecycle allows the move from where the run is now."""
    allowed = sources(target)
    assignments = "".join(f", {column} = ?" for column in columns)
    sql = f"UPDATE runs SET status = ?{assignments} WHERE id = ? AND +status IN ({', '.join('?' * len(allowed))})"
    return db.execute(sql, (target, *columns.values(), run_id, *allowed)).rowcount == 1


def enqueue(db: Database, job: Job, owner: str, caps: Caps) -> str:
    run_id = os.urandom(6).hex()
    with db.transaction():
        seq = db.execute(
            "INSERT INTO runs (id, status, ticket, owner, pool, concurrency, pool_concurrency, lock_key, created_at,"
            f" line, workspace, warnings) VALUES (?, 'queued', {_NEXT_TICKET}, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (run_id, owner, *caps, job.lock_key, time.time(), job.line, job.workspace, json.dumps(job.warnings)),
        ).lastrowid
        db.execute("INSERT INTO jobs VALUES (?, ?, ?)", (seq, job.task, json.dumps(job.to_json())))
        Journal(db, run_id).open_attempt(job, job.decision)
    return run_id


def requeue(db: Database, run_id: str, job: Job, text: str, owner: str, caps: Caps) -> None:
    """Resume: the run joins the back of the queue under a new owner, with `text` as its next steer."""
    cleared = dict.fromkeys(("ended_at", "reset_at", "error", "error_code", "output", "result_file", "last_action"))
    placed = dict(zip(("pool", "concurrency", "pool_concurrency"), caps, strict=True))
    with db.transaction():
        ticket = db.value(f"SELECT {_NEXT_TICKET}")
        if not move(
            db, run_id, "queued", owner=owner, ticket=ticket, cancel_asked=0, sealed=0, text="", **cleared, **placed
        ):
            raise Refused("still_active", f"Run {run_id} has a live owner. Steer it, wait for it, or cancel it.")
        journal = Journal(db, run_id)
        journal.judge(None, None)
        journal.forget_late_steers()
        for warning in job.warnings:
            journal.warn(warning)
        db.execute("UPDATE jobs SET job = ? WHERE run = ?", (json.dumps(job.to_json()), journal.seq))
        steer(db, run_id, text)


def steer(db: Database, run_id: str, text: str) -> None:
    sql = f"INSERT INTO steers (run, text) SELECT seq, ? FROM runs WHERE id = ? AND +{_ACTIVE} AND NOT sealed"
    if not db.execute(sql, (text, run_id)).rowcount:
        raise Refused(
            "too_late",
            f"The steer came too late: run {run_id} has made its last model call. "
            f"To go on from there: tierdown resume {run_id} TEXT",
        )


def ask_to_cancel(db: Database, run_id: str) -> None:
    db.execute(f"UPDATE runs SET cancel_asked = 1 WHERE id = ? AND +{_ACTIVE}", (run_id,))


def cancels_asked(db: Database, owner: str) -> list[str]:
    sql = f"SELECT id FROM runs WHERE {_ACTIVE} AND owner = ? AND cancel_asked = 1"
    return [row[0] for row in db.execute(sql, (owner,))]


def claim_of(db: Database, run_id: str) -> Claim:
    return Claim(*db.execute(f"{_CLAIM} WHERE id = ?", (run_id,)).fetchone())


def claims(db: Database, status: Status, owner: str) -> list[Claim]:
    sql = f"{_CLAIM} WHERE status = ? AND owner = ?"
    return sorted(Claim(*row) for row in db.execute(sql, (status, owner)))


def change_pool(db: Database, run_id: str, pool: str, cap: int | None) -> set[int]:
    """A running child counts against another model from now on. Returns the tickets of those that are ahead of it."""
    with db.transaction():
        sql = "UPDATE runs SET pool = ?, pool_concurrency = ? WHERE id = ? AND pool != ?"
        if not db.execute(sql, (pool, cap, run_id, pool)).rowcount:
            return set()
        return running_in(db, pool) - {claim_of(db, run_id).ticket}


def running_in(db: Database, pool: str) -> set[int]:
    mark_orphans_interrupted(db)
    return {row[0] for row in db.execute("SELECT ticket FROM runs WHERE status = 'running' AND pool = ?", (pool,))}


def mark_orphans_interrupted(db: Database) -> set[str]:
    """Mark the runs of dead owners as interrupted. Returns the owners that have runs and live."""
    living = set()
    for owner in _active_owners(db):
        if owners.is_alive(db.state, owner):
            living.add(owner)
            continue
        with db.transaction():
            for (run_id,) in db.execute(f"SELECT id FROM runs WHERE {_ACTIVE} AND owner = ?", (owner,)).fetchall():
                error = f"Its owner ended before it did. To continue: tierdown resume {run_id} TEXT"
                move(db, run_id, "interrupted", ended_at=time.time(), error=error, error_code="interrupted")
                Journal(db, run_id).report_late_steers()
        owners.forget(db.state, owner)
    return living


def _active_owners(db: Database) -> set[str]:
    """One index seek an owner, however many runs each has."""
    found = set()
    for status in ("queued", "running"):
        owner = ""
        while owner := db.value("SELECT min(owner) FROM runs WHERE status = ? AND owner > ?", (status, owner)):
            found.add(owner)
    return found


def pause(db: Database, pool: str, until: float) -> None:
    sql = "INSERT INTO pauses VALUES (?, ?) ON CONFLICT (pool) DO UPDATE SET until = max(until, excluded.until)"
    db.execute(sql, (pool, until))


def paused_until(db: Database, pool: str) -> float:
    return float(db.value("SELECT until FROM pauses WHERE pool = ?", (pool,)) or 0)
