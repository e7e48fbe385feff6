"""Keeps an owner's runs going when the ledger is locked, full or damaged.

What an owner writes about its runs goes first to a copy of their rows in memory, which is also what it reads. The same
statements are then run on the ledger, in order. Those that the ledger cannot take now wait in a backlog, so a fault
delays the record and never the child or its answer.
"""

import sqlite3
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from tierdown.ledger.database import Database, LedgerFault
from tierdown.ledger.lifecycle import POLL_SECONDS

Statement = tuple[str, Sequence[object]]

_GRACE_SECONDS = 2.0  # for which a run waits for a locked ledger, before it goes on without
_ENDED_RUNS_KEPT = 1000


async def pause() -> None:
    import asyncio  # not at the top, since `ls` and the like have no loop

    await asyncio.sleep(POLL_SECONDS / 5)


class Backlog:
    """Takes the place of the `Database` in a `Journal`."""

    def __init__(self, disk: Database) -> None:
        self.state = disk.state
        self.copy = Database(disk.state, in_memory=True)
        self.waiting: list[Statement] = []
        self.fault: LedgerFault | None = None  # why they wait
        self._disk = disk
        self._depth = 0  # of transactions
        self._behind_since = self._next_try = 0.0
        self._ended: deque[int] = deque()

    def follow(self, run_id: str) -> None:
        """Copy what the ledger has of a run."""
        with self.copy.transaction():
            self.copy.execute("DELETE FROM runs WHERE id = ?", (run_id,))
            seq = self._disk.value("SELECT seq FROM runs WHERE id = ?", (run_id,))
            if seq in self._ended:  # it has been resumed
                self._ended.remove(seq)
            self._pull("runs", "SELECT * FROM runs WHERE seq = ?", seq)
            self._pull("jobs", "SELECT run, task, '' FROM jobs WHERE run = ?", seq)
            self._pull("attempts", "SELECT * FROM attempts WHERE run = ?", seq)
            self._pull("messages", "SELECT NULL, run, attempt, body FROM messages WHERE run = ? ORDER BY seq", seq)
            self._pull("steers", "SELECT * FROM steers WHERE run = ?", seq)

    def fetch_steers(self, seq: int) -> None:
        """Copy the steers that other processes have added, if the ledger can be read."""
        with suppress(LedgerFault), self._disk.impatient():
            self._pull("steers", "SELECT * FROM steers WHERE run = ? AND delivered = 0", seq)

    def _pull(self, table: str, sql: str, seq: int) -> None:
        verb = "INSERT OR IGNORE" if table == "steers" else "INSERT OR REPLACE"
        for row in self._disk.rows(sql, (seq,)):
            self.copy.execute(f"{verb} INTO {table} VALUES ({', '.join('?' * len(row))})", tuple(row))

    def let_go(self, seq: int) -> None:
        """A run has ended. Its result stays for a while, in case the ledger cannot give it back."""
        for table in ("messages", "transcript", "steers"):
            self.copy.execute(f"DELETE FROM {table} WHERE run = ?", (seq,))
        self._ended.append(seq)
        while len(self._ended) > _ENDED_RUNS_KEPT and not self.waiting:
            self.copy.execute("DELETE FROM runs WHERE seq = ?", (self._ended.popleft(),))

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> None:
        with self.transaction():
            self.copy.execute(sql, parameters)
            self.waiting.append((sql, parameters))

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> Iterator[sqlite3.Row]:
        return self.copy.rows(sql, parameters)

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        return self.copy.value(sql, parameters)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
        if not self._depth and time.monotonic() >= self._next_try:
            self.flush()

    def flush(self) -> bool:
        """Give the ledger what waits, without waiting for its lock. Returns whether it now has everything."""
        started = time.monotonic()
        try:
            if self.waiting:
                with self._disk.impatient(), self._disk.transaction():
                    for statement in self.waiting:
                        self._disk.execute(*statement)
        except LedgerFault as fault:
            self._behind_since = self._behind_since if self.fault else started
            self._next_try = time.monotonic() + 10 * (time.monotonic() - started)  # tries take a tenth of the time
            self.fault = fault
            return False
        self.waiting, self.fault, self._next_try = [], None, 0.0
        return True

    async def catch_up(self) -> None:
        """Wait out another process's ordinary write. A fault that lasts is not waited for again."""
        while self.fault and self.fault.kind == "busy" and time.monotonic() - self._behind_since < _GRACE_SECONDS:
            await pause()
            self.flush()

    def hand_over(self) -> list[Statement]:
        """What the ledger still cannot take, for an owner that is ending."""
        self.flush()
        waiting, self.waiting = self.waiting, []
        return waiting

    def try_again(self) -> None:
        if self.fault and time.monotonic() >= self._next_try:
            self.flush()
