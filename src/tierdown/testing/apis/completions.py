"""openai-completions."""

from collections.abc import Iterator

from tierdown.testing.answer import Answer, Delta, split
from tierdown.testing.apis.sse import unnamed
from tierdown.testing.reply import HttpError
from tierdown.testing.request import Json, Request, count, texts

_STOPS = {"stop": "stop", "calls": "tool_calls", "length": "length", "refusal": "content_filter"}
_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


def read(request: Request) -> None:
    body = request.body
    request.tools = [tool.get("function", {}).get("name") or tool["type"] for tool in body.get("tools") or ()]
    request.effort = body.get("reasoning_effort")
    for message in body["messages"]:
        content = message.get("content")
        request.turn += message["role"] == "assistant"
        request.images += count(content, "image_url")
        if message["role"] == "tool":
            request.tool_results.append("\n".join(texts(content)))
        else:
            request.add(message["role"], texts(content))


def _envelope(answer: Answer, kind: str) -> Json:
    return {"id": f"chatcmpl-{answer.id}", "object": kind, "created": answer.created, "model": answer.model}


def _usage(answer: Answer) -> Json:
    usage = answer.usage
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }


def whole(answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text or None}
    if answer.reasoning:
        message["reasoning_content"] = answer.reasoning
    if answer.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in answer.calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": _STOPS[answer.finish]}
    return {**_envelope(answer, "chat.completion"), "choices": [choice], "usage": _usage(answer)}


def events(answer: Answer) -> Iterator[Json]:
    envelope = _envelope(answer, "chat.completion.chunk")

    def chunk(finish: str | None = None, **delta: object) -> Json:
        return {**envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant", content="")
    if answer.reasoning:
        yield chunk(reasoning_content=answer.reasoning)
    for piece in answer.pieces:
        yield Delta(chunk(content=piece))
    for index, call in enumerate(answer.calls):
        function = {"name": call.name, "arguments": ""}
        yield chunk(tool_calls=[{"index": index, "id": call.id, "type": "function", "function": function}])
        for piece in split(call.arguments):
            yield Delta(chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]))
    yield chunk(_STOPS[answer.finish])
    if (answer.request.body.get("stream_options") or {}).get("include_usage"):
        yield {**envelope, "choices": [], "usage": _usage(answer)}


def frames(events: list[Json]) -> list[str]:
    return [*map(unnamed, events), "data: [DONE]\n\n"]


def error_body(error: HttpError) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    code = error.code or _CODES.get(error.status)
    return {"error": {"message": error.message, "type": kind, "param": None, "code": code}}


def error_frame(error: HttpError, answer: Answer) -> str:
    return unnamed(error_body(error))
