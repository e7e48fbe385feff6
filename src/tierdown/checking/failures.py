"""Sorts the tests that fail now by how they did without the child's changes."""

import os
from collections import defaultdict
from typing import NamedTuple

from tierdown.checking.results import Outcome, ReportedTest, Results
from tierdown.decide.verdicts.check_files import is_test
from tierdown.decide.verdicts.checking import failure_signature, lacks_a_file, last_name
from tierdown.workspace.stored.entries import Patch


class Failures(NamedTuple):
    broken: list[ReportedTest]  # they passed before
    named: list[ReportedTest]  # they failed before too, and the task names them or their file
    old: list[ReportedTest]  # they failed before too
    new: list[ReportedTest]  # they did not run before


def sort_failures(after: Results, before: Results, task: str, changes: Patch) -> Failures:
    failures = Failures([], [], [], [])
    moved = _passed_and_gone(before, after)
    for test in after.failures:
        earlier = before.outcome_of(test)
        is_in_a_new_file = test.file in changes and changes[test.file].kind == "added"
        if test.name not in before.tests and _name_without_place(test) in moved:
            failures.broken.append(test)
        elif test.stands_for_group and is_in_a_new_file:
            failures.new.append(test)
        elif earlier is Outcome.FAILED and test.is_named_in(task):
            failures.named.append(test)
        elif earlier is Outcome.FAILED:
            failures.old.append(test)
        elif earlier is Outcome.PASSED or (_has_run_all(before) and not _may_have_written(test, changes)):
            failures.broken.append(test)
        else:
            failures.new.append(test)
    return failures


def _passed_and_gone(before: Results, after: Results) -> set[str]:
    """What a test or a file of tests would still be called, if it passed before and has only been moved."""
    names: defaultdict[Outcome, set[str]] = defaultdict(set)
    for test in before.tests.values():
        if after.outcome_of(test) is Outcome.ABSENT:
            names[test.outcome].add(_name_without_place(test))
            if test.file and test.outcome is Outcome.PASSED:
                names[Outcome.PASSED].add(last_name(test.file))
    return names[Outcome.PASSED] - names[Outcome.FAILED]


def _name_without_place(test: ReportedTest) -> str:
    """Its name without its file, module, class or package. A file that did not load goes by its last name."""
    if test.stands_for_group:
        return last_name(test.file or test.name)
    path, bracket, parameters = test.name.partition("[")
    return path.rpartition("::")[2] + bracket + parameters


def _has_run_all(results: Results) -> bool:
    """If so, a test that it does not list as failing was sound. Some reports list no passes, and some names change."""
    return results.ran_to_end and not any(test.stands_for_group for test in results.failures)


def _may_have_written(test: ReportedTest, changes: Patch) -> bool:
    """Whether the child changed the test's file, or data from which tests are made."""
    if test.file is None:
        return any(is_test(path) or path.endswith(".rs") for path in changes)
    suffix = os.path.splitext(test.file)[1]
    return test.file in changes or any(is_test(path) and not path.endswith(suffix) for path in changes)


def still_failing(tests: list[ReportedTest], results: Results) -> list[ReportedTest]:
    """Those of `tests` that `results` does not show to pass."""
    if results.outcome is Outcome.PASSED:
        return []
    return [test for test in tests if results.outcome_of(test) is not Outcome.PASSED]


def lack_a_file_only_there(tests: list[ReportedTest], there: Results, here: Results) -> list[ReportedTest]:
    """Those of the failing `tests` that say `there` that a file is missing, and `here` fail for another reason."""
    there_as_a_whole = lacks_a_file(there.output)
    here_as_a_whole = lacks_a_file(here.output)
    found = []
    for test in tests:
        twin = there.tests.get(test.name)
        lacks_here = lacks_a_file(test.message) if test.message else here_as_a_whole
        lacks_there = lacks_a_file(twin.message) if twin and twin.message else there_as_a_whole
        if lacks_there and not lacks_here and there.outcome_of(test) in (Outcome.FAILED, Outcome.UNKNOWN):
            found.append(test)
    return found


def have_failed_alike(one: Results, other: Results) -> bool:
    if (one.outcome, one.skipped, len(one.failures)) != (other.outcome, other.skipped, len(other.failures)):
        return False
    return failure_signature(one.output) == failure_signature(other.output)
