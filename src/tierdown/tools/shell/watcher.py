"""Notes which files and addresses a command reaches, on Linux.

    guardian --fork--> watcher --fork--> keeper --fork--> shell --> descendants

A seccomp filter holds each call that names a path or an address until the watcher has read it. The watcher is above
the keeper, since most systems let a process read the memory of its descendants alone. It is there to notice a check
that strays, and is no defence against one that hides.

`guardian.py` imports this file without site-packages.
"""

import ctypes
import fcntl
import marshal
import os
import signal
import socket
import struct
from contextlib import suppress

# As in `Reach`: the watched paths, hosts with ports, Unix sockets, why there may be more, and whether it was disturbed.
Report = tuple[list[str], list[tuple[str, int]], list[str], str, bool]

# What each call does, and its number on x86-64 and on ARM64. The calls of kind "path at" start at a descriptor.
_CALLS = {
    "connect": ("connect", 42, 203),
    "seccomp": ("filter", 317, 277),
    "io_uring_setup": ("ring", 425, 425),
    "open": ("path", 2, None),
    "stat": ("path", 4, None),
    "lstat": ("path", 6, None),
    "access": ("path", 21, None),
    "execve": ("path", 59, 221),
    "chdir": ("path", 80, 49),
    "readlink": ("path", 89, None),
    "openat": ("path at", 257, 56),
    "newfstatat": ("path at", 262, 79),
    "readlinkat": ("path at", 267, 78),
    "faccessat": ("path at", 269, 48),
    "execveat": ("path at", 322, 281),
    "statx": ("path at", 332, 291),
    "openat2": ("path at", 437, 437),
    "faccessat2": ("path at", 439, 439),
    "getdents": ("list", 78, None),
    "getdents64": ("list", 217, 61),
}
_KINDS_FOR_FILES = ("path", "path at", "list")
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# From the kernel's filter.h, seccomp.h and prctl.h.
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET = 0, 4
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_NO_NEW_PRIVILEGES = 38
_SET_FILTER = 1
_KEEP_SPECULATION, _NEW_LISTENER = 4, 8
_IGNORE_SIGNALS_ONCE_RECEIVED = 32  # from Linux 5.19
_NEED_LINUX_5_7 = 16  # it does nothing by itself, and a kernel that cannot let a held call go on refuses it
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_WAKE_ON_THE_SAME_PROCESSOR = 1
_CONTINUE = 1
_CALL = struct.Struct("QIIiIQ6q")  # id, process, flags, number, architecture, instruction, arguments
_ANSWER = struct.Struct("QqiI")  # id, value, error, flags

