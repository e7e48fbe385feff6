"""What the parent model and the user read."""

from collections.abc import Sequence

from tierdown.ledger.records import Entry, Run
from tierdown.terminal import one_line, plain

CUT_SHORT = '\nPi was closed or reloaded while it ran. Its work is saved: continue it with action "resume".'
_LOOK_ENTRIES = 12
_LOOK_LINE = 160


def started(run: Run) -> str:
    lines = [
        f"Run {run.id} started. {run.decision.note}",
        *(f"Warning: {warning}" for warning in run.warnings),
        "Its result will arrive as a message.",
    ]
    return plain("\n".join(lines))


def look(run: Run, transcript: Sequence[Entry]) -> str:
    steps = (f"{entry.name or entry.role}: {entry.text}" for entry in transcript[-_LOOK_ENTRIES:])
    lines = (f"  {one_line(step, _LOOK_LINE)}" for step in steps)
    return "\n".join([plain(run.summary()), "", f"Latest steps (`tierdown show {run.id}` has all):", *lines])
