"""The script of the server's process. It plays every child and Pi's parent, and tells the harness what it saw.

A message that is a JSON object is from the harness: {"report": batch name}, or, typed into Pi as the user's prompt,
{"batch": ..., "calls": the tool calls with which the parent is to launch it, "text": ...}.
"""

import asyncio
import contextlib
import json
import time
from collections import defaultdict
from dataclasses import dataclass, field

from benchmarks.overhead import work
from tierdown.testing import Reply, Request, ToolCall, error

_THINKING_ALOUD = "I will read the file first, and then I will report on what it says, word for word."
_ARGUMENT_DELTAS = 2
_GATHER_SECONDS = 180


@dataclass
class _Seen:
    launched_at: float | None = None  # when Pi's parent was told to launch
    first_request_at: float | None = None
    requests: int = 0
    streamed: int = 0
    at_once: int = 0
    answered: int | None = None  # answers that reached Pi's parent
    results: str = ""
    gathered: asyncio.Event = field(default_factory=asyncio.Event)


_BATCHES: dict[str, _Seen] = defaultdict(_Seen)


async def answer(request: Request) -> Reply:
    now = time.time()
    orders = [text for text in request.user_texts if text.startswith("{")]
    if not orders:
        return await _child(request, now)
    order = json.loads(orders[-1])
    if "report" in order:
        return Reply(json.dumps(vars(_BATCHES.pop(order["report"], _Seen())) | {"gathered": None}))
    return _parent(request, order)


async def _child(request: Request, now: float) -> Reply:
    batch, index = work.job_in("\n".join(request.user_texts))
    seen = _BATCHES[batch.name]
    seen.first_request_at = seen.first_request_at or now
    seen.requests += 1
    seen.streamed += request.stream
    if request.turn == 0:
        await _gather(seen, batch.size)
    elif work.CONTENT not in request.tool_results[-1]:
        return error(400, f"The tool did not return the file: {request.tool_results[-1]}")
    if request.turn + 1 == batch.turns:
        return Reply(batch.answer(index), deltas=work.DELTAS)
    varied = {"limit": request.turn} if request.turn else {}  # a child that repeats one call is stopped
    read = ToolCall("read", {"path": work.FILE, **varied})
    return Reply(_THINKING_ALOUD, deltas=work.DELTAS - _ARGUMENT_DELTAS, calls=[read])


async def _gather(seen: _Seen, size: int) -> None:
    """No child is answered until all have asked, so they really are in flight at once."""
    seen.at_once += not seen.gathered.is_set()
    if seen.at_once < size:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(seen.gathered.wait(), _GATHER_SECONDS)
    seen.gathered.set()


def _parent(request: Request, order: dict) -> Reply:
    batch = work.Batch(*order["batch"])
    seen = _BATCHES[batch.name]
    if seen.launched_at is None:
        seen.launched_at = time.time()
        return Reply(order["text"], calls=[ToolCall(*call) for call in order["calls"]])
    results = request.tool_results[-len(order["calls"]) :]
    seen.answered, seen.results = batch.answered_in(results), "\n".join(results)[:1500]
    return Reply("Noted.")
