"""What the attempts of one run share, and how they tell the caller what is going on."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from tierdown.ledger.job import Job
from tierdown.ledger.journal import Journal
from tierdown.ledger.records import Event, EventKind
from tierdown.runtime.limits import Meter
from tierdown.runtime.services import Services
from tierdown.tools.functions import Function


class CallerCode(NamedTuple):
    """The parts of a launch that are the caller's own Python, and so cannot be stored."""

    functions: Mapping[str, Function] = {}
    verify: Callable[[str], object] | None = None
    parse: Callable[[str], object] | None = None  # JSON text to the caller's type; raises ValueError


class RunContext:
    def __init__(self, services: Services, run_id: str, job: Job, code: CallerCode) -> None:
        self.services, self.job, self.code = services, job, code
        self.run_id = run_id
        self.meter = Meter(job.limits, services.budget, services.ledger.spent_today)
        self._last_text = ""
        self._pieces: list[str] = []  # of the call under way
        self._changes: tuple[str, Sequence[str]] = ("none", [])
        self.earlier_answers: list[str] = []  # of this attempt, each followed by a steer

    @cached_property
    def journal(self) -> Journal:
        """Opened at its first use, so that a queued run costs no copy of its rows."""
        return self.services.ledger.owners_journal(self.run_id)

    @property
    def text_so_far(self) -> str:
        return self.with_earlier_answers(self._latest_text)

    @property
    def _latest_text(self) -> str:
        return self.services.redact("".join(self._pieces)) or self._last_text

    def with_earlier_answers(self, text: str) -> str:
        return "\n\n".join(dict.fromkeys(filter(None, [*self.earlier_answers, text])))

    def for_reviewer(self, job: Job) -> "RunContext":
        """The same run and limits, for a conversation on the side."""
        side = RunContext(self.services, self.run_id, job, CallerCode())
        side.meter, side.journal = self.meter, self.journal.for_reviewer()
        return side

    def begin_call(self) -> None:
        self._last_text, self._pieces = self._latest_text, []

    def streamed(self, text: str) -> None:
        self._pieces.append(text)
        self.emit("text", text)

    def end_call(self, text: str) -> None:
        self._last_text, self._pieces = text if text.strip() else self._last_text, []
        self.emit("turn", text)

    def changed(self, changes: str, files: Sequence[str]) -> None:
        if (changes, files) != self._changes or self.journal.get("changes") != changes:
            self._changes = (changes, files)
            self.journal.set_changes(changes, files)

    def notice(self, text: str) -> None:
        """Something that the runtime did, for the transcript and the live view."""
        text = self.services.redact(text)
        action = " ".join(text[:200].split())
        with self.journal.step():
            self.journal.log("notice", text)
            self.journal.set_action(action)
        self.emit("tool", action)

    def warn(self, warning: str) -> None:
        warning = self.services.redact(warning)
        if self.journal.warn(warning):
            self.emit("warning", warning)

    def emit(self, kind: EventKind, text: str = "") -> None:
        if listener := self.services.on_event:
            # Through the loop, so that a listener that raises cannot harm the run.
            event = Event(self.run_id, kind, text, self.meter.usage, self.meter.cost)
            asyncio.get_running_loop().call_soon(listener, event)
