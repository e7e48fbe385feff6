"""Server-sent events."""

import json

from tierdown.testing.request import Json


def unnamed(event: Json) -> str:
    return f"data: {json.dumps(event)}\n\n"


def named(event: Json) -> str:
    return f"event: {event['type']}\n{unnamed(event)}"
