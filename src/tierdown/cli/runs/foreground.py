"""Stays with the children of this process: live progress on a terminal, and signals that cancel them."""

import asyncio
import json
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from tierdown.api.runtime import Child
from tierdown.base.terminal import one_line, print_note, print_result
from tierdown.cli.runs.manage import print_outcome
from tierdown.ledger import wording
from tierdown.ledger.cost import dollars
from tierdown.ledger.records import Event, Run

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def on_interrupt(stop: Callable[[], Coroutine[Any, Any, object]]) -> Iterator[None]:
    """Call `stop` on Ctrl-C, SIGTERM or a closed terminal, so that the runs end as `cancelled` and are printed."""
    loop = asyncio.get_running_loop()
    stopping: list[asyncio.Task[object]] = []
    handled = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    for number in handled:
        loop.add_signal_handler(number, lambda: stopping.append(loop.create_task(stop())))
    # Ctrl-Z takes effect between callbacks, so never while this process holds the ledger's write lock.
    loop.add_signal_handler(signal.SIGTSTP, signal.raise_signal, signal.SIGSTOP)
    try:
        yield
    finally:
        for number in (*handled, signal.SIGTSTP):
            loop.remove_signal_handler(number)


class Follower:
    """Shows one child from its launch note to its bill. `on_event` is its Runtime's listener."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._told: set[str] = set()
        self._doing = "starting"
        self._spent = ""

    def on_event(self, event: Event) -> None:
        if event.kind == "attempt":
            self._tell(event.text)
        elif event.kind == "warning":
            self._tell(f"warning: {event.text}")
        elif event.kind == "text":
            written = self._doing.removeprefix("writing: ") if self._doing.startswith("writing: ") else ""
            self._doing = "writing: " + (written + event.text)[-70:]
        elif event.kind != "tool_result":
            self._doing = event.text if event.kind in ("tool", "check") else "thinking"
        if event.usage.total:
            self._spent = f"{event.usage.total:,} tokens" if event.cost is None else dollars(event.cost)

    async def follow(self, launch: Awaitable[Child], background: bool = False) -> int:
        """Print the child's progress and outcome, and return the exit status."""
        child = await launch
        with on_interrupt(child.cancel):
            run = child.snapshot()
            self._tell(run.decision.note)
            self._told.update([child.decision.note, *wording.steps(run)])
            for warning in run.warnings:
                self._tell(f"warning: {warning}")
            if background:
                print_result(json.dumps(run.to_json()) if self._as_json else run.id)
                self._tell(f"Running in the background. For the result: tierdown wait {run.id}")
                return 0
            run = await (self._wait_visibly(child) if sys.stderr.isatty() else child.wait())
        return print_outcome(run, self._as_json, frozenset(self._told))

    async def _wait_visibly(self, child: Child) -> Run:
        from rich.console import Console
        from rich.text import Text

        console = Console(stderr=True)
        with console.status("") as status:
            while not (run := await child.wait(0.1)).done:
                doing = f"waiting for {run.waiting_for}" if run.waiting_for else self._doing
                line = "  ".join(filter(None, [run.id, self._spent, doing]))
                status.update(Text(one_line(line, max(10, console.width - 4))))
        return run

    def _tell(self, line: str) -> None:
        if not self._as_json and line not in self._told:
            self._told.add(line)
            print_note(line)
