"""Running a third-party host (Pi, Claude Code, Codex) so that it can reach nothing but the test's own server.

    with Sealed(port_of(server)) as sealed:
        subprocess.run(sealed.command(NODE, CLI, "-p", "hello"), env=sealed.env(ANTHROPIC_API_KEY=DUMMY_KEY))

The host runs in a network namespace that has only loopback. The server stays in the test's process: the same port
is opened inside the namespace and relayed to it. Where namespaces cannot be made, as on macOS, `isolated` is false
and the closed proxy in the environment is all that stands between the host and the network.
"""

import contextlib
import functools
import os
import pwd
import shutil
import socket
import subprocess
import sys
import threading

from tests.support import NODE

DUMMY_KEY = "sk-dummy-0123456789abcdef"
_REAL_HOME = pwd.getpwuid(os.getuid()).pw_dir

# Runs inside the namespace: raises loopback, hands a listener for each port out, and lives until the socket closes.
_HOLDER = """
import fcntl, socket, struct, sys
link = socket.socket(fileno=0)
SIOCSIFFLAGS, UP_LOOPBACK_RUNNING = 0x8914, 0x49
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", UP_LOOPBACK_RUNNING))
listeners = [socket.create_server(("127.0.0.1", int(port)), backlog=1024) for port in sys.argv[1:]]
socket.send_fds(link, [b"."], [listener.fileno() for listener in listeners])
link.recv(1)
"""
_UNSHARE = ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--net", "--map-root-user"]
_ENTER = ["--net"] if os.geteuid() == 0 else ["--net", "--user", "--preserve-credentials"]


def port_of(server):
    return int(server.url.rpartition(":")[2])


@functools.cache
def can_isolate():
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        return False
    return subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0


class Sealed:
    """A network in which only the given loopback ports of the test's process exist."""

    def __init__(self, *ports):
        self.ports = ports
        self.isolated = can_isolate()
        self._prefix = []
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        if self.isolated:
            ours, theirs = socket.socketpair()
            with theirs:
                holder = subprocess.Popen(
                    [*_UNSHARE, sys.executable, "-ISc", _HOLDER, *map(str, self.ports)], stdin=theirs
                )
            self._cleanup.callback(holder.wait)
            self._cleanup.enter_context(ours)
            ready, descriptors, _, _ = socket.recv_fds(ours, 1, len(self.ports))
            assert ready, "the network namespace could not be set up"
            for port, descriptor in zip(self.ports, descriptors, strict=True):
                listener = self._cleanup.enter_context(socket.socket(fileno=descriptor))
                self._cleanup.callback(listener.shutdown, socket.SHUT_RDWR)
                threading.Thread(target=_accept, args=(listener, port), daemon=True).start()
            self._prefix = [shutil.which("nsenter"), f"--target={holder.pid}", *_ENTER, "--"]
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def command(self, *argv):
        """`argv` as run inside. The process keeps its id, so signals reach the host itself."""
        return [*self._prefix, *map(str, argv)]

    def env(self, **variables):
        """A whole environment: the current test's scratch homes, Node on the path, and `variables`."""
        kept = {name: os.environ[name] for name in ("HOME", "TIERDOWN_HOME", "TMPDIR") if name in os.environ}
        # A fixture wider than one test still sees the real environment, so it must name its own homes.
        assert variables.get("HOME", kept.get("HOME")) != _REAL_HOME, "pass a scratch HOME and TIERDOWN_HOME"
        return {
            **kept,
            "PATH": f"{NODE.parent}{os.pathsep}{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "HTTPS_PROXY": "http://127.0.0.1:9",
            "NO_PROXY": "127.0.0.1,localhost",
            **{name: str(value) for name, value in variables.items()},
        }


def _accept(listener, port):
    with contextlib.suppress(OSError):
        while True:
            threading.Thread(target=_relay, args=(listener.accept()[0], port), daemon=True).start()


def _relay(inside, port):
    with inside, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as outside:
        for end in (inside, outside):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=_copy, args=(outside, inside), daemon=True)
        back.start()
        _copy(inside, outside)
        back.join()


def _copy(source, sink):
    with contextlib.suppress(OSError):
        while chunk := source.recv(65536):
            sink.sendall(chunk)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
