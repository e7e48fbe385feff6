"""The owner's end of child sessions that run on the other side of a channel."""

import asyncio
import contextlib
import itertools
from collections.abc import Iterable
from typing import Any

from tierdown.base.tokens import Usage
from tierdown.base.types import Json, ToolResult
from tierdown.decide.inputs import Obstacle
from tierdown.decide.models import wire
from tierdown.decide.models.catalogue import Catalogue, Model
from tierdown.engines.contract import INTERRUPTED, Charge, Launch, ModelReply, OwnerCalls, charge_of
from tierdown.engines.faults import Fault, bad_finishes, classify, fault_of_finish
from tierdown.engines.pi.channel import Channel, Message
from tierdown.engines.pi.keys import Fingerprint, hide

_FROM_CHILD = (
    "save",
    "before_call",
    "streamed",
    "replied",
    "spent",
    "call_tool",
    "guarded_line",
    "refusal_of",
    "shown",
    "used_tool",
    "warn",
    "end",
)
_STOP_WAIT = 0.5  # seconds for a stopped session to report the text and tokens that it had
_Inbox = asyncio.Queue[Message | None]  # None: the channel has closed


class Sessions:
    """An `Engine` over a channel that is already open: the parent's own Pi, or the one that `PiEngine` starts."""

    name = "pi"

    def __init__(self, channel: Channel) -> None:
        self.models = Catalogue({})
        self.tools: tuple[str, ...] = ()
        self._channel = channel
        self._keys: set[Fingerprint] = set()
        self._numbers = itertools.count(1)
        self._inboxes: dict[int, _Inbox] = {}
        channel.handlers.update({f"child.{name}": self._put_in_inbox for name in _FROM_CHILD})
        channel.handlers["key"] = lambda message: self._keys.add(Fingerprint(**message.params))
        channel.on_close.append(self._closed)

    def offer(self, models: Iterable[dict[str, Any]]) -> None:
        """Take Pi's present list of available models."""
        self.models = Catalogue.of(map(Model, models))

    async def catalogue(self) -> Catalogue:
        return self.models

    def host_tools(self) -> tuple[str, ...]:
        return self.tools

    def secret_variables(self) -> tuple[str, ...]:
        return ()  # the extension starts tierdown without them

    def redact(self, text: str) -> str:
        """`text` without the keys that Pi holds. Tools call this from their threads."""
        return hide(text, self._keys.copy())

    def obstacle(self, model: Model) -> Obstacle | None:
        return obstacle_among(self.models, model)

    async def run(self, launch: Launch, owner: OwnerCalls) -> str:
        number = next(self._numbers)
        inbox = _Inbox()
        self._inboxes[number] = inbox
        try:
            self._channel.notify("child.start", child=number, **_describe(launch))
            try:
                while (message := await self._next(inbox)) and message.method != "child.end":
                    self._channel.reply(message, await _serve(message, owner))
            except BaseException:
                await self._stop(number, inbox, owner)
                raise
        finally:
            del self._inboxes[number]
        if message is None:
            raise Fault("engine", "Pi ended while the child was running.")
        if fault := message.params.get("fault"):
            raise _fault(fault, launch.model.provider)
        return str(message.params["text"])

    async def aclose(self) -> None:
        """The channel belongs to whoever opened it."""

    async def _next(self, inbox: _Inbox) -> Message | None:
        return None if self._channel.closed and inbox.empty() else await inbox.get()

    async def _stop(self, number: int, inbox: _Inbox, owner: OwnerCalls) -> None:
        """Abort the session and count what it had used. The exception under way is the one that must leave."""
        self._channel.notify("child.stop", child=number)
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_STOP_WAIT):
                while (message := await self._next(inbox)) and message.method != "child.end":
                    if message.method in ("child.streamed", "child.spent"):
                        await _serve(message, owner)
                    elif message.method == "child.replied":
                        owner.spent(_charge(message.params))

    def _put_in_inbox(self, message: Message) -> None:
        if inbox := self._inboxes.get(message.params["child"]):
            inbox.put_nowait(message)

    def _closed(self) -> None:
        for inbox in self._inboxes.values():
            inbox.put_nowait(None)


def obstacle_among(available: Catalogue, model: Model) -> Obstacle | None:
    if available.get(model.ref):
        return None
    fix = f"Log in to {model.provider} with /login in Pi, or add the model to Pi's models.json."
    return Obstacle("no_credentials", "is not among Pi's available models", fix)


def _describe(launch: Launch) -> dict[str, object]:
    return {
        "run_id": launch.run_id,
        "provider": launch.model.provider,
        "model": launch.model.id,
        "thinking": launch.thinking,
        "workspace": launch.workspace,
        "instructions": launch.instructions,
        "tools": [tool._asdict() for tool in launch.tools],
        "engine_tools": launch.engine_tools,
        "history": launch.history,
        "prompt": launch.prompt,
        "images": [image._asdict() for image in launch.images],
        "compact": launch.compact,
        "is_inherited": launch.is_inherited,
        "idle_timeout": launch.idle_timeout,
        "interrupted": INTERRUPTED,
        "max_tokens": wire.output_limit(launch.model),
        "cache_key": launch.cache_key,
        "bad_finishes": list(bad_finishes()),
    }


def _charge(params: Json) -> Charge:
    reported = Usage(**params["usage"])
    guess = Usage(**params.get("guess", {}))
    return charge_of(reported, guess, finished=params.get("finished", True), billed=params.get("billed"))


def _fault(report: Json, provider: str) -> Fault:
    if report.get("kind"):
        return Fault(report["kind"], report["message"])
    finish = report.get("finish") or ""
    if finish.partition(".")[0] not in ("", "error", "failed") and (fault := fault_of_finish(finish)):
        return Fault(fault.kind, f"{fault.message} {report['message']}".strip())
    message = report["message"] or "The call failed."
    return classify(message, report.get("status"), report.get("headers"), provider=provider)


async def _serve(message: Message, owner: OwnerCalls) -> object:
    """Make the call on `owner` that a message stands for."""
    params = message.params
    match message.method:
        case "child.save":
            owner.save(params["messages"], replace=params["replace"])
        case "child.before_call":
            return list(await owner.before_call())
        case "child.streamed":
            owner.streamed(params["text"])
        case "child.replied":
            owner.replied(ModelReply(params["text"], _charge(params), params.get("model")), params["messages"])
        case "child.spent":
            owner.spent(_charge(params))
        case "child.call_tool":
            result = await owner.call_tool(params["name"], params["arguments"])
            return {**result._asdict(), "images": [image._asdict() for image in result.images]}
        case "child.guarded_line":
            line = await owner.guarded_line(params["command"])
            return {"text": line.text, "is_error": line.is_error}
        case "child.refusal_of":
            return owner.refusal_of(params["name"], params["arguments"])
        case "child.shown":
            return owner.shown(ToolResult(params["text"], params["is_error"]), is_of_a_line=params["is_of_a_line"])
        case "child.used_tool":
            owner.used_tool(params["name"], params["arguments"], ToolResult(params["text"], params["is_error"]))
        case "child.warn":
            owner.warn(params["message"])
    return None
