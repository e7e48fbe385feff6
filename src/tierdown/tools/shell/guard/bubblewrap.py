"""Enforces bounds with bubblewrap, which gives each command its own view of the file system.

The guard shares the machine's processes, devices and network, so that a server which one command starts is there for
the next. The strict sandbox shares none of them.
"""

import os
import subprocess
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tierdown.base.ports import names_by_socket
from tierdown.errors import Refused
from tierdown.tools.shell.guard.bounds import Access, Bounds, access_under, is_inside

_GUARD = ("--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc")
_STRICT = ("--unshare-all", "--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
_OBEY_MODES = ("--cap-drop", "CAP_DAC_OVERRIDE", "--cap-drop", "CAP_DAC_READ_SEARCH")
_MOST_MOUNTS = 2500  # its time grows with their square: it takes 0.1 s for 200, and 12 s for these
_REPLACED = (Path("/tmp"), Path("/run"), Path("/dev"))  # by the strict sandbox


class Bubblewrap:
    name = "bubblewrap"
    hides_in_project = True
    has_stand_ins = True
    write_refusal = "read-only file ?system|resource busy|erofs|ebusy"

    def __init__(self, program: str) -> None:
        self._program = program

    def restriction(self, bounds: Bounds) -> None:
        return None

    def logged_reach(self, bounds: Bounds, since: float) -> None:
        return None

    def variables(self, *, is_strict: bool) -> dict[str, str]:
        variables = {"UV_LINK_MODE": "copy"}  # no hard link crosses from one mount to another, and uv would warn
        if is_strict and not self.has_overlays:
            variables["UV_CACHE_DIR"] = "/tmp/uv"
        return variables

    def can_write(self, bounds: Bounds, path: Path) -> bool:
        return bounds.access(path) == "write"

    def entry(self, bounds: Bounds) -> list[str]:
        return self.wrapper(bounds)

    def wrapper(self, bounds: Bounds) -> list[str]:
        words = [self._program, *(_strict_start(bounds) if bounds.is_strict else _guard_start(bounds))]
        # bubblewrap would create a path that has gone, in the real folder.
        sources = {path: bounds.stand_ins.get(path, path) for path in bounds.rules}
        rules = [(path, access) for path, access in bounds.outermost_first() if os.path.exists(sources[path])]
        if len(rules) > _MOST_MOUNTS:
            raise Refused("no_sandbox", f"bubblewrap cannot hide more than {_MOST_MOUNTS:,} denied files.")
        in_sight = [path for path, access in rules if access != "none"]
        mounted: dict[Path, Access] = {}
        covers = []
        for path, access in rules:
            # A mount that changes nothing would still stop hard links. In the strict sandbox it stops a rename.
            is_needed = path in bounds.stand_ins or (bounds.is_strict and access == "write")
            if access == access_under(mounted, path) and not is_needed:
                continue
            mounted[path] = access
            if access == "none" and sources[path].is_dir():
                holds_more = any(is_inside(other, path) for other in in_sight)
                words += ["--perms", "0111" if holds_more else "0000", "--tmpfs", str(path)]
                covers.append(path)
            else:
                words += self._mount(sources[path], path, access)
        for socket in _closed_sockets(bounds):
            words += self._mount(socket, socket, "none")
        for folder in covers:
            words += ["--remount-ro", str(folder)]
        return [*words, "--"]

    def _mount(self, source: Path, path: Path, access: Access) -> list[str]:
        if access == "write":
            return ["--dev-bind" if path == path.parent else "--bind-try", str(source), str(path)]
        if access == "none":  # a device that is mounted this way cannot be opened
            return ["--ro-bind", os.devnull, str(path)]
        if access == "scratch" and source.is_dir() and self.has_overlays:
            return ["--overlay-src", str(source), "--tmp-overlay", str(path)]
        return ["--ro-bind-try", str(source), str(path)]

    @cached_property
    def has_overlays(self) -> bool:
        """Whether a folder can be made writable and stay as it is. That takes a recent bubblewrap and kernel."""
        folder = os.path.dirname(__file__)
        trial = [self._program, *_STRICT, "--overlay-src", folder, "--tmp-overlay", folder, "/bin/sh", "-c", ":"]
        return subprocess.run(trial, capture_output=True, check=False).returncode == 0


def _guard_start(bounds: Bounds) -> list[str]:
    words = [*_GUARD]
    if not bounds.network:
        words.append("--unshare-net")
    # To root a hidden folder would look empty, and `git commit -a` would record that its files are gone.
    if os.geteuid() == 0 and any(
        is_inside(path, bounds.project) and path.is_dir() for path in bounds.paths_with("none")
    ):
        words += _OBEY_MODES
    return words


def _strict_start(bounds: Bounds) -> list[str]:
    words = [*_STRICT, "--bind", str(bounds.temporary), "/tmp", "--setenv", "TMPDIR", "/tmp"]
    if os.path.isdir("/run"):
        words += ["--tmpfs", "/run"]
    if bounds.network:
        words.append("--share-net")
    for folder in _put_back(bounds):
        words += ["--ro-bind-try", str(folder), str(folder)]
    return words


def _put_back(bounds: Bounds) -> list[Path]:
    """What is needed from the folders that the strict sandbox replaces."""
    needed = [*bounds.needed, Path(os.path.realpath("/etc/resolv.conf"))]
    under_tmp = {Path(*path.parts[:3]) for path in needed if is_inside(path, "/tmp")}
    elsewhere = {path for path in needed if path.parts[1:2] in (("run",), ("dev",))}  # such as /run/media
    return sorted(under_tmp | elsewhere)


def _closed_sockets(bounds: Bounds) -> Iterator[Path]:
    """The sockets to cover. A socket can be connected to even where it is read-only, and with the network off."""
    sockets = set(bounds.sockets)
    if bounds.is_strict or not bounds.network:
        paths = (Path(name) for name in names_by_socket().values() if name.startswith("/"))
        sockets.update(path for path in paths if bounds.rules.get(path) != "write")
    in_sight = [*_put_back(bounds), *bounds.paths_with("write")]
    for path in sorted(sockets):
        is_replaced = bounds.is_strict and any(is_inside(path, folder) for folder in _REPLACED)
        if is_replaced and not any(is_inside(path, folder) for folder in in_sight):
            continue
        if bounds.access(path) != "none" and os.path.exists(path) and path.is_socket():
            yield path
