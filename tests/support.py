"""Helpers that tests in any folder share."""

import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"
NODE = TOOLS / "node/bin/node"
PI_MODULES = TOOLS / "pi/node_modules"
TIERDOWN = [sys.executable, "-P", "-m", "tierdown"]


def cli(*args, **options):
    """Run the command in a process of its own."""
    return subprocess.run([*TIERDOWN, *map(str, args)], capture_output=True, text=True, timeout=120, **options)


def cli_json(*args, status=0, **options):
    """The JSON lines that the command prints."""
    done = cli(*args, "--json", **options)
    assert done.returncode == status, done.stderr + done.stdout
    return [json.loads(line) for line in done.stdout.splitlines()]


def eventually(condition, seconds=60):
    """Wait until `condition()` is true and return its value. The limit only stops a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


async def soon(condition, seconds=60):
    """`eventually`, for a test whose own loop must go on running."""
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value
