"""The process that runs a child's commands and outlives its owner just long enough to end them.

    owner --socket--> guardian --fork--> keeper (one a command) --fork--> shell --> descendants

Guardian and keepers adopt orphans, so nothing leaves their tree by setsid or a double fork. A keeper ends its own tree
at the time limit; the guardian ends everything when the owner closes the socket or dies. Both hold the workspace lock
until they exit, which is after the last descendant has.

This file runs as a script without site-packages: `guardian.py OWNER_PID LOCK_FD...`, with the socket as standard input.
For each command the owner passes it a new socket, writes one request there and reads one report.
"""

import marshal
import os
import select
import signal
import socket
import stat
import sys
import time

TYPE_CHECKING = False  # `typing` takes long to import
if TYPE_CHECKING:
    from tierdown.tools.shell.watcher import Watched

LINUX = sys.platform == "linux"
_PR_SET_CHILD_SUBREAPER = 36
_TICK = 0.2
# After the shell exits, how long to wait for output from such as `> >(tee log)`. `sleep 60 &` costs this much.
_LATE_OUTPUT = 0.05
_SHIELDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGTSTP)


def _adopt_orphans() -> bool:
    if not LINUX:
        return False
    import ctypes

    zero = ctypes.c_ulong(0)
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), zero, zero, zero) == 0)


