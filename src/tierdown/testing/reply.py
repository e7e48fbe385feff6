"""What the server is told to answer, in the same terms for every API."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from tierdown.testing.request import Json, Request

DEFAULT_TEXT = "This is a scripted answer."


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json | str = field(default_factory=dict)  # a string is sent as it is, so it can be malformed
    id: str | None = None
    namespace: str | None = None  # openai-responses alone


@dataclass(frozen=True)
class Usage:
    """Tokens. Each API reports them in its own way, and only anthropic-messages tells cache writes from input."""

    input: int = 0  # neither read from the cache nor written to it
    output: int = 0  # with the reasoning
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


@dataclass(frozen=True)
class HttpError:
    status: int = 500
    message: str = "The scripted server failed."
    code: str | None = None  # Anthropic's error type, OpenAI's code or Google's status; by default from `status`
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Json | str | None = None  # in place of the API's own shape


@dataclass(frozen=True)
class Reply:
    """One answer. Its middle, for `fault`, `mid_gate` and `mid_delay`, is after the first half of the deltas.

    Faults: "error" sends `error` (else a 500) inside the stream, "drop" cuts the connection, "end" closes the stream
    cleanly with no final event, and "silence" sends no more. Without a stream the middle is half of the body.
    """

    text: str = ""
    _: KW_ONLY
    deltas: int = 2  # fewer where the text has fewer characters
    reasoning: str = ""
    signature: str = "c2NyaXB0ZWQgc2lnbmF0dXJl"  # of the reasoning; Google's SDK needs base64
    calls: Sequence[ToolCall] = ()
    usage: Usage | None = None  # by default four characters a token, of the request and of the answer
    model: str | None = None  # the model that claims to have answered
    finish: Literal["stop", "length", "refusal"] = "stop"
    error: HttpError | None = None  # the whole response, unless `fault` is "error"
    fault: Literal["error", "drop", "end", "silence"] | None = None
    gate: threading.Event | None = None  # nothing is sent until it is set
    delay: float = 0  # seconds, after the gate
    mid_gate: threading.Event | None = None
    mid_delay: float = 0
    silent: bool = False  # not even headers are sent
    raw: Sequence[bytes | str] | None = None  # the chunks of the body, in place of the API's events


def call(name: str, /, **arguments: Any) -> Reply:
    """A reply that calls one tool."""
    return Reply(calls=[ToolCall(name, arguments)])


def error(
    status: int,
    message: str = HttpError.message,
    *,
    code: str | None = None,
    headers: Mapping[str, str] | None = None,
    body: Json | str | None = None,
) -> Reply:
    """An HTTP error, in the shape of whichever API is asked."""
    return Reply(error=HttpError(status, message, code=code, headers=headers or {}, body=body))


def by_turn(*replies: Reply | str) -> Callable[[Request], Reply | str]:
    """A script that takes each conversation through `replies`, and then repeats the last."""
    return lambda request: replies[min(request.turn, len(replies) - 1)]
