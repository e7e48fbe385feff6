"""Notes which files and addresses a command reaches, on Linux.

    guardian --fork--> watcher --fork--> keeper --fork--> shell --> descendants

A seccomp filter holds each call that names a path or an address until the watcher has read it. The watcher is above
the keeper, since most systems let a process read the memory of its descendants alone. It is there to notice a check
that strays, and is no defence against one that hides.

The guardian imports this file, and has no site-packages.
"""

import ctypes
import marshal
import os
import signal
import socket
import struct
import time

from tierdown.tools.shell import seccomp

Report = tuple[list[str], list[tuple[str, int]], list[str], str, bool, float]  # the fields of a `Reach`

_WITH_A_PATH = {"open", "stat", "lstat", "access", "execve", "chdir", "readlink"}
# These take the descriptor of a folder to start from, and then a path.
_WITH_A_START = {"openat", "openat2", "newfstatat", "statx", "faccessat", "faccessat2", "execveat", "readlinkat"}
_LISTING = {"getdents", "getdents64"}
_ALWAYS_HELD = {"connect", "seccomp", "io_uring_setup"}
_CURRENT_FOLDER = -100
_LONGEST_PATH = 4096


class Watched:
    """The keeper's side. Making one forks: the caller goes on in the child, and the parent becomes the watcher."""

    def __init__(self, paths: list[bytes], folders: list[bytes], caller: socket.socket) -> None:
        self._channel, watchers = socket.socketpair()
        self._fault = ""
        if keeper := os.fork():
            try:
                caller.close()
                self._channel.close()
                _Watcher(paths, folders, keeper, watchers).serve()
            finally:
                os._exit(0)
        watchers.close()
        try:
            listener = seccomp.hold(_ALWAYS_HELD | _WITH_A_PATH | _WITH_A_START | _LISTING if paths else _ALWAYS_HELD)
        except OSError as error:
            self._fault = f"it cannot be watched here (seccomp: {error.strerror})"
            self._channel.close()
            return
        socket.send_fds(self._channel, [b"."], [listener])
        os.close(listener)

    def report(self) -> Report:
        if self._fault:
            return [], [], [], self._fault, False, 0
        try:
            with socket.socket(socket.AF_UNIX) as asking:
                asking.connect_ex("")  # the watcher takes the keeper's only connection as the question
            with self._channel.makefile("rb") as stream:
                report: Report = marshal.load(stream)
        except (EOFError, OSError):
            return [], [], [], "it ended the process that watched it", True, 0
        return report


