"""The program of a background run's owner. `runtime.queue.background.hand_over` starts it."""

import asyncio
import json
import os
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tierdown.api.runtime import Runtime
from tierdown.errors import TierdownError
from tierdown.ledger.owners import OwnerLock
from tierdown.ledger.records import Ending
from tierdown.ledger.store import Ledger
from tierdown.runtime.limits import Budget

_FAULT_SECONDS = 86400


async def _own(
    state: str, owner_id: str, descriptor: int, run_id: str, budget: Sequence[Any], arguments: Mapping[str, Any]
) -> None:
    os.set_inheritable(descriptor, False)
    try:
        async with Runtime(**arguments, budget=Budget.joining(*budget)) as runtime:
            child = await runtime.adopt(OwnerLock(Path(state), owner_id, descriptor), run_id)
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, runtime.supervisor.cancel, run_id)
            await child.wait()
            # Nobody has the answer yet, so a lock or a full disk is waited out. The supervisor keeps trying.
            asyncio.get_running_loop().remove_signal_handler(signal.SIGTERM)
            deadline = time.monotonic() + _FAULT_SECONDS
            while runtime.runs.ledger.has_unstored_endings and time.monotonic() < deadline:
                await asyncio.sleep(1)
    except TierdownError as error:  # nobody reads this process's output, so the run must say it
        Ledger(Path(state)).journal(run_id).finish(Ending("failed", error=error.message, error_code=error.code))


if __name__ == "__main__":
    asyncio.run(_own(*json.loads(sys.argv[1])))
