"""Where files are: the user's, the project's and tierdown's own state."""

import os
from pathlib import Path
from typing import NamedTuple

_PROJECT_FOLDERS = (".tierdown", ".pi", ".claude", ".codex", ".opencode")


class Places(NamedTuple):
    workspace: Path
    config: Path  # config.toml, models.json, agents/
    state: Path  # the ledger, results, logs
    cache: Path  # safe to delete
    user: Path  # the user's home folder, under which hosts keep their files
    pi: Path  # Pi's agent folder
    projects: tuple[Path, ...]  # folders whose project files apply, nearest first

    @property
    def private(self) -> tuple[Path, ...]:
        """tierdown's own folders and the usual key files, which no snapshot holds."""
        from tierdown.base.logins import login_paths  # here, since the launch hook takes no snapshot

        logins = (path for path, _ in login_paths(self.user, os.environ))
        return (self.config, self.state, self.cache, self.pi / "auth.json", self.pi / "models.json", *logins)

    @property
    def models_json(self) -> Path | None:
        """The user's models.json: the one in tierdown's home, else Pi's."""
        return next(
            (path for path in (self.config / "models.json", self.pi / "models.json") if os.path.lexists(path)), None
        )

    def worktrees(self, root: Path | None = None) -> Path:
        """The folder for copies of `root`. It is outside of it, or tools would find the project's files above."""
        if root and self.cache.is_relative_to(root):
            import platformdirs

            return platformdirs.user_cache_path("tierdown").resolve() / "worktrees"
        return self.cache.resolve() / "worktrees"


def locate(workspace: str | os.PathLike[str] = ".", home: str | os.PathLike[str] | None = None) -> Places:
    """Where files are. tierdown's own are in `home`, else `TIERDOWN_HOME`, else the platform's usual folders."""
    folder = Path(workspace).resolve()
    user = Path.home().resolve()
    if chosen := home or os.environ.get("TIERDOWN_HOME"):
        config = Path(os.path.expanduser(chosen)).resolve()
        state = config
        cache = config / "cache"
    else:
        import platformdirs

        platform = platformdirs.PlatformDirs("tierdown")
        config = platform.user_config_path
        state = platform.user_state_path
        cache = platform.user_cache_path
    pi = Path(os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or user / ".pi" / "agent"))
    projects = _projects(folder, user)
    return Places(workspace=folder, config=config, state=state, cache=cache, user=user, pi=pi, projects=projects)


def _projects(workspace: Path, user: Path) -> tuple[Path, ...]:
    """Every folder up to the git top level; outside git, up to the nearest one that holds project files."""
    chain: list[Path] = []
    for folder in (workspace, *workspace.parents):
        if folder == user:  # its dot folders are the user's layer, not a project's
            break
        chain.append(folder)
        if (folder / ".git").exists():
            return tuple(chain)
    for depth, folder in enumerate(chain, 1):
        if any((folder / name).is_dir() for name in _PROJECT_FOLDERS):
            return tuple(chain[:depth])
    return tuple(chain[:1])