_NO_SUCH_CALL = 38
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
            listener = _install_filter(has_files=bool(paths))
        except OSError as error:
            self._fault = f"it cannot be watched here (seccomp: {error.strerror})"
            self._channel.close()
            return
        socket.send_fds(self._channel, [b"."], [listener])
        os.close(listener)

    def report(self) -> Report:
        if self._fault:
            return [], [], [], self._fault, False
        try:
            with socket.socket(socket.AF_UNIX) as asking:
                asking.connect_ex("")  # the watcher takes the keeper's only connection as the question
            with self._channel.makefile("rb") as stream:
                report: Report = marshal.load(stream)
        except (EOFError, OSError):
            return [], [], [], "it ended the process that watched it", True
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
        [listener] = socket.recv_fds(self._channel, 1, 1)[1]
        with suppress(OSError):  # before Linux 6.6, each call takes longer
            fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THE_SAME_PROCESSOR)
        kinds = dict(_numbers().values())
        own_architecture = _ARCHITECTURES[os.uname().machine]
        next_id = None
        while True:
            try:
                call = fcntl.ioctl(listener, _RECEIVE, bytes(_CALL.size))
            except (FileNotFoundError, InterruptedError):  # its process has had a signal meanwhile
                continue
            call_id, process, _, number, architecture, _, *arguments = _CALL.unpack(call)
            # A signal has cut a call short that nobody expects to wait, and its program may not try again.
            self._is_disturbed |= next_id not in (None, call_id)
            next_id = call_id + 1
            kind = kinds[number] if architecture == own_architecture else "foreign"
            unseen = "one of its programs is built for another kind of processor" if kind == "foreign" else ""
            try:
                self._note(kind, process, arguments)
            except PermissionError:
                unseen = "one of its programs cannot be watched"
            except (OSError, OverflowError, ValueError, struct.error):  # the call fails too, or its process has ended
                pass
            answer = (-_NO_SUCH_CALL, 0) if kind == "ring" else (0, _CONTINUE)
            try:
                fcntl.ioctl(listener, _SEND, _ANSWER.pack(call_id, 0, *answer))
                self._unseen = self._unseen or unseen
            except FileNotFoundError:  # a signal has cut it short
                self._is_disturbed = True
            if process == self._keeper and kind == "connect":
                self._channel.sendall(marshal.dumps(self._report()))

    def _end_with_the_keeper(self, *_: object) -> None:
        if os.waitpid(self._keeper, os.WNOHANG)[0]:
            os._exit(0)

    def _report(self) -> Report:
        paths = sorted(map(os.fsdecode, self._reached))
        return paths, sorted(self._addresses), sorted(map(os.fsdecode, self._sockets)), self._unseen, self._is_disturbed

    def _note(self, kind: str, process: int, arguments: list[int]) -> None:
        if process == self._keeper:
            return
        first, second, third = arguments[:3]
        if kind == "path at":
            self._note_path(_start(process, first), _text_at(process, second))
        elif kind == "path":
            self._note_path(_start(process, _CURRENT_FOLDER), _text_at(process, first))
        elif kind == "list":
            if folder := self._folders.get(os.readlink(_start(process, first)).lower()):
                self._reached.add(folder)
        elif kind == "connect":
            self._note_address(process, _memory(process, second, min(third & 0xFFFF, _LONGEST_PATH)))
        elif kind == "filter":  # a process can have only one listener
            self._is_disturbed |= bool(second & _NEW_LISTENER)
        elif kind == "ring":  # it would bypass the filter, so it is refused. Node always asks, and does without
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
    """The real path of what is there, or nothing. `realpath` takes ten times as long."""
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


def _numbers() -> dict[str, tuple[int, str]]:
    """The number and the kind of each call that this machine has."""
    machine = os.uname().machine
    if machine not in _ARCHITECTURES or struct.calcsize("P") != 8:
        raise OSError(_NO_SUCH_CALL, "it needs a 64-bit Python on x86-64 or ARM64")
    calls = ((name, x86 if machine == "x86_64" else arm, kind) for name, (kind, x86, arm) in _CALLS.items())
    return {name: (number, kind) for name, number, kind in calls if number is not None}


def _install_filter(*, has_files: bool) -> int:
    """Binds this process and its descendants. Returns the descriptor on which their calls arrive."""
    calls = _numbers()
    held = [number for number, kind in calls.values() if has_files or kind not in _KINDS_FOR_FILES]
    steps = [  # a jump says how many steps it skips if its test holds, and if it does not
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 0, len(held) + 2, _ARCHITECTURES[os.uname().machine]),
        (_LOAD, 0, 0, _NUMBER_OFFSET),
        *((_JUMP_IF_EQUAL, len(held) - index, 0, number) for index, number in enumerate(held)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    system = ctypes.CDLL(None, use_errno=True)
    system.prctl(*map(ctypes.c_ulong, (_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
    for flag in (_IGNORE_SIGNALS_ONCE_RECEIVED, _NEED_LINUX_5_7):
        arguments = (calls["seccomp"][0], _SET_FILTER, _NEW_LISTENER | _KEEP_SPECULATION | flag)
        if (listener := int(system.syscall(*map(ctypes.c_long, arguments), program))) >= 0:
            return listener
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