class _Watcher:
    def __init__(self, paths: list[bytes], folders: list[bytes], keeper: int, channel: socket.socket) -> None:
        # A disk may ignore the case of letters.
        self._paths = {path.lower(): path for path in paths}
        self._folders = {folder.lower(): folder for folder in folders}
        # To open one of these does not show its path.
        unopened = (path for path in self._paths.values() if os.path.islink(path) or not os.path.exists(path))
        self._unopened_names = {os.path.basename(path).lower() for path in unopened}
        self._keeper = keeper
        self._channel = channel
        self._reached: set[bytes] = set()
        self._addresses: set[tuple[str, int]] = set()
        self._sockets: set[bytes] = set()
        self._unseen = ""
        self._is_disturbed = False

    def serve(self) -> None:
        signal.signal(signal.SIGCHLD, self._end_with_the_keeper)
        [descriptor] = socket.recv_fds(self._channel, 1, 1)[1]
        listener = seccomp.Listener(descriptor)
        while True:
            call, process, arguments = listener.receive()
            unseen = "" if call else "one of its programs is built for another kind of processor"
            try:
                self._note(call, process, arguments)
            except PermissionError:
                unseen = "one of its programs cannot be watched"
            except (OSError, OverflowError, ValueError, struct.error):  # the call fails too, or its process has ended
                pass
            # What goes through io_uring would bypass the listener.
            if listener.answer(is_refused=call == "io_uring_setup") and unseen:
                self._unseen = unseen
            if process == self._keeper and call == "connect":
                self._is_disturbed |= listener.has_missed_a_call
                self._channel.sendall(marshal.dumps(self._report()))

    def _end_with_the_keeper(self, *_: object) -> None:
        if os.waitpid(self._keeper, os.WNOHANG)[0]:
            os._exit(0)

    def _report(self) -> Report:
        paths = sorted(path.decode(errors="backslashreplace") for path in self._reached)
        sockets = sorted(map(os.fsdecode, self._sockets))
        return paths, sorted(self._addresses), sockets, self._unseen, self._is_disturbed, time.process_time()

    def _note(self, call: str | None, process: int, arguments: list[int]) -> None:
        if process == self._keeper:
            return
        first, second, third = arguments[:3]
        if call in _WITH_A_START:
            self._note_path(_start(process, first), _text_at(process, second))
        elif call in _WITH_A_PATH:
            self._note_path(_start(process, _CURRENT_FOLDER), _text_at(process, first))
        elif call in _LISTING:
            if folder := self._folders.get(os.readlink(_start(process, first)).lower()):
                self._reached.add(folder)
        elif call == "connect":
            self._note_address(process, _memory(process, second, min(third & 0xFFFF, _LONGEST_PATH)))
        elif call == "seccomp":  # a process can have only one listener
            self._is_disturbed |= bool(second & seccomp.NEW_LISTENER)
        elif call == "io_uring_setup":  # Node always asks, and does without
            self._is_disturbed |= not os.readlink(f"/proc/{process}/exe").endswith("/node")

    def _note_path(self, start: bytes, name: bytes) -> None:
        if not name:
            return
        path = name if name.startswith(b"/") else start + b"/" + name
        real_paths = [_opened(path)]
        if not self._unopened_names.isdisjoint(name.lower().split(b"/")):
            while path.strip(b"/"):
                path, last = os.path.split(path)
                if last.lower() in self._unopened_names:
                    real_paths.append(os.path.join(_opened(path), last))
        for real in real_paths:
            if watched := self._paths.get(real.lower()):
                self._reached.add(watched)

    def _note_address(self, process: int, address: bytes) -> None:
        [family] = struct.unpack_from("H", address)
        port = int.from_bytes(address[2:4], "big")
        if family == socket.AF_INET:
            self._addresses.add((socket.inet_ntop(family, address[4:8]), port))
        elif family == socket.AF_INET6:
            self._addresses.add((socket.inet_ntop(family, address[8:24]), port))
        elif family == socket.AF_UNIX and address[2:3] == b"\0":  # as /proc spells one that has no file
            self._sockets.add(address[2:].replace(b"\0", b"@"))
        elif family == socket.AF_UNIX:
            name = address[2:].partition(b"\0")[0]
            self._sockets.add(os.path.realpath(os.path.join(_start(process, _CURRENT_FOLDER), name)))


def _start(process: int, descriptor: int) -> bytes:
    """A link to the folder from which a relative path starts."""
    descriptor = ctypes.c_int(descriptor).value  # the upper half of the argument may hold anything
    return b"/proc/%d/cwd" % process if descriptor == _CURRENT_FOLDER else b"/proc/%d/fd/%d" % (process, descriptor)


def _opened(path: bytes) -> bytes:
    """The real path of what is there, or nothing. `realpath` takes four times as long."""
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return b""
    try:
        return os.readlink(b"/proc/self/fd/%d" % descriptor)
    finally:
        os.close(descriptor)


def _text_at(process: int, address: int) -> bytes:
    return _memory(process, address, _LONGEST_PATH).partition(b"\0")[0]


def _memory(process: int, address: int, size: int) -> bytes:
    descriptor = os.open(b"/proc/%d/mem" % process, os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address)
    finally:
        os.close(descriptor)
