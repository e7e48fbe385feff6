"""The one table of what tools make again: folders that no snapshot holds, and files whose clash is no conflict."""

import os
import re
from collections.abc import Collection
from typing import Literal, NamedTuple

# A cache only saves time. Checks need what is installed, so a worktree gets it. Output is built from the source.
Kind = Literal["cache", "installed", "output"]

_PACKAGES = (
    *("package.json", "pyproject.toml", "setup.py", "setup.cfg", "Cargo.toml", "go.mod", "composer.json", "Gemfile"),
    *("pom.xml", "build.gradle", "build.gradle.kts", "build.sbt", "CMakeLists.txt", "meson.build", "pubspec.yaml"),
)
_IN_AN_ENVIRONMENT = frozenset(
    ("bin", "etc", "include", "lib", "lib64", "man", "share", "pyvenv.cfg", "CACHEDIR.TAG", ".gitignore", ".lock")
)


class Remade(NamedTuple):
    kind: Kind
    names: tuple[str, ...] = ()  # the folder has one of these names
    beside: tuple[str, ...] = ()  # and one of these files is next to it. Such a name is common, so it must be ignored
    holding: str | None = None  # or the tool marks the folder with this file

    def is_certain(self, name: str, names_in_it: Collection[str]) -> bool:
        """Whether a folder that matches is the tool's alone even if git does not ignore it.

        `python -m venv app` marks a folder in which people also keep their source.
        """
        if self.holding:
            return name in NAMES or _IN_AN_ENVIRONMENT.issuperset(names_in_it)
        return not self.beside


_CACHE_NAMES = (
    *("__pycache__", ".cache", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"),
    *(".gradle", ".parcel-cache", ".turbo", ".vite", ".nyc_output", ".sass-cache", ".zig-cache", ".stack-work"),
)
_TABLE = (
    Remade("installed", names=("node_modules", ".venv")),
    Remade("installed", holding="pyvenv.cfg"),
    Remade("installed", holding="conda-meta"),
    Remade("installed", names=("vendor",), beside=("go.mod", "composer.json", "Gemfile", "Cargo.toml")),
    Remade("installed", names=("deps",), beside=("mix.exs",)),
    Remade("installed", names=("Pods",), beside=("Podfile",)),
    Remade("cache", names=_CACHE_NAMES),
    Remade("cache", holding="CACHEDIR.TAG"),
    Remade("cache", names=("target",), beside=("Cargo.toml",)),
    Remade("cache", names=("coverage", "htmlcov"), beside=_PACKAGES),
    Remade("output", names=("target",), beside=("pom.xml", "build.sbt")),
    Remade("output", names=("build", "dist"), beside=_PACKAGES),
    Remade("output", names=(".next", ".nuxt", ".svelte-kit", ".angular", ".output"), beside=("package.json",)),
    Remade("output", names=("_build",), beside=("mix.exs", "dune-project", "conf.py")),
    Remade("output", names=(".build",), beside=("Package.swift",)),
    Remade("output", names=(".dart_tool",), beside=("pubspec.yaml",)),
)
# The caches that any check writes inside an installed or built folder.
INNER_CACHES = frozenset({"__pycache__", ".cache", ".vite", ".vite-temp", ".tmp"})
NAMES = tuple(dict.fromkeys(name for row in _TABLE for name in row.names))
NAMES_OF_TOOLS = tuple(name for row in _TABLE if not row.beside for name in row.names)  # ignored or not

_LEFTOVER = re.compile(
    r"(^|/)(\.coverage(\.[^/]*)?|coverage\.(xml|json|out)|lcov\.info|junit\.xml|nohup\.out|\.(es|style)lintcache)$"
    r"|\.(log|pid|pyc|o|tsbuildinfo)$|\.egg-info/"
    r"|(^|/)(\.idea/|\.claude/settings\.local\.json$)|\.sw[op]$|~$"  # what an editor or a host writes at any moment
)
_PERSONAL = re.compile(r"(^|/)(\.DS_Store$|Thumbs\.db$|\.(vscode|zed|claude|codex|cursor|tierdown)/)|\.local\.md$")
_MANIFEST = re.compile(
    rf"(^|/)({'|'.join(map(re.escape, _PACKAGES))}|go\.(sum|work)|mix\.exs|pnpm-workspace\.yaml|tsconfig[^/]*\.json"
    r"|settings\.gradle(\.kts)?|requirements[^/]*\.txt|[^/]*[.-]lock(\.\w+)?)$"
)


def row_for(folder: str, names_in_it: Collection[str]) -> Remade | None:
    """The row that a folder matches. `folder` is absolute."""
    parent, name = os.path.split(folder)
    for row in _TABLE:
        if row.holding in names_in_it:
            return row
        if name in row.names and (not row.beside or any(os.path.exists(f"{parent}/{each}") for each in row.beside)):
            return row
    return None


def may_hold_work(cache: str) -> bool:
    """Whether a cache has a name that any program may use, so that a child may well put there what a check needs."""
    return os.path.basename(cache) == ".cache"


def is_leftover(path: str) -> bool:
    """Whether an ignored file of this name is something that running a program leaves behind."""
    return _LEFTOVER.search(path) is not None


def may_matter(path: str) -> bool:
    """Whether a check could rest on an ignored file of this name."""
    return not is_leftover(path) and _PERSONAL.search(path) is None


def is_manifest(path: str) -> bool:
    """Whether a file of this name says what a project depends on."""
    return _MANIFEST.search(path) is not None
