"""Opens the ledger: private to the user, migrated in order, and left untouched if a newer tierdown wrote it."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tierdown.errors import Refused, TierdownError
from tierdown.ledger import migrations

FILE_NAME = "ledger.sqlite"
_BUSY_SECONDS = 30


def open_private(path: Path | str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Database:
    def __init__(self, state: Path) -> None:
        self.state = state
        self.path = state / FILE_NAME
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Switching a new file to WAL does not wait for other processes, so openers take turns.
        with open(state / "ledger.lock", "ab", opener=open_private) as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            with suppress(FileExistsError):  # SQLite gives its -wal and -shm files the same mode
                os.close(open_private(self.path, os.O_CREAT | os.O_EXCL))
            self._connection = sqlite3.connect(
                self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connection.row_factory = sqlite3.Row
            try:
                self._migrate()
            except TierdownError:
                self.close()
                raise

    def _migrate(self) -> None:
        found, known = self.value("PRAGMA user_version"), len(migrations.MIGRATIONS)
        if found > known:
            raise Refused(
                "ledger_too_new",
                f"{self.path} has schema version {found}, and this tierdown knows only up to {known}. "
                "Upgrade tierdown, or set TIERDOWN_HOME to another folder. The ledger was not changed.",
            )
        # With WAL, NORMAL loses nothing when a process dies, and at most the last turns when the power fails.
        for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON"):
            self.execute(f"PRAGMA {pragma}")
        for version, statements in enumerate(migrations.MIGRATIONS[found:], found + 1):
            with self.transaction():
                for statement in statements:
                    self.execute(statement)
                self.execute(f"PRAGMA user_version = {version}")

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> sqlite3.Cursor:
        try:
            return self._connection.execute(sql, parameters)
        except UnicodeEncodeError:  # half a surrogate pair, as a model or a file name can hold
            cleaned = [p.encode(errors="replace").decode() if isinstance(p, str) else p for p in parameters]
            return self._connection.execute(sql, cleaned)
        except sqlite3.DatabaseError as error:
            raise TierdownError(
                "ledger_error",
                f"The ledger {self.path} cannot be used: {error}. Check the disk, or move the file away to start anew.",
            ) from error

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        row = self.execute(sql, parameters).fetchone()
        return row[0] if row else None

    @contextmanager
    def transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        """Joins the transaction under way, if there is one. Never held across an await."""
        if self._connection.in_transaction:
            yield
            return
        self.execute(f"BEGIN {mode}")
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self._connection.rollback()

    def close(self) -> None:
        self._connection.close()
