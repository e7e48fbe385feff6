"""Finds the programs on this machine that wait for requests, and tells by their folders whose files they may run."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from tierdown.base.logins import text_of
from tierdown.base.ports import names_by_socket, peer_ports_by_socket, ports_by_socket
from tierdown.workspace.folder.in_use import lsof, open_in, printed_by

Addresses = set[int | str]  # ports, and the names of Unix sockets
Side = Literal["users", "own"]


class Sides(NamedTuple):
    users: Collection[Path]
    own: Path | None  # the child's folder, which may be inside one of the user's

    def of(self, path: Path) -> Side | None:
        if self.own and path.is_relative_to(self.own):
            return "own"
        return "users" if any(map(path.is_relative_to, self.users)) else None


def listening(sides: Sides) -> tuple[Addresses, Addresses]:
    """The addresses of all servers, and those that only servers in the child's folder have."""
    if not _has_proc():
        return _from_programs(sides.own)
    own_sockets = _sockets_on("own", sides) if sides.own else set()
    addresses: dict[str, int | str] = {**ports_by_socket(), **names_by_socket()}
    every = set(addresses.values())
    return every, every - {address for name, address in addresses.items() if name not in own_sockets}


def users_files_are_running(sides: Sides, database_ports: Collection[int]) -> bool:
    """Whether another program in the user's folders listens at a port, or is connected to a database."""
    if _has_proc():
        to_a_database = (name for name, port in peer_ports_by_socket().items() if port in database_ports)
        return not _sockets_on("users", sides).isdisjoint([*ports_by_socket(), *to_a_database])
    sockets = _names_by_process(lsof("-Fn", "-iTCP"))
    endings = tuple(f":{port}" for port in database_ports)
    waiting = [
        process
        for process, names in sockets.items()
        if int(process) != os.getpid() and any("->" not in name or name.endswith(endings) for name in names)
    ]
    return any(sides.of(Path(folder)) == "users" for folders in _folders_of(waiting).values() for folder in folders)


def _has_proc() -> bool:
    return os.path.exists("/proc/net/tcp")


def _sockets_on(side: Side, sides: Sides) -> set[str]:
    processes = (name for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid())
    on_it = (process for process in processes if _is_on(side, process, sides))
    return {name for process in on_it for name in open_in(process).values()}


def _is_on(side: Side, process: str, sides: Sides) -> bool:
    """Its side is that of the folder in which it works, unless it was given a path of the user's."""
    with suppress(OSError):  # it has ended, or is another user's
        folder = Path(os.readlink(f"/proc/{process}/cwd"))
        if side == "own" and sides.of(folder) != "own":  # this is asked before each check, so it reads no more
            return False
        _, *arguments = re.split("[\0=]", text_of(Path("/proc", process, "cmdline")))
        given = (sides.of(Path(os.path.normpath(folder / each))) for each in arguments)
        return side == ("users" if "users" in given else sides.of(folder))
    return False


def _from_programs(own: Path | None) -> tuple[Addresses, Addresses]:
    """`lsof` knows where a process works, and `netstat` sees those of other users too."""
    ports = set(re.findall(r"(?m)^tcp.*[.:](\d+) +\S+ +LISTEN", printed_by("netstat", "-an")))
    sockets = _names_by_process(lsof("-Fn", "-iTCP", "-sTCP:LISTEN"))
    folders = _folders_of(sockets) if own else {}
    own_ports = set()
    for process, addresses in sockets.items():
        found = {address.rpartition(":")[2] for address in addresses}
        ports |= found
        if own and any(Path(folder).is_relative_to(own) for folder in folders.get(process, ())):
            own_ports |= found
    return set(map(int, ports)), set(map(int, own_ports))


def _folders_of(processes: Collection[str]) -> dict[str, list[str]]:
    return _names_by_process(lsof("-Fn", "-a", "-dcwd", f"-p{','.join(processes)}")) if processes else {}


def _names_by_process(listing: str) -> dict[str, list[str]]:
    processes = re.findall(r"(?m)^p(\d+)\n((?:[^p].*\n)*)", listing)
    return {process: re.findall(r"(?m)^n(.*)$", lines) for process, lines in processes}
