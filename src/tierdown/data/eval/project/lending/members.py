"""Who may borrow."""

from dataclasses import dataclass

from .errors import OwesTooMuch, TooManyLoans

LOAN_LIMITS = {"child": 4, "adult": 10, "staff": 25}
MOST_OWED = 1500


@dataclass
class Member:
    name: str
    age: int
    is_staff: bool = False
    loans: int = 0
    owed: int = 0


def category(member: Member) -> str:
    if member.age < 16:
        return "child"
    return "staff" if member.is_staff else "adult"


def require_good_standing(member: Member) -> None:
    if member.owed > MOST_OWED:
        raise OwesTooMuch(member.name)
    if member.loans >= LOAN_LIMITS[category(member)]:
        raise TooManyLoans(member.name)


def initials(member: Member) -> str:
    """For the slip on the hold shelf."""
    return "".join(word[0] for word in member.name.split(" "))
