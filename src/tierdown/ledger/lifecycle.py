"""A run's states, and the only moves between them. The ledger makes no move that is not in this table."""

from typing import Literal

Status = Literal["queued", "running", "completed", "failed", "cancelled", "limit", "interrupted"]

ACTIVE: tuple[Status, ...] = ("queued", "running")
# How often a process asks the ledger for the moves that others made.
POLL_SECONDS = 0.05

TRANSITIONS: dict[Status, tuple[Status, ...]] = {
    "queued": ("running", "failed", "cancelled", "limit", "interrupted"),
    "running": ("completed", "failed", "cancelled", "limit", "interrupted"),
    # The one way out of a final state is a resume.
    "completed": ("queued",),
    "failed": ("queued",),
    "cancelled": ("queued",),
    "limit": ("queued",),
    "interrupted": ("queued",),
}


def sources(target: Status) -> tuple[Status, ...]:
    """The states from which a run may move to `target`."""
    return tuple(status for status, targets in TRANSITIONS.items() if target in targets)
