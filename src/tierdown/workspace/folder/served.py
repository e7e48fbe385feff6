"""Tells whether a server or a container may be running a folder's code. A check in a copy could be testing that."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from tierdown.base.logins import text_of
from tierdown.workspace.folder.in_use import lsof, open_in

# Tools that share the folder with a container or a virtual machine, whose processes cannot be seen from here.
_SHARES_THE_FOLDER = re.compile(r"(docker-)?compose.*\.ya?ml|\.devcontainer|\.ddev|\.lando\.yml|Vagrantfile|Tiltfile")
# These work in no folder of the user's, and only their own settings say which ones they serve.
_WEB_SERVER = re.compile(r"nginx|apache2|httpd|lighttpd|caddy|frankenphp|php-fpm.*|uwsgi")


def may_be_served(root: Path, workspace: Path, *, but_not: Path | None = None) -> bool:
    """`root` is the top of the files, and `workspace` where the user works. `but_not` is a worktree, perhaps in it."""

    def is_in_root(path: Path) -> bool:
        return path.is_relative_to(root) and not (but_not and path.is_relative_to(but_not))

    if any(_SHARES_THE_FOLDER.fullmatch(name) for folder in {root, workspace} for name in os.listdir(folder)):
        return True
    servers = _from_proc(is_in_root) if os.path.exists("/proc/net/tcp") else _from_lsof(is_in_root)
    return any(server != os.getpid() for server in servers)


def _from_proc(is_in_root: Callable[[Path], bool]) -> Iterator[int]:
    """The web servers, and the processes that listen at a TCP port and work in the folder or were given its path."""
    rows = [line.split() for name in ("tcp", "tcp6") for line in text_of(Path("/proc/net", name)).splitlines()]
    listening = {f"socket:[{row[9]}]" for row in rows if row[3] == "0A"}
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # it has ended, or is another user's
            is_web_server = _WEB_SERVER.fullmatch(text_of(Path("/proc", process, "comm")).strip())
            if is_web_server or (_is_about(is_in_root, process) and listening.intersection(open_in(process).values())):
                yield int(process)


def _is_about(is_in_root: Callable[[Path], bool], process: str) -> bool:
    folder = os.readlink(f"/proc/{process}/cwd")
    arguments = re.split("[\0=]", text_of(Path("/proc", process, "cmdline")))
    return any(is_in_root(Path(os.path.normpath(os.path.join(folder, each)))) for each in (".", *arguments))


def _from_lsof(is_in_root: Callable[[Path], bool]) -> list[int]:
    listening = ",".join(lsof("-t", "-iTCP", "-sTCP:LISTEN").split())
    listing = lsof("-Fcfn", "-a", "-dcwd", f"-p{listening}") if listening else ""
    servers = re.findall(r"(?m)^p(\d+)\nc(.*)\nfcwd\nn(.*)$", listing)
    return [
        int(process) for process, name, folder in servers if _WEB_SERVER.fullmatch(name) or is_in_root(Path(folder))
    ]
