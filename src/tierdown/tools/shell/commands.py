"""The owner's side of shell commands. `guardian.py` runs them."""

import asyncio
import contextlib
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from tierdown.base.confinement import Reach, Stop, Watch
from tierdown.tools.output import MARGIN, Redact, redacted, start_of

Started = TypeVar("Started")

GUARDIAN = (sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "guardian.py"))
_HEAD = 8 * 1024  # the rest of what is kept is the end, where a build or a test run gives its verdict
_PATIENCE = 10.0  # seconds, for a guardian that is frozen or waits on a process stuck in the kernel


class CommandResult(NamedTuple):
    exit_code: int | None  # None if it could not start or timed out; 128 + N after signal N
    output: str  # standard output and error together, redacted and bounded
    timed_out: bool = False
    stops: tuple[Stop, ...] = ()  # what the guard kept it from doing
    reach: Reach | None = None  # if it was watched


def start_restricted(start: Callable[[], Started], restriction: Callable[[], None] | None) -> Started:
    """Call `start`, which starts a process. A restriction binds its thread for good, so it gets a thread of its own."""
    if restriction is None:
        return start()
    with ThreadPoolExecutor(1, "tierdown-restricted") as thread:
        thread.submit(restriction).result()
        return thread.submit(start).result()


class Commands:
    def __init__(
        self,
        folder: str,
        redact: Redact,
        *,
        hold: Sequence[int],
        restriction: Callable[[], None] | None = None,
    ) -> None:
        """`restriction` confines the guardian, and so every command."""
        self.unattended = False  # whether a command may have gone on, or left something going, after its call
        self._folder = folder
        self._redact = redact
        self._hold = tuple(hold)
        self._restriction = restriction
        self._guardian: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._handover = asyncio.Lock()
        self._stopped = False

    async def run(
        self,
        argv: Sequence[str],
        seconds: float,
        env: Mapping[str, str],
        *,
        most_bytes: int,
        watch: Watch | None = None,
    ) -> CommandResult:
        """Run one command. Cancelling closes its socket, which ends the command and its descendants."""
        report = b""
        left_running = True
        try:
            request = self._request(argv, seconds, env, most_bytes, watch)
            async with asyncio.timeout(seconds + _PATIENCE):
                report = await self._exchange(request)
            status, failure, head, tail, size, left_running, reached = marshal.loads(report)
        except TimeoutError:
            return CommandResult(None, "", timed_out=True)
        except (EOFError, ConnectionError):
            return CommandResult(None, "The command was interrupted, and its outcome is unknown.")
        except (OSError, ValueError) as error:
            return CommandResult(None, self._redact(f"The command could not start: {error}"))
        finally:
            self.unattended |= left_running
        if failure:
            advice = " Put it in a script and run that." if "too long" in failure else ""
            return CommandResult(None, self._redact(f"The command could not start: {failure}.{advice}"))
        exit_code = status if status is None or status >= 0 else 128 - status
        output = self._bounded(head, tail, size, most_bytes)
        return CommandResult(exit_code, output, timed_out=status is None, reach=Reach(*reached) if reached else None)

    def stop(self) -> None:
        """Have the guardian end everything. No command starts after this."""
        self._stopped = True
        if self._guardian:
            process, requests = self._guardian
            with contextlib.suppress(OSError):
                requests.shutdown(socket.SHUT_WR)
            process.send_signal(signal.SIGCONT)

    def join(self) -> None:
        """Block, after `stop`, until everything is dead."""
        if self._guardian:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._guardian[0].wait(_PATIENCE)

    def close(self) -> None:
        if self._guardian:
            self._guardian[1].close()

    def _request(
        self, words: Sequence[str], seconds: float, variables: Mapping[str, str], most_bytes: int, watch: Watch | None
    ) -> bytes:
        argv = [os.fsencode(word) for word in words]
        env = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
        sizes = (_HEAD + MARGIN, most_bytes - _HEAD + MARGIN)
        watched = [list(map(os.fsencode, paths)) for paths in watch] if watch else None
        return marshal.dumps((argv, os.fsencode(self._folder), env, float(seconds), *sizes, watched))

    async def _exchange(self, request: bytes) -> bytes:
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                async with self._handover:
                    requests = self._connect()
                    socket.send_fds(requests, [b"."], [theirs.fileno()])
                    await loop.sock_recv(requests, 1)  # macOS can lose a socket that is closed while in transit
            ours.setblocking(False)
            await loop.sock_sendall(ours, request)
            report = b""
            while chunk := await loop.sock_recv(ours, 1 << 17):
                report += chunk
            return report

    def _connect(self) -> socket.socket:
        if self._stopped:
            raise OSError("the run has ended")
        if self._guardian is None or self._guardian[0].poll() is not None:
            self.close()
            requests, theirs = socket.socketpair()
            with theirs:
                process = start_restricted(partial(self._start_guardian, theirs), self._restriction)
            requests.setblocking(False)
            self._guardian = (process, requests)
        return self._guardian[1]

    def _start_guardian(self, requests: socket.socket) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [*GUARDIAN, str(os.getpid()), *map(str, self._hold)],
            stdin=requests.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=self._hold,
            cwd="/",
            env={name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")},
            start_new_session=True,
        )

    def _bounded(self, head: bytes, tail: bytes, size: int, most_bytes: int) -> str:
        if len(head) + len(tail) == size:
            head = redacted(head + tail, self._redact)
            tail = head
            if len(head) <= most_bytes:
                return head.decode()
        else:
            head = redacted(head, self._redact)[:-MARGIN]
            tail = redacted(tail, self._redact)[MARGIN:]
        note = (
            f"[The middle of {size:,} bytes is left out. To see it, send the output to a file, then grep or read it.]"
        )
        return f"{start_of(head, _HEAD)}\n\n{note}\n\n{tail[_HEAD - most_bytes :].decode(errors='ignore')}"
