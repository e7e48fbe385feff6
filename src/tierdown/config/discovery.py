"""Finds the command that runs a project's tests, from the project's own files. It runs nothing of the project's."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tierdown.base.git import Git, GitFailed, nul_split
from tierdown.config.files import read_json_object, read_text
from tierdown.config.places import Places
from tierdown.config.settings import PROJECT_FILE
from tierdown.errors import ConfigError

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "package.json", "go.mod", "Cargo.toml")
# Folders whose manifests belong to someone else, or to a test.
_NOT_PACKAGES = re.compile(
    r"\..*|node_modules|vendor|third[_-]party|venv|site-packages|target|dist|build|testdata|_*(?:tests?|fixtures?)_*"
    r"|examples?|templates?"
)
_PYTHON_TEST = re.compile(r"(?:^|/)(?:test[^/]*|[^/]*_test)\.py$")
_PYTEST_MENTIONS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements*.txt", "Pipfile")
_PYTHON_LAUNCHERS = {
    "uv.lock": "uv run python",
    "poetry.lock": "poetry run python",
    "pdm.lock": "pdm run python",
    "Pipfile.lock": "pipenv run python",
}
_NODE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_MOST_FILES = 200_000


class FoundTests(NamedTuple):
    folder: Path
    command: str
    source: str  # the files that it was worked out from


class _Package(NamedTuple):
    folder: Path
    files: list[str]  # from `folder`, without those of the packages inside it
    above: list[Path]  # `folder`, and each one up to the top of the repository


def nearest_project(places: Places) -> Path:
    """The nearest folder with settings or a manifest, and failing that the top of the repository."""
    for folder in places.projects:
        if any(os.path.lexists(folder / name) for name in (PROJECT_FILE, *_MANIFESTS)):
            return folder
    return places.projects[-1] if places.projects else places.workspace


def find_test_commands(project: Path, top: Path) -> list[FoundTests]:
    """The command for `project` and for each package under it. `top` is the top of its repository."""
    found = []
    for package in _packages(project, top):
        if by_make := _make(package):
            found.append(by_make)
            continue
        parts = [part for find in (_python, _javascript, _go, _rust) if (part := find(package))]
        if parts:
            command = " && ".join(part.command for part in parts)
            found.append(FoundTests(package.folder, command, ", ".join(part.source for part in parts)))
    return found


def _packages(project: Path, top: Path) -> Iterator[_Package]:
    names = _file_names(project)
    files: dict[str, list[str]] = {"": []}  # by a package's folder, which ends with a slash
    for name in names:
        *folders, last = name.split("/")
        if last in _MANIFESTS and not any(_NOT_PACKAGES.fullmatch(folder) for folder in folders):
            files[name.removesuffix(last)] = []
    for name in names:
        owner = name[: name.rfind("/") + 1]
        while owner not in files:
            owner = owner[: owner.rfind("/", 0, -1) + 1]
        files[owner].append(name.removeprefix(owner))
    for owner in sorted(files):
        folder = project / owner
        above = [each for each in (folder, *folder.parents) if each.is_relative_to(top)]
        yield _Package(folder, files[owner], above)


def _file_names(project: Path) -> list[str]:
    with suppress(GitFailed):  # it is no repository
        git = Git(str(project), os.environ, reads_files=False)
        listed = git.output("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return nul_split(listed)
    names: list[str] = []
    for folder, folders, files in os.walk(project):
        folders[:] = [name for name in folders if name in ("test", "tests") or not _NOT_PACKAGES.fullmatch(name)]
        names.extend(os.path.relpath(os.path.join(folder, name), project) for name in files)
        if len(names) > _MOST_FILES:
            break
    return names


def _text(file: Path) -> str:
    try:
        return read_text(file)
    except ConfigError:  # missing or unreadable, so it says nothing
        return ""


def _make(package: _Package) -> FoundTests | None:
    """A `test` target is the project's own word on how to test it, so it comes before any language's habit."""
    for name in ("GNUmakefile", "makefile", "Makefile"):
        if name in package.files and re.search(
            r"(?m)^(?:[\w.-]+ +)*test(?: +[\w.-]+)* *::?(?!=)", _text(package.folder / name)
        ):
            return FoundTests(package.folder, "make test", name)
    return None


def _python(package: _Package) -> FoundTests | None:
    tests = [name for name in package.files if _PYTHON_TEST.search(name)]
    has_manifest = any(name in package.files for name in ("pyproject.toml", "setup.py", "setup.cfg", "manage.py"))
    if not has_manifest:  # then only tests in the usual places count, and not a tool's deep in another language's tree
        tests = [name for name in tests if re.fullmatch(r"(?:tests?/.*)?[^/]*", name)]
    if not tests:
        return None
    python = _interpreter(package)
    if sign := _sign_of_pytest(package):
        return FoundTests(package.folder, f"{python} -m pytest", sign)
    if "manage.py" in package.files:
        return FoundTests(package.folder, f"{python} manage.py test", "manage.py")
    sample = [_text(package.folder / name) for name in tests[:50]]
    if any(re.search(r"(?m)^(?:(?:async )?def test|import pytest|from pytest)", text) for text in sample):
        return FoundTests(package.folder, f"{python} -m pytest", tests[0])
    if not any("TestCase" in text for text in sample):
        return None
    folder = tests[0].rpartition("/")[0]
    if folder and f"{folder}/__init__.py" not in package.files:  # discovery enters packages only
        return FoundTests(package.folder, f"{python} -m unittest discover -s {shlex.quote(folder)}", tests[0])
    return FoundTests(package.folder, f"{python} -m unittest", tests[0])


def _interpreter(package: _Package) -> str:
    """A lock file's manager, unless that is not installed and the project has an environment without it."""
    for folder in package.above:
        launchers = [launcher for lock, launcher in _PYTHON_LAUNCHERS.items() if (folder / lock).is_file()]
        installed = [launcher for launcher in launchers if shutil.which(launcher.split()[0])]
        pythons = [folder / name / "bin/python" for name in (".venv", "venv")]
        environments = [os.path.relpath(python, package.folder) for python in pythons if python.exists()]
        if choices := [*installed, *environments, *launchers]:
            return choices[0]
    return "python3"


