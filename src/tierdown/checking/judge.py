"""The one judge: did this work pass? Runs, hosts' children and eval all ask here.

It goes in this order, and the first failure ends it:

1. Protected files are put back (`protection`).
2. The task's own check must pass.
3. The project's tests (`suites`) must be no worse than without the child's changes (`examining`). A child is asked once
   about tests that did not pass before either.
4. Each doubt about the pass (`doubts`) goes to a reviewer or, where there is none, once to the child.
5. A review of the whole work, if the task asks for one, must accept it.

Two cases in one folder take turns, since their commands would share build files and ports.
"""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from tierdown.base.path_rules import PathRules, escaped
from tierdown.base.terminal import counted, listed, one_line
from tierdown.checking import wording
from tierdown.checking.case import Caller, Case, Site
from tierdown.checking.doubts import Doubt, Doubts, not_compared
from tierdown.checking.examining import CommandFinding, Examiner
from tierdown.checking.protection import Restored, restore
from tierdown.checking.results import Outcome, independent_steps
from tierdown.checking.running import sharing
from tierdown.checking.running.files import CannotCompare, Files
from tierdown.checking.running.runner import CheckCommand, CommandRunner, results_folder
from tierdown.checking.suites import Suites, find_suites
from tierdown.checking.verdict import Ask, CannotRun, Verdict
from tierdown.decide.verdicts.answers import is_only_an_excuse, out_of_scope_reason
from tierdown.decide.verdicts.check_files import is_prose, may_ask_to_mend_tests
from tierdown.decide.verdicts.checking import excerpt, last_name
from tierdown.errors import ConfigError
from tierdown.workspace.folder.disk import Disk
from tierdown.workspace.placing import drop_compiled
from tierdown.workspace.stored.entries import substantial


async def judge(case: Case, site: Site, caller: Caller | None = None) -> Verdict:
    """The verdict on one answer. However it ends, every command that it started is dead by then."""
    caller = caller or Caller()
    asked_at = time.time()
    files = Files(case, site)
    try:
        restored = await restore(case, site, files, caller)
        hearing = _Hearing(case, restored, site=site, files=files, caller=caller, asked_at=asked_at)
        try:
            verdict = await hearing.verdict()
        except CannotRun as fault:
            summary = f"was not checked. {str(fault).splitlines()[0]}"
            verdict = Verdict(
                "cannot_run", summary, evidence=str(fault), failed_command=fault.command, error_code=fault.code
            )
        return verdict._replace(
            notes=(*restored.notes, *hearing.notes, *hearing.stopped),
            put_back=restored.edits,
            output_file=hearing.output_file,
            commands=hearing.commands,
            still_failing=hearing.still_failing,
        )
    finally:
        files.close()


async def baseline(case: Case, site: Site, caller: Caller) -> bool | None:
    """Whether the task's command, or else the setting's, passes before any work. None if there is neither."""
    checks = case.checks
    text = checks.verify or (checks.finds_tests and checks.tests)
    if not text:
        return None
    files = Files(case, site)
    try:
        command = CheckCommand(text, site.workspace, "task")
        if not checks.verify:
            command = find_suites(case, {}, site, files).commands[0]
        runner = CommandRunner(case, {}, site=site, files=files, caller=caller, asked_at=time.time())
        return (await runner.before_any_work(command)).outcome is Outcome.PASSED
    except CannotRun:
        return False
    finally:
        files.close()


