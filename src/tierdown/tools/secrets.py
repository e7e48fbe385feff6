"""Keeps secrets out of any text, and providers' keys out of commands' environment too."""

import os
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

from tierdown.base.git import common_folder_of, git_folder_of, repository_top
from tierdown.tools.redact import Redactor
from tierdown.tools.secret_files import SecretFiles, untracked, variables_in
from tierdown.tools.secret_values import FoundSecrets, Pair, secrets_among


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
        self._projects: dict[str, SecretFiles] = {}  # by the top of each
        self._due: set[str] = set()  # the projects to look at before the next text is redacted
        self._looking = threading.Lock()
        self._add(secrets_among(environment))
        self._withhold(credentials.secret_variables())

    def redact(self, text: str) -> str:
        """Tools call this from their threads."""
        with self._looking:
            while self._due:
                self._read_changed(self._due.pop())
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
        """Keep back the secrets in the private files of the workspace's repository too, as those are now.

        Call it again whenever they may have changed. It then costs one `stat` for each folder.
        """
        top = repository_top(str(workspace)) or str(workspace)
        self._due.add(top)
        # A check in a linked worktree borrows what that lacks from the main checkout.
        if os.path.isfile(pointer := Path(top, ".git")) and (git_folder := git_folder_of(pointer)):
            common = common_folder_of(git_folder)
            if common.name == ".git":
                self._due.add(str(common.parent))

    def _read_changed(self, top: str) -> None:
        files = self._projects.setdefault(top, SecretFiles(top))
        for file in untracked(files.changed(), top):
            self._add(*map(secrets_among, variables_in(file)))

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