def _processes() -> list[tuple[int, int, int]]:
    """Every process's id, parent and session."""
    found = []
    if LINUX:
        for name in filter(str.isdigit, os.listdir("/proc")):
            try:
                with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                    fields = file.read().rpartition(b")")[2].split()
                found.append((int(name), int(fields[1]), int(fields[3])))
            except (OSError, IndexError):
                continue
        return found
    import subprocess

    command = ["/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "stat="]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as ps:
        for pid, parent, state in map(bytes.split, ps.communicate()[0].splitlines()):
            try:
                if int(pid) != ps.pid and not state.startswith(b"Z"):
                    found.append((int(pid), int(parent), os.getsid(int(pid))))
            except OSError:
                continue
    return found


class Family:
    """The descendants of this process.

    Where orphans cannot be adopted (macOS), they are known by their sessions, noted at every tick.
    """

    def __init__(self) -> None:
        self.adopts = _adopt_orphans()
        self.sessions: set[int] = set()
        self.exits: dict[int, int] = {}

    def members(self) -> set[int]:
        processes = _processes()
        children: dict[int, list[int]] = {}
        for pid, parent, _ in processes:
            children.setdefault(parent, []).append(pid)
        pending = children.pop(os.getpid(), []) + [pid for pid, _, session in processes if session in self.sessions]
        members = set()
        while pending:
            members.add(pid := pending.pop())
            pending += children.pop(pid, [])
        if not self.adopts:
            # An empty session is forgotten, since its number may go to a stranger.
            self.sessions = {session for pid, _, session in processes if pid in members} - {os.getsid(0)}
        return members

    def collect_exits(self) -> bool:
        """Collect the children that have exited, and say whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self.exits:
                    self.exits[ended[0]] = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def alive(self) -> bool:
        has_children = self.collect_exits()
        return has_children if self.adopts else bool(self.members())

    def end(self) -> None:
        pause = 0.001
        while self.alive():
            killed = [_kill(pid) for pid in self.members()]
            if killed and not any(killed):
                return  # only another user's are left (sudo), and waiting would hold the lock for ever
            time.sleep(pause)
            pause = min(pause * 1.5, _TICK)


def _kill(pid: int) -> bool:
    """Kill a process and its group. Returns False if that is not allowed."""
    try:
        group = os.getpgid(pid)
        os.kill(pid, signal.SIGKILL)
    except OSError as error:
        return not isinstance(error, PermissionError)
    try:
        if group != os.getpgrp():
            os.killpg(group, signal.SIGKILL)  # also catches what it forked since the list was made
    except OSError:
        return True
    return True


class KeptOutput:
    """The start and the end of a pipe's bytes."""

    def __init__(self, pipe: int, head_size: int, tail_size: int) -> None:
        self.pipes = [pipe]  # empty once it has closed
        self.head = b""
        self.tail = b""
        self.size = 0
        self._head_size = head_size
        self._tail_size = tail_size

    def wait(self, others: list[int], seconds: float) -> list[int]:
        """Wait until the pipe or one of `others` is ready, take what the pipe has, and return all that were ready."""
        ready = select.select(self.pipes + others, [], [], max(seconds, 0))[0]
        if self.pipes and self.pipes[0] in ready:
            chunk = os.read(self.pipes[0], 1 << 20)
            if not chunk:
                self.pipes = []
            self.size += len(chunk)
            room = self._head_size - len(self.head)
            self.head += chunk[:room]
            self.tail = (self.tail + chunk[room:])[-self._tail_size :]
        return ready

    def drain(self) -> None:
        ends = time.monotonic() + _LATE_OUTPUT
        while self.pipes and self.wait([], ends - time.monotonic()) and time.monotonic() < ends:
            pass


def _spawn(argv: list[bytes], folder: bytes, env: dict[bytes, bytes], *, output: int) -> tuple[int, str]:
    """Start the shell. Returns its process id, and why it did not start if it did not."""
    failure, report = os.pipe()
    if not (pid := os.fork()):
        try:
            os.setsid()
            for number in (*_SHIELDED, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.chdir(folder)
            os.execve(argv[0], argv, env)
        except (OSError, ValueError) as error:
            os.write(report, str(error).encode(errors="replace"))
        finally:
            os._exit(127)
    os.close(report)
    os.close(output)
    with open(failure, "rb") as reason:
        return pid, reason.read().decode()


def _watch(paths: list[bytes], folders: list[bytes], caller: socket.socket) -> "Watched":
    sys.path.append(os.path.normpath(os.path.join(__file__, "../../../..")))  # the folder that holds the package
    from tierdown.tools.shell.watcher import Watched

    return Watched(paths, folders, caller)


def _keep(caller: socket.socket, guardian_gone: int) -> None:
    """Run one command, report, and stay as long as anything that it started."""
    with caller.makefile("rb") as stream:
        argv, folder, env, seconds, head_size, tail_size, watch = marshal.load(stream)
    watched = _watch(watch[0], watch[1], caller) if watch and LINUX else None
    family = Family()
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.siginterrupt(signal.SIGCHLD, False)  # or it would fail a call that the watcher holds
    pipe, command_output = os.pipe()
    output = KeptOutput(pipe, head_size, tail_size)
    next_listing = time.monotonic() + _TICK

    def wanted(stops: list[int]) -> bool:
        nonlocal next_listing
        ready = output.wait([woken, *stops], _TICK)
        if woken in ready:
            os.read(woken, 4096)
            family.collect_exits()
        if not family.adopts and time.monotonic() > next_listing:
            family.members()
            next_listing = time.monotonic() + _TICK
        return not any(stop in ready for stop in stops)

    try:
        shell, failure = _spawn(argv, folder, env, output=command_output)
        running = 256  # no exit status is that large
        family.exits[shell] = running
        if not family.adopts:
            family.sessions.add(shell)
        ends = time.monotonic() + seconds
        while family.exits[shell] == running and time.monotonic() < ends:
            if not wanted([caller.fileno(), guardian_gone]):
                return
        status = family.exits[shell]
        if status == running:
            family.end()
        output.drain()
        report = (None if status == running else status, failure, output.head, output.tail, output.size, family.alive())
        caller.sendall(marshal.dumps((*report, watched.report() if watched else None)))
        caller.close()
        # The pipe is still read, so that a server in the background neither blocks nor dies when it logs.
        while (family.collect_exits() if family.adopts else family.sessions) and wanted([guardian_gone]):
            pass
    finally:
        family.end()


def main(owner: int, locks: list[int]) -> None:
    for number in _SHIELDED:  # a command that stops "every python" must not set its siblings free
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for lock in locks:
        os.set_inheritable(lock, False)
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    family = Family()
    gone, here = os.pipe()
    try:
        # A fork of the owner can keep the socket open after the owner's death, so the parent is watched too.
        while os.getppid() == owner:
            family.collect_exits()
            if not select.select([requests], [], [], _TICK)[0]:
                continue
            passed = socket.recv_fds(requests, 1, 1)[1]
            if not passed:
                break
            with socket.socket(fileno=passed[0]) as caller:
                caller.set_inheritable(False)
                if not os.fork():
                    try:
                        requests.close()
                        os.close(here)
                        _keep(caller, gone)
                    finally:
                        os._exit(0)
            requests.send(b".")
    finally:
        os.close(here)
        patience = time.monotonic() + 5
        while not family.adopts and family.collect_exits() and time.monotonic() < patience:
            time.sleep(0.005)  # only the keepers know their orphans
        family.end()
        for lock in locks:  # a run's marker: after a crash, its time tells the child's edits from later ones
            if stat.S_ISREG(os.fstat(lock).st_mode):
                os.utime(lock)


if __name__ == "__main__":
    main(int(sys.argv[1]), [int(lock) for lock in sys.argv[2:]])
    os._exit(0)
