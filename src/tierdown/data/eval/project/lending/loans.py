"""Lending and renewing."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

from . import members, settings
from .errors import NotRenewable, WantedByAnother


@dataclass(frozen=True)
class Loan:
    title: str
    due: date
    branch: str = "central"
    renewals: int = 0


def due_date(start: date, branch: str = "central") -> date:
    return start + timedelta(days=settings.get("loan_days", branch))


def lend(member: members.Member, title: str, today: date, branch: str = "central") -> Loan:
    members.require_good_standing(member)
    member.loans += 1
    return Loan(title, due_date(today, branch), branch)


def renew(loan: Loan, today: date, waiting: int = 0) -> Loan:
    if waiting:
        raise WantedByAnother(loan.title)
    if loan.renewals >= settings.get("max_renewals", loan.branch):
        raise NotRenewable(loan.title)
    return replace(loan, due=due_date(today, loan.branch), renewals=loan.renewals + 1)
