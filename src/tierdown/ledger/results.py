"""Stores how a run ended, and removes old runs."""

import json
import time

from tierdown.ledger import owners, states
from tierdown.ledger.database import Database, open_private
from tierdown.ledger.journal import Journal
from tierdown.ledger.records import Ending

# Hosts cut a tool's output at about 20 KB, and the note and the bill must fit beside the text.
RESULT_BYTES = 16_000


def cut(text: str) -> str:
    return text[:RESULT_BYTES].encode(errors="replace")[:RESULT_BYTES].decode(errors="ignore")


def finish(db: Database, run_id: str, ending: Ending) -> None:
    text, file = cut(ending.text), None
    if len(text) < len(ending.text):
        file = _result_file(run_id)
        path = db.state / file
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with open(path, "w", encoding="utf-8", errors="replace", opener=open_private) as whole:
            whole.write(ending.text)
        text += f"\n\n[Cut after {len(text):,} of {len(ending.text):,} characters. The whole is in {path}]"
    with db.transaction():
        states.move(
            db,
            run_id,
            ending.status,
            ended_at=time.time(),
            text=text,
            error=ending.error,
            error_code=ending.error_code,
            output=json.dumps(ending.output),
            reset_at=ending.reset_at,
            result_file=file,
        )
        Journal(db, run_id).report_late_steers()


def prune(db: Database, before: float, dry_run: bool) -> int:
    """Remove the runs that ended before `before`, in steps short enough not to hold up running children."""
    states.mark_orphans_interrupted(db)
    old = "status NOT IN ('queued', 'running') AND ended_at < ?"
    run_ids = [row[0] for row in db.execute(f"SELECT id FROM runs WHERE {old}", (before,))]
    if dry_run:
        return len(run_ids)
    removed = 0
    for start in range(0, len(run_ids), 200):
        with db.transaction():
            for run_id in run_ids[start : start + 200]:
                if db.execute(f"DELETE FROM runs WHERE id = ? AND {old}", (run_id, before)).rowcount:
                    (db.state / _result_file(run_id)).unlink(missing_ok=True)
                    removed += 1
    owners.forget_the_dead(db.state)
    if removed and not states.mark_orphans_interrupted(
        db
    ):  # VACUUM holds the write lock throughout, so only when nothing runs
        db.execute("VACUUM")
    return removed


def _result_file(run_id: str) -> str:
    return f"results/{run_id}.md"
