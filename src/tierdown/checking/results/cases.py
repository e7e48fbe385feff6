"""The results of one test command, and how to look up in them a test that another run reported."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from functools import cached_property

from tierdown.base.types import Json

WHOLE_COMMAND = "(the whole command)"


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"  # also a test that is marked as expected to fail
    ABSENT = "absent"  # the run listed all its tests, and this one was not among them
    UNKNOWN = "unknown"  # could not tell, which is never a pass


@dataclass(frozen=True)
class ReportedTest:
    """One test, or one failure that kept a group of tests from running."""

    name: str  # the same in every run, wherever the project's folder is
    outcome: Outcome
    file: str | None = None  # from the top of the workspace
    message: str = ""
    group: str = ""  # the file or package that loads or compiles as one. Empty where the runner does not say
    stands_for_group: bool = False  # the group did not load. With no group, any test may have been kept from running

    @property
    def is_whole_command(self) -> bool:
        return self.name == WHOLE_COMMAND

    def is_named_in(self, task: str) -> bool:
        """Whether `task` names this test or its file. A title such as "works" counts only in quotes."""
        if self.is_whole_command:
            return False
        names = [self.name]
        if self.file:
            file_name = self.file.rpartition("/")[2]
            names.append(self.file)
            if re.search(r"(?i)test|spec", file_name):  # `index.js` or `mod.rs` alone could be any file
                names.append(file_name)
                names.append(file_name.rpartition(".")[0])
        for part in re.split(r"::| > ", self.name.partition("[")[0])[1:] or [self.name]:
            names.append(part)
            if not re.search(r"\s", part):
                names.append(part.partition("/")[0])  # the test that a Go subtest belongs to
        return any(_mentions(task, name) for name in names if name)


def _mentions(task: str, name: str) -> bool:
    is_distinctive = re.search(r"[_./]|[a-z][A-Z]|\S+ \S+ \S", name) is not None
    if is_distinctive:
        return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", task) is not None
    return re.search(rf"[`'\"“]{re.escape(name)}[`'\"”]", task) is not None


@dataclass(frozen=True)
class Results:
    outcome: Outcome  # of the command as a whole: passed, failed or unknown
    status: int | None  # None if the command did not end by itself
    output: str
    tests: Mapping[str, ReportedTest]
    skipped: int = 0  # also those that the runner counted and did not name
    ran_to_end: bool = True  # False if a crash, or an option such as `-x`, kept tests from running
    lists_passes: bool = False  # whether the tests that passed are in `tests` too
    # Of a command that ran in a copy or a worktree:
    originals: Sequence[str] = ()  # the user's files that it read, of which it has other versions
    servers: Sequence[str] = ()  # the addresses of the user's servers that it asked
    unseen: str = ""  # why it may have reached more

    @property
    def failures(self) -> list[ReportedTest]:
        """The tests that made the command fail. A command that failed has at least one."""
        if self.outcome is not Outcome.FAILED:
            return []
        return [case for case in self.tests.values() if case.outcome is Outcome.FAILED]

    def outcome_of(self, case: ReportedTest) -> Outcome:
        """How a test from another run of the same command did in this one."""
        if case.name in self.tests:
            return self.tests[case.name].outcome
        if case.is_whole_command:
            return self._outcome_apart_from_tests()
        if case.group and case.group in self._broken_groups:
            return Outcome.FAILED
        if case.stands_for_group and case.group in self._groups_with_a_pass:
            return Outcome.PASSED
        if self.outcome is Outcome.UNKNOWN or not self.ran_to_end or "" in self._broken_groups:
            return Outcome.UNKNOWN
        if self.lists_passes:
            return Outcome.ABSENT
        return Outcome.UNKNOWN

    def _outcome_apart_from_tests(self) -> Outcome:
        """Whether the command worked, leaving aside the failures that it named."""
        if self.outcome is Outcome.UNKNOWN:
            return Outcome.UNKNOWN
        return Outcome.PASSED

    @cached_property
    def _broken_groups(self) -> set[str]:
        return {case.group for case in self.tests.values() if case.stands_for_group}

    @cached_property
    def _groups_with_a_pass(self) -> set[str]:
        groups = {case.group for case in self.tests.values() if case.outcome is Outcome.PASSED}
        if groups:
            groups.add("")
        return groups

    def to_json(self) -> Json:
        return {
            "outcome": self.outcome,
            "status": self.status,
            "output": self.output,
            "tests": [asdict(case) for case in self.tests.values()],
            "skipped": self.skipped,
            "ran_to_end": self.ran_to_end,
            "lists_passes": self.lists_passes,
            "originals": list(self.originals),
            "servers": list(self.servers),
            "unseen": self.unseen,
        }

    @classmethod
    def from_json(cls, data: Json) -> "Results":
        cases = [ReportedTest(**{**case, "outcome": Outcome(case["outcome"])}) for case in data["tests"]]
        reached = {name: tuple(data.get(name, ())) for name in ("originals", "servers")}
        tests = {case.name: case for case in cases}
        return cls(**{**data, **reached, "outcome": Outcome(data["outcome"]), "tests": tests})
