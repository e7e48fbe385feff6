"""OpenAI's Responses API. Nothing is stored at the provider: reasoning travels back encrypted."""

from typing import Any

from openai import AsyncOpenAI, omit
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.profiles.openai import OpenAIModelProfile

from tierdown.decide.catalogue import Json, Model
from tierdown.engines.native import apis
from tierdown.engines.native.transport import Transport
from tierdown.runtime.engine import Launch


class Api(apis.Api):
    def connect(self, base_url: str, transport: Transport) -> apis.Host[Any]:
        client = AsyncOpenAI(api_key=apis.NO_KEY, base_url=base_url, max_retries=0, http_client=transport.client)
        return apis.Host("openai", client)

    def build(self, model: Model, compat: Json) -> OpenAIResponsesModel:
        profile = OpenAIModelProfile(
            context_window=None,
            openai_system_prompt_role="developer" if model.reasoning and compat["supportsDeveloperRole"] else "system",
            openai_supports_encrypted_reasoning_content=model.reasoning,
            openai_supports_phase=True,
        )
        return OpenAIResponsesModel(model.id, provider=self.host, profile=profile)

    def dialect(self, launch: Launch, compat: Json, reasoning: Json) -> apis.Dialect:
        body: Json = {"include": omit, **reasoning}
        if compat.get("promptCacheKeyMode") != "disabled":
            body["prompt_cache_key"] = launch.run_id
        if not compat["supportsMaxOutputTokens"]:
            body["max_output_tokens"] = omit
        settings = {
            "extra_body": body | apis.sampling(launch),
            "openai_store": False,
            "openai_send_reasoning_ids": launch.model.reasoning,
        }
        return apis.Dialect(settings, {}, least_output=16)
