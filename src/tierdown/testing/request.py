"""What a client asked for, in the same terms for every API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass
class Request:
    api: str
    model: str
    path: str
    stream: bool
    headers: Mapping[str, str] = field(repr=False)  # names are matched in any letter case
    raw: bytes = field(repr=False)
    body: Json = field(repr=False)
    system_texts: list[str] = field(default_factory=list, repr=False)
    tools: list[str] = field(default_factory=list)  # a provider's own tool goes by its name or type
    user_texts: list[str] = field(default_factory=list)
    assistant_texts: list[str] = field(default_factory=list)
    tool_results: list[str] = field(default_factory=list)  # of the whole conversation, oldest first
    signatures: list[str] = field(default_factory=list)  # of the earlier reasoning that was sent back
    images: int = 0
    turn: int = 0  # how many assistant turns precede it
    effort: str | None = None  # where the API's usual field names a level; budgets are in `body`
    abandoned: bool = False  # the client hung up before the answer ended

    @property
    def system(self) -> str:
        return "\n".join(self.system_texts)

    @property
    def text(self) -> str:
        """All text in the request, grouped by role."""
        return "\n".join([*self.system_texts, *self.user_texts, *self.assistant_texts, *self.tool_results])

    def add(self, role: str, texts: list[str]) -> None:
        if role in ("system", "developer"):
            self.system_texts += texts
        elif role == "user":
            self.user_texts += texts
        else:
            self.assistant_texts += texts


def blocks(content: str | list[Json] | None) -> list[Json]:
    """Content as a list of blocks. Every API takes a bare string for one block of text."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def texts(content: str | list[Json] | None) -> list[str]:
    return [block["text"] for block in blocks(content) if "text" in block]


def count(content: str | list[Json] | None, kind: str) -> int:
    return sum(block.get("type") == kind for block in blocks(content))
