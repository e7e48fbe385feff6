"""`tierdown init`, `config set --project`, and `install` with no host."""

import json
import os
import pty
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.in_process import command, command_json
from tests.toolchains import write
from tierdown.config import trust
from tierdown.config.discovery import find_test_commands
from tierdown.config.places import locate
from tierdown.config.settings import load_settings

SCRIPT = '{"scripts": {"test": "jest"}}'
UNITTEST = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n    def test_b(self): assert {}"


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """A folder on PATH, which otherwise holds no host."""
    folders = [each for each in os.environ["PATH"].split(os.pathsep) if not _has_a_host(each)]
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), *folders]))
    for name in ("git", "bash", "sh"):
        (tmp_path / name).symlink_to(f"/usr/bin/{name}" if os.path.exists(f"/usr/bin/{name}") else f"/bin/{name}")
    return tmp_path


def _has_a_host(folder):
    return any(Path(folder, name).exists() for name in ("claude", "codex", "opencode", "pi"))


def add_host(programs, name):
    (programs / name).write_text("#!/bin/sh\n")
    (programs / name).chmod(0o755)


def setting(folder="."):
    return tomllib.loads(Path(folder, ".tierdown/config.toml").read_text())


def trusted_tests(folder="."):
    places = locate(folder)
    return trust.standing(places, load_settings(places)).verify


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": "[tool.pytest]", "tests/test_a.py": ""}, {".": "python3 -m pytest"}),
        ({"test_a.py": "def test_a(): pass", ".venv/bin/python": ""}, {".": ".venv/bin/python -m pytest"}),
        ({"tests/test_a.py": UNITTEST}, {".": "python3 -m unittest discover -s tests"}),
        ({"tests/test_a.py": UNITTEST, "tests/__init__.py": ""}, {".": "python3 -m unittest"}),
        ({"manage.py": "", "shop/tests.py": "", "poetry.lock": ""}, {".": "poetry run python manage.py test"}),
        ({"package.json": SCRIPT, "tools/test_a.py": "def test_a(): pass"}, {".": "npm test"}),
        ({"package.json": "\ufeff" + SCRIPT.replace(", ", ",\r\n"), "bun.lock": ""}, {".": "bun run test"}),
        ({"package.json": '{"scripts": {"test": "jest --watch", "test:ci": "jest"}}'}, {".": "npm run test:ci"}),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified && exit 1"}}'}, {}),
        ({"package.json": "[", "pyproject.toml": "", "go.mod": "", "Makefile": "test := 1\npretest:"}, {}),
        ({"go.mod": "", "a/a_test.go": "", "package.json": SCRIPT}, {".": "npm test && go test ./..."}),
        ({"Makefile": "all:\r\ncheck test: all\r\n", "Cargo.toml": ""}, {".": "make test"}),
        ({"Cargo.toml": "[workspace]", "crates/a/Cargo.toml": ""}, {".": "cargo test --workspace"}),
        (
            {
                "package.json": '{"packageManager": "pnpm@9"}',
                "web/package.json": SCRIPT,
                "web/test/fixtures/a/package.json": SCRIPT,
                "web/node_modules/b/package.json": SCRIPT,
                "uv.lock": "",
                "services/api/pyproject.toml": "pytest",
                "services/api/tests/test_a.py": "",
                "cli/Cargo.toml": "",
            },
            {"web": "pnpm test", "services/api": "uv run python -m pytest", "cli": "cargo test"},
        ),
    ],
)
@pytest.mark.parametrize("is_repository", [True, False])
def test_the_command_is_found_from_the_projects_own_files(workspace, files, expected, is_repository):
    write(files)
    if is_repository:
        subprocess.run(["git", "init", "-q"], check=True)
    found = find_test_commands(workspace, workspace)
    assert {str(each.folder.relative_to(workspace)): each.command for each in found} == expected


def test_each_package_is_run_set_and_trusted_also_when_its_suite_is_red(repo, home):
    write({"a/setup.py": "", "a/test_a.py": UNITTEST.format(1), "b/setup.py": "", "b/test_b.py": UNITTEST.format(0)})
    write({"b/.tierdown/config.toml": "# ours\nmax_turns = 5\n"})
    _, notes = command("init", "--yes")
    assert "2 passed, in " in notes
    assert "1 passed, 1 failed, in " in notes
    assert trusted_tests("a") == trusted_tests("b") == "python3 -m unittest"
    assert Path("b/.tierdown/config.toml").read_text().startswith("# ours\nmax_turns = 5\n")
    assert not Path(".tierdown").exists()
    assert not (home / "config.toml").exists()


