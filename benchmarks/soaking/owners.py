"""Starts, kills and replaces the soak's owners, and finds what they leave behind."""

import contextlib
import os
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks.soaking.plan import OWNERS

ROOT = Path(__file__).resolve().parents[2]
_PATIENCE_SECONDS = 5


class Owners:
    def __init__(self, scratch: Path, children: int, seed: int) -> None:
        self._scratch, self._arguments = scratch, (str(children), str(seed))
        self._log = scratch / "owners.log"
        self._ever: set[str] = set()
        self.slots = [self._start(slot) for slot in range(OWNERS)]
        self.clean_ups: list[float] = []  # seconds from each kill until the owner's descendants were gone
        self.survivors: list[str] = []

    def _start(self, slot: int) -> subprocess.Popen[bytes]:
        env = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(ROOT),
            "HOME": str(self._scratch / "user"),
            "TIERDOWN_HOME": str(self._scratch / "home"),
        }
        command = [sys.executable, "-m", "benchmarks.soaking.owner", str(slot), *self._arguments]
        with self._log.open("ab") as log:
            process = subprocess.Popen(command, cwd=self._scratch / "work", env=env, stdout=log, stderr=log)
        self._ever.add(str(process.pid))
        return process

    def living(self) -> dict[int, int]:
        """Process id -> slot."""
        return {process.pid: slot for slot, process in enumerate(self.slots) if process.poll() is None}

    def has_commands(self, slot: int) -> bool:
        return len(psutil.Process(self.slots[slot].pid).children(recursive=True)) > 1

    def kill_and_replace(self, slot: int) -> None:
        victim = self.slots[slot]
        descendants = psutil.Process(victim.pid).children(recursive=True)
        victim.kill()
        killed = time.monotonic()
        while (left := _describe(descendants)) and time.monotonic() - killed < _PATIENCE_SECONDS:
            time.sleep(0.005)
        self.clean_ups.append(time.monotonic() - killed)
        self.survivors += [f"{_PATIENCE_SECONDS} s after a kill: {line}" for line in left]
        victim.wait()
        self.slots[slot] = self._start(slot)

    def complaints(self) -> list[str]:
        codes = [f"owner {slot} exited with {p.returncode}" for slot, p in enumerate(self.slots) if p.returncode]
        return codes + ([f"the owners printed:\n{text[:3000]}"] if (text := self._log.read_text()) else [])

    def stop(self) -> None:
        """Note every process of this soak that is still there, and end it."""
        strays = [process for process in psutil.process_iter() if self._is_ours(process)]
        self.survivors += [f"at the end: {line}" for line in _describe(strays)]
        for process in strays:
            with contextlib.suppress(psutil.Error):
                process.kill()
        for owner in self.slots:
            owner.wait()

    def _is_ours(self, process: psutil.Process) -> bool:
        # A command inherits the scratch HOME. A guardian has no environment, but is given its owner's id.
        with contextlib.suppress(psutil.Error):
            words = process.cmdline()
            if any(word.endswith("guardian.py") and after in self._ever for word, after in pairwise(words)):
                return True
            return process.environ().get("HOME") == str(self._scratch / "user")
        return False


def _describe(processes: list[psutil.Process]) -> list[str]:
    """Those that still run."""
    lines = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                lines.append(f"{process.pid} {' '.join(process.cmdline())[:120]}")
    return lines
