"""OpenAI's Responses API. Nothing is stored at the provider: reasoning travels back encrypted."""

from typing import Any

from openai import omit
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.profiles.openai import OpenAIModelProfile

from tierdown.base.types import Json
from tierdown.decide.models.catalogue import Model
from tierdown.engines.contract import Launch
from tierdown.engines.native import apis
from tierdown.engines.native.apis import openai_client
from tierdown.engines.native.transport import Transport


class ResponsesApi(apis.Api):
    def connect(self, base_url: str, transport: Transport) -> apis.SdkProvider[Any]:
        provider = openai_client.connect(base_url, transport)
        openai_client.send_as_is(provider.client.responses, "input", "tools")
        return provider

    def build(self, model: Model, compat: Json) -> OpenAIResponsesModel:
        profile = OpenAIModelProfile(
            openai_system_prompt_role="developer" if model.reasoning and compat["supportsDeveloperRole"] else "system",
            openai_supports_encrypted_reasoning_content=model.reasoning,
            openai_supports_phase=True,
            openai_supports_prompt_cache_breakpoints=bool(compat.get("supportsExplicitPromptCacheMode")),
        )
        return OpenAIResponsesModel(model.id, provider=self.provider, profile=apis.PROFILE | profile)

    def request_options(self, launch: Launch, compat: Json, reasoning: Json) -> apis.RequestOptions:
        body: Json = {"include": omit, **reasoning}
        if compat.get("promptCacheKeyMode") != "disabled":
            body["prompt_cache_key"] = launch.cache_key
        if not compat["supportsMaxOutputTokens"]:
            body["max_output_tokens"] = omit
        settings = {
            "extra_body": body | apis.sampling(launch),
            "openai_store": False,
            "openai_cache_instructions": True,
            "openai_send_reasoning_ids": launch.model.reasoning,
        }
        return apis.RequestOptions(settings, {}, least_output=16)
