"""The program of a background run's owner. `background.hand_over` starts it."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tierdown.api.runtime import Runtime
from tierdown.errors import TierdownError
from tierdown.ledger.owners import OwnerLock
from tierdown.ledger.records import Ending
from tierdown.ledger.store import Ledger


async def _own(state: str, owner_id: str, descriptor: int, run_id: str, arguments: Mapping[str, Any]) -> None:
    os.set_inheritable(descriptor, False)
    try:
        async with Runtime(**arguments) as runtime:
            child = await runtime.adopt(OwnerLock(Path(state), owner_id, descriptor), run_id)
            asyncio.get_running_loop().add_signal_handler(
                signal.SIGTERM, lambda: runtime.runs.cancel(run_id, timeout=0)
            )
            await child.wait()
    except TierdownError as error:  # nobody reads this process's output, so the run must say it
        Ledger(Path(state)).journal(run_id).finish(Ending("failed", error=error.message, error_code=error.code))


if __name__ == "__main__":
    asyncio.run(_own(*json.loads(sys.argv[1])))
