"""Lists the TCP ports and Unix sockets that this machine's programs use, from Linux's /proc."""

import os
from pathlib import Path

from tierdown.base.logins import text_of

_LISTENING, _CONNECTED = "0A", "01"
_OWN_ADDRESS, _PEERS_ADDRESS = 1, 2  # columns


def ports_by_socket() -> dict[str, int]:
    """Each socket is named as a process's descriptor for it is. It is empty on other systems."""
    return _tcp_ports(_LISTENING, _OWN_ADDRESS)


def peer_ports_by_socket() -> dict[str, int]:
    """The port at the other end of each connection."""
    return _tcp_ports(_CONNECTED, _PEERS_ADDRESS)


def _tcp_ports(state: str, column: int) -> dict[str, int]:
    rows = (line.split() for name in ("tcp", "tcp6") for line in text_of(Path("/proc/net", name)).splitlines())
    return {f"socket:[{row[9]}]": int(row[column].partition(":")[2], 16) for row in rows if row[3] == state}


def names_by_socket() -> dict[str, str]:
    """The real path of each Unix socket that has a name, or that name if it starts with @ and so has no file."""
    with open("/proc/net/unix", "rb") as table:
        rows = [row for line in table if len(row := os.fsdecode(line).rstrip("\n").split(maxsplit=7)) == 8]
    names = {f"socket:[{row[6]}]": row[7] for row in rows if row[7].startswith(("/", "@"))}
    return {socket: os.path.realpath(name) if name.startswith("/") else name for socket, name in names.items()}
