"""Finds the ways by which a check could ask a server that runs the user's files, and not those that it is to test.

Little about a server tells which files it runs. So every one counts, unless it is known to be harmless.
"""

import os
import re
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tierdown.base.logins import text_of
from tierdown.base.ports import paths_by_socket, ports_by_socket
from tierdown.workspace.folder.in_use import lsof, open_in, printed_by

# Tools that share the folder with a container or a virtual machine, which may have an address of its own.
_SHARES_THE_FOLDER = re.compile(r"(docker-)?compose.*\.ya?ml|\.devcontainer|\.ddev|\.lando\.yml|Vagrantfile|Tiltfile")
# Tests often need these, and none runs a project's files.
_HARMLESS_PORTS = {
    53: "DNS",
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
_HARMLESS_SOCKETS = re.compile(
    r"/(\.s\.PGSQL\.\d+|(mysql|mariadb|redis|mongodb|memcached)[\w-]*\.sock)$"
    r"|/(run/(systemd|dbus|nscd)|lib/sss|\.X11-unix)/|/(dev/log|syslog|bus|wayland-\d+|mDNSResponder)$"  # the system's
)
_ENGINE_VARIABLES = {"docker": "DOCKER_HOST", "podman": "CONTAINER_HOST"}
_NO_ENGINE = "unix:///dev/null"


class WaysToServers(NamedTuple):
    ports: tuple[int, ...]
    sockets: tuple[Path, ...]
    engine_variables: Mapping[str, str]  # with these, a container engine's command cannot reach its engine
    is_any_address: bool  # whether a server may be anywhere on the network


def ways_to_servers(users_folders: Collection[Path], own: Path | None, env: Mapping[str, str]) -> WaysToServers:
    """A server that works in `own`, the child's worktree, has the work and does not count."""
    if os.path.exists("/proc/net/tcp"):
        ports, sockets = _from_proc(users_folders, own)
    else:
        ports, sockets = _ports_from_programs(own), _sockets_from_netstat(own)
    engines = [name for program, name in _ENGINE_VARIABLES.items() if shutil.which(program, path=env.get("PATH"))]
    return WaysToServers(
        tuple(sorted(ports - _HARMLESS_PORTS.keys())),
        tuple(sorted(path for path in sockets if not _HARMLESS_SOCKETS.search(str(path)))),
        dict.fromkeys(engines, _NO_ENGINE),
        any(_SHARES_THE_FOLDER.fullmatch(name) for folder in users_folders for name in os.listdir(folder)),
    )


def _from_proc(users_folders: Collection[Path], own: Path | None) -> tuple[set[int], set[Path]]:
    processes = filter(str.isdigit, os.listdir("/proc"))
    owners = [process for process in processes if own and _works_only_in(own, process, users_folders)]
    own_sockets = {socket for process in owners for socket in open_in(process).values()}
    ports = {port for socket, port in ports_by_socket().items() if socket not in own_sockets}
    return ports, {path for socket, path in paths_by_socket().items() if socket not in own_sockets}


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


def _ports_from_programs(own: Path | None) -> set[int]:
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
    return {int(port) for port in ports - own_ports}


def _sockets_from_netstat(own: Path | None) -> set[Path]:
    names = re.findall(r"(?m)^\w+ +stream [^/\n]*(/.*)$", printed_by("netstat", "-an", "-f", "unix"))
    paths = {Path(name).resolve() for name in names}
    return {path for path in paths if not (own and path.is_relative_to(own))}


def _names_by_process(listing: str) -> dict[str, list[str]]:
    processes = re.findall(r"(?m)^p(\d+)\n((?:[^p].*\n)*)", listing)
    return {process: re.findall(r"(?m)^n(.*)$", lines) for process, lines in processes}
