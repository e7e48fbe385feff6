"""Keeps secrets out of any text, and providers' keys out of commands' environment too."""

import os
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

from tierdown.base.git import common_folder_of, git_folder_of
from tierdown.tools.files.paths import repository_top
from tierdown.tools.redact import Redactor
from tierdown.tools.secret_files import secret_files_under, untracked, variables_in
from tierdown.tools.secret_values import FoundSecrets, Pair, assigned_secrets, secrets_among

_REST = 100  # the projects are searched again once this many times the last search's time has passed


class KeyStore(Protocol):
    def secrets(self) -> Iterable[str]: ...

    def secret_variables(self) -> Iterable[str]: ...


class HostWithKeys(Protocol):
    def secret_variables(self) -> Iterable[str]: ...

    def redact(self, text: str) -> str: ...


class Secrets:
    """`shell_env` has no provider's key. It still has every other secret, which commands may need."""

    def __init__(self, credentials: KeyStore, environment: Mapping[str, str]) -> None:
        self.shell_env = dict(environment)
        self._host: HostWithKeys | None = None
        self._keys = set(credentials.secrets())
        self._values: frozenset[str] = frozenset()
        self._pairs: frozenset[Pair] = frozenset()
        self._projects: set[str] = set()
        self._next_search = 0.0  # by `time.monotonic`
        self._looked_for: frozenset[str] = frozenset()  # values that have each caused a search already
        self._searching = threading.Lock()
        self._read: dict[str, int | None] = {}  # a `.env` file or a watched folder -> when it had last changed
        self._watched: set[str] = set()  # the folders in which a new `.env` file is most likely
        self._add(secrets_among(environment))
        self._withhold(credentials.secret_variables())

    def redact(self, text: str) -> str:
        """Tools call this from their threads."""
        if self._has_changed_nearby():
            self._search(at_once=True)
        elif self._projects and self._next_search < time.monotonic():  # a command may have written a `.env` file
            self._search()
        shown = self._redactor(text)
        if self._projects and (unknown := assigned_secrets(shown) - self._looked_for):  # its file may be new
            self._search(at_once=True)
            self._looked_for |= unknown
            shown = self._redactor(text)
        return self._host.redact(shown) if self._host else shown

    def learn_from(self, host: HostWithKeys) -> None:
        """Keep back the host's keys too."""
        self._host = host
        if present := self.shell_env.keys() & set(host.secret_variables()):
            self._keys.update(self.shell_env[name] for name in present)
            self._add(FoundSecrets())
            self._withhold(present)

    def learn_project(self, workspace: Path) -> None:
        """Keep back the secrets in the private `.env` files of the workspace's repository too."""
        top = repository_top(str(workspace)) or str(workspace)
        self._watched = self._watched | {top, str(workspace)}
        if top in self._projects:
            return
        tops = {top}
        # A check in a linked worktree borrows what that lacks from the main checkout.
        if os.path.isfile(pointer := Path(top, ".git")) and (git_folder := git_folder_of(pointer)):
            common = common_folder_of(git_folder)
            if common.name == ".git":
                tops.add(str(common.parent))
        self._projects = self._projects | tops
        self._next_search = 0.0

    def _has_changed_nearby(self) -> bool:
        """Whether a known `.env` file or a watched folder has changed. That takes no search to tell."""
        return any(_changed_at(path) != self._read.get(path) for path in (*self._watched, *self._read))

    def _search(self, *, at_once: bool = False) -> None:
        with self._searching:
            if not at_once and time.monotonic() < self._next_search:  # another thread has just done it
                return
            cpu_time = time.thread_time()
            stamps = {folder: _changed_at(folder) for folder in self._watched}
            for top in self._projects:
                stamps |= self._read_changed(top)
            self._read = stamps
            self._next_search = time.monotonic() + _REST * (time.thread_time() - cpu_time)

    def _read_changed(self, top: str) -> dict[str, int | None]:
        """Returns when each of the project's `.env` files last changed."""
        stamps = {file: _changed_at(file) for file in secret_files_under(top)}
        changed = [file for file, stamp in stamps.items() if self._read.get(file) != stamp]
        for file in untracked(changed, top):
            self._add(*map(secrets_among, variables_in(file)))
        return stamps

    def _add(self, *found: FoundSecrets) -> None:
        self._values = self._values.union(*(each.anywhere for each in found))
        self._pairs = self._pairs.union(*(each.pairs for each in found))
        self._redactor = Redactor({*self._keys, *self._values}, self._pairs)

    def _withhold(self, names: Iterable[str]) -> None:
        keys = Redactor(self._keys)
        copies = [name for name, value in self.shell_env.items() if keys.knows_part_of(value) or self._is_hosts(value)]
        for name in (*names, *copies):
            self.shell_env.pop(name, None)

    def _is_hosts(self, value: str) -> bool:
        return self._host is not None and self._host.redact(value) != value


def _changed_at(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None
