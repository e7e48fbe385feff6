"""google-generative-ai."""

import json
from collections.abc import Iterator
from typing import Any

from tierdown.testing.answer import Answer, Delta
from tierdown.testing.apis.sse import unnamed
from tierdown.testing.reply import HttpError
from tierdown.testing.request import Json, Request, texts

_STOPS = {"stop": "STOP", "calls": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def _result(response: Json) -> str:
    """A tool result's text. It must be an object here, so clients wrap it under a key of their choice."""
    values: list[Any] = list(response.values())
    return values[0] if len(values) == 1 and isinstance(values[0], str) else json.dumps(response)


def read(request: Request) -> None:
    body = request.body
    request.model, _, method = request.path.rpartition("/models/")[2].rpartition(":")
    request.stream = method == "streamGenerateContent"
    request.add("system", texts((body.get("systemInstruction") or {}).get("parts")))
    for tool in body.get("tools") or ():
        for kind, value in tool.items():
            request.tools += [function["name"] for function in value] if kind == "functionDeclarations" else [kind]
    thinking = (body.get("generationConfig") or {}).get("thinkingConfig") or {}
    # The API takes both spellings, and the Python SDK sends the second.
    request.effort = (thinking.get("thinkingLevel") or thinking.get("thinking_level") or "").lower() or None
    for content in body["contents"]:
        request.turn += content.get("role") == "model"
        request.add(content.get("role", "user"), texts([part for part in content["parts"] if not part.get("thought")]))
        for part in content["parts"]:
            request.images += "inlineData" in part
            if "thoughtSignature" in part:
                request.signatures.append(part["thoughtSignature"])
            if "functionResponse" in part:
                request.tool_results.append(_result(part["functionResponse"]["response"]))


def _parts(answer: Answer, pieces: list[str]) -> list[Json]:
    # Arguments are an object on this API: a malformed call is left out, and the finish reason reports it.
    valid = [call for call in answer.calls if call.parsed is not None]
    calls: list[Json] = [{"functionCall": {"id": call.id, "name": call.name, "args": call.parsed}} for call in valid]
    said: list[Json] = [{"text": piece} for piece in pieces]
    if not answer.reasoning:
        return [*said, *calls]
    for part in calls[:1] or said[-1:]:
        part["thoughtSignature"] = answer.signature
    return [{"text": answer.reasoning, "thought": True}, *said, *calls]


def _response(answer: Answer, parts: list[Json], *, last: bool) -> Json:
    usage = answer.usage
    candidate: Json = {"index": 0, "content": {"role": "model", "parts": parts}}
    counts = {"promptTokenCount": usage.prompt, "totalTokenCount": usage.prompt}
    if last:
        malformed = answer.finish == "calls" and any(call.parsed is None for call in answer.calls)
        candidate["finishReason"] = "MALFORMED_FUNCTION_CALL" if malformed else _STOPS[answer.finish]
        counts |= {
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.prompt + usage.output,
        }
    return {"candidates": [candidate], "usageMetadata": counts, "modelVersion": answer.model, "responseId": answer.id}


def whole(answer: Answer) -> Json:
    return _response(answer, _parts(answer, [answer.text] if answer.text else []), last=True)


def events(answer: Answer) -> Iterator[Json]:
    for part in _parts(answer, answer.pieces):
        event = _response(answer, [part], last=False)
        yield event if part.get("thought") else Delta(event)
    yield _response(answer, [{"text": ""}], last=True)


def frames(events: list[Json]) -> list[str]:
    return [unnamed(event) for event in events]


def error_body(error: HttpError) -> Json:
    status = error.code or _STATUSES.get(error.status, "INTERNAL" if error.status >= 500 else "INVALID_ARGUMENT")
    return {"error": {"code": error.status, "message": error.message, "status": status}}


def error_frame(error: HttpError, answer: Answer) -> str:
    return unnamed(error_body(error))
