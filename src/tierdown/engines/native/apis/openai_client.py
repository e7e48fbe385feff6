"""The client that both of OpenAI's APIs use."""

from typing import Any

from openai import AsyncOpenAI, Omit, omit

from tierdown.engines.native import apis
from tierdown.engines.native.transport import Transport


class _Client(AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | Omit]:
        """Only those that the transport keeps, since the rest would be built for each request and dropped."""
        return {"Accept": "application/json", "Content-Type": "application/json"}


def connect(base_url: str, transport: Transport) -> apis.SdkProvider[AsyncOpenAI]:
    client = _Client(api_key=apis.NO_KEY, base_url=base_url, max_retries=0, http_client=transport.client)
    return apis.SdkProvider("openai", client)


def send_as_is(resource: Any, *names: str) -> None:
    """Make `resource.create` pass these lists, which are already plain JSON, through `extra_body`.

    The SDK would walk each against its type hints and change nothing. That is most of the cost of resending a history.
    """
    create = resource.create

    def create_directly(**fields: Any) -> Any:
        lists = {name: fields[name] for name in names if isinstance(fields.get(name), list)}
        return create(**fields | dict.fromkeys(lists, omit) | {"extra_body": lists | (fields.get("extra_body") or {})})

    resource.create = create_directly
