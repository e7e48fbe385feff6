"""The owner's side of one attempt: it serves the engine, stores each turn, and retries or compacts."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from tierdown.base.tokens import Usage
from tierdown.base.types import Image, Json, ToolResult
from tierdown.decide.decision import Decision
from tierdown.decide.grants import writes
from tierdown.decide.models import wire
from tierdown.decide.verdicts.answers import Repeats
from tierdown.engines.contract import Charge, Launch, ModelReply
from tierdown.engines.faults import Fault
from tierdown.ledger.records import Failure
from tierdown.runtime import prompts
from tierdown.runtime.calls.gate import Gate
from tierdown.runtime.calls.images import fit_images
from tierdown.runtime.calls.lead import GO_ON, Lead
from tierdown.runtime.calls.retry import retry_delay
from tierdown.runtime.calls.window import Window
from tierdown.runtime.context import RunContext
from tierdown.runtime.tracing import Span
from tierdown.tools.output import NO_OUTPUT, ToolError
from tierdown.tools.specs import SPECS
from tierdown.tools.toolbox import Toolbox

_COMPACTIONS_IN_A_ROW = 2
_TRANSCRIPT_CHARACTERS = 4000  # of a tool's result; the history has all of it


class _NearlyFull(Exception):
    pass


class _FinishersTurn(Exception):
    pass


class AttemptFailed(Exception):
    """The conversation cannot lead to a good answer, and another model's may."""

    def __init__(self, failure: Failure, evidence: str) -> None:
        self.failure = failure
        self.evidence = evidence


