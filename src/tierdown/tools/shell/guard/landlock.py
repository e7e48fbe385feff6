"""Enforces bounds with Landlock, which any process on Linux 5.19 or later can apply to itself.

Landlock only allows, and what it allows for a folder holds for all that is in it. So to keep back `~/.ssh`, it is
given each other entry of the home folder, and each sibling of the home folder, as they are when the shell starts.
That will not do for a folder in which commands make new files, so it cannot keep back anything inside the project.
"""

import base64
import os
import pickle
import signal
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from landlockpy import AccessFS, AccessNet, Ruleset, abi_version

from tierdown.tools.shell.guard.bounds import Bounds, is_inside

_CAN_MOVE_FILES = 2  # the version of Landlock before which every move between folders fails
_CAN_STOP_NETWORK = 4
_WRITE_FILE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_WRITE_FOLDER = (
    _WRITE_FILE
    | AccessFS.REMOVE_DIR
    | AccessFS.REMOVE_FILE
    | AccessFS.MAKE_DIR
    | AccessFS.MAKE_REG
    | AccessFS.MAKE_SOCK
    | AccessFS.MAKE_FIFO
    | AccessFS.MAKE_SYM
    | AccessFS.REFER
)
_SYSTEM = ("/dev", "/proc")  # such as /dev/null and a terminal


class Landlock:
    name = "Landlock"
    hides_in_project = False
    has_stand_ins = False
    write_refusal = "permission denied|eacces"

    def wrapper(self, bounds: Bounds) -> list[str]:
        return []

    def logged_reach(self, bounds: Bounds, since: float) -> None:
        return None

    def variables(self, *, is_strict: bool) -> dict[str, str]:
        return {}

    def can_write(self, bounds: Bounds, path: Path) -> bool:
        if bounds.access(path) != "write":
            return False
        rule = next(each for each in (path, *path.parents) if each in bounds.rules)
        nearest = next(each for each in (path.parent, *path.parents) if os.path.exists(each))
        is_only_opened = any(is_inside(kept, nearest) for kept in _kept_in(rule, bounds))
        return path == rule or not is_only_opened

    def entry(self, bounds: Bounds) -> list[str]:
        return [sys.executable, "-P", "-m", __name__, base64.b64encode(pickle.dumps(bounds)).decode()]

    def restriction(self, bounds: Bounds) -> Callable[[], None]:
        return partial(_restrict, bounds)


def _restrict(bounds: Bounds) -> None:
    if abi_version() < _CAN_MOVE_FILES:
        raise OSError("it needs Linux 5.19 or later, with Landlock turned on")
    if not bounds.network and abi_version() < _CAN_STOP_NETWORK:
        raise OSError("it needs Linux 6.7 or later to turn the network off")
    hidden = bounds.paths_with("none")
    has_closed_sockets = bool(bounds.sockets) or not bounds.network
    handled = _WRITE_FOLDER | AccessFS.RESOLVE_UNIX if has_closed_sockets else _WRITE_FOLDER
    with Ruleset(handled_fs=handled, handled_net=AccessNet.NONE if bounds.network else None) as rules:

        def allow(folder: Path, access: AccessFS, *, but: Collection[Path] = ()) -> None:
            for path in _parts_of(folder, but):
                is_file = access == _WRITE_FOLDER and not os.path.isdir(path)
                with suppress(OSError):  # it has gone, or is a mount that no longer answers
                    rules.allow_path(path, _WRITE_FILE if is_file else access)

        allow(Path("/"), AccessFS.READ_FILE, but=hidden)
        for folder in _SYSTEM:
            allow(Path(folder), _WRITE_FILE, but=[Path("/dev/shm")])
        for path in bounds.paths_with("read"):
            if any(is_inside(path, folder) for folder in hidden):  # the user has allowed it there
                allow(path, AccessFS.READ_FILE, but=hidden)
        for path in bounds.paths_with("write"):
            allow(path, _WRITE_FOLDER, but=_kept_in(path, bounds))
        if bounds.sockets and bounds.network:
            allow(Path("/"), AccessFS.RESOLVE_UNIX, but=bounds.sockets)
        rules.restrict()


def _kept_in(folder: Path, bounds: Bounds) -> list[Path]:
    """What is kept back inside a writable folder, at the price that no new entry can be made beside it."""
    if folder == bounds.project:
        return []
    kept = [path for path in bounds.paths_with("none") if is_inside(path, folder)]
    if folder in bounds.shared:
        kept += (path for path in bounds.paths_with("read") if path.parent == folder and path not in bounds.expendable)
    return kept


def _parts_of(folder: Path, but: Collection[Path]) -> Iterator[str]:
    """The fewest paths that hold all of `folder` as it is now, and nothing of `but`."""
    left_out = {str(path) for path in but}
    opened = {str(parent) for path in but for parent in path.parents}
    pending = [str(folder)]
    while pending:
        path = pending.pop()
        if path in left_out:
            continue
        if path not in opened:
            yield path
            continue
        with suppress(OSError), os.scandir(path) as entries:
            # A rule for a link would be one for its target.
            pending += [entry.path for entry in entries if not entry.is_symlink()]


if __name__ == "__main__":  # as `entry` starts it
    _restrict(pickle.loads(base64.b64decode(sys.argv[1])))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # which Python ignores, and its programs would too
    os.execv(sys.argv[2], sys.argv[2:])
