"""A check in a host's worktree may reach the main checkout, which does not have the child's work."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.hosts.hooks.children import Child, settings, told, worktree
from tests.hosts.rig import write
from tests.in_process import command, command_json
from tests.serving import serving, worked_out

pytestmark = pytest.mark.usefixtures("no_fault")


@pytest.fixture(params=["borrowed dependencies", "own dependencies", "own dependencies, outside"])
def enter(request, monkeypatch, tmp_path):
    """Commits the files, and goes to a new worktree."""
    write(".gitignore", "node_modules\n")
    write("node_modules/old", "")
    write("a", "a\n")

    def enter():
        monkeypatch.chdir(worktree(tmp_path / "other") if "outside" in request.param else worktree())
        if "own" in request.param:
            write("node_modules/new", "")

    return enter


def is_verified(step, name="a"):
    child = Child(name).run(step)
    while child.stop():
        pass
    return command_json("ls")[0]["verified"]


def test_a_server_there_verifies_nothing(enter, backend):
    with serving("a") as ask:
        settings(f"{ask} | grep -v bad")
        enter()
        assert is_verified("echo bad > a") is None
    assert "asks a server at port" in told()


def test_nor_does_one_that_works_elsewhere(enter, backend, ask_unnoticed):
    settings(f"{ask_unnoticed} | grep -v bad")
    enter()
    assert is_verified("echo bad > a") is None
    assert "asks a server at port" in told()


def test_nor_does_one_in_another_worktree(backend, monkeypatch, tmp_path):
    write("a", "a\n")
    with serving("a", worktree(tmp_path / "other")) as ask:
        settings(f"{ask} | grep -v bad")
        monkeypatch.chdir(worktree())
        assert is_verified("echo bad > a") is None


def test_nor_does_one_in_the_worktree_that_was_given_the_main_checkout(enter, workspace):
    enter()
    with serving(workspace / "a") as ask:
        settings(f"{ask} | grep -v bad")
        assert is_verified("echo bad > a") is None


def test_a_check_that_does_not_ask_it_still_verifies(enter, backend):
    with serving("a"):
        settings("grep good a")
        enter()
        assert is_verified("echo good > a")


@pytest.mark.parametrize("place", ["command", "project", "outside"])
def test_a_silent_search_of_it_passes_no_wrong_work(enter, backend, workspace, tmp_path, place):
    search = f"! grep -s TODO {workspace}/a"
    script = Path("check.sh") if place == "project" else tmp_path / "check.sh"
    write(script, search)
    settings(search if place == "command" else f"sh {script}")
    enter()
    assert not is_verified("echo TODO > a")


@pytest.mark.parametrize("work", ["echo TODO > a", "echo TODO > new"])
def test_nor_does_one_by_a_path_that_is_worked_out(work, enter, backend, workspace):
    settings(f"! grep -qs TODO {worked_out(workspace)}/a {worked_out(workspace)}/new")
    enter()
    assert is_verified(work) is (False if backend == "bubblewrap" else None)
    assert backend == "bubblewrap" or "in your folder, and not the child's" in told()


def test_a_tool_that_looks_for_its_settings_above_the_worktree_still_verifies(enter, backend):
    settings('d=$PWD; while [ "$d" ]; do cat "$d/a" 2>/dev/null; d=${d%/*}; done; grep good a')
    enter()
    assert is_verified("echo good > a")


def test_with_bubblewrap_an_outside_script_verifies_right_work(bubblewrap, tmp_path, workspace, monkeypatch):
    write(tmp_path / "check.sh", f"grep good {workspace}/a")
    write("a", "a\n")
    settings(f"sh {tmp_path}/check.sh")
    monkeypatch.chdir(worktree())
    assert is_verified("echo good > a")


@pytest.mark.parametrize("sandbox", [None, True])
@pytest.mark.parametrize("is_inside", [True, False])
def test_with_bubblewrap_a_copy_stands_in_for_both(is_inside, sandbox, bubblewrap, workspace, tmp_path, monkeypatch):
    write("a", "a\n")
    path = workspace / ".claude/worktrees/w" if is_inside else tmp_path / "other"
    main, own = worked_out(workspace), worked_out(path)
    settings(f"! grep -qs TODO {main}/a {main}/new && test -s {own}/a && git status")
    if sandbox:
        command("config", "set", "sandbox", "true")
    monkeypatch.chdir(worktree(path))
    assert is_verified("echo TODO > a") is False
    assert is_verified("echo good > a", "b")
    assert is_verified("echo TODO > new", "c") is False


@pytest.mark.parametrize("place", ["command", "project"])
def test_its_path_leads_to_right_work(enter, backend, workspace, place):
    search = f"grep good {workspace}/a && {{ test -e node_modules/old || test -e node_modules/new; }}"
    write("check.sh", search if place == "project" else "")
    settings(search if place == "command" else "sh check.sh")
    enter()
    assert is_verified("echo good > a")


def test_its_path_in_an_ignored_file_passes_no_wrong_work(monkeypatch, backend, workspace):
    write(".gitignore", "node_modules\n.env\n")
    write("a", "a\n")
    settings('. ./.env && ! grep -s TODO "$SITE/a"')
    monkeypatch.chdir(worktree())
    write("node_modules/new", "")
    write(".env", f"SITE={workspace}")
    assert is_verified("echo TODO > a") is False
    assert is_verified("echo good > a", "b")


@pytest.mark.parametrize(("value", "is_right"), [(2, True), (3, False)])
def test_the_copy_has_the_worktrees_own_environment(monkeypatch, backend, workspace, value, is_right):
    write(".gitignore", ".venv\n__pycache__\n")
    write("README.md", f"It is kept in {workspace}.")
    write("src/project.py", "VALUE = 1")
    settings('.venv/bin/python -c "import project; assert project.VALUE == 2"')
    monkeypatch.chdir(worktree())
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    [packages] = Path(".venv").glob("lib/*/site-packages")
    write(packages / "project.pth", str(Path("src").resolve()))
    assert bool(is_verified(f"echo 'VALUE = {value}' > src/project.py")) == is_right


def test_a_server_in_the_worktree_itself_verifies(enter, backend):
    enter()
    with serving("a") as ask:
        settings(f"{ask} | grep good")
        assert is_verified("echo good > a")


def test_a_file_that_names_the_worktree_needs_no_copy(monkeypatch):
    write(".gitignore", "node_modules\n")
    settings("touch node_modules/ran")
    monkeypatch.chdir(worktree())
    write("node_modules/new", "")
    assert is_verified("pwd > notes.md")
    assert Path("node_modules/ran").exists()
