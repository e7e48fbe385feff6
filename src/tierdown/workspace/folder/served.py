"""Tells which of a check's connections went to a server that may run the user's files, and not those that it tests.

Little about a server tells which files it runs. So every one counts, unless it is known to be harmless.
"""

import ipaddress
import os
import re
import socket
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tierdown.base.confinement import Reach
from tierdown.base.terminal import printable
from tierdown.workspace.folder.listeners import Addresses, Sides, listening, users_files_are_running

# Tools that share the folder with a container or a virtual machine, whose processes cannot be seen from here.
_SHARES_THE_FOLDER = re.compile(r"(docker-)?compose.*\.ya?ml|\.devcontainer|\.ddev|\.lando\.yml|Vagrantfile|Tiltfile")
# These run no project's files, but a worker that does may take its jobs from one.
_DATABASE_PORTS = {
    1433: "SQL Server",
    1521: "Oracle",
    3306: "MySQL",
    5432: "PostgreSQL",
    5672: "RabbitMQ",
    6379: "Redis",
    9092: "Kafka",
    9200: "Elasticsearch",
    11211: "Memcached",
    27017: "MongoDB",
}
_DATABASE_SOCKETS = re.compile(r"/(\.s\.PGSQL\.\d+|(mysql|mariadb|redis|mongodb|memcached)[\w-]*\.sock)$")
_HARMLESS_PORTS = {53: "DNS", 4226: "sccache"}
_HARMLESS_SOCKETS = re.compile(
    r"/(run/(systemd|dbus|nscd)|lib/sss|\.X11-unix)/|/(dev/log|syslog|bus|wayland-\d+|mDNSResponder)$"  # the system's
    r"|/(S\.(gpg-agent|dirmngr|keyboxd)[\w.]*|agent\.\d+|keyring/\w+|pulse/native|pipewire-\d+|at-spi/bus\w*)$"
    r"|/(fsmonitor--daemon\.ipc|[\w.-]+-state/sock)$"  # git's watcher of files, and Watchman
)
_HTTPS_PORT = 443


class Servers:
    """Made just before a check starts. A server that works in `own` has the files that it tests, and does not count."""

    def __init__(self, users_folders: Collection[Path], own: Path | None) -> None:
        self._sides = Sides(users_folders, own)
        self._began = time.time()
        self._listening: Addresses = set()
        self._of_own: Addresses = set()
        self._look()

    def among(self, reach: Reach) -> list[str]:
        """The addresses of those that it has asked. All that the check started must have ended."""
        addresses = [(_plain(host), port) for host, port in reach.addresses if port not in _HARMLESS_PORTS]
        sockets = [name for name in reach.sockets if not _HARMLESS_SOCKETS.search(name)]
        if addresses or sockets:
            self._look()  # one may have been starting up
        ports = (_spelled(host, port) for host, port in addresses if self._is_at_address(host, port))
        names = map(printable, filter(self._is_at_socket, sockets))
        return list(dict.fromkeys([*ports, *names]))

    @cached_property
    def _may_be_passed_on(self) -> bool:
        """Whether a request to a database or the internet may get to the user's files, by a worker or a tunnel."""
        names = (name for folder in self._sides.users for name in os.listdir(folder))
        return any(map(_SHARES_THE_FOLDER.fullmatch, names)) or users_files_are_running(self._sides, _DATABASE_PORTS)

    def _look(self) -> None:
        every, of_own = listening(self._sides)
        self._listening.update(every)
        self._of_own.update(of_own)

    def _is_at_address(self, host: str, port: int) -> bool:
        if not host:
            is_indirect = port == _HTTPS_PORT
        elif _is_this_machines(address := ipaddress.ip_address(host)):
            if port not in self._listening or port in self._of_own:
                return False
            is_indirect = False
        elif address.is_link_local:
            return False
        else:  # in a private network, a container or a virtual machine may share the user's folder
            is_indirect = address.is_global
        return self._may_be_passed_on if is_indirect or port in _DATABASE_PORTS else True

    def _is_at_socket(self, name: str) -> bool:
        if name in self._of_own or self._sides.of(Path(name)) == "own":
            return False
        if name not in self._listening and not self._was_there_before(name):
            return False
        return self._may_be_passed_on if _DATABASE_SOCKETS.search(name) else True

    def _was_there_before(self, name: str) -> bool:
        """A socket from outside this container, such as Docker's, is in no list."""
        with suppress(OSError):
            return Path(name).is_socket() and os.stat(name).st_mtime < self._began
        return False


def _plain(host: str) -> str:
    """Java and others give an IPv4 address in the form of IPv6."""
    return host.removeprefix("::ffff:") if "." in host else host


def _is_this_machines(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    if address.is_loopback or address.is_unspecified:
        return True
    with suppress(OSError), socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as trial:
        trial.bind((str(address), 0))
        return True
    return False


def _spelled(host: str, port: int) -> str:
    return f"port {port}" + (f" of {host}" if host and host not in ("127.0.0.1", "::1") else "")
