"""The guard of one shell: its bounds, on the back end that this machine has."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from tierdown.base.confinement import Confinement, Reach, Stop, Watch
from tierdown.errors import Refused
from tierdown.tools.redact import Redactor
from tierdown.tools.secret_files import is_env_file, variables_in
from tierdown.tools.secret_values import all_values
from tierdown.tools.shell.guard.backends import INSTALL, TURN_OFF, backend_for
from tierdown.tools.shell.guard.bounds import Backend, Bounds, is_inside
from tierdown.tools.shell.guard.policy import GuardPolicy
from tierdown.tools.shell.guard.stand_in import with_the_copy
from tierdown.tools.shell.guard.stops import StopReader
from tierdown.tools.shell.guard.variables import guarded_env


def require_guard(confinement: Confinement, env: Mapping[str, str]) -> None:
    """Refuses, with the way out, where commands cannot be confined as asked."""
    if confinement.strength != "off":
        backend = backend_for(confinement)
        if not backend.hides_in_project:
            _left_in_sight(GuardPolicy(confinement, env, None), backend)


class Guard:
    """Making one blocks for a moment, and refuses as `require_guard` does."""

    def __init__(self, policy: GuardPolicy, env: Mapping[str, str], temporary: Path) -> None:
        self._policy = policy
        self._plain_env = env
        self._temporary = temporary
        self._backend = backend_for(policy.confinement)
        found = [all_values(each) for file in _left_in_sight(policy, self._backend) for each in variables_in(file)]
        self.redact = Redactor(
            (value for each in found for value in each.anywhere), (pair for each in found for pair in each.pairs)
        )
        self._bounds = self._bounds_now()
        self.env = guarded_env(env, policy, self._backend, temporary)

    @property
    def has_stand_in(self) -> bool:
        return bool(self._bounds.stand_ins)

    @property
    def watch(self) -> Watch | None:
        return self._bounds.watch

    def logged_reach(self, since: float) -> Reach | None:
        return self._backend.logged_reach(self._bounds, since)

    def restriction(self) -> Callable[[], None] | None:
        return self._backend.restriction(self._bounds)

    def is_stale(self) -> bool:
        """Whether a command has moved a denied file, or has emptied the temporary folder."""
        return not all(map(os.path.exists, (*self._policy.denied, self._temporary / ".gitconfig")))

    def refresh(self) -> None:
        self._temporary.mkdir(mode=0o700, exist_ok=True)
        self._policy.look_again()
        self._bounds = self._bounds_now()
        self.env = guarded_env(self._plain_env, self._policy, self._backend, self._temporary)

    def wrapper(self) -> list[str]:
        return self._backend.wrapper(self._bounds)

    def entry(self) -> list[str]:
        """The start of a command line that confines the rest, in a process that the guardian did not start."""
        removed = [word for name in self._plain_env.keys() - self.env.keys() for word in ("-u", name)]
        added = [f"{name}={value}" for name, value in self.env.items() if self._plain_env.get(name) != value]
        return ["/usr/bin/env", *removed, *added, *self._backend.entry(self._bounds)]

    def stops_in(self, output: str, *, command: str, folder: Path, failed: bool) -> tuple[Stop, ...]:
        return StopReader(self._policy, self._bounds, self._backend, command, folder).read(output, failed=failed)

    def _bounds_now(self) -> Bounds:
        bounds = self._policy.bounds(self._temporary)
        copy = self._policy.confinement.checked_copy
        return with_the_copy(bounds, copy, self._backend) if copy else bounds


def _left_in_sight(policy: GuardPolicy, backend: Backend) -> list[Path]:
    """The denied `.env` files that stay readable. Refuses if the back end cannot hide another file."""
    if backend.hides_in_project:
        return policy.tracked_env_files()
    inside = [path for path in (*policy.denied, *policy.hidden_logins) if is_inside(path, policy.project)]
    if others := [path for path in inside if not is_env_file(path)]:
        name = others[0].relative_to(policy.project)
        raise Refused(
            "no_sandbox",
            f"A child may not read {name}, and {backend.name} cannot hide a file inside the workspace from commands.",
            fix=f"{INSTALL}, or {TURN_OFF}.",
        )
    return inside
