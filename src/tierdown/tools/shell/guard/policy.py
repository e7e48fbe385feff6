"""Works out the bounds of one shell: what it may write, what stays read-only in there, and what it cannot read."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tierdown.base.confinement import Confinement
from tierdown.base.git import repository_top
from tierdown.base.logins import Login, is_present, login_paths
from tierdown.tools.copy import Copy
from tierdown.tools.secret_files import is_env_file, untracked
from tierdown.tools.shell.guard import caches
from tierdown.tools.shell.guard.bounds import Access, Bounds, access_under, is_inside
from tierdown.tools.shell.guard.denied import denied_paths
from tierdown.tools.shell.guard.repository import Repository, repository_of

# What a host runs, unconfined, the next time that the user opens it in the project.
HOSTS_PROGRAMS = (
    *(".mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".codex"),
    *(".pi/settings.json", ".pi/extensions", ".opencode", "opencode.json", "opencode.jsonc", ".tierdown"),
    *(".vscode/tasks.json", ".vscode/mcp.json", ".cursor/mcp.json", ".husky"),
)
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_MOST_NEIGHBOURS = 64  # each costs every command a mount


class GuardPolicy:
    """The bounds for commands that work in the workspace, or in a `copy` of its repository."""

    def __init__(self, confinement: Confinement, env: Mapping[str, str], copy: Copy | None) -> None:
        """Nothing is looked up before it is asked for, since many children run no command."""
        self.confinement = confinement
        self._env = env
        self._copy = copy
        self._home = confinement.home
        self._is_strict = confinement.strength == "strict"

    @cached_property
    def project(self) -> Path:
        return _real(self._copy.folder if self._copy else self.confinement.workspace)

    @cached_property
    def repository(self) -> Repository | None:
        return repository_of(self.project, self._env)

    @cached_property
    def denied(self) -> list[Path]:
        """What the rules against reading cover."""
        return denied_paths(self.confinement, self._copy)

    def look_again(self) -> None:
        self.denied = denied_paths(self.confinement, self._copy)

    def tracked_env_files(self) -> list[Path]:
        """The denied `.env` files that git tracks, such as `.env.example`. With one hidden, `git add -A` would fail."""
        if self._is_strict or not self.repository:
            return []
        top = self.repository.top
        inside = [str(path) for path in self.denied if is_inside(path, top) and is_env_file(path)]
        private = untracked(inside, str(top))
        return [Path(path) for path in inside if path not in private]

    @cached_property
    def programs(self) -> list[Path]:
        """What says which programs run later. It stays as it is, even inside a folder that can be written."""
        paths = dict.fromkeys(map(_real, self._programs()))
        return [path for path in paths if path not in self._allowed and path != self.project]

    def programs_around(self, path: Path) -> Path | None:
        """That one of `programs` which is `path` or holds it, within the project if `path` is."""
        for place in (path, *path.parents):
            if place == self.project or place in self._allowed:
                return None
            if place in self.programs:
                return place
        return None

    @cached_property
    def hidden_logins(self) -> dict[Path, Login]:
        return {path: login for path, login in self._logins.items() if not self._is_allowed_login(path)}

    def private_inside(self, folder: Path) -> list[Path]:
        """The credential files under `folder`, for the file tools. Most workspaces have none, and cost no look."""
        logins = (path for path, _ in login_paths(self._home, self._env))
        if not any(is_inside(path, folder) for path in (*logins, *self.confinement.key_files)):
            return []
        return [path for path in (*self.hidden_logins, *self.confinement.key_files) if is_inside(path, folder)]

    def _is_allowed_login(self, path: Path) -> bool:
        """Whether the user has named it, or a login that holds it. To allow the home folder is to allow no login."""
        return any(path.is_relative_to(allowed) for allowed in self._allowed if allowed in self._logins)

    @cached_property
    def _allowed(self) -> list[Path]:
        return [_real(os.path.expanduser(path)) for path in self.confinement.allow]

    @cached_property
    def _logins(self) -> dict[Path, Login]:
        return {_real(path): login for path, login in login_paths(self._home, self._env) if is_present(path, login)}

    @property
    def has_ssh(self) -> bool:
        """Whether the user has allowed ssh, by its folder or by its agent's socket."""
        agent = self._env.get("SSH_AUTH_SOCK")
        return _real(self._home / ".ssh") in self._allowed or bool(agent and _real(agent) in self._allowed)

    def bounds(self, temporary: Path) -> Bounds:
        rules: dict[Path, Access] = {}
        shared = self._add_shared(rules)
        if self._is_strict:
            rules |= dict.fromkeys(_existing(caches.package_caches(self._home, self._env, self._users_top)), "scratch")
        own = [self.project, *_existing(self._projects_folders()), _real(temporary)]
        for path in _existing(self._allowed):
            is_login = any(path.is_relative_to(login) for login in self._logins)
            rules[path] = "read" if is_login else "write"
        rules |= dict.fromkeys(own, "write")
        for path in _existing([*self._own_folders, *self.programs]):
            if access_under(rules, path) == "write" and path not in own and path not in self._allowed:
                rules[path] = "read"
        for path in _existing(self._private()):
            if path not in own and path not in self._allowed:
                rules[path] = "none"
        denied = set(self.denied).difference(own, self.tracked_env_files())
        rules = {path: access for path, access in rules.items() if path in own or denied.isdisjoint(path.parents)}
        rules |= dict.fromkeys(denied, "none")
        return Bounds(
            rules,
            project=self.project,
            temporary=_real(temporary),
            shared=shared.difference(self._allowed),
            expendable=self._expendable(),
            sockets=self._agents(),
            needed=(self._home, self._users_top, *self._on_path, *map(_real, self.confinement.also_read)),
            network=self.confinement.network,
            is_strict=self._is_strict,
            watch=self.confinement.watch,
        )

    def _add_shared(self, rules: dict[Path, Access]) -> frozenset[Path]:
        """Makes the temporary folders and caches writable, but for what the user or tierdown keeps in them."""
        if self._is_strict:
            return frozenset()
        top = self._users_top
        kept = [top, self._home, *self._own_folders]
        folders = [
            *self._temporary_folders(),
            *caches.package_caches(self._home, self._env, self._users_top),
            *caches.general_caches(self._home, self._env),
        ]
        shared: set[Path] = set()
        for folder in _existing(folders):
            held = {folder / path.relative_to(folder).parts[0] for path in kept if is_inside(path, folder)}
            if top.parent == folder:  # then the folders beside the project are its neighbours
                held.update(_folders_in(folder))
            if folder not in kept and len(held) <= _MOST_NEIGHBOURS:
                rules |= dict.fromkeys(held - shared, "read")
                rules[folder] = "write"
                shared.add(folder)
        return frozenset(shared)

    def _temporary_folders(self) -> Iterator[Path]:
        yield from map(Path, _TEMPORARY)
        if os.path.isabs(named := self._env.get("TMPDIR", "")):
            yield Path(named)
            if sys.platform == "darwin" and Path(named).name == "T":  # compilers keep their caches beside it
                yield Path(named).with_name("C")

    def _projects_folders(self) -> Iterator[Path]:
        yield from self.confinement.also_write
        if self.repository:
            yield from (self.repository.git_folder, self.repository.common_folder)
        if self._is_strict:
            return
        yield from (folder for folder in caches.build_folders(self._env) if not self._home.is_relative_to(folder))
        if self.repository:
            yield from self.repository.shared_above(self.project)

    def _programs(self) -> Iterator[Path]:
        # A project's own programs, such as those of its virtual environment, are the child's to change.
        top = self.repository.top if self.repository else self.project
        is_project = not self._home.is_relative_to(top)
        yield from (folder for folder in self._on_path if not (is_project and folder.is_relative_to(top)))
        if self.repository:
            yield from self.repository.programs()
        if self._is_strict:
            yield from (self.project / name for name in HOSTS_PROGRAMS)
        if self._is_strict and self.repository:
            yield from (self.repository.common_folder / name for name in ("info", "modules", "worktrees"))

    def _private(self) -> Iterator[Path]:
        yield from self.confinement.key_files
        yield from self.hidden_logins
        # A key may be a link into a folder of dotfiles, which is no secret from a child that works in it.
        for login in filter(os.path.isdir, self.hidden_logins):
            with suppress(OSError), os.scandir(login) as entries:
                targets = [_real(entry.path) for entry in entries if entry.is_symlink() and entry.is_file()]
                yield from (target for target in targets if not target.is_relative_to(self.project))
        if self._is_strict:
            yield from self._own_folders

    @cached_property
    def _own_folders(self) -> list[Path]:
        return _existing([*self.confinement.own_folders, *self.confinement.own_caches])

    def _expendable(self) -> frozenset[Path]:
        """tierdown's caches, where they hold nothing else of its own."""
        lasting = _existing(self.confinement.own_folders)
        own_caches = _existing(self.confinement.own_caches)
        return frozenset(cache for cache in own_caches if not any(path.is_relative_to(cache) for path in lasting))

    def _agents(self) -> tuple[Path, ...]:
        agent = self._env.get("SSH_AUTH_SOCK")
        return tuple(_existing([agent])) if agent and not self.has_ssh else ()

    @cached_property
    def _users_top(self) -> Path:
        workspace = _real(self.confinement.workspace)
        return Path(repository_top(str(workspace)) or workspace)

    @cached_property
    def _on_path(self) -> list[Path]:
        return _existing(filter(os.path.isabs, self._env.get("PATH", "").split(os.pathsep)))


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _existing(paths: Iterable[str | Path]) -> list[Path]:
    return list(dict.fromkeys(_real(path) for path in paths if os.path.exists(path)))


def _folders_in(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(entry.path) for entry in entries if entry.is_dir(follow_symlinks=False)]
    return []
