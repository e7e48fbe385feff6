"""The ledger's runs from any process, with blocking calls."""

import time
from collections.abc import Iterator
from typing import Self

from tierdown.config.places import locate
from tierdown.errors import Refused
from tierdown.ledger import reading, results, states
from tierdown.ledger.database import Database
from tierdown.ledger.lifecycle import ACTIVE, POLL_SECONDS
from tierdown.ledger.records import Entry, Run
from tierdown.types import StrPath

CANCEL_SECONDS = 10.0
_TEXT_CHARACTERS = 1024 * 1024


def require_text(text: object, what: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise Refused("usage", f"The {what} is empty. Say what the child should do.")
    if len(text) > _TEXT_CHARACTERS:
        raise Refused("too_large", f"The {what} is over the limit of 1 MB. Put the material in a file that it names.")
    return text.encode(errors="replace").decode()


class Runs:
    """Wherever a run's id is asked for, a unique prefix is enough."""

    def __init__(self, home: StrPath | None = None) -> None:
        self._places = locate(home=home)
        self._database: Database | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """A later call opens the ledger again."""
        if self._database:
            self._database.close()
            self._database = None

    @property
    def _db(self) -> Database:
        self._database = self._database or Database(self._places.state)
        return self._database

    def get(self, run_id: str) -> Run:
        return reading.get(self._db, reading.full_id(self._db, run_id))

    def latest(self, limit: int | None = 50) -> list[Run]:
        """Every active run and the newest `limit` of all, newest first."""
        return reading.latest(self._db, limit)

    def since(self, start: float = 0.0) -> Iterator[Run]:
        """Runs created from `start` (seconds since the epoch) on, oldest first."""
        return reading.since(self._db, start)

    def transcript(self, run_id: str) -> list[Entry]:
        return reading.transcript(self._db, reading.full_id(self._db, run_id))

    def is_active(self, run_id: str) -> bool:
        states.mark_orphans_interrupted(self._db)
        return reading.status_of(self._db, reading.full_id(self._db, run_id)) in ACTIVE

    def wait(self, run_id: str, timeout: float | None = None) -> Run:
        """The run once it has ended, or as it stands after `timeout` seconds."""
        run_id, started = reading.full_id(self._db, run_id), time.monotonic()
        while self.is_active(run_id) and (timeout is None or time.monotonic() - started < timeout):
            time.sleep(POLL_SECONDS)
        return self.get(run_id)

    def steer(self, run_id: str, text: str) -> None:
        """The child gets `text` before its next model call. Raises `Refused` with the code `too_late` otherwise."""
        from tierdown.config.credentials import Credentials
        from tierdown.tools.redact import Redactor

        text = Redactor(Credentials(self._places).secrets())(require_text(text, "steer"))
        states.mark_orphans_interrupted(self._db)
        states.steer(self._db, reading.full_id(self._db, run_id), text)

    def cancel(self, run_id: str, timeout: float | None = CANCEL_SECONDS) -> Run:
        """Ask the run's owner to stop it, and wait for that. A run that has ended stays as it is."""
        states.ask_to_cancel(self._db, reading.full_id(self._db, run_id))
        return self.wait(run_id, timeout)

    def prune(self, days: float = 30, *, dry_run: bool = False) -> int:
        """Remove the runs that ended over `days` ago, and return how many they were."""
        if not days >= 0:
            raise Refused("usage", f"The age of the runs to remove must be 0 or more, not {days}.")
        return results.prune(self._db, time.time() - days * 86400, dry_run)
