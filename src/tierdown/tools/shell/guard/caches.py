"""The usual package caches, which ordinary work writes to."""

import functools
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tierdown.base.logins import text_of
from tierdown.tools.shell.guard.bounds import is_inside


class Cache(NamedTuple):
    program: str  # where this is installed, a missing cache is made, since a command could not make it
    folder: str  # from the home folder, or from a key of `_folders`
    variable: str = ""  # that names another folder for it


_CACHES = (
    Cache("uv", "{cache}/uv", "UV_CACHE_DIR"),
    Cache("pip", "{cache}/pip", "PIP_CACHE_DIR"),
    Cache("poetry", "{cache}/pypoetry", "POETRY_CACHE_DIR"),
    Cache("pdm", "{cache}/pdm", "PDM_CACHE_DIR"),
    Cache("pre-commit", "{cache}/pre-commit", "PRE_COMMIT_HOME"),
    Cache("npm", ".npm", "npm_config_cache"),
    Cache("pnpm", "{pnpm}/store"),
    Cache("pnpm", "{cache}/pnpm"),
    Cache("yarn", "{cache}/yarn", "YARN_CACHE_FOLDER"),
    Cache("yarn", ".yarn/berry", "YARN_GLOBAL_FOLDER"),
    Cache("corepack", "{cache}/node", "COREPACK_HOME"),
    Cache("bun", ".bun/install/cache", "BUN_INSTALL_CACHE_DIR"),
    Cache("deno", "{cache}/deno", "DENO_DIR"),
    Cache("cargo", "{cargo}/registry"),
    Cache("cargo", "{cargo}/git"),
    Cache("go", "{cache}/go-build", "GOCACHE"),
    Cache("go", "{go}/pkg/mod", "GOMODCACHE"),
    Cache("go", "{go}/pkg/sumdb"),
    Cache("mvn", ".m2/repository"),
    Cache("mvn", ".m2/wrapper"),
    Cache("gradle", ".gradle", "GRADLE_USER_HOME"),
    Cache("sbt", ".ivy2"),
    Cache("sbt", ".sbt"),
    Cache("dotnet", ".nuget/packages", "NUGET_PACKAGES"),
    Cache("composer", "{cache}/composer", "COMPOSER_CACHE_DIR"),
    Cache("bundle", ".bundle/cache"),
    Cache("dart", ".pub-cache/hosted"),
    Cache("mix", ".hex/packages"),
    Cache("ccache", "{cache}/ccache", "CCACHE_DIR"),
)
# Cargo's locks. Without them it would share its registry with the user's own cargo, unlocked.
_CARGO_LOCKS = (".package-cache", ".package-cache-mutate")
_PNPM_STORE_SETTING = re.compile(r"store[-_]?dir", re.IGNORECASE)
_BUILD_VARIABLES = ("CARGO_TARGET_DIR", "PYTHONPYCACHEPREFIX")


def general_caches(home: Path, env: Mapping[str, str]) -> list[Path]:
    """The folders in which any program keeps its cache."""
    folders = [Path(_folders(home, env)["cache"])]
    if sys.platform == "darwin":
        folders.append(home / "Library/Caches")
    return folders


def package_caches(home: Path, env: Mapping[str, str], project: Path) -> Iterator[Path]:
    """Those that exist. Any that an installed program would make on its first use is made now."""
    folders = _folders(home, env)
    for cache in _CACHES:
        path = home / (_absolute(env, cache.variable) or cache.folder.format_map(folders))
        if is_inside(path, project):  # where a command can make it, and an empty one would count as the child's work
            continue
        if not os.path.exists(path) and _is_installed(cache.program, env.get("PATH", "")):
            with suppress(OSError):
                path.mkdir(parents=True)
        if os.path.isdir(path):
            yield path
    yield from filter(os.path.isfile, (Path(folders["cargo"], name) for name in _CARGO_LOCKS))


def build_folders(env: Mapping[str, str]) -> Iterator[Path]:
    """The folders outside the project that the user has builds write to."""
    for variable in _BUILD_VARIABLES:
        if folder := _absolute(env, variable):
            with suppress(OSError):
                os.makedirs(folder, exist_ok=True)
            yield Path(folder)


def pnpm_variables(top: Path, home: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Keeps pnpm to its usual store. Where it cannot make a trial link, it would start another inside the project."""
    settings = (home / ".npmrc", *home.glob(".config/pnpm/*"), top / ".npmrc", top / "pnpm-workspace.yaml")
    if any(_PNPM_STORE_SETTING.search(text) for text in (*env, *map(text_of, settings))):
        return {}
    store = f"{_folders(home, env)['pnpm']}/store"
    if in_use := re.search(r'storeDir"?: "?(/.*)/v\d+', text_of(top / "node_modules/.modules.yaml")):
        store = in_use[1]
    variables = {"pnpm_config_store_dir": store}
    if any((top / name).exists() for name in ("pnpm-lock.yaml", "pnpm-workspace.yaml")):
        variables["npm_config_store_dir"] = store  # its name before pnpm 11, of which npm warns
    return variables


@functools.cache
def _is_installed(program: str, path: str) -> bool:
    # WSL has dozens of Windows folders on the PATH, and each look into one takes a millisecond.
    folders = (folder for folder in path.split(os.pathsep) if not re.match("/mnt/[a-z]/", folder))
    return shutil.which(program, path=os.pathsep.join(folders)) is not None


def _folders(home: Path, env: Mapping[str, str]) -> dict[str, str]:
    data = _absolute(env, "XDG_DATA_HOME") or home / ("Library" if sys.platform == "darwin" else ".local/share")
    return {
        "cache": _absolute(env, "XDG_CACHE_HOME") or str(home / ".cache"),
        "cargo": _absolute(env, "CARGO_HOME") or str(home / ".cargo"),
        "go": _absolute(env, "GOPATH").partition(os.pathsep)[0] or str(home / "go"),
        "pnpm": _absolute(env, "PNPM_HOME") or f"{data}/pnpm",
    }


def _absolute(env: Mapping[str, str], variable: str) -> str:
    """The variable's value, in either letter case, if that is an absolute path."""
    value = env.get(variable) or env.get(variable.upper()) or ""
    return value if os.path.isabs(value) else ""
