"""Lists the TCP ports at which this machine's programs listen, from Linux's /proc."""

from pathlib import Path

from tierdown.base.logins import text_of

_LISTENING = "0A"


def ports_by_socket() -> dict[str, int]:
    """Each socket is named as a process's descriptor for it is. It is empty on other systems."""
    rows = (line.split() for name in ("tcp", "tcp6") for line in text_of(Path("/proc/net", name)).splitlines())
    return {f"socket:[{row[9]}]": int(row[1].partition(":")[2], 16) for row in rows if row[3] == _LISTENING}
