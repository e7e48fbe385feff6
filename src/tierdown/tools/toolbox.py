"""One child's tools."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

from tierdown.base.confinement import Confinement, Stop
from tierdown.base.git import GitFailed
from tierdown.base.path_rules import escaped
from tierdown.base.types import ToolResult
from tierdown.errors import Refused
from tierdown.tools.arguments import checked
from tierdown.tools.copy import Copy
from tierdown.tools.files.contents import MARKER_WRITTEN, FileTools
from tierdown.tools.files.git import git
from tierdown.tools.files.paths import Workspace
from tierdown.tools.files.seen import Seen
from tierdown.tools.output import MAX_BYTES, NO_OUTPUT, Deadline, Redact, ToolError, with_note
from tierdown.tools.redact import MARKER
from tierdown.tools.shell.guard.stops import stopped_write
from tierdown.tools.shell.shell import Shell
from tierdown.tools.specs import SPECS
from tierdown.tools.waiting import wait_it_out

CALL_SECONDS = 60.0  # for every tool but bash
_MAX_RESULT = MAX_BYTES + 1024  # with room for notes
_ENDED = "The run has ended, so nothing was done."
_AFTER_A_STOP = "Do not get round it: go on without, or say in your answer what you need."
_MARKER_IN_COMMAND = (
    f"The command was not run, because {MARKER} only stands for a secret, and writing it would destroy the real one. "
    "Use the variable or file that holds the secret, and change only the other lines."
)
_SEARCH_OF_DENIED = (
    "This grep cannot leave out the files that the user denies, so it searches no folder. "
    "Name one file, or use grep in bash if you have it."
)
_ADVICE = {
    errno.ENOENT: "Paths start at the workspace root; look for the right one with find or ls.",
    errno.ENOTDIR: "Part of that path is a file, not a folder. Check it with ls.",
    errno.ENAMETOOLONG: "Use a shorter path.",
}


def _on_first_use(name: str) -> Callable[..., str]:
    """The function `module:name`. Pattern libraries are slow to load, and a first request need not wait for them."""
    return lambda *given, **arguments: resolve_name(name)(*given, **arguments)


class Watcher(Protocol):
    """Is told of everything that may change a file. `others_active` says that other commands may be running."""

    is_slow: bool

    def before_command(self, *, others_active: bool) -> None: ...
    def after_command(self, *, others_active: bool) -> None: ...
    def writing(self, real: str) -> AbstractContextManager[None]: ...


class Toolbox:
    """Runs the granted tools in `workspace`. `aclose` must follow, before the locks in `hold` are released.

    `Shell` explains `hold` and `copy`, and `Workspace` the rules on paths.
    """

    def __init__(
        self,
        workspace: Path,
        granted: Collection[str],
        *,
        confinement: Confinement,
        env: Mapping[str, str],
        redact: Redact,
        command_timeout: float,
        hold: Sequence[int] = (),
        resumed: bool = False,
        protect: Sequence[str] = (),
        copy: Copy | None = None,
        watcher: Watcher | None = None,
    ) -> None:
        env = dict(env)
        self._shell = Shell(
            Path(os.path.realpath(workspace)), confinement, env=env, redact=redact, copy=copy, hold=hold
        )
        policy = self._shell.policy
        private = policy.private_inside(confinement.workspace) if policy else []
        space = Workspace(
            workspace,
            deny_read=(*confinement.deny_read, *(f"/{escaped(path)}" for path in private)),
            protect=protect,
            also_read=confinement.also_read,
            stands_for=confinement.workspace,
            before_writing=self._require_unguarded,
        )
        self._granted = [name for name in SPECS if name in granted]
        self._redact = redact
        self._command_timeout = command_timeout
        self._stops: list[Stop] = []
        self.ended_commands: list[str] = []  # those that were allowed to run, and ended by themselves
        self.watcher = watcher
        self.space = space
        # Threads start on first use. One does all that has state, in order, so two edits of a file cannot race, and
        # closing can wait for a write. Searches go apart, because closing need not wait for them.
        self._in_order = ThreadPoolExecutor(1, "tierdown-files")
        self._searches = ThreadPoolExecutor(2, "tierdown-search")
        self.seen = Seen(resumed=resumed)
        files = FileTools(space, redact, seen=self.seen, writing=self._writing)
        self._tools: dict[str, tuple[ThreadPoolExecutor, Callable[..., ToolResult | str]]] = {
            "read": (self._in_order, files.read),
            "edit": (self._in_order, files.edit),
            "write": (self._in_order, files.write),
            "ls": (self._searches, partial(_on_first_use("tierdown.tools.files.listings:ls"), space, redact)),
            "find": (self._searches, partial(_on_first_use("tierdown.tools.files.listings:find"), space, redact)),
            "grep": (self._searches, partial(_on_first_use("tierdown.tools.files.grep:grep"), space, redact)),
            "git": (self._searches, partial(git, space, redact, env)),
        }
        self._deadlines: set[Deadline] = set()
        self._running = 0
        self._closing: asyncio.Future[None] | None = None

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Run one tool. Whatever goes wrong is a result for the model, never an exception."""
        try:
            result = await self._call(name, arguments)
        except ToolError as error:
            result = ToolResult(str(error), is_error=True)
        except Refused as refusal:
            result = ToolResult(f"{refusal} Say so in your answer.", is_error=True)
        except GitFailed as error:
            result = ToolResult(f"{error}\nRead the files instead.", is_error=True)
        except OSError as error:
            advice = _ADVICE.get(error.errno or 0, "Try another way, or report this in your answer.")
            where = f"{arguments['path']}: " if arguments and arguments.get("path") else ""
            result = ToolResult(f"{where}{error.strerror or error}. {advice}", is_error=True)
        except Exception as error:
            result = ToolResult(f"{name} failed ({type(error).__name__}: {error}). Try another way.", is_error=True)
        text = self._redact(result.text).encode(errors="replace").decode()
        if len(text) > _MAX_RESULT:  # an error can quote an argument of any size
            text = f"{text[:1000]} […] {text[-1000:]}"
        return result._replace(text=text)

    def take_stops(self) -> list[Stop]:
        """What the guard has kept the child from doing since this was last asked."""
        stops = self._stops
        self._stops = []
        return stops

    async def guarded_line(self, command: str) -> ToolResult:
        """For a shell tool of a host's: the command line to run in place of `command`, or an error for the child."""
        try:
            _require_runnable(command)
            line = await self._shell.line_for_another_shell(command)
        except (ToolError, Refused) as error:
            return ToolResult(str(error), is_error=True)
        if isinstance(line, Stop):
            return ToolResult(self._with_stops("", [line]), is_error=True)
        return ToolResult(line)

    def refusal_of(self, name: str, arguments: Mapping[str, Any]) -> str | None:
        """For a host's own version of a file tool: why the rules on paths forbid this call, if they do."""
        path = str(arguments.get("path") or "")
        try:
            if name in ("edit", "write"):
                self.space.resolve_for_writing(path)
                return MARKER_WRITTEN if MARKER in str(arguments) else None
            real = self.space.resolve(path)
        except ToolError as error:
            return str(error)
        if name == "grep" and self.space.denied and os.path.isdir(real):
            return _SEARCH_OF_DENIED
        return None

    def guarded_output(self, result: ToolResult) -> str:
        """What the child is shown of that line's result."""
        return self._with_stops(*self._shell.read_other_shells(result.text, failed=result.is_error))

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Around anything of the child's that may change any file."""
        others_active = self._commands_active()
        self._running += 1
        try:
            if self.watcher and not self._closing:
                await asyncio.wrap_future(
                    self._in_order.submit(self.watcher.before_command, others_active=others_active)
                )
            yield
        finally:
            self._running -= 1
        if self.watcher and not self._closing:
            looked = self._in_order.submit(self.watcher.after_command, others_active=self._commands_active())
            if not self.watcher.is_slow:  # else the look goes on while the model thinks
                await asyncio.wrap_future(looked)

    async def idle(self) -> bool:
        """Wait for the last look, and say whether the child has left no command running."""
        if not self._closing:
            await asyncio.wrap_future(self._in_order.submit(bool))
        return not self._commands_active()

    async def aclose(self) -> None:
        """End every command and return once all are dead. A cancellation meanwhile is raised only then."""
        if self._closing is None:
            self._shell.stop()
            for deadline in self._deadlines:
                deadline.cancel()
            self._closing = asyncio.wrap_future(self._in_order.submit(self._shell.join))
            self._in_order.shutdown(wait=False)
            self._searches.shutdown(wait=False)
        await wait_it_out(self._closing)

    def _writing(self, real: str) -> AbstractContextManager[None]:
        return self.watcher.writing(real) if self.watcher else nullcontext()

    def _require_unguarded(self, real: str) -> None:
        """The file tools cannot write what the guard keeps commands from."""
        policy = self._shell.policy
        if policy and policy.programs_around(Path(real)):
            stop = stopped_write(Path(real), policy)
            self._stops.append(stop)
            raise ToolError(f"{stop.message} {_AFTER_A_STOP}")

    def _with_stops(self, output: str, stops: Sequence[Stop]) -> str:
        """Notes what the guard stopped, for the child in its output and for the user through `take_stops`."""
        self._stops += stops
        if not stops:
            return output
        return with_note(output.rstrip("\n"), " ".join([*(stop.message for stop in stops), _AFTER_A_STOP]))

    def _commands_active(self) -> bool:
        return self._running > 0 or self._shell.unattended

    async def _call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        if name not in self._granted:
            yours = f"Use one of: {', '.join(self._granted)}." if self._granted else "Go on without it."
            raise ToolError(f"The tool {name} was not granted to you, so it was not run. {yours}")
        if self._closing:
            raise ToolError(_ENDED)
        arguments = checked(SPECS[name], arguments)
        if name == "bash":
            return await self._bash(**arguments)
        threads, tool = self._tools[name]
        deadline = Deadline(CALL_SECONDS)
        self._deadlines.add(deadline)
        try:
            result = await asyncio.wrap_future(threads.submit(tool, deadline, **arguments))
        finally:
            deadline.cancel()
            self._deadlines.remove(deadline)
        return ToolResult(result) if isinstance(result, str) else result

    async def _bash(self, command: str, timeout: float = 0) -> ToolResult:
        _require_runnable(command)
        seconds = min(timeout or self._command_timeout, self._command_timeout)
        async with self.watching():
            result = await self._shell.run(command, seconds)
        output = self._with_stops(result.output, result.stops)
        if result.exit_code is not None and not result.stops:
            self.ended_commands.append(command)
        if result.timed_out:
            more = (
                f"Raise timeout (at most {self._command_timeout:g}), run" if seconds < self._command_timeout else "Run"
            )
            note = f"Timed out after {seconds:g} seconds. {more} less at once, or use & with output to a file."
        elif result.exit_code:
            note = f"Exit code {result.exit_code}."
        else:
            return ToolResult(output or NO_OUTPUT, is_error=result.exit_code is None)
        return ToolResult(with_note(output.rstrip("\n"), note), is_error=True)


def _require_runnable(command: str) -> None:
    if "\0" in command or not command.strip():
        raise ToolError("`command` is empty or holds a NUL character. Give a shell command line.")
    if MARKER in command:
        raise ToolError(_MARKER_IN_COMMAND)
