"""What the judge answers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from tierdown.checking.case import Topic
from tierdown.workspace.store import Edit

Outcome = Literal["passed", "doubted", "failed", "cannot_run"]


class CannotRun(Exception):
    """The check is at fault and not the child, so a better model would not help."""

    def __init__(self, message: str, *, command: str | None = None, code: str = "check_cannot_run") -> None:
        """`command` is given if the fault lies in it, and so would recur with any child."""
        super().__init__(message)
        self.command = command
        self.code = code


class Ask(NamedTuple):
    """Words for the same model, which then answers again. The next `Case.asked` has `topic` in it."""

    topic: Topic
    text: str


class Verdict(NamedTuple):
    """Only `passed` lets work count as done, and only `failed` is worth a climb.

    With an `ask`, the child is sent back if it can be, and its new answer is judged. Else the verdict stands as it is.
    """

    outcome: Outcome
    summary: str = ""  # a sentence that completes "The child ...". Empty if there is nothing to tell
    is_verified: bool = False  # it passed a check that the user chose, and that check shows something
    evidence: str = ""  # for the next attempt: the failing tests first. Or why the check cannot run
    is_telling: bool = True  # False if `evidence` is a bare exit status, which helps no model
    output_file: Path | None = None  # the whole output, which `evidence` names
    commands: tuple[str, ...] = ()  # those that it rests on
    ask: Ask | None = None
    notes: tuple[str, ...] = ()  # whole sentences for the caller, whatever the outcome
    answer: str | None = None  # what the caller should get, if that is not the child's last answer
    put_back: Mapping[str, Edit] = {}  # the edits by which protected files were restored
    protect: tuple[str, ...] = ()  # globs to add to `Checks.protect` for the task's later attempts
    failed_before: bool = False  # it is failed only for tests that fail without its changes too
    still_failing: frozenset[str] = frozenset()  # the tests that fail, and did not pass without its changes either
    failed_command: str | None = None  # the command that failed, or that cannot start
    error_code: str | None = None  # for `cannot_run`: check_cannot_run or cannot_isolate
