"""tierdown, through its Python API, with the ledger on."""

import asyncio
from functools import partial

import tierdown
from benchmarks.overhead import work
from benchmarks.overhead.drivers.common import STOPWATCH, drive


async def main() -> None:
    async with tierdown.Runtime(tierdown.Parent(work.PARENT, "high")) as runtime:

        async def child(task: str) -> str:
            run = await runtime.run(task, agent=work.AGENT)
            return run.summary() if run.status == "completed" else f"{run.status}: {run.error}"

        await drive(lambda tasks: asyncio.gather(*(STOPWATCH.time(partial(child, task)) for task in tasks)))


asyncio.run(main())
