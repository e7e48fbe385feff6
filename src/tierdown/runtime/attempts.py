"""Carries one run from its start to its ending: an attempt, its check, and the next attempt of the stored plan."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tierdown.decide.catalogue import Model
from tierdown.decide.decision import Decision
from tierdown.engines.faults import Fault
from tierdown.ledger.journal import cut
from tierdown.ledger.records import FAILURE_TEXT, Ending, Failure, step_text, timestamp
from tierdown.runtime import checks, prompts
from tierdown.runtime.context import RunContext
from tierdown.runtime.conversation import Conversation
from tierdown.runtime.limits import LimitReached
from tierdown.tools.specs import SPECS
from tierdown.tools.toolbox import Toolbox
from tierdown.workspace.lock import inside

_REPAIRS = 2


class _Verdict(NamedTuple):
    answer: str
    failure: Failure | None = None
    evidence: str = ""
    output: Any = None


class Attempts:
    def __init__(self, context: RunContext, lock: Sequence[int], move_to: Callable[[Model], Awaitable[None]]) -> None:
        """`lock` is the workspace lock's descriptors, and `move_to` waits for a slot on another model."""
        self._context, self._job, self._journal = context, context.job, context.journal
        self._services = services = context.services
        self._move_to = move_to
        self._toolbox = Toolbox(
            Path(self._job.workspace),
            [tool for tool in self._job.decision.tools if tool in SPECS],
            env=inside(services.env, services.ledger.state, self._job.workspace_key),
            redact=services.redact,
            command_timeout=services.settings.command_timeout,
            hold=lock,
            resumed=self._journal.standing(self._job)[1] > 0,
            deny_read=self._job.deny_read,
            protect=self._job.protect,
            also_read=self._job.also_read,
        )

    async def run(self) -> Ending:
        """However this ends, the run's commands are dead when it does."""
        seconds = self._job.limits.seconds
        deadline = asyncio.timeout(seconds)
        try:
            async with deadline:
                return await self._climb()
        except TimeoutError:
            if not deadline.expired():
                raise
            raise LimitReached("max_time", f"Reached the limit of {seconds:g} seconds") from None
        except checks.CheckCannotRun as error:
            return Ending("failed", self._context.text_so_far, str(error), "check_cannot_run")
        except Fault as fault:
            return _ending_of(fault, self._context.text_so_far)
        finally:
            await self._toolbox.aclose()
            self._context.changed(self._toolbox.files_changed)

    async def _climb(self) -> Ending:
        decision, turns = self._journal.standing(self._job)
        has_replied, handover = turns > 0, self._journal.handover()
        while True:
            verdict = await self._attempt(decision, has_replied)
            if verdict.failure is None:
                return Ending("completed", verdict.answer, output=verdict.output)
            self._journal.judge(verdict.failure, self._services.redact(verdict.evidence))
            following = self._following(decision, verdict.failure)
            if following is None:
                error = f"{decision.model} {FAILURE_TEXT[verdict.failure]}:\n{verdict.evidence}"
                return Ending("failed", self._context.text_so_far, error, verdict.failure)
            if verdict.failure != "unavailable":
                handover = prompts.handover(verdict.failure, cut(verdict.answer), verdict.evidence)
            self._context.meter.check()
            await self._move_to(self._job.models[following.model])
            self._context.emit("attempt", step_text(self._journal.attempt, decision, verdict.failure, following))
            self._journal.open_attempt(self._job, following, self._services.redact(handover))
            self._toolbox.seen.begin_conversation()
            decision, has_replied = following, False

    def _following(self, decision: Decision, failure: Failure) -> Decision | None:
        planned, unavailable = self._job.decision, self._services.budget.unavailable
        if failure == "unavailable":
            return planned.fall_back_from(decision, unavailable)
        return planned.climb_from(decision, unavailable)

    async def _attempt(self, decision: Decision, has_replied: bool) -> _Verdict:
        unavailable = self._services.budget.unavailable
        if decision.model in unavailable and not has_replied and self._following(decision, "unavailable"):
            return _Verdict("", "unavailable", "An earlier run found that out, so it was not called.")
        conversation = Conversation(self._context, decision, self._toolbox, has_replied)
        try:
            while True:
                verdict = await self._judge(conversation)
                # A steer that arrives during the last call, or during the check, still gets its turn.
                if verdict.failure or self._journal.seal():
                    return verdict
        except Fault as fault:
            if fault.kind != "unavailable" or conversation.has_replied:
                raise
            unavailable.add(decision.model)
            return _Verdict("", "unavailable", fault.message)

    async def _judge(self, conversation: Conversation) -> _Verdict:
        prompt, repairs, output = None, 0, None
        while True:
            answer, prompt = await conversation.answer(prompt), None
            if self._journal.steers(delivered=False):
                continue
            if reason := prompts.give_up_reason(answer):
                return _Verdict(answer, "gave_up", checks.evidence(reason))
            try:
                if self._job.schema is not None:
                    output = checks.structured(answer, self._job.schema, self._context.code.parse)
                break
            except ValueError as problem:
                if repairs == _REPAIRS:
                    return _Verdict(answer, "invalid_result", checks.evidence(str(problem)))
                prompt, repairs = prompts.repair(checks.evidence(str(problem))), repairs + 1
        evidence = await self._check(answer)
        return _Verdict(answer, output=output) if evidence is None else _Verdict(answer, "check_failed", evidence)

    async def _check(self, answer: str) -> str | None:
        if function := self._context.code.verify:
            evidence = await checks.run_function(function, answer)
        elif self._job.verify:
            self._context.notice(f"checking: {self._job.verify}")
            evidence = await checks.run_command(self._job.verify, answer, self._toolbox, self._services.ledger.state)
        else:
            return None
        self._journal.log("check", self._services.redact(evidence or "passed"))
        return evidence


def _ending_of(fault: Fault, text: str) -> Ending:
    if fault.kind == "overflow":
        advice = "The prompt does not fit the model's context window. Send less, or use a larger window."
        return Ending("failed", text, f"{advice} {fault.message}", fault.kind)
    if fault.kind != "quota":
        return Ending("failed", text, fault.message, fault.kind)
    reset = f"It resets at {timestamp(fault.reset_at)}" if fault.reset_at else "The provider gave no reset time"
    error = f"The provider's quota is exhausted. {reset}; the run can be resumed. {fault.message}"
    return Ending("limit", text, error, fault.kind, reset_at=fault.reset_at)
