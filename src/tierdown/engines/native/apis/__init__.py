"""One module for each provider API, each with a subclass of `Api` and each importing only its own SDK.

The catalogue alone says what a model takes. pydantic-ai's profiles guess that from the model's name, and would refuse
or rewrite requests that a gateway accepts, so `SdkProvider` offers none of them.
"""

import base64
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import httpx2
from pydantic_ai import models
from pydantic_ai.providers import Provider

from tierdown.base.types import Access, Json
from tierdown.decide.models import wire
from tierdown.decide.models.catalogue import Model
from tierdown.engines.contract import Launch
from tierdown.engines.native.transport import Transport

Client = TypeVar("Client")

NO_KEY = "unused"  # keeps an SDK from looking for a key; the transport drops it

# Under every model. The announcement would change the system prompt in mid-conversation, and so lose the cache.
PROFILE: Any = {"context_window": None, "deprecation": None, "default_framing_announcement": "never"}

# By `sessionAffinityFormat`: the headers that keep a conversation on the machine that holds its cache.
_AFFINITY: dict[str, dict[str | None, tuple[str, ...]]] = {
    wire.ANTHROPIC: {None: ("x-session-affinity",)},
    wire.RESPONSES: {"openai": ("session-id", "x-client-request-id"), None: ("x-client-request-id",)},
    wire.COMPLETIONS: {
        "openai": ("session_id", "x-client-request-id", "x-session-affinity"),
        None: ("x-client-request-id", "x-session-affinity"),
    },
}


class SdkProvider(Provider[Client], Generic[Client]):
    """Holds an SDK's client. It has the name of the API's maker, by which the library reads token counts."""

    def __init__(self, maker: str, client: Client) -> None:
        self._maker = maker
        self._client = client

    @property
    def name(self) -> str:
        return self._maker

    @property
    def base_url(self) -> str:
        return ""  # this is stored with every response, and a real one may hold a secret

    @property
    def client(self) -> Client:
        return self._client


class RequestOptions(NamedTuple):
    """What one child's requests need."""

    settings: Json  # pydantic-ai's model settings
    headers: dict[str, str]
    amend: Callable[[Json], None] | None = None
    least_output: int = 0  # the provider rejects a lower token limit
    query: bytes = b""  # the base URL's


class Api(ABC):
    """One API at one address."""

    key_header: ClassVar[str | None] = None  # None sends the key as a bearer token

    def __init__(self, base_url: str, transport: Transport) -> None:
        # The SDKs add their path to the end of the text, so a query is kept from them, and a login with it.
        self._url = httpx2.URL(base_url)
        self.provider = self.connect(str(self._url.copy_with(query=None, fragment=None, userinfo=b"")), transport)
        self._models: dict[str, tuple[Json, models.Model]] = {}

    @abstractmethod
    def connect(self, base_url: str, transport: Transport) -> SdkProvider[Any]: ...

    @abstractmethod
    def build(self, model: Model, compat: Json) -> models.Model: ...

    @abstractmethod
    def request_options(self, launch: Launch, compat: Json, reasoning: Json) -> RequestOptions: ...

    def searches(self, model: models.Model) -> bool:
        """Whether the provider's web search can be offered beside function tools."""
        return True

    def prepare(self, launch: Launch, access: Access) -> tuple[models.Model, RequestOptions]:
        model = launch.model
        compat = wire.compat(launch.model)
        if model.ref not in self._models or self._models[model.ref][0] != model.data:
            self._models[model.ref] = model.data, self.build(model, compat)
        reasoning = wire.reasoning_fields(model, launch.thinking) if launch.thinking else None
        request_options = self.request_options(launch, compat, reasoning or {})
        headers = {"user-agent": "tierdown", **request_options.headers, **_session_headers(launch, compat)}
        if self._url.userinfo:
            login = f"{self._url.username}:{self._url.password}"
            headers["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        if access.key and self.key_header and not access.bearer:
            headers[self.key_header] = access.key
        elif access.key:
            headers["authorization"] = f"Bearer {access.key}"
        headers.update((name.lower(), value) for name, value in access.headers.items())
        return self._models[model.ref][1], request_options._replace(headers=headers, query=self._url.query)


def sampling(launch: Launch) -> Json:
    """The user's own request fields for this model and level."""
    data = launch.model.data
    by_level = data.get("samplingParamsByThinkingLevel") or {}
    return {**(data.get("samplingParams") or {}), **(by_level.get(launch.thinking or "off") or {})}


def _session_headers(launch: Launch, compat: Json) -> dict[str, str]:
    names: tuple[str, ...] = ()
    if compat.get("sendSessionAffinityHeaders") and (formats := _AFFINITY.get(launch.model.api)):
        form = compat.get("sessionAffinityFormat")
        names = ("x-session-id",) if form == "openrouter" else formats.get(form, formats[None])
    if launch.model.provider in ("opencode", "opencode-go"):
        names += ("x-opencode-session",)
    return dict.fromkeys(names, launch.run_id)
