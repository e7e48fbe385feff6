"""The queue for a title that is out."""

from datetime import date, timedelta

from . import settings


def place(queue: list[str], name: str) -> list[str]:
    return [*queue, name]


def position(queue: list[str], name: str) -> int:
    """1 for the next in line."""
    return queue.index(name) + 1


def collect_by(ready: date, branch: str = "central") -> date:
    return ready + timedelta(days=settings.get("hold_days", branch))
