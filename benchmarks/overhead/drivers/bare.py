"""The same conversation with only aiohttp and json: what sending a history costs a client that does nothing else."""

import asyncio
import json
from functools import partial

import aiohttp

from benchmarks.overhead import work
from benchmarks.overhead.drivers.common import BASE_URL, STOPWATCH, drive, read


async def converse(session: aiohttp.ClientSession, task: str) -> str:
    messages = [{"role": "system", "content": work.INSTRUCTIONS}, {"role": "user", "content": task}]
    while True:
        body = {"model": work.CHILD_ID, "stream": True, "messages": messages}
        async with session.post(f"{BASE_URL}/chat/completions", json=body) as response:
            lines = [line async for line in response.content if line.startswith(b"data: {")]
        deltas = [json.loads(line.removeprefix(b"data: "))["choices"][0]["delta"] for line in lines]
        text = "".join(delta.get("content", "") for delta in deltas)
        pieces = [delta["tool_calls"][0] for delta in deltas if "tool_calls" in delta]
        if not pieces:
            return text
        call = pieces[0]
        call["function"]["arguments"] = arguments = "".join(piece["function"]["arguments"] for piece in pieces)
        messages.append({"role": "assistant", "content": text, "tool_calls": [call]})
        messages.append(
            {"role": "tool", "tool_call_id": call["id"], "content": await read(json.loads(arguments)["path"])}
        )


async def main() -> None:
    async with aiohttp.ClientSession() as session:
        await drive(lambda tasks: asyncio.gather(*(STOPWATCH.time(partial(converse, session, t)) for t in tasks)))


asyncio.run(main())
