"""Each provider's official SDK behind one call, so that a test reads the same on every API."""

import base64
import json
from typing import NamedTuple

import anthropic
import openai
from google import genai
from google.genai import types
from openai.lib.streaming.chat import ChatCompletionStreamState

from tierdown.testing import API_KEY

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
STATUS_ERRORS = (anthropic.APIStatusError, openai.APIStatusError, genai.errors.APIError)


class Heard(NamedTuple):
    text: str
    calls: list
    reasoning: str
    signature: str | None
    finish: str
    model: str
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int


def _anthropic(url, stream, pieces):
    asked = {
        "model": "m",
        "max_tokens": 99,
        "system": "Be brief.",
        "messages": [{"role": "user", "content": "Hello"}],
        "tools": [{"name": "read", "input_schema": SCHEMA}],
        "output_config": {"effort": "low"},
    }
    with anthropic.Anthropic(base_url=url, api_key=API_KEY, max_retries=0) as client:
        if stream:
            with client.messages.stream(**asked) as events:
                pieces.extend(events.text_stream)
                message = events.get_final_message()
        else:
            message = client.messages.create(**asked)
    type(message).model_validate(message.to_dict())
    thought = next((block for block in message.content if block.type == "thinking"), None)
    usage = message.usage
    return Heard(
        "".join(block.text for block in message.content if block.type == "text"),
        [(block.name, block.input) for block in message.content if block.type == "tool_use"],
        thought.thinking if thought else "",
        thought and thought.signature,
        message.stop_reason,
        message.model,
        usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
        usage.cache_read_input_tokens,
        usage.output_tokens,
    )


def _responses(url, stream, pieces):
    asked = {
        "model": "m",
        "instructions": "Be brief.",
        "input": "Hello",
        "tools": [{"type": "function", "name": "read", "parameters": SCHEMA}],
        "reasoning": {"effort": "low"},
    }
    # Strict: every event is checked against the SDK's own schema.
    with openai.OpenAI(base_url=url, api_key=API_KEY, max_retries=0, _strict_response_validation=True) as client:
        if stream:
            for event in client.responses.create(**asked, stream=True):
                if event.type == "response.output_text.delta":
                    pieces.append(event.delta)
                elif hasattr(event, "response"):
                    response = event.response
        else:
            response = client.responses.create(**asked)
    if response.error:
        raise RuntimeError(response.error.message)
    thought = next((item for item in response.output if item.type == "reasoning"), None)
    usage = response.usage
    return Heard(
        response.output_text,
        [(item.name, json.loads(item.arguments)) for item in response.output if item.type == "function_call"],
        thought.summary[0].text if thought else "",
        thought and thought.encrypted_content,
        response.incomplete_details.reason if response.incomplete_details else response.status,
        response.model,
        *((usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens) if usage else (0, 0, 0)),
    )


def _completions(url, stream, pieces):
    asked = {
        "model": "m",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}],
        "tools": [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}],
        "reasoning_effort": "low",
    }
    with openai.OpenAI(base_url=url, api_key=API_KEY, max_retries=0, _strict_response_validation=True) as client:
        if stream:
            with client.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True}) as chunks:
                state = ChatCompletionStreamState()
                for chunk in chunks:
                    pieces.extend(e.delta for e in state.handle_chunk(chunk) if e.type == "content.delta" and e.delta)
            completion = state.current_completion_snapshot
        else:
            completion = client.chat.completions.create(**asked)
    choice, usage = completion.choices[0], completion.usage
    return Heard(
        choice.message.content or "",
        [(call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls or ()],
        getattr(choice.message, "reasoning_content", ""),
        None,
        choice.finish_reason,
        completion.model,
        *(
            (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens)
            if usage
            else (0, 0, 0)
        ),
    )


def _google(url, stream, pieces):
    config = types.GenerateContentConfig(
        system_instruction="Be brief.",
        tools=[{"function_declarations": [{"name": "read", "parameters_json_schema": SCHEMA}]}],
        thinking_config={"thinking_level": "LOW"},
    )
    asked = {"model": "m", "contents": "Hello", "config": config}
    parts = []
    with genai.Client(api_key=API_KEY, http_options={"base_url": url, "api_version": ""}) as client:
        chunks = client.models.generate_content_stream(**asked) if stream else [client.models.generate_content(**asked)]
        for last in chunks:
            parts += (new := last.candidates[0].content.parts)
            pieces.extend(part.text for part in new if stream and part.text and not part.thought)
    usage = last.usage_metadata
    return Heard(
        "".join(part.text or "" for part in parts if not part.thought),
        [(part.function_call.name, part.function_call.args) for part in parts if part.function_call],
        "".join(part.text for part in parts if part.thought),
        next((base64.b64encode(part.thought_signature).decode() for part in parts if part.thought_signature), None),
        last.candidates[0].finish_reason,
        last.model_version,
        usage.prompt_token_count,
        usage.cached_content_token_count,
        usage.total_token_count - usage.prompt_token_count,
    )


_CLIENTS = {
    "anthropic-messages": _anthropic,
    "openai-responses": _responses,
    "openai-completions": _completions,
    "google-generative-ai": _google,
}


def ask(server, api, *, stream=True, pieces=None):
    """Say "Hello" to model m at low effort, offering `read`. Text deltas are added to `pieces` as they come."""
    return _CLIENTS[api](server.base_url(api), stream, [] if pieces is None else pieces)
