"""Which files a child changed.

In a repository the tree is compared before and after each command. So what was dirty already, and what the user saves
while the child thinks, is not put down to the child. Files are compared by content, so staging and committing are no
change, and nothing is hidden by them.
"""

import hashlib
import os
import stat
import time
from collections.abc import Mapping
from typing import NamedTuple

from tierdown.git import Git, GitFailed
from tierdown.tools.output import Deadline, ToolError
from tierdown.tools.paths import open_regular, printable, repository_top

_SCAN_SECONDS = 30
_MAX_HASHED = 1024 * 1024
_COARSEST_CLOCK_NS = 2 * 10**9
_ABSENT = "absent"


class _Tree(NamedTuple):
    """Each file's mode and blob id. A file can have both kinds, which differ where git converts line ends."""

    indexed: dict[str, str]  # git's, for the files that match its index
    measured: dict[str, str]  # from the bytes on disk, for the files that do not or once did not

    def ids(self, path: str) -> set[str]:
        return {table[path] for table in self if path in table} or {_ABSENT}


class Changes:
    """The files that one child has changed. Calls come one at a time. `paths` may be read from any thread."""

    def __init__(self, root: str, env: Mapping[str, str]) -> None:
        self.paths: tuple[str, ...] = ()
        self._root = root
        self._env = env
        self._written: dict[str, bool] = {}  # by edit or write -> whether that created it
        self._originals: dict[str, set[str]] = {}  # changed by a command -> its ids before
        self._tree: _Tree | None = None
        self._hash = "sha1"
        self._hashed: dict[str, tuple[object, str]] = {}

    def wrote(self, path: str, created: bool) -> None:
        self._written.setdefault(path, created and path not in self._originals)
        self._publish()

    def look(self, *, by_child: bool) -> None:
        """Compare the tree with the last look. `by_child` says whether a command of the child's ran in between."""
        before, now = self._tree, self._scan()
        self._tree = now or before
        if before and now and by_child:
            suspects = {path for old, new in zip(before, now, strict=True) for path, _ in old.items() ^ new.items()}
            for path in suspects:
                if before.ids(path).isdisjoint(now.ids(path)):
                    original = self._originals.setdefault(path, before.ids(path))
                    if original & now.ids(path):  # put back as it was
                        del self._originals[path]
        for path, created in list(self._written.items()):
            if created and not os.path.lexists(os.path.join(self._root, path)):  # a scratch file, cleared away
                del self._written[path]
                self._originals.pop(path, None)
        self._publish()

    def _publish(self) -> None:
        self.paths = tuple(sorted(map(printable, {*self._written, *self._originals})))

    def _scan(self) -> _Tree | None:
        if not repository_top(self._root):
            return None
        indexed: dict[str, str] = {}
        dirty = set(self._tree.measured if self._tree else ())
        try:
            self._list("", Deadline(_SCAN_SECONDS), indexed=indexed, dirty=dirty)
        except (GitFailed, ToolError):  # a broken repository must not stop the command
            return None
        dirty.update(self._tree.indexed.keys() - indexed.keys() if self._tree else ())  # untracked, yet maybe there
        return _Tree(indexed, {path: self._measure(path) for path in dirty})

    def _list(self, prefix: str, deadline: Deadline, *, indexed: dict[str, str], dirty: set[str]) -> None:
        git = Git(os.path.join(self._root, prefix), self._env, check=deadline.check)
        listing = git.output("ls-files", "-z", "-t", "--stage", "--modified", "--others", "--exclude-standard")
        nested: set[str] = set()
        for record in os.fsdecode(listing).split("\0")[:-1]:
            if record[0] == "?":
                (nested if record.endswith("/") else dirty).add(prefix + record[2:])
                continue
            facts, _, name = record.partition("\t")
            path, mode_and_blob = prefix + name, facts[2:-2]
            if mode_and_blob.startswith("160000"):
                nested.add(f"{path}/")
            elif record[0] == "H":
                indexed[path] = mode_and_blob
                self._hash = "sha256" if len(mode_and_blob) > 64 else "sha1"
            else:  # listed again as modified, or unmerged, or left out of a sparse checkout
                indexed.pop(path, None)
                dirty.add(path)
        for folder in nested:
            real = os.path.join(self._root, folder)
            if os.path.normpath(folder) != os.path.normpath(prefix) and os.path.exists(f"{real}.git"):
                self._list(folder, deadline, indexed=indexed, dirty=dirty)

    def _measure(self, path: str) -> str:
        real = os.path.join(self._root, path)
        try:
            status = os.lstat(real)
        except OSError:
            return _ABSENT
        if stat.S_ISDIR(status.st_mode):
            return _ABSENT
        stamp = (status.st_ino, status.st_size, status.st_mode, status.st_mtime_ns, status.st_ctime_ns)
        if (known := self._hashed.get(path)) and known[0] == stamp:
            return known[1]
        by_stamp = f"{status.st_size} {status.st_mode} {status.st_mtime_ns}"
        try:
            if stat.S_ISLNK(status.st_mode):
                mode, data = "120000", os.fsencode(os.readlink(real))
            elif status.st_size > _MAX_HASHED:
                return by_stamp
            else:
                with open_regular(real) as file:
                    mode, data = "100755" if status.st_mode & stat.S_IXUSR else "100644", file.read(_MAX_HASHED)
        except (OSError, ToolError):
            return by_stamp
        blob = hashlib.new(self._hash, b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()
        if time.time_ns() - status.st_ctime_ns > _COARSEST_CLOCK_NS:  # else it could change again under one stamp
            self._hashed[path] = (stamp, f"{mode} {blob}")
        return f"{mode} {blob}"
