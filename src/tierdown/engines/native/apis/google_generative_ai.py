"""Google's Gemini API, which caches prompts without being asked."""

import ssl
from typing import Any

import httpx2
from google.genai import Client
from google.genai.types import HttpOptions
from pydantic_ai import models
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.profiles.google import google_model_profile

from tierdown.base.types import Json
from tierdown.decide.models.catalogue import Model
from tierdown.engines.contract import Launch
from tierdown.engines.native import apis
from tierdown.engines.native.transport import Transport

# The catalogue does not hold these facts, so they are the only ones taken from the library's profile.
_BY_GENERATION = (
    "google_supports_tool_combination",
    "google_supports_server_side_tool_invocations",
    "google_supported_mime_types_in_tool_returns",
)


class GoogleApi(apis.Api):
    key_header = "x-goog-api-key"

    def connect(self, base_url: str, transport: Transport) -> apis.SdkProvider[Any]:
        options = HttpOptions(
            base_url=base_url,
            api_version="",  # the base URL ends with it
            httpx_async_client=transport.client,
            httpx_client=httpx2.Client(transport=httpx2.BaseTransport(), trust_env=False),  # never used, slow to make
            async_client_args={"ssl": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)},  # likewise: it is for WebSockets
        )
        return apis.SdkProvider("google", Client(vertexai=False, api_key=apis.NO_KEY, http_options=options))

    def build(self, model: Model, compat: Json) -> GoogleModel:
        known: Any = google_model_profile(model.known_as)
        profile = {name: known[name] for name in _BY_GENERATION} | {"google_supports_strict_tool_definition": False}
        return GoogleModel(model.id, provider=self.provider, profile=apis.PROFILE | profile)

    def searches(self, model: models.Model) -> bool:
        return bool(model.profile.get("google_supports_tool_combination"))

    def request_options(self, launch: Launch, compat: Json, reasoning: Json) -> apis.RequestOptions:
        def amend(body: Json) -> None:
            body.setdefault("generationConfig", {}).update(reasoning)

        return apis.RequestOptions({}, {}, amend if reasoning else None)
