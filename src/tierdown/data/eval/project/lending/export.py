"""Loans for a spreadsheet."""

from .loans import Loan


def to_csv(loans: list[Loan]) -> str:
    rows = [("title", "due", "branch"), *((loan.title, loan.due.isoformat(), loan.branch) for loan in loans)]
    return "".join(",".join(row) + "\n" for row in rows)
