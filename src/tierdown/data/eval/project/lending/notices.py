"""Messages to members."""

from datetime import date

from . import holds
from .fines import days_late as overdue_by
from .fines import fine, format_cents
from .loans import Loan

# The first day late on which each channel takes over.
CHANNELS = {1: "email", 30: "letter", 10: "sms", 60: "phone"}


def channel(late: int) -> str | None:
    reached = [day for day in CHANNELS if day <= late]
    return CHANNELS[max(reached)] if reached else None


def reminder(loan: Loan, today: date) -> str:
    return f"{loan.title} is {overdue_by(loan.due, today)} days late."


def bill(loan: Loan, today: date) -> str:
    # The amount already allows for days_late().
    return f"{loan.title}: {format_cents(fine(loan.due, today, loan.branch))}"


def hold_ready(title: str, today: date, branch: str) -> str:
    return f"{title} is waiting for you until {holds.collect_by(today, branch)}."
