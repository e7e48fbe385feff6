"""Linux's seccomp listener: it holds chosen system calls of a process and its descendants until another has read them.

The guardian imports this file, and has no site-packages.
"""

import ctypes
import errno
import fcntl
import os
import struct
from collections.abc import Collection
from contextlib import suppress

_NUMBERS = {  # on x86-64 and on ARM64
    "access": (21, None),
    "chdir": (80, 49),
    "connect": (42, 203),
    "execve": (59, 221),
    "execveat": (322, 281),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "getdents": (78, None),
    "getdents64": (217, 61),
    "io_uring_setup": (425, 425),
    "lstat": (6, None),
    "newfstatat": (262, 79),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "readlink": (89, None),
    "readlinkat": (267, 78),
    "seccomp": (317, 277),
    "stat": (4, None),
    "statx": (332, 291),
}
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# From the kernel's filter.h, seccomp.h and prctl.h.
NEW_LISTENER = 8
_KEEP_SPECULATION = 4
_IGNORE_SIGNALS_ONCE_RECEIVED = 32  # from Linux 5.19
_NEED_LINUX_5_7 = 16  # it does nothing by itself, and a kernel that cannot let a held call go on refuses it
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET = 0, 4
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_NO_NEW_PRIVILEGES = 38
_SET_FILTER = 1
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_WAKE_ON_THE_SAME_PROCESSOR = 1
_CONTINUE = 1
_CALL = struct.Struct("QIIiIQ6q")  # id, process, flags, number, architecture, instruction, arguments
_ANSWER = struct.Struct("QqiI")  # id, value, error, flags


def hold(names: Collection[str]) -> int:
    """Holds these calls from now on, and all that are made for another processor. Returns a `Listener`'s descriptor."""
    numbers = _numbers()
    held = [numbers[name] for name in names if name in numbers]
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
        arguments = (numbers["seccomp"], _SET_FILTER, NEW_LISTENER | _KEEP_SPECULATION | flag)
        if (descriptor := int(system.syscall(*map(ctypes.c_long, arguments), program))) >= 0:
            return descriptor
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Listener:
    """Takes one held call at a time. Each must be answered before the next."""

    def __init__(self, descriptor: int) -> None:
        self.has_missed_a_call = False  # a signal cut one short, and its program may not expect that
        self._descriptor = descriptor
        self._names = {number: name for name, number in _numbers().items()}
        self._architecture = _ARCHITECTURES[os.uname().machine]
        self._last_id: int | None = None
        with suppress(OSError):  # before Linux 6.6, each call takes longer
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_THE_SAME_PROCESSOR)

    def receive(self) -> tuple[str | None, int, list[int]]:
        """The next call's name, process and arguments. One for another processor has no name."""
        while True:
            try:
                call = fcntl.ioctl(self._descriptor, _RECEIVE, bytes(_CALL.size))
            except (FileNotFoundError, InterruptedError):  # one of the two processes has had a signal
                continue
            call_id, process, _, number, architecture, _, *arguments = _CALL.unpack(call)
            self.has_missed_a_call |= self._last_id not in (None, call_id - 1)
            self._last_id = call_id
            return self._names[number] if architecture == self._architecture else None, process, arguments

    def answer(self, *, is_refused: bool) -> bool:
        """Lets the call go on, or fails it as one that the kernel lacks. Returns whether it was still waiting."""
        answer = (-errno.ENOSYS, 0) if is_refused else (0, _CONTINUE)
        try:
            fcntl.ioctl(self._descriptor, _SEND, _ANSWER.pack(self._last_id, 0, *answer))
        except FileNotFoundError:
            self.has_missed_a_call = True
            return False
        return True


def _numbers() -> dict[str, int]:
    machine = os.uname().machine
    if machine not in _ARCHITECTURES or struct.calcsize("P") != 8:
        raise OSError(errno.ENOSYS, "it needs a 64-bit Python on x86-64 or ARM64")
    numbers = {name: x86 if machine == "x86_64" else arm for name, (x86, arm) in _NUMBERS.items()}
    return {name: number for name, number in numbers.items() if number is not None}