def test_nothing_runs_before_a_yes(repo):
    write({"Makefile": "test:\n\ttouch ran\n"})
    assert "'make test'" in command("init", status=2)[1]
    assert in_a_terminal(["init"], "n\n") == 1
    assert not Path("ran").exists()
    assert not Path(".tierdown").exists()
    assert in_a_terminal(["init"], "y\n") == 0
    assert Path("ran").exists()
    assert trusted_tests() == "make test"


def in_a_terminal(arguments, typed):
    ours, theirs = pty.openpty()
    try:
        os.write(ours, typed.encode())
        return subprocess.run([sys.executable, "-m", "tierdown", *arguments], stdin=theirs, check=False).returncode
    finally:
        os.close(ours)
        os.close(theirs)


def test_a_command_that_runs_no_test_is_not_set(repo):
    write({"test_a.py": f"import not_installed\n{UNITTEST.format(1)}"})
    [done] = command_json("init", "--yes", status=1)
    assert [(each["outcome"], each["is_set"]) for each in done["tests"]] == [("failed", False)]
    assert "not found" in command("init", "--yes", "--verify", "no-such-runner", status=1)[1]
    assert not Path(".tierdown").exists()


def test_a_red_suite_is_set_also_where_its_runner_names_no_tests(repo):
    write({"Makefile": "test:\n\t@echo 4 passing; echo 1 failing; false\n"})
    command("init", "--yes")
    assert trusted_tests() == "make test"


def test_an_environment_stands_in_for_a_manager_that_is_not_installed(workspace, tmp_path, monkeypatch):
    write({"pyproject.toml": "pytest", "test_a.py": "", "uv.lock": "", ".venv/bin/python": ""})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_test_commands(workspace, workspace)[0].command == ".venv/bin/python -m pytest"
    (tmp_path / "uv").touch(0o755)
    assert find_test_commands(workspace, workspace)[0].command == "uv run python -m pytest"


def test_a_setting_that_is_there_stands_and_other_trust_is_kept(repo):
    write({"Makefile": "test:\n\tfalse\n"})
    command("config", "set", "--project", "setup", "true")
    command("trust", "--yes")
    command("config", "set", "--project", "verify", "echo ours")
    assert trusted_tests() is None
    command("init", "--yes")
    assert setting() == {"setup": "true", "verify": "echo ours"}
    assert trusted_tests() == "echo ours"
    assert trust.is_trusted(locate(), trust.FileCommand("setup", "true", ""))


def test_a_child_cannot_run_init(repo, monkeypatch):
    from tierdown.workspace.lock import INSIDE_VARIABLE

    monkeypatch.setenv(INSIDE_VARIABLE, "1")
    command("init", "--yes", "--verify", "true", status=2)
    assert not Path(".tierdown").exists()


def test_a_projects_setting_goes_to_the_nearest_project(repo, home, monkeypatch):
    write({"docs/a.md": "", "web/package.json": "{}", "web/src/a.js": ""})
    monkeypatch.chdir("docs")
    command("config", "set", "--project", "verify", "false")
    monkeypatch.chdir("../web/src")
    command("config", "unset", "--project", "max_turns")
    assert not (repo / "web/.tierdown").exists()
    command("config", "set", "max_turns", "7", "--project")
    assert "may not set parent" in command("config", "set", "--project", "parent", "a/b", status=2)[1]
    assert (setting(repo), setting(repo / "web")) == ({"verify": False}, {"max_turns": 7})
    assert not (home / "config.toml").exists()


def test_install_with_no_host_offers_each_that_it_finds(programs):
    assert "No host was found" in command("install", status=2)[1]
    add_host(programs, "claude")
    add_host(programs, "codex")
    claude, codex = Path.home() / ".claude", Path.home() / ".codex"
    command("install", status=2)
    assert [each["host"] for each in command_json("install", "--dry-run")] == ["claude", "codex"]
    assert in_a_terminal(["install"], "n\ny\n") == 0
    assert (claude.exists(), codex.exists()) == (False, True)
    [done] = command_json("init", "--yes")
    assert [(each["host"], bool(each["changes"])) for each in done["hosts"]] == [("claude", True), ("codex", False)]


def test_a_host_that_refuses_does_not_stop_the_others(programs):
    add_host(programs, "claude")
    add_host(programs, "codex")
    write({Path.home() / ".claude/settings.json": "{broken"})
    refused, installed = command_json("install", "--yes", status=1)
    assert "settings.json" in refused["error"]["message"]
    assert json.loads((Path.home() / ".codex/hooks.json").read_text())
    assert installed["host"] == "codex"
