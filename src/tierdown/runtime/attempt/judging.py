"""Puts a run's work to the judge, and gives the judge what only a run has: its events, its function and a reviewer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tierdown.base.terminal import listed
from tierdown.checking import judge
from tierdown.checking.case import Case, Checks, Objection, Progress, Review, Topic, commit_of
from tierdown.checking.results import Ran, mentions_tests
from tierdown.checking.verdict import CannotRun, Verdict
from tierdown.decide.grants import writes
from tierdown.decide.verdicts import answers
from tierdown.decide.verdicts.checking import excerpt
from tierdown.ledger.job import Job
from tierdown.runtime import checks, prompts
from tierdown.runtime.attempt.workplace import RecordingCaller, Workplace
from tierdown.runtime.calls.conversation import AttemptFailed, Conversation
from tierdown.runtime.context import RunContext

_MOST_TEST_COMMANDS = 20


class Judging(RecordingCaller):
    def __init__(self, context: RunContext, workplace: Workplace) -> None:
        super().__init__(workplace)
        self._context = context
        self._commit = context.job.commit
        self._has_run_a_check = False  # since the record last heard of one
        self._last_case: Case | None = None
        self._reviews: dict[tuple[str, ...], Review | None] = {}  # of doubts, so that none is paid for twice

    async def begin(self) -> None:
        """Before the child starts, since it may commit."""
        job = self._context.job
        if not self._commit and writes(job.decision.tools):
            self._commit = await self._workplace.call(partial(commit_of, Path(job.workspace)))

    async def baseline(self) -> bool | None:
        """Whether the check's command passes before any work."""
        try:
            has_passed = await judge.baseline(await self._case(""), self._workplace.site(), self)
        finally:
            await self._disown()
        if has_passed is not None:
            self._context.journal.set(check_before="passed" if has_passed else "failed")
        return has_passed

    async def verdict(self, answer: str, *, asked: Sequence[Topic], other_answers: Sequence[str]) -> Verdict:
        """`other_answers` are all that the child has said when it was sent back, and before."""
        await self._workplace.put_back_protected()
        self._store_what_a_resume_needs()
        case = (await self._case(answer))._replace(asked=tuple(asked), earlier_answers=tuple(other_answers))
        self._last_case = case
        return await self._judge(case)

    async def on_newer_files(self, passed: Verdict) -> Verdict:
        """The verdict on work that has `passed`, now that the files around it are others."""
        assert self._last_case
        checks_left = self._last_case.checks._replace(has_review=False)
        case = self._last_case._replace(checks=checks_left, changes=await self._workplace.patch())
        verdict = await self._judge(case)
        if verdict.failed_before:  # those files have brought failing tests, and this work broke none
            note = f"With the files as they are now, tests fail with or without this work:\n{verdict.evidence[:500]}"
            return passed._replace(is_verified=False, still_failing=verdict.still_failing, notes=(*passed.notes, note))
        if verdict.outcome == "passed" and self._last_case.checks.has_review and {*verdict.notes} <= {*passed.notes}:
            return passed
        return verdict

    async def _judge(self, case: Case) -> Verdict:
        """No verdict counts that was reached on installed files which a child, this or another, had rewritten."""
        workplace = self._workplace
        first = await self._judge_once(case)
        work = workplace.work
        if not work or not work.worktree or not work.spoilt:
            return first
        names = listed(work.record.names(work.spoilt))
        work.worktree.may_share = False
        await workplace.leave_only_what_merges((await workplace.set_apart()).clashes)
        verdict = await self._judge_once(case._replace(changes=await workplace.patch()))
        if first.outcome == "passed" and verdict.outcome == "failed":
            why = f"The check passes only with changes to {names}, which cannot be merged."
            evidence = f"{why} They are undone, and now it fails:\n{verdict.evidence}"
            return verdict._replace(evidence=evidence, is_telling=True)
        return verdict

    async def _judge_once(self, case: Case) -> Verdict:
        if work := self._workplace.work:
            await self._workplace.call(work.before_check)
        try:
            verdict = await judge.judge(case, self._workplace.site(), self)
        finally:
            await self._disown()
        if verdict.commands or case.checks.has_function:
            evidence = self._context.services.redact(verdict.evidence)
            self._context.journal.log_check(evidence, passed=not evidence)
        return verdict

    async def _case(self, answer: str) -> Case:
        context = self._context
        job = self._context.job
        checks_of_the_job = Checks(
            verify=job.verify,
            has_function=context.code.verify is not None,
            has_review=job.review is not None,
            tests=job.tests,
            tests_folder=job.tests_folder,
            tests_warning=job.tests_warning,
            finds_tests=job.finds_tests,
            protect=job.protect,
            may_change=job.may_change,
            setup=job.setup,
            commit=self._workplace.branchs_commit or self._commit,
        )
        return Case(
            checks_of_the_job,
            self._task(),
            answer,
            await self._workplace.patch(),
            unknown=self._workplace.why_unknown(),
            began=context.launched_at,
            can_write=writes(job.decision.tools),
            ran=[Ran(command, Path(job.workspace)) for command in job.test_commands],
            owner=context.run_id,
        )

    def _store_what_a_resume_needs(self) -> None:
        job = self._context.job
        ended = self._workplace.toolbox.ended_commands
        redact = self._context.services.redact
        # One that holds a secret cannot be stored, and without the secret it would be another command.
        new = [command for command in ended if mentions_tests(command) and redact(command) == command]
        ended.clear()
        if new or job.commit != self._commit:
            commands = (*job.test_commands, *new)[-_MOST_TEST_COMMANDS:]
            self._context.replace_job(test_commands=commands, commit=self._commit)

    def _task(self) -> str:
        return "\n\n".join([self._context.job.task, *self._context.journal.steers(delivered=True).values()])

    async def _disown(self) -> None:
        """What a check has written is not the child's work."""
        work = self._workplace.work
        if self._has_run_a_check and work:
            await self._workplace.call(work.after_check)
        self._has_run_a_check = False

    # What the judge calls

    @contextmanager
    def running(self, command: str) -> Iterator[Progress]:
        self._context.notice(f"checking: {command}")
        self._has_run_a_check = True
        with self._context.checking(command) as progress:
            yield progress

    async def check_answer(self, answer: str) -> Objection | None:
        assert self._context.code.verify
        self._has_run_a_check = True
        with self._context.checking("verify") as progress:
            objection = await checks.run_function(self._context.code.verify, answer)
            progress.failure = objection.text if objection else None
        return objection

    async def review_work(self, answer: str) -> Review:
        workplace = self._workplace
        reviewer = self._context.job.review
        assert reviewer
        diff = ""
        if workplace.work:
            diff = await workplace.call(partial(workplace.work.diff, workplace.toolbox.space.denied.rule_for))
        return await self._review(reviewer, prompts.review(self._task(), answer, workplace.out_of(diff)))

    async def review_doubts(self, doubts: Sequence[str], diff: str) -> Review | None:
        reviewer = self._context.job.reviewer
        if not reviewer:
            return None
        key = (self._task(), *doubts, diff)
        if key not in self._reviews:
            prompt = prompts.review_of_doubts(self._task(), doubts, self._workplace.out_of(diff))
            try:
                self._reviews[key] = await self._review(reviewer, prompt)
            except CannotRun as fault:
                self._context.warn(str(fault))
                self._reviews[key] = None
        return self._reviews[key]

    async def _review(self, job: Job, prompt: str) -> Review:
        """Raises `CannotRun` if the reviewer gives no verdict."""
        context = self._context
        context.notice(f"reviewing on {job.decision.option}")
        toolbox = self._workplace.reviewers_toolbox(job.decision.tools)
        job = job._replace(prompt=context.services.redact(prompt))
        with context.checking("review") as progress:
            conversation = Conversation(context.for_reviewer(job), job.decision, toolbox)
            try:
                text = await conversation.answer()
                if answers.accepts(text) is None:
                    text = f"{await conversation.answer(prompts.GIVE_A_VERDICT)}\n\n{text}"
            except AttemptFailed as failure:
                raise CannotRun(f"The reviewer gave no verdict. {failure.evidence}") from None
            finally:
                await toolbox.aclose()
            if (is_accepted := answers.accepts(text)) is None:
                raise CannotRun(f"The reviewer gave no verdict:\n{excerpt(text)}")
            progress.failure = None if is_accepted else excerpt(text)
        context.journal.log_check(
            "the reviewer accepted it" if is_accepted else "the reviewer rejected it", passed=is_accepted
        )
        return Review(is_accepted, text)