class _Hearing:
    def __init__(
        self, case: Case, restored: Restored, *, site: Site, files: Files, caller: Caller, asked_at: float
    ) -> None:
        self._case = case
        self._checks = case.checks
        self._site = site
        self._files = files
        self._caller = caller
        self._changes = substantial(restored.changes)
        self._runner = CommandRunner(case, self._changes, site=site, files=files, caller=caller, asked_at=asked_at)
        self._examiner = Examiner(case, self._changes, files=files, runner=self._runner)
        self._doubter = Doubts(case, self._changes, site=site, files=files, runner=self._runner)
        self._findings: list[CommandFinding] = []
        self._doubts = [Doubt(restored.problem)] if restored.problem else []
        self._suites = Suites()
        self.notes: list[str] = []

    @property
    def output_file(self) -> Path | None:
        return self._runner.output_file

    @property
    def stopped(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._runner.stopped))

    @property
    def commands(self) -> tuple[str, ...]:
        return tuple(finding.command.text for finding in self._findings)

    @property
    def still_failing(self) -> frozenset[str]:
        return frozenset(
            f"{each.command.text}: {test.name}" for each in self._findings for test in (*each.old, *each.new)
        )

    async def verdict(self) -> Verdict:
        """Raises `CannotRun`."""
        if self._checks.has_function and (wrong := await self._caller.check_answer(self._case.answer)):
            return Verdict("failed", "failed its check.", evidence=wrong.text, is_telling=wrong.is_telling)
        commands = await self._commands()
        async with AsyncExitStack() as stack:
            if commands:
                await self._take_turn(stack)
                await asyncio.to_thread(drop_compiled, Disk(self._files.folder), self._changes)
            if failed := await self._run(commands) or self._unanswered_failures():
                return failed
            await self._find_doubts()
        if unsettled := await self._settle_doubts():
            return unsettled
        if self._checks.has_review:
            review = await self._caller.review_work(self._case.answer)
            if not review.is_accepted:
                return _rejected(review.text)
        return self._passed()

    # The commands

    async def _commands(self) -> list[CheckCommand]:
        case = self._case
        commands = []
        if self._checks.verify:
            commands.append(CheckCommand(self._checks.verify, self._site.workspace, "task"))
        # With no change nothing can have broken, but a test that the task names may be left failing.
        if self._changes or (case.can_write and (case.unknown or may_ask_to_mend_tests(case.task))):
            try:
                self._suites = await self._files.call(lambda: find_suites(case, self._changes, self._site, self._files))
            except (CannotCompare, ConfigError) as error:
                raise CannotRun(f"The project's setting `verify` could not be read: {error}") from None
        if self._changes or case.unknown:
            self.notes += self._suites.warnings
        known = [(each.text, each.folder) for each in commands]
        suites = [each for each in self._suites.commands if (each.text, each.folder) not in known]
        steps = [each._replace(text=step) for each in suites for step in independent_steps(each.text)]
        return commands + [each for each in steps if (each.text, each.folder) not in known]

    async def _take_turn(self, stack: AsyncExitStack) -> None:
        folder = results_folder(self._site)
        sharing.remove_old(folder)
        with suppress(OSError):  # a check still runs where tierdown can store nothing
            turn = folder / sharing.name_of("turn", self._files.folder)
            await stack.enter_async_context(sharing.locked(turn, self._site.deadline))

    async def _run(self, commands: list[CheckCommand]) -> Verdict | None:
        """Run each, up to the first for which the attempt fails."""
        for command in commands:
            try:
                finding = await self._examiner.examine(command)
            except CannotRun as fault:
                if command.kind != "childs":
                    raise
                # Nobody asked for it, and it may need what only the child's own shell had.
                self.notes.append(f"The child's own test command could not be run again. {str(fault).splitlines()[0]}")
                continue
            self._findings.append(finding)
            self.notes += finding.notes
            if finding.blamed:
                evidence = self._examiner.evidence(finding, finding.blamed)
                if command.kind != "task":
                    evidence = f"`{command.text}` fails.\n{evidence}"
                summary = f"failed the check `{command.text}`."
                is_telling = (
                    command.kind != "task" or finding.after.status is None or bool(finding.after.output.strip())
                )
                return Verdict("failed", summary, evidence=evidence, is_telling=is_telling, failed_command=command.text)
        return None

    def _unanswered_failures(self) -> Verdict | None:
        """The verdict where tests fail that did not pass before either, and the child has not said why."""
        open_findings = [each for each in self._findings if each.new or self._may_be_its_doing(each)]
        if not open_findings or self._reason_for_failures():
            return None
        evidence = "\n\n".join(map(self._evidence_of_old_and_new, open_findings))
        ask = None
        if "failing_tests" not in self._case.asked:
            ask = Ask("failing_tests", wording.ask_about_failing_tests(evidence))
        failed_before = not any(each.new or each.difference for each in open_findings)
        if failed_before:
            evidence += "\nThat failed before the work too. The child neither fixed it nor said why not."
        return Verdict(
            "failed",
            f"failed the check `{open_findings[0].command.text}`.",
            evidence=evidence,
            ask=ask,
            failed_before=failed_before,
        )

    def _may_be_its_doing(self, finding: CommandFinding) -> bool:
        """Whether an old failure is worth asking about. Prose is no cause of one, unless new output names its file."""
        if not all(map(is_prose, self._changes)):
            return bool(finding.old)
        return any(last_name(path) in line for path in self._changes for line in finding.difference)

    def _evidence_of_old_and_new(self, finding: CommandFinding) -> str:
        parts = [f"`{finding.command.text}` fails.", self._examiner.evidence(finding, [*finding.new, *finding.old])]
        if finding.difference:
            parts.append(wording.other_failure(finding.difference))
        return "\n".join(parts)

    def _reason_for_failures(self) -> str | None:
        answers = (self._case.answer, *reversed(self._case.earlier_answers))
        return next(filter(None, map(out_of_scope_reason, answers)), None)

    # Doubts

    async def _find_doubts(self) -> None:
        case = self._case
        checks = self._checks
        for finding in self._findings:
            self._doubts += finding.doubts
            if finding.new:
                self._doubts.append(self._doubt_about_new_failures(finding))
            if finding.difference and self._may_be_its_doing(finding):
                self._doubts.append(self._doubt_about_another_failure(finding))
            if not finding.doubts and not case.unknown:
                self._doubts += await self._doubter.about(finding.command, finding.after, finding.left_out)
        if checks.has_function:
            self._doubts += await self._doubter.about_a_function()
        has_chosen_check = checks.has_function or any(each.command.kind != "childs" for each in self._findings)
        if case.unknown and checks.protect:
            self._doubts.append(not_compared("The protected files", case.unknown))
        elif case.unknown and case.can_write and (has_chosen_check or checks.has_review) and not self._doubts:
            self._doubts.append(not_compared("The child's work", case.unknown))
        reverted = [*await self._doubter.reverted_work(), *map(Doubt, case.doubts)]
        if self._findings or checks.has_function or checks.has_review:
            self._doubts += reverted
        else:
            self.notes += (doubt.text for doubt in reverted)

    def _doubt_about_new_failures(self, finding: CommandFinding) -> Doubt:
        """No file is protected for it, since the next attempt may have to write that test again."""
        names = listed(test.name for test in finding.new)
        reason = excerpt(self._reason_for_failures() or "")[:500]
        text = f"New tests fail: {names}. The child says that this is out of scope: {reason}"
        return Doubt(text, tuple(self._changes), is_answered=True)

    def _doubt_about_another_failure(self, finding: CommandFinding) -> Doubt:
        """The child's excuse covers the old failure, and nothing shows that this is only that."""
        text = (
            f"`{finding.command.text}` failed before the work too, but its output does not show that nothing more "
            f"has broken: {one_line(finding.difference[0], 200).removesuffix('.')}."
        )
        return Doubt(text, tuple(self._changes), is_answered=True, details=wording.other_failure(finding.difference))

    async def _settle_doubts(self) -> Verdict | None:
        """None if no doubt is left."""
        doubts = list(dict.fromkeys(self._doubts))
        if not doubts:
            return None
        texts = [doubt.text for doubt in doubts]
        doubted = Verdict("doubted", f"is not verified. {' '.join(texts)}", evidence=" ".join(texts))
        doubted = doubted._replace(answer=self._answer())
        if not all(doubt.paths for doubt in doubts):
            return doubted
        try:
            diff = await self._files.call(lambda: self._diff({path for doubt in doubts for path in doubt.paths}))
        except CannotCompare:
            return doubted
        review = await self._caller.review_doubts([f"{each.text}\n{each.details}".strip() for each in doubts], diff)
        if review is None:
            unanswered = [doubt.text for doubt in doubts if not doubt.is_answered]
            if "doubts" in self._case.asked or not unanswered:
                return doubted
            return doubted._replace(ask=Ask("doubts", wording.ask_about_doubts(unanswered)))
        if review.is_accepted:
            self.notes.append(f"{' '.join(texts)} The reviewer accepted that.")
            return None
        paths = sorted({path for doubt in doubts for path in doubt.to_protect})
        rejected = _rejected(review.text)
        names = self._files.names(paths)
        evidence = "\n".join([" ".join(texts), *(each.details for each in doubts if each.details), rejected.evidence])
        if names:
            evidence += f"\nThese files are put back, and may not be changed again: {listed(names)}."
        return rejected._replace(evidence=evidence, protect=tuple(f"./{escaped(name)}" for name in names))

    def _diff(self, paths: set[str]) -> str:
        denied = PathRules(self._site.workspace, self._site.settings.deny_read)
        patch = {path: self._changes[path] for path in paths if not denied.rule_for(self._files.root / path)}
        return self._files.store.show(patch, "--patch").encode(errors="replace").decode()

    # A pass

    def _passed(self) -> Verdict:
        case = self._case
        if case.can_write and not self._changes and not case.unknown:
            if all(edit.is_stored for edit in case.changes.values()):  # else it changed large ignored ones
                self.notes.append("The child changed no file.")
            return Verdict("passed")
        failing = [each for each in self._findings if each.old or each.new]
        self.notes += map(self._still_failing, failing)
        is_checked_by_the_task = self._checks.verify or self._checks.has_function or self._checks.has_review
        has_passed_a_setting = any(each.command.kind == "setting" for each in self._findings)
        is_checked = is_checked_by_the_task or (has_passed_a_setting and self._suites.cover_all)
        caveats = [f"The work is not verified: {each.caveat}." for each in self._findings if each.caveat]
        if is_checked:
            self.notes += caveats
        is_verified = bool(is_checked) and not failing and not caveats
        return Verdict("passed", self._summary_of_a_pass(), is_verified=is_verified, answer=self._answer())

    def _still_failing(self, finding: CommandFinding) -> str:
        tests = [*finding.old, *finding.new]
        command = f"`{finding.command.text}`"
        if all(test.is_whole_command for test in tests):
            note = f"{command} still fails, as it does without the child's changes."
        else:
            verb = "fails" if len(tests) == 1 else "fail"
            note = f"{counted(len(tests), 'test')} of {command} still {verb}: {listed(test.name for test in tests)}."
        if not finding.after.ran_to_end:
            note += " It stops early, so any later tests were not run."
        if finding.old and (reason := self._reason_for_failures()):
            note += f" The child says that this is out of scope: {reason[:300]}"
        return note

    def _summary_of_a_pass(self) -> str:
        sound = [each.command for each in self._findings if not each.old and not each.new]
        if chosen := [f"`{command.text}`" for command in sound if command.kind != "childs"]:
            return f"passed the check {' and '.join(dict.fromkeys(chosen))}."
        if sound:
            return f"passed the tests that it chose itself, `{sound[0].text}`."
        if any(test.is_whole_command for each in self._findings for test in each.old):
            return "is not checked, since the tests fail as a whole with or without its changes."
        if self._findings:
            return "broke no test that passed before it."
        if self._checks.has_function or self._checks.has_review or not self._changes:
            return ""
        return "changed files, and no tests were run."

    def _answer(self) -> str | None:
        """The child's answer to its task, where its last words were only about the failing tests."""
        case = self._case
        if case.earlier_answers and is_only_an_excuse(case.answer):
            return case.earlier_answers[-1]
        return None


def _rejected(review: str) -> Verdict:
    return Verdict("failed", "was rejected by the reviewer.", evidence=f"The reviewer rejected it:\n{excerpt(review)}")
