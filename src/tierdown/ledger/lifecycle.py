"""A run's states, and the only moves between them. The ledger makes no move that is not in this table."""

from collections.abc import Mapping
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


def move_statement(run_id: str, target: Status, columns: Mapping[str, object]) -> tuple[str, tuple[object, ...]]:
    """SQL that sets a run's status and `columns`, and changes nothing unless the table allows the move."""
    sources = [status for status, targets in TRANSITIONS.items() if target in targets]
    assignments = "".join(f", {column} = ?" for column in columns)
    sql = f"UPDATE runs SET status = ?{assignments} WHERE id = ? AND +status IN ({', '.join('?' * len(sources))})"
    return sql, (target, *columns.values(), run_id, *sources)
