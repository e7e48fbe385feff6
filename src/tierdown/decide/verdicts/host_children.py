"""The rules for a host's own children: which edits in a shared checkout are whose, and what follows a failure."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from tierdown.decide.hosts import Option
from tierdown.decide.verdicts.edit_calls import Replacements

Movable = Literal["both", "model", "nothing"]  # which of a running child's model and level its host can change

_EDITING_TOOLS = r"(?i)(?:multi|notebook)?edit|write|(?:apply_)?patch"
_READING_TOOLS = (
    r"(?i)read|grep|glob|ls|list\w*|lsp|web_?\w+|\w*search|todo\w+|update_plan|view_image|skill|sleep|task|\w*agent\w*"
    r"|send_?message|followup_task"
)
_WRITING = r"(?:>\s*\S{0,200}|(?:\b(?:tee|touch|rm|mv|cp|sed -i)|File:) [^;|&\n]{0,200})"  # how a command writes a file
_GIT = r"\bgit\s+(?:-[cC]\s+\S+\s+)*"
# The commands that take uncommitted work out of the whole checkout, and those that bring a stash back.
_CLEARING = (
    rf"{_GIT}(?:stash(?!\s+(?:pop|apply|list|show|drop|create)|[^;|&\n]{{0,200}}\s--\s)|reset\s+--hard"
    r"|(?:checkout|restore)\s+(?:\S+\s+){0,2}\.(?![\w/.])|clean\s+-\w*f\w*\s*(?:$|[;&|\"]))"
)
_BRINGING_BACK = rf"{_GIT}stash\s+(?:pop|apply)"
SHORT_HISTORY = 30_000  # tokens. With more, a stronger model does better in a new conversation, and costs less
_CLOCK_SECONDS = 0.05  # a file's time comes from a coarser clock than a transcript's


class Action(NamedTuple):
    """One tool call of a child. Times are seconds since the epoch, and `end` is infinite while it may still run."""

    tool: str
    arguments: str
    start: float
    end: float
    command: str | None = None  # if it is a shell command that was allowed to run and ended by itself
    folder: str = ""  # where it started, if the host says
    replacements: Replacements = None  # of an editing tool that is given one file. One that failed has made none
    files: Mapping[str, Replacements] = {}  # those of an editing tool, by their paths from the top of the project

    @property
    def can_write(self) -> bool:
        return not re.fullmatch(_READING_TOOLS, self.tool)

    @property
    def is_edit(self) -> bool:
        return re.fullmatch(_EDITING_TOOLS, self.tool) is not None

    @property
    def plainly_writes(self) -> bool:
        without_noise = re.sub(r"\d?>\s*(?:/dev/null|&\d)", "", self.arguments)
        return self.is_edit or re.search(_WRITING, without_noise) is not None

    def was_given(self, path: str) -> bool:
        """Whether it is a call of an editing tool on that file."""
        if self.files:
            return path in self.files
        return self.is_edit and self.names(path)

    def writes(self, path: str) -> bool:
        """Whether it is plain from the call that it writes that file."""
        if self.is_edit:
            return self.was_given(path) and self.replacements != ()
        return self.names(path, after=rf"{_WRITING}(?<![\w-]/)")

    def names(self, path: str, after: str = "") -> bool:
        """Whether the arguments hold `path` as a whole, just after something that matches `after`."""
        pattern = rf"{after}(?<![\w.-]){re.escape(path)}(?![\w.-])"
        return path in self.arguments and re.search(pattern, self.arguments) is not None


def authored(changed: Mapping[str, float], own: Sequence[Action], others: Sequence[Action]) -> set[str]:
    """The child's among the `changed` files, which come with the time of their last change.

    A file is the child's if its editing tool was given it, or if it changed while a command of the child's was running.
    Where a sibling's call was running too, the one that points more plainly at the file has it.
    """

    def claim(path: str, action: Action) -> int:
        if not (action.can_write and action.start - _CLOCK_SECONDS <= changed[path] <= action.end + _CLOCK_SECONDS):
            return 0
        name = path.rpartition("/")[2]
        if action.is_edit:
            return 3 if action.names(name) else 0
        if action.names(name, after=_WRITING):
            return 3
        return 2 if action.names(name) else 1

    def best(path: str, actions: Sequence[Action]) -> int:
        return max((claim(path, each) for each in actions), default=0)

    return {
        path
        for path in changed
        if best(path, own) >= max(1, best(path, others)) or any(each.was_given(path) for each in own)
    }


def took_work_away(own: Sequence[Action], others: Sequence[Action]) -> bool:
    """Whether the child cleared the checkout after others had written there, and did not bring that back.

    No comparison of files shows it where they wrote after the child began: the files are then as they were.
    """
    cleared_at = None
    for action in (each for each in own if not each.is_edit):
        for found in re.finditer(f"(?P<back>{_BRINGING_BACK})|{_CLEARING}", action.arguments):
            cleared_at = None if found["back"] else action.end
    return cleared_at is not None and any(each.plainly_writes and each.start < cleared_at for each in others)


class Position(NamedTuple):
    """Where a child stands when it has failed."""

    plan: Sequence[Option]
    rung: int
    movable: Movable
    was_sent_back: bool
    history: int  # the tokens of its conversation


def after_failure(
    child: Position, *, failed_before: bool, escalate: bool
) -> Literal["climb", "send_back", "relaunch", "fail"]:
    """What becomes of a child that has failed.

    `failed_before` is whether the check failed in this way before the child began, which earns one climb at most.
    """
    plan = child.plan
    rung = child.rung
    if child.movable == "nothing" and escalate and not child.was_sent_back:
        return "send_back"
    if not escalate or rung + 1 >= len(plan) or (failed_before and rung):
        return "fail"
    if child.history > SHORT_HISTORY or child.movable == "nothing":
        return "relaunch"
    if child.movable == "model" and plan[rung + 1][1] != plan[rung][1]:
        return "relaunch"
    return "climb"


def after_overflow(plan: Sequence[Option], rung: int) -> int | None:
    """The next rung on another model, if there is one. More effort gives a model no more room."""
    return next((index for index in range(rung + 1, len(plan)) if plan[index][0] != plan[rung][0]), None)


def after_refusal(plan: Sequence[Option], rung: int, parent: Option) -> tuple[Option, ...]:
    """The plan without the model at `rung`, which the account lacks. The attempt at `rung` is then the next one up."""
    later = [option for option in plan[rung:] if option[0] != plan[rung][0]]
    return (*plan[:rung], *(later or [parent]))
