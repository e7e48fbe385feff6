"""Tells whether a server or a container may be running a folder's code. A check in a copy could be testing that."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tierdown.base.logins import text_of
from tierdown.workspace.folder.in_use import lsof, open_in

# Tools that share the folder with a container or a virtual machine, whose processes cannot be seen from here.
_SHARES_THE_FOLDER = re.compile(r"(docker-)?compose.*\.ya?ml|\.devcontainer|\.ddev|\.lando\.yml|Vagrantfile|Tiltfile")


def may_be_served(root: Path, workspace: Path) -> bool:
    """`root` is the top of the files, and `workspace` the folder in it where the user works."""
    if any(_SHARES_THE_FOLDER.fullmatch(name) for folder in {root, workspace} for name in os.listdir(folder)):
        return True
    servers = _from_proc(root) if os.path.exists("/proc/net/tcp") else _from_lsof(root)
    return any(server != os.getpid() for server in servers)


def _from_proc(root: Path) -> Iterator[int]:
    """The processes that work in `root` and listen at a TCP port."""
    rows = [line.split() for name in ("tcp", "tcp6") for line in text_of(Path("/proc/net", name)).splitlines()]
    listening = {f"socket:[{row[9]}]" for row in rows if row[3] == "0A"}
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # it has ended, or is another user's
            works_there = Path(os.readlink(f"/proc/{process}/cwd")).is_relative_to(root)
            if works_there and listening.intersection(open_in(process).values()):
                yield int(process)


def _from_lsof(root: Path) -> list[int]:
    listening = ",".join(lsof("-t", "-iTCP", "-sTCP:LISTEN").split())
    listing = lsof("-Ffn", "-a", "-dcwd", f"-p{listening}") if listening else ""
    folders = re.findall(r"(?m)^p(\d+)\nfcwd\nn(.*)$", listing)
    return [int(process) for process, folder in folders if Path(folder).is_relative_to(root)]
