"""One writer in a workspace, across processes and across tierdown homes.

A writer takes an exclusive `flock` on the key's own folder and a shared one on each folder above it. Two keys
then exclude each other exactly when one contains the other, no lock file is left anywhere, and a crash frees all.
"""

import fcntl
import json
import os
from collections.abc import Mapping
from pathlib import Path

from tierdown.base.git import repository_top
from tierdown.base.types import StrPath
from tierdown.decide.admission import conflict
from tierdown.decide.verdicts.checking import REFUSAL_TO_DELEGATE
from tierdown.errors import Refused

# Set in a child's shell: the [state folder, workspace key] of each run that the shell is inside.
INSIDE_VARIABLE = "TIERDOWN_INSIDE"
_RETRY_SECONDS = 0.02


def workspace_key(workspace: StrPath) -> str:
    """The git top level, else the real path."""
    real = os.path.realpath(workspace)
    return repository_top(real) or real


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class WriterLock:
    def __init__(self) -> None:
        self.descriptors: list[int] = []

    def try_take(self, key: str) -> bool:
        wanted = [(Path(key), fcntl.LOCK_EX), *((folder, fcntl.LOCK_SH) for folder in Path(key).parents)]
        for folder, mode in wanted:
            # Nobody here can write in a folder that cannot be opened, so there is nothing to exclude.
            if mode == fcntl.LOCK_EX or os.access(folder, os.R_OK):
                self.descriptors.append(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
                if not try_lock(self.descriptors[-1], mode):
                    self.release()
                    return False
        return True

    async def take(self, key: str) -> None:
        """Wait for the lock, while the event loop goes on."""
        import asyncio  # here, since a hook loads this module

        while not self.try_take(key):
            await asyncio.sleep(_RETRY_SECONDS)

    def release(self) -> None:
        # Closing, not unlocking: a guardian that still has commands to kill holds the lock until it has done so.
        while self.descriptors:
            os.close(self.descriptors.pop())


def inside(env: Mapping[str, str], state: Path, key: str) -> dict[str, str]:
    """`env` for the shell of a run."""
    return {**env, INSIDE_VARIABLE: json.dumps([*_enclosing(env), [str(state), key]])}


def refuse_recursion(state: Path, workspace: StrPath) -> None:
    for their_state, their_key in _enclosing(os.environ):
        if their_state == str(state) or conflict(their_key, workspace_key(workspace)):
            raise Refused(
                "nested_launch",
                f"{REFUSAL_TO_DELEGATE}: this shell belongs to a tierdown run with the same home or an "
                "overlapping workspace. Do the work directly, or use a TIERDOWN_HOME and a folder of your own.",
            )


def _enclosing(env: Mapping[str, str]) -> list[list[str]]:
    try:
        return [[str(state), str(key)] for state, key in json.loads(env.get(INSIDE_VARIABLE) or "[]")]
    except (ValueError, TypeError):
        raise Refused("nested_launch", f"{INSIDE_VARIABLE} is tierdown's own variable. Unset it.") from None
