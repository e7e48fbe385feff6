"""The ledger: every run of one home, shared by all processes.

A run is queued under an owner, which moves it through `lifecycle` and records its work in a `Journal`. Any other
process can read it, steer it, or ask for it to be cancelled.
"""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from tierdown.decide.admission import Claim, Load
from tierdown.decide.decision import Decision
from tierdown.errors import Refused
from tierdown.ledger import owners, rows, writer
from tierdown.ledger.database import PATIENCE_SECONDS, Database, LedgerFault
from tierdown.ledger.job import Job
from tierdown.ledger.journal import Journal
from tierdown.ledger.lifecycle import POLL_SECONDS, Status, move_statement
from tierdown.ledger.records import Ending, Run, TranscriptItem
from tierdown.ledger.writer import Outage, OwnersWriter, Writer, today

_CLAIM = "SELECT ticket, id, owner, pool, lock_key, concurrency, pool_concurrency FROM runs"
_ACTIVE = "status IN ('queued', 'running')"
_NEXT_TICKET = "(SELECT coalesce(max(ticket), 0) + 1 FROM runs)"

Result = TypeVar("Result")
Caps = tuple[str, int, int | None]  # pool, concurrency, pool concurrency


class Ledger:
    """Its file is opened at the first use, and again after `close`."""

    def __init__(self, state: Path) -> None:
        self.state = state
        self._opened: Database | None = None
        self._outage = Outage()
        self._unstored: dict[str, Journal] = {}  # of this process's runs whose ending the ledger could not take
        self._pauses: dict[str, float] = {}  # those that this process has asked for
        self._patience = PATIENCE_SECONDS

    @property
    def db(self) -> Database:
        self._opened = self._opened or Database(self.state, patience=self._patience)
        self._opened.patience = self._patience
        return self._opened

    def close(self) -> None:
        if self._opened:
            self._opened.close()
        self._opened = None

    def journal(self, run_id: str) -> Journal:
        return Journal(Writer(self.db), run_id)

    # Living with faults

    def owners_journal(self, run_id: str) -> Journal:
        """The journal of a run that this process owns. A write that the ledger cannot take is dropped."""
        return Journal(OwnersWriter(self.db, self._outage), run_id)

    def finish(self, journal: Journal, ending: Ending) -> None:
        """Store the ending of a run that this process owns. If the ledger cannot take it, `get` still gives it."""
        try:
            journal.finish(ending)
        except LedgerFault:
            self._unstored[journal.run_id] = journal

    @property
    def has_unstored_endings(self) -> bool:
        return bool(self._unstored)

    def store_endings(self) -> None:
        """Try again to store the endings that the ledger could not take. Raises its fault."""
        for run_id, journal in list(self._unstored.items()):
            journal.store_ending()
            del self._unstored[run_id]

    async def store_last_endings(self) -> None:
        """For an owner that is ending. A run whose ending is still not taken will count as interrupted."""
        with suppress(LedgerFault):
            await self.when_free(lambda: None, writer.WAIT_SECONDS)

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """Inside it, a locked ledger is a fault at once."""
        before = self._patience
        self._patience = 0.0
        try:
            yield
        finally:
            self._patience = before

    async def when_free(self, action: Callable[[], Result], seconds: float = PATIENCE_SECONDS) -> Result:
        """Do `action`, whose first write may find the ledger locked. The event loop goes on while it waits."""
        import asyncio  # not at the top, since `ls` and the like have no loop

        deadline = time.monotonic() + seconds
        while True:
            try:
                with self.impatient():
                    self.store_endings()
                    return action()
            except LedgerFault as fault:
                if fault.kind != "busy" or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(POLL_SECONDS / 5)

    # Reading

    def full_id(self, prefix: str) -> str:
        start = prefix.strip().lower()
        if start in self._unstored:
            return start
        sql = "SELECT id FROM runs WHERE id >= ? AND id < ? LIMIT 6"
        found = [row[0] for row in self.db.rows(sql, (start, start + "~"))]
        if not found or not start:
            raise Refused("unknown_run", f"No run has an id that starts with {prefix!r}. See `tierdown ls`.")
        if len(found) > 1:
            examples = ", ".join(found)
            raise Refused("ambiguous_run", f"Several runs start with {prefix!r}, such as {examples}. Give more.")
        return str(found[0])

    def is_active(self, run_id: str) -> bool:
        if run_id in self._unstored:
            return False
        living = self.mark_orphans_interrupted()
        owner = self.db.value(f"SELECT owner FROM runs WHERE id = ? AND +{_ACTIVE}", (run_id,))
        return owner is not None and not self._is_orphan(owner, living)

    def _is_orphan(self, owner: str, living: set[str]) -> bool:
        """Whether an owner's active runs are interrupted, although the ledger could not be told so."""
        return owner not in living and not owners.is_alive(self.state, owner)

    def get(self, run_id: str) -> Run:
        if journal := self._unstored.get(run_id):
            run = journal.as_run()
            warning = f"The ledger may lack this run's result. {self._outage.fault or ''}".strip()
            return replace(run, warnings=(*run.warnings, warning))
        for run in self._select("WHERE id = ?", (run_id,)):
            return run
        raise Refused("unknown_run", f"Run {run_id} has been pruned.")

    def latest(self, limit: int | None) -> list[Run]:
        """Every active run and the newest `limit` of all, newest first."""
        active = f"SELECT seq FROM runs WHERE {_ACTIVE}"
        newest = "SELECT seq FROM (SELECT seq FROM runs ORDER BY seq DESC LIMIT ?)"
        return list(self._select(f"WHERE seq IN ({active} UNION {newest}) ORDER BY seq DESC", (limit or -1,)))

    def last_in(self, project: str, *, with_changes: bool = False) -> Run | None:
        """The newest run whose workspace is in this repository or folder."""
        changed = "AND changes != 'none'" if with_changes else ""
        found = list(self._select(f"WHERE project = ? {changed} ORDER BY seq DESC LIMIT 1", (project,)))
        return found[0] if found else None

    def since(self, start: float) -> Iterator[Run]:
        """Runs created from `start` on, oldest first, one in memory at a time."""
        return self._select("WHERE created_at >= ? ORDER BY created_at", (start,))

    def of_batch(self, batch: str) -> list[Run]:
        """Oldest first."""
        return list(self._select("WHERE batch = ? ORDER BY seq", (batch,)))

    def with_status(self, statuses: Sequence[str], limit: int | None) -> list[Run]:
        """The newest `limit`, newest first."""
        marks = ", ".join("?" * len(statuses))
        return list(self._select(f"WHERE +status IN ({marks}) ORDER BY seq DESC LIMIT ?", (*statuses, limit or -1)))

    def bills(self, selection: rows.Selection) -> Iterator[Run]:
        """As `since` but quicker, with only the start of each task and no answer, error or file."""
        self.mark_orphans_interrupted()
        return rows.bills(self.db, selection)

    def require_own(self, run_id: str) -> None:
        """Refuses a host's child, which only its host can continue."""
        if self.db.value("SELECT host FROM runs WHERE id = ?", (run_id,)):
            raise Refused(
                "host_child", f"Run {run_id} was a host's own child.", fix="Ask its parent there to continue it."
            )

    def job_of(self, run_id: str) -> Job:
        self.require_own(run_id)
        tables = "runs JOIN jobs ON jobs.run = seq JOIN attempts ON attempts.run = seq"
        with self.db.reading():
            [(job, decision)] = self.db.rows(
                f"SELECT job, decision FROM {tables} WHERE id = ? AND number = 1", (run_id,)
            )
            return Job.from_json(json.loads(job), Decision.from_json(json.loads(decision)))

    def transcript(self, run_id: str) -> list[TranscriptItem]:
        sql = "SELECT attempt, role, name, text FROM transcript WHERE run = (SELECT seq FROM runs WHERE id = ?)"
        return [TranscriptItem(*row) for row in self.db.rows(f"{sql} ORDER BY seq", (run_id,))]

    def _select(self, clause: str, parameters: tuple[object, ...]) -> Iterator[Run]:
        # While the outer cursor is open, every query below sees the same snapshot.
        living = self.mark_orphans_interrupted()
        load: Load | None = None
        for row in self.db.rows(f"{rows.RUNS} {clause}", parameters):
            waiting_for = None
            if row["status"] == "queued" and row["blocked"]:
                waiting_for = "the runs that it needs"
            elif row["status"] == "queued":
                load = load or Load(claim for owner in living for claim in self.claims("running", owner))
                otherwise = f"the workspace lock on {row['lock_key']}" if row["lock_key"] else "its turn"
                waiting_for = load.wait_for(self.claim_of(row["id"])) or otherwise
            with self.db.reading():
                attempts = list(self.db.rows(rows.ATTEMPTS, (row["seq"],)))
                run = rows.run(row, attempts, self.state, waiting_for)
            if not run.done and self._is_orphan(row["owner"], living):
                run = replace(run, status="interrupted", error=_interrupted(run.id), error_code="interrupted")
            yield run

    # Moving and directing runs

    def move(self, run_id: str, target: Status, **columns: object) -> bool:
        """Change a run's status and `columns`. False, with nothing changed, unless the lifecycle allows the move."""
        return self.db.execute(*move_statement(run_id, target, columns)).rowcount == 1

    def enqueue(self, job: Job, owner: str, caps: Caps) -> str:
        run_id = os.urandom(6).hex()
        columns = _launch_columns(job, owner, caps) | {
            "id": run_id,
            "status": "queued",
            "lock_key": job.lock_key,
            "created_at": time.time(),
            "workspace": job.workspace,
            "project": job.workspace_key,
            "warnings": json.dumps(job.warnings),
            "changes": "none",
            "line": job.line,
            "batch": job.batch,
            "step": job.step,
            "branch": job.branch[0] if job.branch else None,
            "tags": json.dumps(job.tags) if job.tags else None,
        }
        sql = f"INSERT INTO runs (ticket, {', '.join(columns)}) VALUES ({_NEXT_TICKET}{', ?' * len(columns)})"
        with self.db.transaction():
            seq = self.db.execute(sql, tuple(columns.values())).lastrowid
            self.db.execute("INSERT INTO jobs VALUES (?, ?, ?)", (seq, job.task, json.dumps(job.to_json())))
            self.journal(run_id).open_attempt(job, job.decision)
        return run_id

    def requeue(self, run_id: str, job: Job, *, text: str, owner: str, caps: Caps) -> None:
        """Resume a run: it joins the back of the queue under a new owner, with `text` as its next steer."""
        columns = _launch_columns(job, owner, caps) | {"cancel_asked": 0, "sealed": 0, "text": ""}
        columns |= dict.fromkeys(("ended_at", "reset_at", "error", "error_code", "output", "result_file"))
        with self.db.transaction():
            self.mark_orphans_interrupted()
            if not self.move(
                run_id, "queued", ticket=self.db.value(f"SELECT {_NEXT_TICKET}"), last_action=None, **columns
            ):
                raise Refused("still_active", f"Run {run_id} has a live owner. Steer it, wait for it, or cancel it.")
            journal = self.journal(run_id)
            journal.judge(None, None)
            journal.forget_late_steers()
            for warning in job.warnings:
                journal.warn(warning)
            journal.replace_job(job)
            self.steer(run_id, text)

    def steer(self, run_id: str, text: str) -> None:
        sql = f"INSERT INTO steers (run, text) SELECT seq, ? FROM runs WHERE id = ? AND +{_ACTIVE} AND NOT sealed"
        with self.db.transaction():
            self.mark_orphans_interrupted()
            is_taken = self.db.execute(sql, (text, run_id)).rowcount
        if not is_taken:
            self.require_own(run_id)
            raise Refused(
                "too_late",
                f"The steer came too late: run {run_id} has made its last model call. "
                f"To go on from there: tierdown resume {run_id} TEXT",
            )

    def set_changes(self, run_id: str, changes: str, files: Sequence[str], commit: str | None = None) -> None:
        journal = self.journal(run_id)
        journal.set_changes(changes, files)
        if commit:
            journal.set(commit_id=commit)

    def ask_to_cancel(self, run_id: str) -> None:
        self.db.execute(f"UPDATE runs SET cancel_asked = 1 WHERE id = ? AND +{_ACTIVE}", (run_id,))

    def cancels_asked(self, owner: str) -> list[str]:
        sql = f"SELECT id FROM runs WHERE {_ACTIVE} AND owner = ? AND cancel_asked = 1"
        return [row[0] for row in self.db.rows(sql, (owner,))]

    # What the queue asks

    def claim_of(self, run_id: str) -> Claim:
        return Claim(*next(self.db.rows(f"{_CLAIM} WHERE id = ?", (run_id,))))

    def claims(self, status: Status, owner: str) -> list[Claim]:
        sql = f"{_CLAIM} WHERE status = ? AND owner = ? AND NOT blocked"
        return sorted(Claim(*row) for row in self.db.rows(sql, (status, owner)))

    def spent_today(self) -> float:
        """US dollars, by all runs of the home. If the ledger cannot be read, by those that it has failed to store."""
        stored = 0.0
        with suppress(LedgerFault), self.impatient():
            stored = self.db.value("SELECT cost FROM daily_spend WHERE day = ?", (today(),)) or 0.0
        return stored + self._outage.unstored_cost

    def change_pool(self, run_id: str, pool: str, cap: int | None) -> set[int]:
        """Count a running child against another model. Returns the tickets of those that are ahead of it there."""
        with suppress(LedgerFault):
            if self.db.value("SELECT pool FROM runs WHERE id = ?", (run_id,)) != pool:
                ahead = self.running_in(pool)
                sql = "UPDATE runs SET pool = ?, pool_concurrency = ? WHERE id = ?"
                OwnersWriter(self.db, self._outage).execute(sql, (pool, cap, run_id))
                return ahead
        return set()

    def running_in(self, pool: str) -> set[int]:
        """Nobody, if the ledger cannot say: a cap is not worth a paid run."""
        with suppress(LedgerFault), self.impatient():
            self.mark_orphans_interrupted()
            sql = "SELECT ticket FROM runs WHERE status = 'running' AND pool = ?"
            return {row[0] for row in self.db.rows(sql, (pool,))}
        return set()

    def pause(self, pool: str, until: float) -> None:
        sql = "INSERT INTO pauses VALUES (?, ?) ON CONFLICT (pool) DO UPDATE SET until = max(until, excluded.until)"
        self._pauses[pool] = max(until, self._pauses.get(pool, 0.0))
        OwnersWriter(self.db, self._outage).execute(sql, (pool, until))

    def paused_until(self, pool: str) -> float:
        stored = 0.0
        with suppress(LedgerFault), self.impatient():
            stored = self.db.value("SELECT until FROM pauses WHERE pool = ?", (pool,)) or 0.0
        return max(stored, self._pauses.get(pool, 0.0))

    # Cleaning up

    def mark_orphans_interrupted(self, caller: str = "") -> set[str]:
        """Mark the runs of dead owners as interrupted. Returns the owners, but `caller`, that have runs and live."""
        living = set()
        for owner in self._active_owners() - {caller}:
            if owners.is_alive(self.state, owner):
                living.add(owner)
                continue
            # Readers come here too, and must not fail or wait for it. The next one tries again.
            with suppress(LedgerFault), self.impatient():
                self._end_runs_of(owner)
                if not self.db.in_transaction:
                    owners.forget(self.state, owner)
        return living

    def _end_runs_of(self, owner: str) -> None:
        sql = f"SELECT id FROM runs WHERE {_ACTIVE} AND owner = ?"
        with self.db.transaction():
            for (run_id,) in list(self.db.rows(sql, (owner,))):
                journal = self.journal(run_id)
                journal.finish(Ending("interrupted", journal.get("text"), _interrupted(run_id), "interrupted"))

    def _active_owners(self) -> set[str]:
        """The owners of active runs, at one index seek for each however many runs it has."""
        found = set()
        sql = "SELECT min(owner) FROM runs WHERE status = ? AND owner > ?"
        for status in ("queued", "running"):
            owner = ""
            while owner := self.db.value(sql, (status, owner)):
                found.add(owner)
        return found

    def known_ids(self, run_ids: Iterable[str]) -> list[str]:
        return [run_id for run_id in run_ids if self.db.value("SELECT 1 FROM runs WHERE id = ?", (run_id,))]

    def ended_before(self, moment: float) -> list[str]:
        self.mark_orphans_interrupted()
        return [row[0] for row in self.db.rows(f"SELECT id FROM runs WHERE NOT {_ACTIVE} AND ended_at < ?", (moment,))]


def _launch_columns(job: Job, owner: str, caps: Caps) -> dict[str, object]:
    """The columns that a launch and a resume both set."""
    columns: dict[str, object] = dict(zip(("pool", "concurrency", "pool_concurrency"), caps, strict=True))
    return columns | {"owner": owner, "verified": False if job.is_checked else None, "blocked": bool(job.needs)}


def _interrupted(run_id: str) -> str:
    return f"Its owner ended before it did. To continue: tierdown resume {run_id} TEXT"
