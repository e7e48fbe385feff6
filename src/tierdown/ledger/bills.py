"""Reads very many runs for their bills alone."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from tierdown.decide.decision import Decision
from tierdown.ledger import states
from tierdown.ledger.database import Database
from tierdown.ledger.records import Attempt, Run
from tierdown.tokens import Usage

TASK_CHARACTERS = 500

_ATTEMPTS = f"""
    SELECT id, status, substr(task, 1, {TASK_CHARACTERS}), workspace, created_at,
        decision, input, attempts.output, cache_read, cache_write, turns, cost, cost_at_parent, failure
    FROM runs CROSS JOIN jobs ON jobs.run = seq CROSS JOIN attempts ON attempts.run = seq
    WHERE created_at >= ? ORDER BY created_at, seq, number"""


def since(db: Database, start: float) -> Iterator[Run]:
    """As `reading.since`, but with only the start of each task and no answer, error or file."""
    states.mark_orphans_interrupted(db)
    # Most runs share their decision with many others, and parsing it is most of the cost of reading one.
    decision = lru_cache(4096)(lambda stored: Decision.from_json(json.loads(stored)))
    for (run_id, status, task, workspace, created_at), group in groupby(
        db.execute(_ATTEMPTS, (start,)), itemgetter(slice(5))
    ):
        rows = list(group)
        attempts = tuple(
            Attempt(decision(row[5]), status if row is rows[-1] else "failed", Usage(*row[6:10]), *row[10:])
            for row in rows
        )
        yield Run(run_id, status, task, workspace, "", None, attempts, created_at)
