"""Hands the events of one owner's runs to its listener and to whoever follows a run."""

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable

from tierdown.ledger.records import Event

Listener = Callable[[Event], object]  # plain or async


class Events:
    """An async listener is awaited for one event at a time, in order. No run waits for it."""

    def __init__(self, listener: Listener | None = None) -> None:
        self._listener = listener
        self._followers: dict[str, list[asyncio.Queue[Event]]] = {}
        self._unheard: deque[Awaitable[object]] = deque()
        self._hearing: asyncio.Task[None] | None = None

    def is_heard(self, run_id: str) -> bool:
        return self._listener is not None or run_id in self._followers

    def emit(self, event: Event) -> None:
        # Through the loop, so that a listener that raises cannot harm the run.
        asyncio.get_running_loop().call_soon(self._deliver, event)

    def follow(self, run_id: str) -> AsyncIterator[Event]:
        """The events of an active run from now on, up to its `ended`."""
        queue: asyncio.Queue[Event] = asyncio.Queue()
        self._followers.setdefault(run_id, []).append(queue)

        async def each() -> AsyncIterator[Event]:
            while (event := await queue.get()).kind != "ended":
                yield event
            yield event

        return each()

    async def aclose(self) -> None:
        """Wait until the listener has had every event."""
        await asyncio.sleep(0)
        if self._hearing and not self._hearing.done() and self._hearing is not asyncio.current_task():
            await self._hearing

    def _deliver(self, event: Event) -> None:
        for queue in self._followers.get(event.run_id, ()):
            queue.put_nowait(event)
        if event.kind == "ended":
            self._followers.pop(event.run_id, None)
        if self._listener and inspect.isawaitable(heard := self._listener(event)):
            self._unheard.append(heard)
            if not self._hearing or self._hearing.done():
                self._hearing = asyncio.create_task(self._hear())

    async def _hear(self) -> None:
        while self._unheard:
            try:
                await self._unheard.popleft()
            except Exception as error:
                asyncio.get_running_loop().call_exception_handler({"message": "on_event raised", "exception": error})