def _sign_of_pytest(package: _Package) -> str | None:
    for name in ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py"):
        if name in package.files:
            return name
    for pattern in _PYTEST_MENTIONS:
        for file in sorted(package.folder.glob(pattern)):
            if "pytest" in _text(file):
                return file.name
    return None


def _javascript(package: _Package) -> FoundTests | None:
    scripts = read_json_object(package.folder / "package.json").get("scripts")
    if not isinstance(scripts, dict):
        return None
    manager = _node_manager(package)
    for name in ("test", "test:ci", "test:run", "test:unit"):
        script = scripts.get(name)
        if not isinstance(script, str) or re.search(r"no test specified|--watch(?:All)?(?![=\w])|^\s*$", script):
            continue
        command = f"{manager} run {name}"
        if name == "test" and manager != "bun":  # `bun test` is a runner of its own
            command = f"{manager} test"
        if "react-scripts" in script:  # which otherwise watches
            command = f"CI=true {command}"
        return FoundTests(package.folder, command, "package.json")
    return None


def _node_manager(package: _Package) -> str:
    for folder in package.above:
        named = str(read_json_object(folder / "package.json").get("packageManager")).partition("@")[0]
        if named in ("npm", *_NODE_MANAGERS.values()):
            return named
        for lock, manager in _NODE_MANAGERS.items():
            if (folder / lock).is_file():
                return manager
    return "npm"


def _go(package: _Package) -> FoundTests | None:
    if "go.mod" in package.files and any(name.endswith("_test.go") for name in package.files):
        return FoundTests(package.folder, "go test ./...", "go.mod")
    return None


def _rust(package: _Package) -> FoundTests | None:
    """A Cargo workspace is tested as one, since a change to one of its crates can break those that use it."""
    if "Cargo.toml" not in package.files:
        return None
    workspaces = [each for each in package.above if re.search(r"(?m)^\[workspace[.\]]", _text(each / "Cargo.toml"))]
    if package.folder in workspaces:
        return FoundTests(package.folder, "cargo test --workspace", "Cargo.toml")
    if workspaces:
        return None
    return FoundTests(package.folder, "cargo test", "Cargo.toml")
