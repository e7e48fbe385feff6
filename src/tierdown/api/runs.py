"""The ledger's runs from any process, with blocking calls."""

import time
from collections.abc import Iterator
from typing import Self

from tierdown.config.places import locate
from tierdown.errors import Refused
from tierdown.ledger import upkeep
from tierdown.ledger.lifecycle import POLL_SECONDS
from tierdown.ledger.records import Entry, Run
from tierdown.ledger.store import Ledger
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

    def __init__(self, home: StrPath | None = None, *, ledger: Ledger | None = None) -> None:
        self._places = locate(home=home)
        self.ledger = ledger or Ledger(self._places.state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """A later call opens the ledger again."""
        self.ledger.close()

    def get(self, run_id: str) -> Run:
        return self.ledger.get(self.ledger.full_id(run_id))

    def latest(self, limit: int | None = 50) -> list[Run]:
        """Every active run and the newest `limit` of all, newest first."""
        return self.ledger.latest(limit)

    def since(self, start: float = 0.0) -> Iterator[Run]:
        """Runs created from `start` (seconds since the epoch) on, oldest first."""
        return self.ledger.since(start)

    def transcript(self, run_id: str) -> list[Entry]:
        return self.ledger.transcript(self.ledger.full_id(run_id))

    def is_active(self, run_id: str) -> bool:
        return self.ledger.is_active(self.ledger.full_id(run_id))

    def wait(self, run_id: str, timeout: float | None = None) -> Run:
        """The run once it has ended, or as it stands after `timeout` seconds."""
        run_id, started = self.ledger.full_id(run_id), time.monotonic()
        while self.is_active(run_id) and (timeout is None or time.monotonic() - started < timeout):
            time.sleep(POLL_SECONDS)
        return self.get(run_id)

    def steer(self, run_id: str, text: str) -> None:
        """The child gets `text` before its next model call. Raises `Refused` with the code `too_late` otherwise."""
        from tierdown.config.credentials import Credentials
        from tierdown.tools.redact import Redactor

        text = Redactor(Credentials(self._places).secrets())(require_text(text, "steer"))
        self.ledger.steer(self.ledger.full_id(run_id), text)

    def cancel(self, run_id: str, timeout: float | None = CANCEL_SECONDS) -> Run:
        """Ask the run's owner to stop it, and wait for that. A run that has ended stays as it is."""
        self.ledger.ask_to_cancel(self.ledger.full_id(run_id))
        return self.wait(run_id, timeout)

    def prune(self, days: float = 30, *, dry_run: bool = False) -> int:
        """Remove the runs that ended over `days` ago, and return how many they were."""
        if not days >= 0:
            raise Refused("usage", f"The age of the runs to remove must be 0 or more, not {days}.")
        before = time.time() - days * 86400
        return len(self.ledger.ended_before(before)) if dry_run else upkeep.prune(self.ledger, before)
