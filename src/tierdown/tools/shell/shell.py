"""The one way to run a command for a child or a check: confined, redacted, and with nothing of it left afterwards."""

import asyncio
import os
import shlex
import shutil
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from tierdown.base.confinement import Confinement, Stop
from tierdown.base.temporary import TemporaryFolder
from tierdown.tools.copy import Copy
from tierdown.tools.output import MAX_BYTES, Redact
from tierdown.tools.shell.command_rules import stop_for
from tierdown.tools.shell.commands import CommandResult, Commands
from tierdown.tools.shell.guard.guard import Guard
from tierdown.tools.shell.guard.policy import GuardPolicy
from tierdown.tools.waiting import wait_it_out

_CANNOT_EXECUTE = 126  # as a shell would say it
_ENDED = CommandResult(None, "The run has ended, so nothing was done.")


class Shell:
    """Runs commands in `folder`. Nothing is made or started before the first. Use it with `async with`.

    If `folder` is in a `copy` of the project, the project's paths in a command lead into the copy, and back in its
    output. `hold` are file descriptors of locks (flock). They stay held, even after this process is killed, until no
    command or descendant of one is left.
    """

    def __init__(
        self,
        folder: Path,
        confinement: Confinement,
        *,
        env: Mapping[str, str],
        redact: Redact,
        copy: Copy | None = None,
        hold: Sequence[int] = (),
    ) -> None:
        self.policy = None if confinement.strength == "off" else GuardPolicy(confinement, env, copy)
        self._denied_commands = confinement.deny_commands
        self._folder = folder
        self._env = env
        self._redact_known = redact
        self._copy = copy
        self._hold = hold
        self._temporary: TemporaryFolder | None = None
        self._guard: Guard | None = None
        self._commands: Commands | None = None
        self._preparing = threading.RLock()
        self._is_stopped = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @property
    def temporary(self) -> Path:
        """A folder that commands can read and write. It is removed when the shell is closed."""
        with self._preparing:
            if self._temporary is None:
                self._temporary = TemporaryFolder()
            return self._temporary.path

    @property
    def unattended(self) -> bool:
        """Whether a command may have gone on, or left something going, after its call."""
        return self._commands is not None and self._commands.unattended

    async def run(
        self, command: str, seconds: float, more_env: Mapping[str, str] | None = None, *, most_bytes: int = MAX_BYTES
    ) -> CommandResult:
        """Run one command. Cancelling ends it and its descendants. Raises `Refused` where it cannot be confined."""
        if stop := stop_for(command, self._denied_commands):
            return CommandResult(_CANNOT_EXECUTE, "", stops=(stop,))
        await self._be_prepared()
        if self._is_stopped or self._commands is None:
            return _ENDED
        wrapper = self._guard.wrapper() if self._guard else []
        env = self._guard.env if self._guard else self._env
        if self._copy:
            command = self._copy.into(command)
        argv = [*wrapper, *self._bash(), command]
        watch = self._guard.watch if self._guard else None
        began = time.time()
        result = await self._commands.run(
            argv, seconds, {**env, **(more_env or {})}, most_bytes=most_bytes, watch=watch
        )
        if self._guard:
            if watch and not result.reach:
                result = result._replace(reach=await asyncio.to_thread(self._guard.logged_reach, began))
            stops = self._guard.stops_in(
                result.output, command=command, folder=self._folder, failed=result.exit_code != 0
            )
            result = result._replace(stops=stops)
        return self._out_of_the_copy(result)

    async def has_stand_in(self) -> bool:
        """Whether commands see the checked copy in the place of the user's folder. Raises `Refused`, as `run` does."""
        await self._be_prepared()
        return self._guard is not None and self._guard.has_stand_in

    async def line_for_another_shell(self, command: str) -> str | Stop:
        """A command line that runs `command` under this shell's guard, or why it may not run.

        It is for a shell that is not tierdown's. If that turns out to be on another machine, or in a container, this
        machine's files are not at risk, and it runs `command` as it is.
        """
        if stop := stop_for(command, self._denied_commands):
            return stop
        await self._be_prepared()
        if not self._guard:
            return command
        script = self.temporary / f".guard-{os.urandom(4).hex()}"
        script.write_bytes(os.fsencode(f'exec {shlex.join([*self._guard.entry(), *self._bash()])} "$1"\n'))
        guard = shlex.quote(str(script))
        quoted = shlex.quote(command)
        return f"if [ -e {guard} ]; then /bin/sh {guard} {quoted}; else eval {quoted}; fi"

    def read_other_shells(self, output: str, *, failed: bool) -> tuple[str, tuple[Stop, ...]]:
        """The output of such a line without its secrets, and what the guard stopped."""
        output = self.redact(output)
        if not self._guard:
            return output, ()
        return output, self._guard.stops_in(output, command="", folder=self._folder, failed=failed)

    def redact(self, text: str) -> str:
        """`text` without the secrets, and without the values of a denied `.env` file that could not be hidden."""
        text = self._redact_known(text)
        return self._guard.redact(text) if self._guard else text

    async def aclose(self) -> None:
        """End every command and return once all are dead. A cancellation meanwhile is raised only then."""
        self.stop()
        await wait_it_out(asyncio.ensure_future(asyncio.to_thread(self.join)))

    def stop(self) -> None:
        """Have everything ended. No command starts after this."""
        self._is_stopped = True
        if self._commands:
            self._commands.stop()

    def join(self) -> None:
        """Block, after `stop`, until everything is dead and gone."""
        with self._preparing:
            if self._commands:
                self._commands.join()
                self._commands.close()
            if self._temporary:
                self._temporary.remove()
                self._temporary = None

    async def _be_prepared(self) -> None:
        if self._commands is None or (self._guard and self._guard.is_stale()):
            await asyncio.to_thread(self._prepare)

    def _prepare(self) -> None:
        with self._preparing:
            if self._is_stopped:
                return
            if self._guard:
                self._guard.refresh()
            elif self.policy:
                self._guard = Guard(self.policy, self._env, self.temporary)
            if self._commands is None:
                restriction = self._guard.restriction() if self._guard else None
                self._commands = Commands(str(self._folder), self.redact, hold=self._hold, restriction=restriction)

    def _bash(self) -> list[str]:
        bash = shutil.which("bash", path=self._env.get("PATH")) or shutil.which("bash", path=os.defpath) or "/bin/sh"
        return [bash, "-c", "--"]

    def _out_of_the_copy(self, result: CommandResult) -> CommandResult:
        if not self._copy:
            return result
        stops = tuple(stop._replace(message=self._copy.out_of(stop.message)) for stop in result.stops)
        return result._replace(output=self._copy.out_of(result.output), stops=stops)
