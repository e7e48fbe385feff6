"""Keeps keys from children: out of their shells' environment, and out of any text."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from tierdown.tools.redact import Redactor


class KeyStore(Protocol):
    def secrets(self) -> Iterable[str]: ...

    def secret_variables(self) -> Iterable[str]: ...


class HostWithKeys(Protocol):
    def secret_variables(self) -> Iterable[str]: ...

    def redact(self, text: str) -> str: ...


class Secrets:
    def __init__(self, credentials: KeyStore, environment: Mapping[str, str]) -> None:
        self.shell_env = dict(environment)
        self._host: HostWithKeys | None = None
        self._values = set(credentials.secrets())
        self._redactor = Redactor(self._values)
        self._withhold(credentials.secret_variables())

    def redact(self, text: str) -> str:
        text = self._redactor(text)
        return self._host.redact(text) if self._host else text

    def learn_from(self, host: HostWithKeys) -> None:
        """Keep back the host's keys too."""
        self._host = host
        if present := self.shell_env.keys() & set(host.secret_variables()):
            self._values.update(self.shell_env[name] for name in present)
            self._redactor = Redactor(self._values)
            self._withhold(present)

    def _withhold(self, names: Iterable[str]) -> None:
        copies = [name for name, value in self.shell_env.items() if self.redact(value) != value]
        for name in (*names, *copies):
            self.shell_env.pop(name, None)
