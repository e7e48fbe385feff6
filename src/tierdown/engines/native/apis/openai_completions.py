"""OpenAI's Chat Completions API, and the many hosts that speak a dialect of it."""

from collections.abc import AsyncIterator, Callable
from typing import Any, cast

from openai import omit
from openai.types import CompletionUsage
from openai.types.chat.chat_completion_chunk import ChatCompletionChunk, ChoiceDelta
from pydantic_ai import models
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.profiles.openai import OpenAIModelProfile

from tierdown.base.types import Json
from tierdown.decide.models.catalogue import Model
from tierdown.engines.contract import Launch
from tierdown.engines.native import apis
from tierdown.engines.native.apis import openai_client
from tierdown.engines.native.transport import Transport


class CompletionsApi(apis.Api):
    def connect(self, base_url: str, transport: Transport) -> apis.SdkProvider[Any]:
        provider = openai_client.connect(base_url, transport)
        openai_client.send_as_is(provider.client.chat.completions, "messages", "tools")
        return provider

    def build(self, model: Model, compat: Json) -> models.Model:
        developer = model.reasoning and compat.get("supportsDeveloperRole")
        profile = OpenAIModelProfile(
            thinking_tags=cast(Any, None),  # an answer that quotes "<think>" stays whole
            openai_system_prompt_role="developer" if developer else "system",
            openai_chat_supports_max_completion_tokens=compat["maxTokensField"] != "max_tokens",
            openai_chat_streaming_requires_finish_reason=compat["supportsFinishReason"],
            openai_chat_streaming_repeats_usage_totals=True,  # the last count stands, however many are sent
            openai_supports_prompt_cache_breakpoints=bool(compat.get("supportsExplicitPromptCacheMode")),
        )
        if compat["thinkingFormat"] == "openrouter":  # its signed reasoning travels in `reasoning_details`
            from pydantic_ai.models.openrouter import OpenRouterModel

            return OpenRouterModel(model.id, provider=self.provider, profile=apis.PROFILE | profile)
        return _ChatModel(model.id, provider=self.provider, profile=apis.PROFILE | profile)

    def searches(self, model: models.Model) -> bool:
        return False

    def request_options(self, launch: Launch, compat: Json, reasoning: Json) -> apis.RequestOptions:
        key_mode = compat.get("promptCacheKeyMode", "auto")
        keyed = key_mode == "enabled" or (key_mode == "auto" and "api.openai.com" in launch.model.base_url)
        gateway = {
            key: names for key in ("only", "order") if (names := compat.get("vercelGatewayRouting", {}).get(key))
        }
        optional = {
            "store": False if compat["supportsStore"] else None,
            "stream_options": None if compat["supportsUsageInStreaming"] else omit,
            "prompt_cache_key": launch.cache_key if keyed else None,
            "tool_choice": omit,  # "auto" is the default, and some hosts refuse the field while thinking
            "tool_stream": True if launch.tools and compat.get("zaiToolStream") else None,
            "priority": compat.get("vllmPriority"),
            "provider": compat.get("openRouterRouting") or None,
            "providerOptions": {"gateway": gateway} if gateway else None,
        }
        body = {name: value for name, value in optional.items() if value is not None}
        if not launch.model.reasoning:
            compat = {**compat, "requiresReasoningContentOnAssistantMessages": False}
        changes = [change for flag, change in _CHANGES.items() if compat.get(flag)]

        def amend(body: Json) -> None:
            for change in changes:
                change(body)

        settings = {"extra_body": body | reasoning | apis.sampling(launch), "openai_cache_instructions": True}
        return apis.RequestOptions(settings, {}, amend if changes else None)


class _RepairedStream(OpenAIStreamedResponse):
    """Moves what some hosts put in a chunk to where the library looks for it."""

    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        async for chunk in super().validate_chunks():
            for choice in chunk.choices or ():
                if choice.finish_reason and not choice.delta:  # the library would skip it, reason and all
                    choice.delta = ChoiceDelta()
                if not chunk.usage and (usage := (choice.model_extra or {}).get("usage")):  # as Moonshot does
                    chunk.usage = CompletionUsage.construct(**usage)
            yield chunk


class _ChatModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _RepairedStream


def _from(role: str, body: Json) -> list[Json]:
    return [message for message in body["messages"] if message["role"] == role]


def _thinking_as_text(body: Json) -> None:
    for message in _from("assistant", body):
        texts = (message.pop("reasoning", None), message.pop("reasoning_content", None), message.get("content"))
        message["content"] = "\n\n".join(filter(None, texts)) or None


def _always_reasoning_content(body: Json) -> None:
    for message in _from("assistant", body):
        message.setdefault("reasoning_content", message.pop("reasoning", ""))


def _never_null_content(body: Json) -> None:
    for message in _from("assistant", body):
        message["content"] = message.get("content") or ""


def _name_results(body: Json) -> None:
    names: dict[str, str] = {}
    for message in body["messages"]:
        names.update((call["id"], call["function"]["name"]) for call in message.get("tool_calls", ()))
        if message["role"] == "tool":
            message["name"] = names[message["tool_call_id"]]


def _assistant_after_results(body: Json) -> None:
    _never_null_content(body)
    messages: list[Json] = []
    for message in body["messages"]:
        if message["role"] == "user" and messages and messages[-1]["role"] == "tool":
            messages.append({"role": "assistant", "content": "Noted."})
        messages.append(message)
    body["messages"] = messages


def _tools_even_if_none(body: Json) -> None:
    if _from("tool", body):
        body.setdefault("tools", [])


def _cache_breakpoints(body: Json) -> None:
    """Anthropic's three: after the tools, the system prompt and the last message."""
    marked = body.get("tools", [])[-1:]
    for message in (body["messages"][0], body["messages"][-1]):
        if message["content"] and isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        marked += [part for part in message["content"] or () if part["type"] == "text"][-1:]
    for item in marked:
        item["cache_control"] = {"type": "ephemeral"}


# In the order in which they apply.
_CHANGES: dict[str, Callable[[Json], None]] = {
    "requiresThinkingAsText": _thinking_as_text,
    "requiresAssistantAfterToolResult": _assistant_after_results,
    "requiresReasoningContentOnAssistantMessages": _always_reasoning_content,
    "requiresNonNullAssistantContent": _never_null_content,
    "requiresToolResultName": _name_results,
    "requiresToolsWithToolHistory": _tools_even_if_none,
    "cacheControlFormat": _cache_breakpoints,
}
