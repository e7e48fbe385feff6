"""What the guard needs to know of the git repository that commands work in."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tierdown.base.git import Git, GitFailed, common_folder_of, git_folder_of, repository_top
from tierdown.base.logins import text_of
from tierdown.base.pushes import ADDRESS_SETTINGS, parse_settings

_CONFIGURATION = ("hooks", "config", "config.worktree", "commondir")
# What tools write further up a repository when they are run in one of its packages.
_SHARED_BY_PACKAGES = (
    *("target", "node_modules", ".venv", ".pytest_cache", ".ruff_cache", ".mypy_cache"),
    *("Cargo.lock", "uv.lock", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "go.work.sum"),
)
# A command could not make these folders there: the file, and the text in it, that show that it will want to.
_MADE_ON_FIRST_USE = {
    "target": ("Cargo.toml", "[workspace"),
    ".pytest_cache": ("pyproject.toml", "[tool.pytest"),
    ".ruff_cache": ("pyproject.toml", "[tool.ruff"),
}


class Repository(NamedTuple):
    top: Path
    git_folder: Path
    common_folder: Path  # differs from `git_folder` in a linked worktree
    settings: list[tuple[str, str]]  # its remotes' addresses, and `core.hookspath`

    def programs(self) -> Iterator[Path]:
        """Its hooks and configuration: what git runs, unconfined, the next time that the user calls it."""
        with suppress(OSError):
            (self.common_folder / "hooks").mkdir(exist_ok=True)  # only what exists can be kept from change
        modules = self.common_folder / "modules"
        submodules = [head.parent for depth in ("*", "*/*", "*/*/*") for head in modules.glob(f"{depth}/objects")]
        for folder in (self.git_folder, self.common_folder, *submodules):
            yield from (folder / name for name in _CONFIGURATION)
        if (self.top / ".git").is_file():
            yield self.top / ".git"
        if hooks := self.hooks_path:
            yield hooks

    @property
    def hooks_path(self) -> Path | None:
        """The folder that `core.hooksPath` names, unless that is the whole project."""
        named = dict(self.settings).get("core.hookspath", "")
        folder = Path(os.path.realpath(self.top / os.path.expanduser(named)))
        return None if self.top.is_relative_to(folder) else folder

    def shared_above(self, workspace: Path) -> Iterator[Path]:
        """The build folders and lock files that a package in the subfolder `workspace` shares with the others."""
        for folder in (each for each in workspace.parents if each.is_relative_to(self.top)):
            for name, (file, text) in _MADE_ON_FIRST_USE.items():
                with suppress(OSError):
                    if text in text_of(folder / file):
                        (folder / name).mkdir()
                        (folder / name / ".gitignore").write_text("*\n")
            # Through a link, a project could have any folder made writable.
            yield from (folder / name for name in _SHARED_BY_PACKAGES if not (folder / name).is_symlink())


def repository_of(folder: Path, env: Mapping[str, str]) -> Repository | None:
    if not (top := repository_top(str(folder))) or not (git_folder := git_folder_of(Path(top, ".git"))):
        return None
    wanted = rf"{ADDRESS_SETTINGS}|^core\.hookspath$"
    try:
        listing = Git(top, env, reads_files=False).output("config", "-z", "--get-regexp", wanted, ok=(0, 1))
    except GitFailed:  # then it cannot push or run a hook either
        listing = b""
    settings = [setting for setting in parse_settings(listing) if setting != ("core.hookspath", os.devnull)]
    return Repository(Path(top), git_folder, common_folder_of(git_folder), settings)
