"""Anthropic's Messages API."""

from dataclasses import replace
from typing import Any

from anthropic import AsyncAnthropic
from pydantic_ai.messages import ModelResponse, ThinkingPart
from pydantic_ai.models.anthropic import AnthropicModel

from tierdown.base.types import Json
from tierdown.decide.models import wire
from tierdown.decide.models.catalogue import Model
from tierdown.engines.contract import Launch
from tierdown.engines.native import apis
from tierdown.engines.native.transport import Transport

_VERSION = "2023-06-01"  # as Pi sends. The SDK's own changes with its release, and a gateway may not know that one.
_UNSIGNED = "unsigned"
_DEFAULT_ANSWER = 8192  # this API must be given a limit, even for a model whose own is not known


class AnthropicApi(apis.Api):
    key_header = "x-api-key"

    def connect(self, base_url: str, transport: Transport) -> apis.SdkProvider[Any]:
        # The run's trace has a span for each call. The SDK's own would count its tokens a second time.
        client = AsyncAnthropic(
            api_key=apis.NO_KEY, base_url=base_url, max_retries=0, http_client=transport.client, open_telemetry=False
        )
        return apis.SdkProvider("anthropic", client)

    def build(self, model: Model, compat: Json) -> AnthropicModel:
        kind = _UnsignedThinking if compat.get("allowEmptySignature") else AnthropicModel
        return kind(model.id, provider=self.provider, profile=apis.PROFILE | {"supports_cache": True})

    def request_options(self, launch: Launch, compat: Json, reasoning: Json) -> apis.RequestOptions:
        thinking = reasoning.get("thinking", {})
        budget = thinking.get("budget_tokens", 0)
        settings = {
            "extra_body": reasoning,
            "max_tokens": budget + _DEFAULT_ANSWER,
            "anthropic_cache_instructions": True,
            "anthropic_cache_messages": True,
            "anthropic_cache_tool_definitions": compat["supportsCacheControlOnTools"],
            # Otherwise a long argument is held back until it is whole, which looks like silence.
            "anthropic_eager_input_streaming": compat["supportsEagerToolInputStreaming"],
        }
        betas = {
            "fine-grained-tool-streaming-2025-05-14": launch.tools and not compat["supportsEagerToolInputStreaming"],
            "interleaved-thinking-2025-05-14": budget,
            "thinking-binding-controls-2026-08-01": "block_binding" in thinking,
        }
        wanted = ",".join(beta for beta, needed in betas.items() if needed)
        return apis.RequestOptions(
            settings,
            {"anthropic-version": _VERSION} | ({"anthropic-beta": wanted} if wanted else {}),
            amend=_unsign if compat.get("allowEmptySignature") else None,
            least_output=budget + wire.ANSWER_ROOM if budget else 0,
        )


class _UnsignedThinking(AnthropicModel):
    """For hosts that sign no thinking. The library replays only signed blocks as thinking, so they get a stand-in."""

    def prepare_messages(self, messages: list[Any], model_request_parameters: Any = None) -> list[Any]:
        signed = [
            replace(message, parts=[self._sign(part) for part in message.parts])
            if isinstance(message, ModelResponse)
            else message
            for message in messages
        ]
        return super().prepare_messages(signed, model_request_parameters)

    def _sign(self, part: Any) -> Any:
        if isinstance(part, ThinkingPart) and part.content and not part.signature:
            return replace(part, signature=_UNSIGNED, provider_name=self.system)
        return part


def _unsign(body: Json) -> None:
    for message in body["messages"]:
        for block in message["content"]:
            if isinstance(block, dict) and block.get("signature") == _UNSIGNED:
                block["signature"] = ""