class Conversation:
    def __init__(
        self,
        context: RunContext,
        decision: Decision,
        toolbox: Toolbox,
        *,
        has_replied: bool = False,
        after_tool: Callable[[], None] = lambda: None,
        lead: Lead | None = None,
    ) -> None:
        self._lead = lead
        self._after_tool = after_tool
        self._repeats = Repeats()
        self._failed: AttemptFailed | None = None  # raised once the turn is stored
        self._has_used_tools = False  # in the last turn
        self._asked_for_report = False
        self._context = context
        self._toolbox = toolbox
        self._journal = context.journal
        self._redact = context.services.redact
        self._window = Window()
        self._window.add(context.job.instructions)
        self._seat(lead.at_work if lead else decision)
        self._has_images = bool(context.job.images)
        self._prompt: str | None = None  # handed to the engine and not yet saved
        self._steers: dict[int, str] = {}  # likewise
        self._compactions = 0
        self._compact = False
        self._asked_for_answer = False
        self._images: tuple[Image, ...] | None = None  # the job's, once they are fitted to the model
        self._last_spent = Usage()  # by the call under way
        self._call_span: Span | None = None  # likewise
        self._functions = {**context.code.functions, **context.found_tools}
        self.has_replied = has_replied

    def _seat(self, decision: Decision) -> None:
        """Make the calls from now on with this decision's model."""
        services = self._context.services
        self._decision = decision
        self._model = self._context.job.models[decision.model]
        self._gate = Gate(services.ledger, services.pool(self._model)[0], self._context.notice)
        self._window.size = self._model.context_window
        self._faults = 0

    async def answer(self, prompt: str | None = None) -> str:
        """Go on until the model answers. Raises the `Fault` that retrying and compacting could not get past."""
        self._prompt = prompt
        while self._lead:
            try:
                return await self._answer_on_one_model()
            except _FinishersTurn:
                await self._lead.hand_over()
                self._prompt = GO_ON
            except Fault as fault:
                if not await self._lead.take_back(fault):
                    raise
            self._seat(self._lead.at_work)
        return await self._answer_on_one_model()

    async def _answer_on_one_model(self) -> str:
        engine = self._context.services.engine(self._context.job.engine)
        if self._images is None:
            self._images, remarks = await self._fit(self._context.job.images)
            for remark in remarks:
                self.warn(remark)
        while True:
            self._context.meter.check()
            delay = 0.0
            try:
                launch = self._launch()
                # The engine's own tools are heard of only after they have run.
                async with self._toolbox.watching() if writes(launch.engine_tools) else nullcontext():
                    answer = self._redact(await engine.run(launch, self))
                if self._asked_for_report:
                    self._context.meter.check()
                if self._failed:
                    raise self._failed
                return answer
            except _NearlyFull:
                self._ask_to_compact()
            except Fault as fault:
                self._end_call_span(fault.kind)
                if fault.kind == "empty" and self._is_left_to_the_check():
                    self.warn(f"{self._model.ref} gave no answer, even when asked. Only the check judged its work.")
                    return ""
                delay = self._recover(fault)
            finally:
                self._gate.leave()
                self._end_call_span("stopped")
            await asyncio.sleep(delay)

    def _is_left_to_the_check(self) -> bool:
        has_check = self._context.job.verify or self._context.code.verify
        return bool(self._asked_for_answer and self.has_replied and has_check)

    def _launch(self) -> Launch:
        job = self._context.job
        functions = self._functions
        history = self._journal.history()
        if not history:
            earlier = self._journal.steers(delivered=True).values()
            self._prompt = prompts.first_message(job, self._journal.handover(), earlier)
        self._steers = self._journal.steers(delivered=False)
        served = {**SPECS, **{name: function.spec for name, function in functions.items()}}
        return Launch(
            run_id=self._journal.run_id,
            model=self._model,
            thinking=self._decision.thinking,
            workspace=job.workspace,
            instructions=self._lead.instructions if self._lead else job.instructions,
            tools=tuple(served[name] for name in (*self._decision.tools, *self._context.found_tools) if name in served),
            engine_tools=tuple(name for name in self._decision.tools if name not in served),
            history=history,
            prompt="\n\n".join(filter(None, [self._prompt, *self._steers.values()])) or None,
            images=() if history else self._images or (),
            compact=self._compact,
            is_inherited=self._lead is not None and self._lead.is_inherited,
            idle_timeout=self._context.services.idle_seconds(self._model),
        )

    def _recover(self, fault: Fault) -> float:
        """Prepare another try and return the seconds to wait before it, or raise `fault`."""
        out_of_room = fault.kind == "overflow" or (
            fault.kind == "truncated" and self._window.has_cut(self._last_spent, wire.output_limit(self._model))
        )
        if out_of_room and self.has_replied and self._compactions < _COMPACTIONS_IN_A_ROW:
            self._ask_to_compact()
            return 0
        has_begun = self.has_replied or self._context.text_so_far.strip()
        if fault.kind == "empty" and has_begun and not self._asked_for_answer:
            self._prompt = prompts.ASK_FOR_THE_ANSWER
            self._asked_for_answer = True
            return 0
        settings = self._context.services.settings
        number = self._faults + 1
        delay = retry_delay(fault, number, settings.retries, settings.retry_delay)
        # A 429 beside another call may only mean that the gate let too many through, so it uses up no retry.
        if not (fault.kind == "rate_limit" and self._gate.is_crowded()):
            self._faults = number
        if fault.kind == "rate_limit":  # the others wait even if this child gives up
            self._gate.pause(delay or fault.retry_after or settings.retry_delay)
        if delay is None:
            raise fault
        self._context.notice(f"retry {number} of {settings.retries} in {delay:.1f} s: {fault.message}")
        return delay

    def _ask_to_compact(self) -> None:
        self._compact = True
        self._compactions += 1
        self._window.reset()
        self._context.notice("compacting the history to fit the context window")

    def save(self, messages: Sequence[str], *, replace: bool = False) -> None:
        with self._journal.step():
            self._journal.save(map(self._redact, messages), replace)
            if replace:
                self._compact = False
                self._toolbox.seen.forget_texts()
                return
            self._journal.deliver(self._steers)
            for text in filter(None, [self._prompt, *self._steers.values()]):
                self._journal.log("user", text)
                self._window.add(text)
        self._prompt = None
        self._steers = {}

    async def before_call(self) -> Sequence[str]:
        if self._lead and self._has_used_tools and not self._failed:
            self._context.meter.check()
            if await self._lead.is_due(tokens=self._window.tokens, images=self._has_images):
                raise _FinishersTurn
        await self._gate.enter()
        self._context.meter.check()
        if self._failed:
            raise self._failed
        if self._window.nearly_full:
            raise _NearlyFull
        self._context.begin_call()
        self._toolbox.seen.begin_turn()
        self._last_spent = Usage()
        self._end_call_span()
        self._begin_call_span()
        new = {seq: text for seq, text in self._journal.steers(delivered=False).items() if seq not in self._steers}
        self._steers.update(new)
        if self._has_used_tools and self._context.meter.is_last_turn and not self._asked_for_report:
            self._asked_for_report = True
            self._journal.log("user", prompts.ASK_FOR_A_REPORT)
            return [*new.values(), prompts.ASK_FOR_A_REPORT]
        return list(new.values())

    def _begin_call_span(self) -> Span:
        self._call_span = self._context.span.model_call(self._model.provider, self._model.id, self._decision.thinking)
        return self._call_span

    def _end_call_span(self, failure: str | None = None, answered_by: str | None = None) -> None:
        span = self._call_span
        self._call_span = None
        if span:
            span.set("gen_ai.response.model", answered_by)
            span.fail(failure)
            span.end()

    def streamed(self, text: str) -> None:
        self._context.streamed(text)

    def replied(self, reply: ModelReply, messages: Sequence[str]) -> None:
        self._gate.leave()
        text = self._redact(reply.text)
        with self._journal.step():
            self.save(messages)
            self._spend(reply.charge, turns=1)
            if text.strip():
                self._journal.log("assistant", text)
                self._journal.set_text(text)
        self._end_call_span(answered_by=reply.model)
        self._context.end_call(text)
        self.has_replied = True
        self._faults = 0
        self._compactions = 0
        self._asked_for_answer = False
        self._has_used_tools = False
        if self._window.count(reply.charge.usage) and not reply.charge.estimated:
            cut = (
                f"The server counted fewer tokens than {self._model.ref} was sent, so it has probably cut the prompt "
                "silently. Raise its context size (for Ollama, OLLAMA_CONTEXT_LENGTH)."
            )
            self.warn(cut)
            self._failed = AttemptFailed("prompt_cut", cut)
        if reply.model and not any(
            _is_same_model(name, reply.model) for name in (self._model.id, self._model.known_as)
        ):
            self.warn(f"The provider says that {reply.model} answered, not {self._model.id}.")

    def spent(self, charge: Charge) -> None:
        self._last_spent = charge.usage
        self._spend(charge, turns=0)

    def _spend(self, charge: Charge, turns: int) -> None:
        cost = self._journal.spend(self._context.job, self._decision, charge.usage, turns=turns, billed=charge.billed)
        self._context.meter.add(charge.usage, cost, turns)
        (self._call_span or self._begin_call_span()).add(charge.usage, cost)
        if charge.estimated:
            self.warn(f"The provider did not count every call to {self._model.ref}, so tokens were estimated.")

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        shown = self._log_call(name, arguments)
        function = self._functions.get(name)
        with self._context.span.tool_call(name).running() as span:
            if self._failed:
                result = ToolResult("This attempt has ended, so nothing was done.", is_error=True)
            elif function:
                async with nullcontext() if function.read_only else self._toolbox.watching():
                    result = await function.call(arguments)
            else:
                result = await self._toolbox.call(name, arguments)
            span.fail("tool_error" if result.is_error else None)
        text = self._redact_result(result.text)
        images, remarks = await self._fit(result.images)
        self._has_images |= bool(images)
        remarks += self._notice_repeats(name, arguments, result)
        text = "\n".join([text if text.strip() else "(no output)", *remarks])  # Claude refuses a blank text
        return self._log_result(name, shown, result._replace(text=text, images=images))

    def _notice_repeats(self, name: str, arguments: Mapping[str, Any], result: ToolResult) -> list[str]:
        """A reminder for a child that goes round in circles. If it goes on, the attempt fails."""
        call = f"{name} {json.dumps(dict(arguments), sort_keys=True)}"
        verdict = self._repeats.add((call, result), self._context.meter.turns)
        if verdict == "fail" and not self._failed:
            self._failed = AttemptFailed("looped", f"The call was: {self._redact(call)[:300]}")
        return [f"[{prompts.STOP_REPEATING}]"] if verdict == "remind" else []

    async def _fit(self, images: tuple[Image, ...]) -> tuple[tuple[Image, ...], list[str]]:
        return await asyncio.to_thread(fit_images, images, self._model) if images else ((), [])

    async def guarded_line(self, command: str) -> ToolResult:
        return await self._toolbox.guarded_line(command)

    def refusal_of(self, name: str, arguments: Mapping[str, Any]) -> str | None:
        return self._toolbox.refusal_of(name, arguments)

    def shown(self, result: ToolResult, *, is_of_a_line: bool) -> str:
        return self._redact_result(self._toolbox.guarded_output(result) if is_of_a_line else result.text)

    def _redact_result(self, text: str) -> str:
        """The tool, or the user meanwhile, may have written a new secret into the project."""
        if text != NO_OUTPUT:  # a look takes some milliseconds in a large project
            self._context.services.learn_secrets(Path(self._toolbox.space.root))
        return self._redact(text)

    def used_tool(self, name: str, arguments: Mapping[str, Any], result: ToolResult) -> None:
        with self._context.span.tool_call(name).running() as span:
            span.fail("tool_error" if result.is_error else None)
        if name == "read":  # Pi has shown the child something other than what `call_tool` gave
            with suppress(ToolError):
                self._toolbox.seen.forget_texts(self._toolbox.space.resolve(str(arguments.get("path"))))
        self._log_result(name, self._log_call(name, arguments), result._replace(text=self._redact_result(result.text)))

    def _log_call(self, name: str, arguments: Mapping[str, Any]) -> Json:
        """Returns the arguments without any key."""
        written = self._redact(json.dumps(dict(arguments), ensure_ascii=False))
        main = next((value for value in arguments.values() if isinstance(value, str)), "")
        action = " ".join(self._redact(f"{name} {main}")[:200].split())
        with self._journal.step():
            self._journal.log("tool_call", written, name)
            self._journal.set_action(action)
        shown: Json = {}
        with suppress(ValueError):  # a key that stood outside a string leaves no JSON
            shown = json.loads(written)
        self._context.emit("tool", action, name=name, arguments=shown)
        return shown

    def _log_result(self, name: str, arguments: Json, result: ToolResult) -> ToolResult:
        shown = result.text[:_TRANSCRIPT_CHARACTERS] + ("\n[...]" if len(result.text) > _TRANSCRIPT_CHARACTERS else "")
        self._journal.log("tool_error" if result.is_error else "tool_result", shown, name)
        self._context.emit(
            "tool_result", name, name=name, arguments=arguments, result=result.text, failed=result.is_error
        )
        self._has_used_tools = True
        self._after_tool()
        self._window.add(result.text)
        return result

    def warn(self, message: str) -> None:
        self._context.warn(message)


def _is_same_model(asked: str, answered: str) -> bool:
    """Providers answer with a dated id, another spelling of the version, or without a gateway's prefix."""

    def words(model_id: str) -> set[str]:
        name = re.sub(r"\d{8}|\d{4}-\d\d-\d\d|-\d{4}\b|-0\d\d\b|-latest", "", model_id.lower().rpartition("/")[2])
        return {f"{place}:{number}" for place, number in enumerate(re.findall(r"\d+", name))} | set(
            re.findall(r"[a-z]{2,}", name)
        )

    return words(asked) == words(answered)
