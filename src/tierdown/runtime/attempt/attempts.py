"""Carries one run from its start to its ending: an attempt, its check, and the next attempt of the stored plan."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from tierdown.base.confinement import Stop
from tierdown.checking.case import Topic
from tierdown.checking.citations import ask_for_real_places, invented_places
from tierdown.checking.verdict import CannotRun, Verdict
from tierdown.decide.decision import Decision
from tierdown.decide.grants import writes
from tierdown.decide.models.catalogue import Model
from tierdown.decide.verdicts import answers
from tierdown.decide.verdicts.checking import SAME_FAILURES, excerpt
from tierdown.engines.faults import Fault
from tierdown.ledger.job import Job
from tierdown.ledger.journal import cut
from tierdown.ledger.records import FAILURE_TEXT, Ending, Failure, timestamp
from tierdown.ledger.wording import step_text
from tierdown.runtime import checks, prompts
from tierdown.runtime.attempt import extra_tools
from tierdown.runtime.attempt.judging import Judging
from tierdown.runtime.attempt.landing import Landing
from tierdown.runtime.attempt.workplace import Workplace
from tierdown.runtime.calls.conversation import AttemptFailed, Conversation
from tierdown.runtime.calls.lead import Lead
from tierdown.runtime.context import RunContext
from tierdown.runtime.limits import LimitReached
from tierdown.workspace.stored.entries import changes_the_project

_REPAIRS = 2
_MOST_STOPS = 8


class _Result(NamedTuple):
    """How an attempt has ended."""

    answer: str
    failure: Failure | None = None
    evidence: str = ""
    output: Any = None
    is_question: bool = False
    verdict: Verdict | None = None  # the judge's, if the answer got that far


class Attempts:
    def __init__(self, context: RunContext, lock: Sequence[int], move_to: Callable[[Model], Awaitable[None]]) -> None:
        """`lock` is the workspace lock's descriptors, and `move_to` waits for a slot on another model."""
        self._context = context
        self._journal = context.journal
        self._services = context.services
        self._move_to = move_to
        self._workplace = Workplace(context, lock)
        self._judging = Judging(context, self._workplace)
        self._command = self._job.verify or self._job.tests
        self._check_key = (self._job.batch, self._job.workspace, self._command)
        self._has_called_a_tool = False  # in this attempt
        self._stops: list[Stop] = []  # likewise

    @property
    def _job(self) -> Job:
        return self._context.job

    async def run(self) -> Ending:
        """However this ends, the run's commands are dead when it does."""
        job = self._job
        try:
            if job.batch and (code := self._services.check_results.verdict(self._check_key)):
                why = f"{SAME_FAILURES} runs of this batch failed `{self._command}` in the same way, and none passed it"
                return Ending("failed", "", f"Not run: {why}. Mend the check, then resume the batch.", code)
            await self._workplace.open()
            await self._judging.begin()
            await self._run_baseline()
            ending = await self._within_limits()
            return ending._replace(text=self._workplace.out_of(ending.text))
        finally:
            await self._workplace.close()

    async def _run_baseline(self) -> None:
        """It runs outside the time limit, since a baseline never ends a run."""
        if not self._job.baseline or self._journal.has_model_calls():
            return
        has_passed = await self._judging.baseline()
        if has_passed and self._job.verify and (unchecked := self._job.decision.unchecked):
            self._context.job = self._job._replace(decision=unchecked)
            await self._move_to(self._job.models[self._job.decision.model])
            self._journal.replace_plan(self._job)
            self._context.emit("attempt", self._job.decision.note)

    async def _within_limits(self) -> Ending:
        seconds = self._job.limits.seconds
        deadline = asyncio.timeout(seconds)
        try:
            async with deadline, extra_tools.opened(self._context, self._workplace.toolbox.space.root):
                return await self._climb()
        except TimeoutError:
            if not deadline.expired():
                raise
            raise LimitReached("max_time", f"Reached the limit of {seconds:g} seconds") from None
        except CannotRun as error:
            return Ending("failed", self._context.text_so_far, str(error), "check_cannot_run")
        except Fault as fault:
            return _ending_of(fault, self._context.text_so_far)

    async def _climb(self) -> Ending:
        decision, turns = self._journal.standing(self._job)
        has_replied = turns > 0
        handover = self._journal.handover()
        while True:
            with self._context.within(f"attempt {self._journal.attempt}", {"tierdown.model": decision.model}) as span:
                result = await self._attempt(decision, has_replied)
                span.fail(result.failure)
            if result.is_question:
                how = f"The child has a question. To answer it: tierdown resume {self._context.run_id} TEXT"
                return Ending("failed", result.answer, how, "question")
            if result.verdict and result.verdict.outcome == "passed":
                result = await self._land(result, result.verdict, decision)
            if result.verdict and result.failure is None:
                return self._judged(result, result.verdict)
            assert result.failure
            self._journal.judge(result.failure, self._services.redact(result.evidence))
            if decision.finisher and self._journal.finishers_turns() is not None and result.failure != "conflict":
                decision = decision.finisher  # it is the one that failed
            following = self._following(decision, result.failure)
            if result.verdict and result.verdict.failed_before and self._journal.attempt > 1:
                following = None  # tests that failed before the work are worth one climb at most
            if result.verdict and result.verdict.protect:
                await self._workplace.protect_too(result.verdict.protect)
            if stopped := self._stopped_by_the_guard(result.failure):
                why = f"{result.evidence}\nIt did not climb, since no model could do more. {stopped}"
                return self._failed(decision, result.failure, result._replace(evidence=why))
            if following is None:
                return self._failed(decision, result.failure, result)
            self._context.meter.check()
            await self._move_to(self._job.models[following.model])
            if result.failure != "unavailable":
                handover = await self._hand_over(result.failure, result)
            self._context.emit("attempt", step_text(self._journal.attempt, decision, result.failure, following))
            self._journal.open_attempt(self._job, following, self._services.redact(handover))
            self._workplace.toolbox.seen.begin_conversation()
            self._context.earlier_answers = []
            decision = following
            has_replied = False

    def _judged(self, result: _Result, verdict: Verdict) -> Ending:
        """The ending after a verdict that no other attempt could better. Only a pass completes the run."""
        for note in verdict.notes:
            self._context.warn(note)
        self._journal.set(verdict=self._services.redact(verdict.summary) or None)
        if verdict.outcome == "passed":
            self._count_check(None)
            return Ending("completed", result.answer, output=result.output, verified=verdict.is_verified or None)
        if verdict.outcome == "doubted":
            return Ending("failed", result.answer, f"Not verified. {verdict.evidence}", "unverified", verified=False)
        if verdict.failed_command:
            self._count_check(verdict.evidence, "check_cannot_run")
        return Ending("failed", result.answer, verdict.evidence, verdict.error_code, verified=False)

    def _failed(self, decision: Decision, failure: Failure, result: _Result) -> Ending:
        verdict = result.verdict
        self._journal.set(verdict=self._services.redact(verdict.summary) if verdict else None)
        if verdict and failure == "check_failed":
            for note in verdict.notes:
                self._context.warn(note)
            if verdict.failed_command and verdict.failed_command == self._job.verify:
                self._count_check(result.evidence)
        text = result.answer if failure == "conflict" else self._context.text_so_far
        error = f"{decision.model} {FAILURE_TEXT[failure]}:\n{result.evidence}"
        return Ending("failed", text, error, failure, verified=False if verdict else None)

    def _stopped_by_the_guard(self, failure: Failure) -> str:
        """What the guard kept this attempt from, and would keep the next from too, if that may explain `failure`."""
        if failure in ("unavailable", "prompt_cut", "conflict"):
            return ""
        # A search of the whole project meets a denied file, and is none the worse for it.
        stops = [stop for stop in self._stops if stop.kind != "denied" or failure == "gave_up"]
        return " ".join(stop.message for stop in stops)

    def _count_check(self, output: str | None, code: str = "check_broken") -> None:
        if self._job.batch and self._command:
            self._services.check_results.add(self._check_key, output, code)

    def _following(self, decision: Decision, failure: Failure) -> Decision | None:
        planned = self._job.decision
        unavailable = self._services.budget.unavailable
        if failure == "conflict":  # the child has had its chance to repair it, and the task itself is done
            return None
        if failure == "unavailable":
            return planned.fall_back_from(decision, unavailable)
        if failure == "prompt_cut":
            windows = {ref: model.context_window for ref, model in self._job.models.items()}
            return planned.larger_than(decision, windows, unavailable)
        return planned.climb_from(decision, unavailable)

    async def _hand_over(self, failure: Failure, result: _Result) -> str:
        """Make the files ready for the next attempt, and return what it is told of the last."""
        workplace = self._workplace
        verdict = result.verdict
        if verdict and verdict.output_file:
            workplace.let_read(verdict.output_file)
        has_left_work = await workplace.patch() or workplace.why_unknown()
        evidence = "" if verdict and not verdict.is_telling else result.evidence
        return prompts.handover(failure, evidence, cut(result.answer) if has_left_work else None)

    async def _land(self, result: _Result, passed: Verdict, decision: Decision) -> _Result:
        """Put an isolated attempt's work where it belongs. It fails as a conflict if it cannot be made to fit."""

        async def ask(prompt: str) -> str:
            conversation = self._conversation(decision, has_replied=True)
            return await conversation.answer(self._services.redact(prompt))

        work = self._workplace.work
        if not work or not work.worktree:
            return result
        outcome = await Landing(self._context, self._workplace, self._judging, ask).land(passed, result.answer)
        return result._replace(verdict=outcome.verdict, failure=outcome.failure, evidence=outcome.evidence)

    def _conversation(self, decision: Decision, *, has_replied: bool) -> Conversation:
        toolbox = self._workplace.toolbox
        lead = None
        if decision.finisher:
            lead = Lead(self._context, decision, has_changed_a_file=self._has_changed_a_file, move_to=self._move_to)
        return Conversation(
            self._context, decision, toolbox, has_replied=has_replied, after_tool=self._after_tool, lead=lead
        )

    async def _has_changed_a_file(self) -> bool:
        return changes_the_project(await self._workplace.patch())

    async def _attempt(self, decision: Decision, has_replied: bool) -> _Result:
        unavailable = self._services.budget.unavailable
        if decision.model in unavailable and not has_replied and self._following(decision, "unavailable"):
            return _Result("", "unavailable", "An earlier run found that out, so it was not called.")
        self._has_called_a_tool = has_replied
        self._stops = []
        conversation = self._conversation(decision, has_replied=has_replied)
        try:
            while True:
                result = await self._judged_answer(conversation, decision)
                # A steer that arrives during the check still gets its turn.
                if result.failure or self._journal.seal():
                    return result._replace(answer=self._context.with_earlier_answers(result.answer))
                self._keep_for_the_caller(result.answer)
        except AttemptFailed as failed:
            return _Result(self._context.text_so_far, failed.failure, failed.evidence)
        except Fault as fault:
            if fault.kind != "unavailable" or conversation.has_replied:
                raise
            unavailable.add(decision.model)
            return _Result("", "unavailable", fault.message)

    def _after_tool(self) -> None:
        self._has_called_a_tool = True
        self._workplace.note_changes()
        for stop in self._workplace.toolbox.take_stops():
            if stop not in self._stops and len(self._stops) < _MOST_STOPS:
                self._stops.append(stop)
                self._context.warn(stop.message)

    async def _judged_answer(self, conversation: Conversation, decision: Decision) -> _Result:
        """An answer with its verdict. Where the judge has a question, the same model is asked it first."""
        asked: list[Topic] = []
        sent_back: list[str] = []
        result = await self._answer(conversation, decision)
        reply = result.answer
        while not result.failure and not result.is_question:
            whole = result.answer if self._job.schema is not None else self._context.with_earlier_answers(result.answer)
            verdict = await self._judging.verdict(whole, asked=asked, other_answers=[*sent_back, reply])
            if not verdict.ask:
                failure: Failure | None = "check_failed" if verdict.outcome == "failed" else None
                return result._replace(failure=failure, evidence=verdict.evidence, verdict=verdict)
            asked.append(verdict.ask.topic)
            sent_back.append(reply)
            if verdict.output_file:
                self._workplace.let_read(verdict.output_file)
            prompt = self._services.redact(verdict.ask.text)
            later = await self._answer(conversation, decision, prompt, is_sent_back=True)
            reply = later.answer
            if later.failure or later.is_question or not answers.is_only_an_excuse(reply):
                result = later
        return result

    def _keep_for_the_caller(self, answer: str) -> None:
        """A steer follows this answer, and the reply to that may be no more than "Noted"."""
        if not answers.give_up_reason(answer) and not answers.question(answer):
            self._context.earlier_answers.append(answer)

    async def _answer(
        self, conversation: Conversation, decision: Decision, prompt: str | None = None, *, is_sent_back: bool = False
    ) -> _Result:
        """The child's answer, judged by its own words. Each slip gets one reminder, and a bad result two."""
        slips: list[Failure] = []
        while True:
            answer = self._workplace.out_of(await conversation.answer(prompt))
            prompt = None
            if self._journal.steers(delivered=False):
                self._keep_for_the_caller(answer)
                continue
            if reason := answers.give_up_reason(answer):
                return _Result(answer, "gave_up", excerpt(reason))
            if answers.question(answer):
                return _Result(answer, is_question=True)
            if is_sent_back and answers.is_only_an_excuse(answer):
                return _Result(answer)
            result, prompt = await self._slip_in(answer, decision)
            reminders = _REPAIRS if result.failure == "invalid_result" else 1
            if result.failure is None or slips.count(result.failure) >= reminders:
                return result
            slips.append(result.failure)

    async def _slip_in(self, answer: str, decision: Decision) -> tuple[_Result, str | None]:
        """What is wrong with the answer's form, if anything, and the words that ask for better."""
        schema = self._job.schema
        output = None
        if tool := answers.tool_written_as_text(answer, decision.tools, expects_json=schema is not None):
            return _Result(answer, "tool_as_text", f"Its call of {tool} was not run."), prompts.call_it_properly(tool)
        try:
            if schema is not None:
                output = checks.structured(answer, schema, self._context.code.parse)
        except ValueError as problem:
            wrong = excerpt(str(problem))
            return _Result(answer, "invalid_result", wrong), prompts.repair(wrong)
        if places := await self._invented_places(answer, decision):
            return _Result(answer, "bad_citation", places, output), ask_for_real_places(places)
        return _Result(answer, output=output), None

    async def _invented_places(self, answer: str, decision: Decision) -> str:
        """What a look-up cites and the workspace lacks."""
        if not _is_look_up(decision) or self._context.found_tools:
            return ""
        given = self._job.prompt + self._job.instructions
        space = self._workplace.toolbox.space
        return await asyncio.to_thread(invented_places, answer, space, given=given, has_looked=self._has_called_a_tool)


def _is_look_up(decision: Decision) -> bool:
    """Whether the child reads the workspace and nothing else, so that all it cites must be there."""
    return "read" in decision.tools and not writes(decision.tools) and not {"git", "web_search"} & set(decision.tools)


def _ending_of(fault: Fault, text: str) -> Ending:
    if fault.kind == "overflow":
        advice = "The prompt does not fit the model's context window. Send less, or use a larger window."
        return Ending("failed", text, f"{advice} {fault.message}", fault.kind)
    if fault.kind != "quota":
        return Ending("failed", text, fault.message, fault.kind)
    reset = f"It resets at {timestamp(fault.reset_at)}" if fault.reset_at else "The provider gave no reset time"
    error = f"The provider's quota is exhausted. {reset}; the run can be resumed. {fault.message}"
    return Ending("limit", text, error, fault.kind, reset_at=fault.reset_at)
