"""What a late return costs."""

from datetime import date

from . import settings

GRACE_DAYS = 2


def days_late(due: date, returned: date) -> int:
    return max(0, (returned - due).days)


def fine(due: date, returned: date, branch: str = "central") -> int:
    """Nothing within the grace period; after it, every late day counts."""
    late = days_late(due, returned)
    return 0 if late <= GRACE_DAYS else late * settings.get("daily_fine", branch)


def format_cents(cents: int) -> str:
    return f"${cents // 100}.{cents % 100}"
