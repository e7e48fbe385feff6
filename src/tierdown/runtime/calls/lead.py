"""Who is at work in an attempt. Under `lead` that changes once: after the first change to a file, the finisher goes on.

The change is made between two calls, as a retry is: the engine stops, and a new `Engine.run` takes the saved history.
The ledger says whether it has been made, so a resumed run goes on with the right model.
"""

from collections.abc import Awaitable, Callable

from tierdown.decide.decision import Decision
from tierdown.decide.models.catalogue import Model
from tierdown.decide.strategies.lead import INSTRUCTION, why_stay
from tierdown.engines.faults import Fault
from tierdown.ledger.records import FAILURE_TEXT
from tierdown.ledger.wording import finishing_text
from tierdown.runtime.context import RunContext

# Claude and Gemini want their own reasoning on the tool calls since the last user message. This one follows them all.
GO_ON = "Go on with the task."


class Lead:
    def __init__(
        self,
        context: RunContext,
        leader: Decision,
        *,
        has_changed_a_file: Callable[[], Awaitable[bool]],
        move_to: Callable[[Model], Awaitable[None]],
    ) -> None:
        """`leader` is a decision with a finisher. `move_to` waits for a slot on another model."""
        assert leader.finisher
        self._context = context
        self._journal = context.journal
        self._leader = leader
        self._finisher = leader.finisher
        self._has_changed_a_file = has_changed_a_file
        self._move_to = move_to
        self._stays = False

    @property
    def at_work(self) -> Decision:
        if self._journal.finishers_turns() is None:
            return self._leader
        return self._finisher

    @property
    def instructions(self) -> str:
        if self.at_work is self._finisher:
            return self._context.job.instructions
        return f"{self._context.job.instructions}\n\n{INSTRUCTION}"

    @property
    def is_inherited(self) -> bool:
        """Whether the history is all another model's."""
        return self._journal.finishers_turns() == 0 and self._finisher.model != self._leader.model

    async def is_due(self, *, tokens: int, images: bool) -> bool:
        """Whether the finisher should make the next call, in a conversation of that size."""
        if self._stays or self.at_work is self._finisher or not await self._has_changed_a_file():
            return False
        models = self._context.job.models
        reason = why_stay(models[self._leader.model], models[self._finisher.model], tokens=tokens, images=images)
        if self._finisher.model in self._context.services.budget.unavailable:
            reason = f"{self._leader.model} goes on, since {self._finisher.model} {FAILURE_TEXT['unavailable']}."
        if reason:
            self._stays = True
            self._context.notice(reason)
        return not self._stays

    async def hand_over(self) -> None:
        await self._move_to(self._context.job.models[self._finisher.model])
        self._journal.hand_to_finisher(self._context.job, self._finisher)
        text = finishing_text(self._leader, self._finisher)
        self._journal.log("notice", text)
        self._context.emit("attempt", text)

    async def take_back(self, fault: Fault) -> bool:
        """Let the leader go on, if `fault` kept the finisher from ever replying. Returns whether it does."""
        if self._journal.finishers_turns() != 0:
            return False
        if fault.kind == "unavailable":
            self._context.services.budget.unavailable.add(self._finisher.model)
        self._stays = True
        await self._move_to(self._context.job.models[self._leader.model])
        self._journal.take_back_from_finisher()
        self._context.warn(
            f"{self._finisher.model} could not take over, so {self._leader.option} went on: {fault.message}"
        )
        return True
