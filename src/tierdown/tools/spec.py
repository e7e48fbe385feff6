"""What a tool looks like to a model, and what it gives back."""

from typing import Any, NamedTuple


class ToolSpec(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema


class Image(NamedTuple):
    media_type: str
    base64: str


class ToolResult(NamedTuple):
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
