"""Runs one command for a case, and finds out what its result says about the child's work.

The task's own check must pass. The project's tests must only be no worse: where they fail, each failing test is
compared with the same command on the files without the child's changes. A failure that names no test is compared by
its output.

Where other children have unchecked edits in the same folder, a failure there proves nothing. The command is then run
in a copy without their edits, and that result counts.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from tierdown.base.terminal import counted, listed
from tierdown.checking.case import Case
from tierdown.checking.doubts import Doubt, not_compared
from tierdown.checking.failures import lack_a_file_only_there, sort_failures, still_failing
from tierdown.checking.results import Outcome, ReportedTest, Results, failure_text
from tierdown.checking.results.cases import WHOLE_COMMAND
from tierdown.checking.running.files import CannotCompare, Files
from tierdown.checking.running.runner import CheckCommand, CommandRunner
from tierdown.checking.verdict import CannotRun
from tierdown.checking.worktree_effects import WorktreeEffects
from tierdown.decide.verdicts.checking import cannot_start, excerpt, with_status
from tierdown.decide.verdicts.outputs import difference
from tierdown.workspace.store import Patch


@dataclass
class CommandFinding:
    """What one command has shown."""

    command: CheckCommand
    after: Results
    blamed: list[ReportedTest] = field(default_factory=list)  # for these the attempt has failed
    old: list[ReportedTest] = field(default_factory=list)  # they fail without the child's changes too
    new: list[ReportedTest] = field(default_factory=list)  # they fail, and did not run before
    difference: list[str] = field(default_factory=list)  # in the output of a command that is `old` as a whole
    left_out: Patch = field(default_factory=dict)  # the edits of other children, if `after` is without them
    doubts: list[Doubt] = field(default_factory=list)  # why it is not known whose fault a failure is
    notes: list[str] = field(default_factory=list)
    caveat: str | None = None  # why a pass in a worktree may not hold in the workspace


class Examiner:
    def __init__(self, case: Case, changes: Patch, *, files: Files, runner: CommandRunner) -> None:
        self._case = case
        self._changes = changes
        self._files = files
        self._runner = runner
        self._worktree = WorktreeEffects(changes, files=files, runner=runner)

    async def examine(self, command: CheckCommand) -> CommandFinding:
        """Raises `CannotRun`."""
        finding = await self._find(command)
        if command.kind != "childs" and not (finding.blamed or finding.old or finding.new or finding.doubts):
            finding.caveat = self._worktree.caveat(command, finding.after)
        return finding

    async def _find(self, command: CheckCommand) -> CommandFinding:
        finding = CommandFinding(command, await self._runner.as_it_is(command))
        if finding.after.outcome is Outcome.PASSED:
            return finding
        await self._require_started(command, finding.after)
        is_entangled = await self._set_others_aside(finding)
        if finding.after.status == 0:
            return finding
        await self._worktree.require_sound(command, finding.after)
        if command.kind == "task":
            await self._worktree.require_no_server(command, finding.after)
            finding.blamed = _failures(finding.after)
        elif not self._changes and not self._case.unknown:
            finding.blamed = self._named(finding.after)
        else:
            await self._compare(finding)
        if is_entangled and (finding.blamed or finding.new or finding.difference):
            cause = f"`{command.text}` fails, but another child is still editing the same files"
            return CommandFinding(command, finding.after, doubts=[Doubt(f"{cause}. Run it again when all have ended.")])
        return finding

    def evidence(self, finding: CommandFinding, tests: list[ReportedTest]) -> str:
        """What a child is shown: these tests first, then where to read all of the output."""
        after = finding.after
        if all(test.is_whole_command for test in tests) and excerpt(after.output) == after.output.strip():
            return with_status(after.output.strip(), after.status)
        return failure_text(after, first=tests, output_path=self._runner.keep_output(after))

    async def _require_started(self, command: CheckCommand, results: Results) -> None:
        status = results.status
        output = results.output
        if status is None:
            return
        if results.outcome is Outcome.UNKNOWN:
            why = "a command in it was cut off by a broken pipe. Leave out `head`"
            raise CannotRun(f"The check `{command.text}` could not tell: {why}.", command=command.text)
        has_run_tests = any(not test.is_whole_command for test in results.tests.values())
        task = self._case.task
        if has_run_tests or not cannot_start(command.text, output, status=status, task=task, changed=self._changes):
            return
        if not await self._passes_without_the_changes(command):
            await self._worktree.require_sound(command, results)  # whose advice is better
            raise CannotRun(f"The check `{command.text}` could not start: {excerpt(output)}", command=command.text)

    async def _passes_without_the_changes(self, command: CheckCommand) -> bool:
        """Only a child that has removed a file can have kept a sound check from starting."""
        if not any(edit.kind == "removed" for edit in self._changes.values()):
            return False
        try:
            return (await self._runner.without(command, self._changes)).outcome is Outcome.PASSED
        except CannotCompare:
            return False

    async def _set_others_aside(self, finding: CommandFinding) -> bool:
        """Take the result from a copy without other children's edits. True if one at work cannot be set aside."""
        case = self._case
        command = finding.command
        if not case.others and not case.others_at_work:
            return False
        try:
            if case.unknown or not case.others.keys().isdisjoint(self._changes):
                raise CannotCompare
            finding.after = await self._runner.without(command, dict(case.others))
        except CannotCompare:
            return case.others_at_work
        finding.left_out = dict(case.others)
        if finding.after.outcome is Outcome.PASSED:
            whose = listed(self._files.names(case.others)) or "files"
            finding.notes.append(
                f"`{command.text}` passes in a copy with this child's edits alone. It fails in the workspace, where "
                f"other children have changed {whose}."
            )
        return False

    async def _compare(self, finding: CommandFinding) -> None:
        command = finding.command
        after = finding.after
        try:
            if self._case.unknown:
                raise CannotCompare(self._case.unknown)
            before = await self._runner.without(command, finding.left_out | self._changes)
            if not finding.left_out and not self._files.worktree:
                await self._require_sound_copy(command, before, after)
        except CannotCompare as reason:
            finding.blamed = self._named(after)
            finding.doubts.append(not_compared(f"`{command.text}` fails, and", reason))
            return
        if after.status is None:
            self._compare_time_outs(finding, before)
            return
        failures = sort_failures(after, before, self._case.task, self._changes)
        finding.blamed = [*await self._fail_twice(finding, failures.broken), *failures.named]
        finding.old = failures.old
        finding.new = failures.new
        if not finding.blamed and any(test.is_whole_command for test in finding.old):
            finding.difference = await self._difference(finding, before)
        if not finding.blamed and finding.old and not finding.difference:
            finding.difference = self._worktree.in_a_comparison(before)

    async def _difference(self, finding: CommandFinding, before: Results) -> list[str]:
        """What may show a regression behind an old failure that names no test."""
        if not before.output.strip() and not finding.after.output.strip():
            return ["It prints nothing by which to tell."]
        lines = await asyncio.to_thread(difference, before.output, finding.after.output, self._changes)
        # A copy may print more than the user's folder does, such as the steps of a first build.
        if lines and all(line.startswith("-") for line in lines):
            with suppress(CannotCompare):
                twin = await self._runner.without(finding.command, finding.left_out)
                if twin.outcome is Outcome.FAILED:
                    lines = await asyncio.to_thread(difference, before.output, twin.output, self._changes)
        return lines

    async def _require_sound_copy(self, command: CheckCommand, before: Results, after: Results) -> None:
        """Raises `CannotCompare` if tests failed before only for want of a file that no copy has."""
        if suspect := lack_a_file_only_there(after.failures, before, after):
            with_the_changes = await self._runner.without(command, {})
            if lack_a_file_only_there(suspect, with_the_changes, after):
                raise CannotCompare(
                    "a copy of the project lacks a file that it needs. If a build makes that file, put the build in "
                    "the setting `verify`, before the tests"
                )

    def _compare_time_outs(self, finding: CommandFinding, before: Results) -> None:
        if before.status is None:
            command = finding.command.text
            raise CannotRun(f"`{command}` outlasts command_timeout, even without the child's work.", command=command)
        finding.blamed = _failures(finding.after)

    async def _fail_twice(self, finding: CommandFinding, broken: list[ReportedTest]) -> list[ReportedTest]:
        """Those of the `broken` tests that fail again.

        They passed in a copy, so the second run is in a copy too: then only the child's changes differ.
        """
        if not broken:
            return []
        command = finding.command
        try:
            second = await self._runner.without(command, finding.left_out, again=True)
        except CannotCompare:
            return broken
        failing = still_failing(broken, second)
        if failing:
            return failing
        is_shared = finding.left_out or self._case.others_at_work
        if not is_shared and (here := still_failing(broken, await self._runner.as_it_is(command, again=True))):
            names = listed(test.name for test in here)
            reason = f"in a copy of the project, {names} passes with or without the child's changes"
            finding.doubts.append(not_compared(f"`{command.text}` fails, and", reason))
            return []
        flaky = listed(test.name for test in broken)
        finding.notes.append(f"{counted(len(broken), 'test')} failed once and then passed: {flaky}.")
        return []

    def _named(self, results: Results) -> list[ReportedTest]:
        return [test for test in results.failures if test.is_named_in(self._case.task)]


def _failures(results: Results) -> list[ReportedTest]:
    """A command that ran out of time names no failure, and has failed as a whole."""
    return results.failures or [ReportedTest(WHOLE_COMMAND, Outcome.FAILED)]
