"""One client's calls, served by one `Runtime`."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import anyio
from mcp import types

from tierdown.api import agent_menu
from tierdown.api.delegation import Json, checked_arguments, require_inside
from tierdown.api.mcp_parent import parent_of_call
from tierdown.api.routing import Router, StrPath
from tierdown.api.runtime import Child, Run, Runtime
from tierdown.errors import Refused, TierdownError
from tierdown.fronts.mcp import tool
from tierdown.fronts.terminal import one_line, tell

Progress = Callable[[float, float | None, str | None], Awaitable[None]]

_LOOK_SECONDS = 0.5
_QUIET_SECONDS = 10.0  # progress is repeated this often, since some hosts time a call from its last
_LAUNCH_ONLY = ("model", "thinking", "verify", "attach")
_NEEDS_WRITE = "That needs a server started as `tierdown mcp --allow-write`."


class Session:
    def __init__(self, workspace: StrPath, *, allow_write: bool, wait: float) -> None:
        self._workspace, self._allow_write, self._wait = workspace, allow_write, wait
        self._opened: tuple[Router, Runtime] | None = None
        self._launched: set[str] = set()
        self._calls = 0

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
            return await self._act(checked_arguments(given, tool.PARAMETERS), meta, progress)
        except TierdownError as error:
            return tool.refusal(error)
        except OSError as error:
            return tool.refusal(TierdownError("system", str(error)))
        finally:
            self._calls -= 1
            # Until the first launch, each call reads the settings anew, so the fix for a refusal needs no restart.
            if not self._calls and not self._launched:
                with anyio.CancelScope(shield=True):
                    await self.aclose()

    async def aclose(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            await opened[1].aclose()

    @property
    def _router(self) -> Router:
        return self._open()[0]

    @property
    def _runtime(self) -> Runtime:
        return self._open()[1]

    def _open(self) -> tuple[Router, Runtime]:
        if self._opened is None:
            self._opened = Router(self._workspace), Runtime(None, self._workspace)
            for warning in self._opened[1].warnings:
                tell(f"warning: {warning}")
        return self._opened

    async def _act(self, arguments: Json, meta: Json, progress: Progress) -> types.CallToolResult:
        deadline = time.monotonic() + (0 if arguments.get("background") else self._wait)
        if "id" in arguments and "action" not in arguments:
            raise Refused("usage", "With an id, give an action: wait, steer, cancel or resume.")
        action, task = arguments.get("action", "launch"), arguments.get("task", "")
        if action in ("steer", "resume") and (unused := [name for name in _LAUNCH_ONLY if name in arguments]):
            raise Refused("usage", f"A child keeps what it was launched with. Leave `{unused[0]}` out, or launch anew.")
        if action == "agents":
            return tool.told(agent_menu.listing(self._router.places, task))
        if action == "steer":
            child = self._directable(arguments)
            await child.steer(task)
            return tool.told(f"Run {child.id} gets the message before its next model call.")
        if action == "cancel":
            return tool.report(await self._directable(arguments).cancel(), cancelling=True)
        if action == "wait":
            child = self._find(arguments)
        else:
            child = await (self._launch(arguments, meta) if action == "launch" else self._resume(arguments))
            self._launched.add(child.id)
        return tool.report(await self._follow(child, deadline, progress))

    async def _launch(self, arguments: Json, meta: Json) -> Child:
        attach = arguments.get("attach", ())
        if not self._allow_write:
            if "verify" in arguments:
                raise Refused("not_allowed", f"`verify` runs a shell command. {_NEEDS_WRITE} Leave it out.")
            attach = require_inside(self._router.places.workspace, attach)
        return await self._runtime.launch(
            arguments.get("task", ""),
            parent=parent_of_call(self._router, meta, arguments.get("parent"), arguments.get("parent_thinking")),
            agent=arguments.get("agent"),
            model=arguments.get("model"),
            thinking=arguments.get("thinking"),
            verify=arguments.get("verify"),
            attach=attach,
            read_only=not self._allow_write,
        )

    async def _resume(self, arguments: Json) -> Child:
        run_id = self._find(arguments).id
        try:
            return await self._runtime.resume(run_id, arguments.get("task", ""), read_only=not self._allow_write)
        except Refused as error:
            if error.code == "not_allowed" and not self._allow_write:
                raise Refused(error.code, f"{error.message} {_NEEDS_WRITE}") from None
            raise

    def _find(self, arguments: Json) -> Child:
        if "id" not in arguments:
            raise Refused("usage", "Give the `id` of the child, as its launch returned it.")
        run = self._runtime.runs.get(arguments["id"])
        if run.workspace != str(self._router.places.workspace):
            raise Refused("not_allowed", f"Run {run.id} belongs to another folder. Use the tierdown command for it.")
        return self._runtime.child(run.id)

    def _directable(self, arguments: Json) -> Child:
        """Another's child may be a writer, and to steer one is to write."""
        child = self._find(arguments)
        if not self._allow_write and child.id not in self._launched:
            raise Refused(
                "not_allowed", f"This server did not launch run {child.id} and cannot direct it. {_NEEDS_WRITE}"
            )
        return child

    async def _follow(self, child: Child, deadline: float, progress: Progress) -> Run:
        """The run at its end or at the deadline. Cancelling the call cancels a child of this server."""
        run, said, said_at, count = child.snapshot(), "", 0.0, 0
        try:
            while not run.done and (now := time.monotonic()) < deadline:
                doing = f"waiting for {run.waiting_for}" if run.waiting_for else run.last_action
                message = one_line(f"{run.id}: {(count and doing) or run.decision.note}", 300)
                if message != said or now - said_at >= _QUIET_SECONDS:
                    said, said_at, count = message, now, count + 1
                    await progress(count, None, message)
                run = await child.wait(min(_LOOK_SECONDS, deadline - now))
        except asyncio.CancelledError:
            if child.id in self._launched:
                with anyio.CancelScope(shield=True):
                    await child.cancel()
            raise
        return run
