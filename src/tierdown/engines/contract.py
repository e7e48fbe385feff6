"""The seam between the runtime and an engine.

An engine holds one conversation with one model until it answers. Everything else is the owner's, once for all
engines: tools, steering, limits, retries, when to compact, and storage. A retry, a resume and a repair are each a
new `Engine.run` with the saved history. To cancel a child, the owner cancels the task that awaits `run`.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeGuard

from tierdown.base.tokens import Usage
from tierdown.base.types import Access, Image, ToolResult, ToolSpec
from tierdown.decide.inputs import Obstacle
from tierdown.decide.models.catalogue import Catalogue, Model
from tierdown.decide.models.levels import Level

# An engine answers with this each tool call that the history leaves open. It never runs such a call again.
INTERRUPTED = "interrupted, outcome unknown"


class Surroundings(NamedTuple):
    """What an engine of the table is made from."""

    workspace: Path
    trusts_project: bool
    access: Callable[[Model], Access | Obstacle]  # a model's address and key


class Launch(NamedTuple):
    """Plain data, with no key in it."""

    run_id: str
    model: Model
    thinking: Level | None  # None where the model does not reason
    workspace: str
    instructions: str  # the whole system prompt
    tools: tuple[ToolSpec, ...] = ()  # served by `OwnerCalls.call_tool`
    engine_tools: tuple[str, ...] = ()  # granted too, but the engine's own: `web_search`, a Pi extension's tools
    history: tuple[str, ...] = ()  # what this engine saved before, one JSON text a message
    prompt: str | None = None  # the next user message; None goes on from the history
    images: tuple[Image, ...] = ()  # part of `prompt`
    compact: bool = False  # shorten the history before going on
    is_inherited: bool = False  # another model wrote the history. Make it fit for this one, and save it so
    idle_timeout: float = 300.0  # seconds of silence from the provider that count as a fault

    @property
    def cache_key(self) -> str:
        """The same for all children whose requests begin alike, so that a provider serves them from one cache."""
        shared = json.dumps([self.model.ref, self.instructions, self.tools, self.engine_tools])
        return f"tierdown-{hashlib.sha256(shared.encode()).hexdigest()[:32]}"


class Charge(NamedTuple):
    """What one model call used."""

    usage: Usage
    billed: float | None = None  # US dollars, where the provider says what it charged
    estimated: bool = False  # the provider did not count all of `usage`


def charge_of(reported: Usage, guess: Usage, *, finished: bool, billed: float | None = None) -> Charge:
    """The provider's counts, with `guess` for those that it did not give. A broken stream has no final count."""
    if reported.prompt and finished:
        return Charge(reported, billed)
    fresh = reported.input if reported.prompt else guess.input
    usage = replace(reported, input=fresh, output=max(reported.output, guess.output))
    return Charge(usage, billed, estimated=usage != reported)


class ModelReply(NamedTuple):
    """One whole model response. In an answer, `text` leaves out the remarks that lead up to it."""

    text: str
    charge: Charge
    model: str | None = None  # the id that the provider says answered


class OwnerCalls(Protocol):
    """The runtime's side of one child. An exception from any method must leave `Engine.run` unchanged."""

    def save(self, messages: Sequence[str], *, replace: bool = False) -> None:
        """Store messages at the end of the history, or with `replace` as the whole of it."""

    async def before_call(self) -> Sequence[str]:
        """Await this before every model call, once the prompt or the last tool results are saved.

        It returns the caller's steering messages, which the engine adds as user messages and saves before the call.
        """

    def streamed(self, text: str) -> None:
        """A piece of answer text arrived. What has arrived is kept if the call does not finish."""

    def replied(self, reply: ModelReply, messages: Sequence[str]) -> None:
        """A call finished: store its messages and its cost in one step, before any of its tools runs."""

    def spent(self, charge: Charge) -> None:
        """Count tokens that left no reply in the history: a faulted or cut call, or a summary."""

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Run one of `Launch.tools`. A bad argument or a tool that was not granted gives an error result."""

    async def guarded_line(self, command: str) -> ToolResult:
        """For a shell tool of the engine's own: the line to run in place of `command`, or an error for the child."""

    def refusal_of(self, name: str, arguments: Mapping[str, Any]) -> str | None:
        """For the engine's own version of one of `Launch.tools`: why the rules on paths forbid the call, or None."""

    def shown(self, result: ToolResult, *, is_of_a_line: bool) -> str:
        """The text of one of the engine's own tools as the child may see it: with no secret, and with any stop."""

    def used_tool(self, name: str, arguments: Mapping[str, Any], result: ToolResult) -> None:
        """For the transcript: a tool call that did not go through `call_tool` has ended."""

    def warn(self, message: str) -> None:
        """Tell the caller something about this run."""


class Engine(Protocol):
    name: str

    def obstacle(self, model: Model) -> Obstacle | None:
        """Why this engine cannot run `model` (its API, a missing key), or None. Makes no call."""

    async def run(self, launch: Launch, owner: OwnerCalls) -> str:
        """Talk until the model answers without a tool call, and return that answer.

        The model and level go to the provider exactly, with no retry of the engine's own. Anything but a whole,
        non-empty answer raises `faults.Fault`.
        """

    async def aclose(self) -> None:
        """Free clients and processes."""


class HostEngine(Engine, Protocol):
    """An engine inside a host that has models, tools and keys of its own."""

    async def catalogue(self) -> Catalogue:
        """The models to route among. It is awaited before anything else is asked of the engine."""

    def host_tools(self) -> tuple[str, ...]:
        """What a launch may name as `engine_tools`."""

    def secret_variables(self) -> tuple[str, ...]:
        """The variables that the host reads keys from."""

    def redact(self, text: str) -> str:
        """`text` without the keys that only the host holds."""


def is_in_a_host(engine: Engine) -> TypeGuard[HostEngine]:
    return hasattr(engine, "host_tools")  # `isinstance` on a protocol is slow enough to show in a launch
