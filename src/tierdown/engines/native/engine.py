"""The native engine's entry point. Its libraries take seconds to import, so the first run that needs one loads it."""

import asyncio
import gc
import sys
from collections.abc import Callable
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

from tierdown.base.types import Access
from tierdown.decide.inputs import Obstacle
from tierdown.decide.models import wire
from tierdown.decide.models.catalogue import Model
from tierdown.engines.contract import Launch, OwnerCalls, Surroundings
from tierdown.engines.faults import Fault

if TYPE_CHECKING:
    from tierdown.engines.native.apis import Api
    from tierdown.engines.native.transport import Transport

_CLASSES = {
    wire.ANTHROPIC: "anthropic_messages:AnthropicApi",
    wire.RESPONSES: "openai_responses:ResponsesApi",
    wire.COMPLETIONS: "openai_completions:CompletionsApi",
    wire.GOOGLE: "google_generative_ai:GoogleApi",
}


class NativeEngine:
    """Runs children in this process, on one event loop. They share connections and SDK clients."""

    name = "native"

    def __init__(self, access: Callable[[Model], Access | Obstacle]) -> None:
        self._access = access
        self._transport: Transport | None = None
        self._apis: dict[tuple[str, str], Api] = {}
        self._loading = asyncio.Lock()

    @classmethod
    def create(cls, surroundings: Surroundings) -> "NativeEngine":
        return cls(surroundings.access)

    def obstacle(self, model: Model) -> Obstacle | None:
        found = self._access_or_obstacle(model)
        return found if isinstance(found, Obstacle) else None

    async def run(self, launch: Launch, owner: OwnerCalls) -> str:
        access = self._access_or_obstacle(launch.model)
        if isinstance(access, Obstacle):
            raise Fault("engine", f"{launch.model.ref} {access.cause}. {access.fix}".strip())
        api = await self._api(launch.model.api, access.base_url)
        from tierdown.engines.native.conversation import converse

        return await converse(launch, owner, api=api, access=access)

    async def aclose(self) -> None:
        transport = self._transport
        self._transport = None
        self._apis.clear()
        if transport:
            await transport.aclose()

    def _access_or_obstacle(self, model: Model) -> Access | Obstacle:
        if model.api in _CLASSES:
            return self._access(model)
        api = f"its API is {model.api}" if model.api else "its catalogue entry names no API"
        return Obstacle(
            "unsupported_api",
            f"can be routed but is not runnable on the native engine ({api})",
            "Run it with --engine pi.",
        )

    async def _api(self, name: str, base_url: str) -> "Api":
        async with self._loading:
            if (name, base_url) not in self._apis:
                # In a thread, so that children on another API keep streaming and a cancel is heard.
                api_class = await asyncio.to_thread(_load, _CLASSES[name])
                from tierdown.engines.native.transport import Transport

                self._transport = self._transport or Transport()
                try:
                    self._apis[name, base_url] = api_class(base_url, self._transport)
                except Exception as error:
                    raise Fault("engine", f"No {name} client could be made for this base URL: {error}") from error
            return self._apis[name, base_url]


def _load(module_and_class: str) -> "type[Api]":
    """Import with the collector paused: it would walk the growing heap many times and find next to nothing."""
    name = f"{__package__}.apis.{module_and_class}"
    if name.partition(":")[0] in sys.modules:
        return cast("type[Api]", resolve_name(name))
    collecting = gc.isenabled()
    gc.disable()
    try:
        import_module(f"{__package__}.conversation")
        return cast("type[Api]", resolve_name(name))
    finally:
        # Straight to the oldest generation, or out of the collector's sight in a program that freezes its heap.
        freezes = gc.get_freeze_count()
        gc.freeze()
        if not freezes:
            gc.unfreeze()
        if collecting:
            gc.enable()
