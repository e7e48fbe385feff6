"""What the judge says to a child and to a reviewer."""

from collections.abc import Sequence

from tierdown.checking.case import Checks
from tierdown.decide.verdicts.checking import excerpt


def brief(checks: Checks) -> str:
    """What a child that may change files is told of its checks before it starts."""
    parts = []
    if checks.verify:
        parts.append(f"When you have finished, this command checks your work and must exit 0:\n{checks.verify}")
    if checks.finds_tests and checks.tests and checks.tests != checks.verify:
        parts.append(f"If you change files, these tests are run, and none that passes now may fail:\n{checks.tests}")
    return "\n\n".join(parts)


def other_failure(difference: Sequence[str]) -> str:
    """About a command that failed before the work too, where the names of its tests cannot show that it is no worse."""
    lines = excerpt("\n".join(difference))
    return f"A new failure could hide behind the old. Its output, against that before:\n{lines}"


def ask_about_failing_tests(evidence: str) -> str:
    return (
        f"{evidence}\n\nThese tests did not pass before your work either. If they are part of your task, fix them "
        "without weakening them, then answer again in full. If they are not, or are meant to fail, change nothing, "
        "and answer `OUT OF SCOPE:` with the reason."
    )


def ask_about_doubts(doubts: Sequence[str]) -> str:
    return (
        f"{' '.join(doubts)}\nIf the task does not call for that, restore those files and make the work pass with "
        "them. If it does, say why. Either way, answer again in full."
    )
