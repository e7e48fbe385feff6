"""Every move of every run, recorded by triggers in the soak's own ledger, which no kill can come between."""

import sqlite3
from collections import defaultdict
from pathlib import Path

from tierdown.api.runs import Runs

_TRIGGERS = """
CREATE TABLE audit (seq INTEGER PRIMARY KEY, id TEXT, status TEXT);
CREATE TRIGGER audit_new AFTER INSERT ON runs BEGIN INSERT INTO audit VALUES (NULL, new.id, new.status); END;
CREATE TRIGGER audit_move AFTER UPDATE OF status ON runs BEGIN INSERT INTO audit VALUES (NULL, new.id, new.status); END;
"""


class Audit:
    def __init__(self, home: Path) -> None:
        with Runs(home) as runs:
            runs.latest()
        (path,) = home.rglob("ledger.sqlite")
        self._db = sqlite3.connect(path, 30, isolation_level=None)
        self._db.executescript(_TRIGGERS)

    def finished(self) -> int:
        sql = "SELECT count(*) FROM runs WHERE status NOT IN ('queued', 'running', 'interrupted')"
        return self._db.execute(sql).fetchone()[0]

    def busy_owners(self, *, writing: bool) -> set[int]:
        """The process ids of the owners of running children."""
        sql = "SELECT owner FROM runs WHERE status = 'running' AND (lock_key IS NOT NULL OR NOT ?)"
        return {int(owner.partition("-")[0]) for (owner,) in self._db.execute(sql, (writing,))}

    def histories(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for run_id, status in self._db.execute("SELECT id, status FROM audit ORDER BY seq"):
            found[run_id].append(status)
        return found

    def integrity(self) -> str:
        return self._db.execute("PRAGMA integrity_check").fetchone()[0]
