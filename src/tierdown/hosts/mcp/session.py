"""One client's calls, served by one `Delegator`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import anyio
from mcp import types

from tierdown.api import subagent
from tierdown.api.delegation import Delegator, Directable
from tierdown.api.routing import Router
from tierdown.api.runtime import Child
from tierdown.base.terminal import one_line, print_note
from tierdown.base.types import Json, StrPath
from tierdown.config.agents import agent_menu
from tierdown.config.instructions import HostRules
from tierdown.errors import Refused, TierdownError
from tierdown.hosts.mcp import tool
from tierdown.hosts.protocol import parent_of_call, rules_of_caller
from tierdown.ledger.records import Run

Progress = Callable[[float, float | None, str | None], Awaitable[None]]

_LOOK_SECONDS = 0.5
_QUIET_SECONDS = 10.0  # progress is repeated this often, since some hosts time a call from its last
_NEEDS_WRITE = "That needs a server started as `tierdown mcp --allow-write`."


class McpSession:
    def __init__(self, workspace: StrPath, *, allow_write: bool, wait: float) -> None:
        self._workspace = workspace
        self._allow_write = allow_write
        self._wait = wait
        self._opened: Delegator | None = None
        self._reach: Directable = "all" if allow_write else "launched"
        self._calls = 0
        self.client = ""  # the name that it gives itself

    def definition(self) -> types.Tool:
        def menu(room: int) -> str:
            try:
                return agent_menu.menu(Router(self._workspace).places, room)
            except TierdownError:  # a server that fails to list its tool is dropped, and nobody sees why
                return "none, until a settings file is mended. A call says which."

        return tool.definition(self._allow_write, menu)

    async def call(self, given: Json, meta: Json, progress: Progress) -> types.CallToolResult:
        self._calls += 1
        try:
            return await self._act(tool.arguments(given), meta, progress)
        except TierdownError as error:
            return tool.refusal(error)
        except OSError as error:
            return tool.refusal(TierdownError("system", str(error)))
        finally:
            self._calls -= 1
            # Until the first launch, each call reads the settings anew, so the fix for a refusal needs no restart.
            if not self._calls and self._opened and not self._opened.supervisor.taken:
                with anyio.CancelScope(shield=True):
                    await self.aclose()

    async def aclose(self) -> None:
        opened = self._opened
        self._opened = None
        if opened:
            await opened.aclose()

    @property
    def _runtime(self) -> Delegator:
        if self._opened is None:
            self._opened = Delegator(None, self._workspace)
            for warning in self._opened.warnings:
                print_note(f"warning: {warning}")
        return self._opened

    async def _act(self, arguments: Json, meta: Json, progress: Progress) -> types.CallToolResult:
        deadline = time.monotonic() + (0 if arguments.get("background") else self._wait)
        action = arguments.get("action", "launch")
        runtime = self._runtime
        if action == "agents":
            return tool.told(runtime.agents(arguments))
        if action == "steer":
            with self._naming_the_flag(arguments):
                return tool.told(await runtime.steer(arguments, self._reach))
        if action == "cancel":
            with self._naming_the_flag(arguments):
                return tool.report(await runtime.cancel(arguments, self._reach), cancelling=True)
        if action in subagent.CHANGE_ACTIONS:
            with self._naming_the_flag(arguments):
                return tool.told(await runtime.changes(arguments, may_write=self._allow_write, host=self._rules()))
        if action == "wait":
            child = runtime.child(runtime.find(arguments).id)
        else:
            child = await (self._launch(arguments, meta) if action == "launch" else self._resume(arguments))
        return tool.report(await self._follow(child, deadline, progress))

    async def _launch(self, arguments: Json, meta: Json) -> Child:
        if not self._allow_write and "verify" in arguments:
            raise Refused("not_allowed", f"`verify` runs a shell command. {_NEEDS_WRITE} Leave it out.")
        runtime = self._runtime
        parent = parent_of_call(runtime.router, meta, arguments.get("parent"), arguments.get("parent_thinking"))
        prepared = await runtime.prepare_call(
            arguments, parent=parent, read_only=not self._allow_write, host=self._rules()
        )
        return await runtime.start_when_free(prepared)

    async def _resume(self, arguments: Json) -> Child:
        with self._naming_the_flag(arguments) as run:
            text = arguments.get("task", "")
            return await self._runtime.resume(run.id, text, read_only=not self._allow_write, host=self._rules())

    def _rules(self) -> HostRules:
        return rules_of_caller(self._runtime.router.places, self.client)

    @contextmanager
    def _naming_the_flag(self, arguments: Json) -> Iterator[Run]:
        """Gives the run to act on, and adds the fix to a refusal that comes of being read-only."""
        run = self._runtime.find(arguments)
        try:
            yield run
        except Refused as error:
            if error.code == "not_allowed" and not self._allow_write:
                raise Refused(error.code, f"{error.message} {_NEEDS_WRITE}") from None
            raise

    async def _follow(self, child: Child, deadline: float, progress: Progress) -> Run:
        """The run at its end or at the deadline. Cancelling the call cancels a child of this server."""
        run = child.snapshot()
        said = ""
        said_at = 0.0
        count = 0
        try:
            while not run.done and (now := time.monotonic()) < deadline:
                doing = f"waiting for {run.waiting_for}" if run.waiting_for else run.last_action
                message = one_line(f"{run.id}: {(count and doing) or run.decision.note}", 300)
                if message != said or now - said_at >= _QUIET_SECONDS:
                    said = message
                    said_at = now
                    count = count + 1
                    await progress(count, None, message)
                run = await child.wait(min(_LOOK_SECONDS, deadline - now))
        except asyncio.CancelledError:
            if child.id in self._runtime.supervisor.taken:
                with anyio.CancelScope(shield=True):
                    await child.cancel()
            raise
        return run
