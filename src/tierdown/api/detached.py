"""A background run's owner: a process of its own, in a session of its own.

The launcher takes the owner's lock, stores the run and passes the lock on, so the run is never without an owner.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tierdown.errors import TierdownError
from tierdown.ledger import results
from tierdown.ledger.database import Database
from tierdown.ledger.owners import OwnerLock
from tierdown.ledger.records import Ending
from tierdown.runtime.limits import LimitReached
from tierdown.runtime.services import Services


def hand_over(services: Services, store: Callable[[str], str], runtime_arguments: Mapping[str, Any]) -> str:
    owner = OwnerLock.create(services.db.state)
    try:
        run_id = store(owner.id)
        try:
            services.budget.count_launch()
        except LimitReached as reached:
            results.finish(services.db, run_id, reached.ending())
            return run_id
        order = json.dumps([str(services.db.state), owner.id, owner.descriptor, run_id, runtime_arguments])
        # -P keeps the workspace's files from being imported.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, order],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=(owner.descriptor,),
            start_new_session=True,
        )
        threading.Thread(target=process.wait, daemon=True).start()  # or a long-lived launcher would keep a zombie
        return run_id
    finally:
        os.close(owner.descriptor)


async def _own(state: str, owner_id: str, descriptor: int, run_id: str, arguments: Mapping[str, Any]) -> None:
    from tierdown.api.runtime import Runtime

    os.set_inheritable(descriptor, False)
    try:
        async with Runtime(**arguments) as runtime:
            child = await runtime._adopt(OwnerLock(Path(state), owner_id, descriptor), run_id)
            asyncio.get_running_loop().add_signal_handler(
                signal.SIGTERM, lambda: runtime.runs.cancel(run_id, timeout=0)
            )
            await child.wait()
    except TierdownError as error:  # nobody reads this process's output, so the run must say it
        results.finish(Database(Path(state)), run_id, Ending("failed", "", error.message, error.code))


if __name__ == "__main__":
    asyncio.run(_own(*json.loads(sys.argv[1])))
