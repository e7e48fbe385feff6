"""The four wire formats. Each module reads a request and writes an answer, and does no I/O."""

from collections.abc import Iterator
from typing import Protocol

from tierdown.testing.answer import Answer
from tierdown.testing.apis import anthropic, completions, google, responses
from tierdown.testing.reply import HttpError
from tierdown.testing.request import Json, Request


class Format(Protocol):
    def read(self, request: Request) -> None:
        """Fill the request's neutral views from its body."""

    def whole(self, answer: Answer) -> Json: ...

    def events(self, answer: Answer) -> Iterator[Json]: ...

    def frames(self, events: list[Json]) -> list[str]:
        """One frame an event, and after them whatever closes a complete stream."""

    def error_body(self, error: HttpError) -> Json: ...

    def error_frame(self, error: HttpError, answer: Answer) -> str: ...


FORMATS: dict[str, Format] = {
    "anthropic-messages": anthropic,
    "openai-responses": responses,
    "openai-completions": completions,
    "google-generative-ai": google,
}
APIS = tuple(FORMATS)


def api_at(path: str) -> str | None:
    """The API that a path belongs to. Any prefix is accepted, as gateways put their own before it."""
    if path.endswith(("/messages", "/messages/count_tokens")):
        return "anthropic-messages"
    if path.endswith("/responses"):
        return "openai-responses"
    if path.endswith("/chat/completions"):
        return "openai-completions"
    if path.endswith((":generateContent", ":streamGenerateContent")):
        return "google-generative-ai"
    return None
