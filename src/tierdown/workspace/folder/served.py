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
from pathlib import Path

from tierdown.base.confinement import Reach
from tierdown.base.logins import text_of
from tierdown.base.ports import names_by_socket, ports_by_socket
from tierdown.base.terminal import printable
from tierdown.workspace.folder.in_use import lsof, open_in, printed_by

# Tests often need these, and none runs a project's files.
_HARMLESS_PORTS = {
    53: "DNS",
    1433: "SQL Server",
    1521: "Oracle",
    3306: "MySQL",
    4226: "sccache",
    5432: "PostgreSQL",
    5672: "RabbitMQ",
    6379: "Redis",
    9092: "Kafka",
    9200: "Elasticsearch",
    11211: "Memcached",
    27017: "MongoDB",
}
_HARMLESS_SOCKETS = re.compile(
    r"/(\.s\.PGSQL\.\d+|(mysql|mariadb|redis|mongodb|memcached)[\w-]*\.sock)$"
    r"|/(run/(systemd|dbus|nscd)|lib/sss|\.X11-unix)/|/(dev/log|syslog|bus|wayland-\d+|mDNSResponder)$"  # the system's
    r"|/(S\.(gpg-agent|dirmngr|keyboxd)[\w.]*|agent\.\d+|keyring/\w+|pulse/native|pipewire-\d+|at-spi/bus\w*)$"
    r"|/(fsmonitor--daemon\.ipc|[\w.-]+-state/sock)$"  # git's watcher of files, and Watchman
)
_HTTPS_PORT = 443


class Servers:
    """Made just before a check starts. A server that works in `own` has the files that it tests, and does not count."""

    def __init__(self, users_folders: Collection[Path], own: Path | None) -> None:
        self._users_folders = users_folders
        self._own = own
        self._began = time.time()
        self._listening: set[int | str] = set()  # ports, and the names of Unix sockets
        self._of_own: set[int | str] = set()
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

    def _look(self) -> None:
        has_proc = os.path.exists("/proc/net/tcp")
        every, of_own = _from_proc(self._users_folders, self._own) if has_proc else _from_programs(self._own)
        self._listening.update(every)
        self._of_own.update(of_own)

    def _is_at_address(self, host: str, port: int) -> bool:
        if not host:
            return port != _HTTPS_PORT
        address = ipaddress.ip_address(host)
        if _is_this_machines(address):
            return port in self._listening and port not in self._of_own
        # A container or a virtual machine may share the user's folder.
        return not address.is_global and not address.is_link_local

    def _is_at_socket(self, name: str) -> bool:
        if name in self._of_own or (self._own and Path(name).is_relative_to(self._own)):
            return False
        if name in self._listening:
            return True
        with suppress(OSError):  # one from outside this container, such as Docker's, is in no list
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


def _from_proc(users_folders: Collection[Path], own: Path | None) -> tuple[set[int | str], set[int | str]]:
    """The ports and sockets of all servers, and those that only servers in `own` have."""
    processes = filter(str.isdigit, os.listdir("/proc"))
    owners = [process for process in processes if own and _works_only_in(own, process, users_folders)]
    own_sockets = {name for process in owners for name in open_in(process).values()}
    addresses: dict[str, int | str] = {**ports_by_socket(), **names_by_socket()}
    every = set(addresses.values())
    return every, every - {address for name, address in addresses.items() if name not in own_sockets}


def _works_only_in(own: Path, process: str, users_folders: Collection[Path]) -> bool:
    """Whether it was started in `own`, and was given no path in the user's folders. `own` may be inside those."""
    with suppress(OSError):  # it has ended, or is another user's
        folder = Path(os.readlink(f"/proc/{process}/cwd"))
        if folder.is_relative_to(own):
            _, *arguments = re.split("[\0=]", text_of(Path("/proc", process, "cmdline")))
            paths = (Path(os.path.normpath(folder / each)) for each in arguments)
            outside = (path for path in paths if not path.is_relative_to(own))
            return not any(path.is_relative_to(users) for path in outside for users in users_folders)
    return False


def _from_programs(own: Path | None) -> tuple[set[int | str], set[int | str]]:
    """`lsof` knows where a process works, and `netstat` sees those of other users too."""
    ports = set(re.findall(r"(?m)^tcp.*[.:](\d+) +\S+ +LISTEN", printed_by("netstat", "-an")))
    sockets = _names_by_process(lsof("-Fn", "-iTCP", "-sTCP:LISTEN"))
    folders = _names_by_process(lsof("-Fn", "-a", "-dcwd", f"-p{','.join(sockets)}")) if own and sockets else {}
    own_ports = set()
    for process, addresses in sockets.items():
        found = {address.rpartition(":")[2] for address in addresses}
        ports |= found
        if own and any(Path(folder).is_relative_to(own) for folder in folders.get(process, ())):
            own_ports |= found
    return set(map(int, ports)), set(map(int, own_ports))


def _names_by_process(listing: str) -> dict[str, list[str]]:
    processes = re.findall(r"(?m)^p(\d+)\n((?:[^p].*\n)*)", listing)
    return {process: re.findall(r"(?m)^n(.*)$", lines) for process, lines in processes}
