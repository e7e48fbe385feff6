"""A host's child is checked where it works."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.hosts.hooks.children import CHECK, Child, settings, told, worktree
from tests.hosts.rig import write
from tests.in_process import command, command_json

pytestmark = pytest.mark.usefixtures("no_fault")


def test_a_child_in_a_worktree_is_checked_and_undone_there(monkeypatch, workspace):
    settings()
    folder = worktree()
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(workspace))
    monkeypatch.chdir(folder)
    child = Child().run("echo BAD > a.txt")
    assert "a.txt:BAD" in child.stop()
    assert child.run("echo good > a.txt").stop() is None
    assert "passed the check" in told()
    [run] = command_json("ls")
    assert run["workspace"] == str(folder)
    command("undo", run["id"])
    assert not (folder / "a.txt").exists()


def test_a_session_in_a_worktree_has_the_settings_and_the_trust_of_its_main_checkout(monkeypatch):
    write(".gitignore", ".tierdown\n")
    write(".tierdown/config.toml", f"verify = {CHECK!r}\nprotect = ['kept']")
    write("kept", "mine")
    command("trust", "--yes")
    monkeypatch.chdir(worktree())
    assert "a.txt:BAD" in Child().run("echo BAD > a.txt; echo theirs > kept").stop()
    assert Path("kept").read_text() == "mine"


@pytest.mark.parametrize(("value", "is_right"), [(2, True), (3, False)])
def test_a_worktree_is_tested_with_the_main_checkouts_environment_and_its_own_code(monkeypatch, value, is_right):
    """The environment has an editable install, which leads to the main checkout."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    [packages] = Path(".venv").glob("lib/*/site-packages")
    write(packages / "project.pth", str(Path("src").resolve()))
    write(".gitignore", ".venv\n.env\n__pycache__\n")
    write(".env", "")
    write("src/project.py", "VALUE = 1")
    settings('test -e .env && .venv/bin/python -c "import project; assert project.VALUE < 3"')
    monkeypatch.chdir(worktree())
    assert (Child().run(f"echo 'VALUE = {value}' > src/project.py").stop() is None) == is_right
    assert ("passed the check" in told()) == is_right


def test_a_worktree_with_dependencies_of_its_own_is_checked_with_those(monkeypatch):
    write(".gitignore", "node_modules\n")
    write("node_modules/old", "")
    settings("test -e node_modules/new")
    monkeypatch.chdir(worktree())
    write("node_modules/new", "")
    assert Child().run("touch a.py").stop() is None
    assert "passed the check" in told()


def test_a_worktree_whose_copy_cannot_be_set_up_is_reported_as_not_checked(monkeypatch):
    write(".tierdown/config.toml", "verify = 'true'\nsetup = 'echo no registry; false'")
    command("trust", "--yes")
    monkeypatch.chdir(worktree())
    assert Child().run("touch a.py").stop() is None
    assert "no registry" in told()
    assert command_json("ls")[0]["error_code"] == "check_cannot_run"


def test_a_siblings_worktree_inside_the_checkout_is_no_part_of_a_childs_work():
    settings("true")
    child = Child()
    folder = worktree()
    child.run(f"touch a.py; mkdir -p {folder}/tests; sleep 0.05").stop()
    assert command_json("ls")[0]["files_changed"] == ["a.py"]


def test_a_child_that_goes_to_the_worktree_that_its_task_names_is_checked_there(tmp_path):
    settings()
    folder = worktree(tmp_path / "other")
    child = Child(task=f"Mend it in {folder}.").run(f"cd {folder} && echo BAD > a.txt")
    assert "a.txt:BAD" in child.stop()
    assert child.run(f"cd {folder} && echo good > a.txt").stop() is None
    assert "passed the check" in told()
    command("undo", command_json("ls")[0]["id"])
    assert not (folder / "a.txt").exists()


@pytest.mark.parametrize("also", ["", "touch here.py; "])
def test_work_in_a_worktree_that_nobody_named_is_never_verified(tmp_path, also):
    settings()
    folder = worktree(tmp_path / "other")
    child = Child().run(f"{also}cd {os.path.relpath(folder)} && echo BAD > a.txt")
    while child.stop():
        pass
    assert str(folder) in told()
    assert command_json("ls")[0]["verified"] is False


def test_a_look_at_another_worktree_changes_nothing(tmp_path):
    settings()
    write("old.py", "")
    folder = worktree(tmp_path / "other")
    time.sleep(0.1)  # a file that is written just before a command counts as that command's
    Child().run(f"touch a.py; git -C {folder} log").stop()
    assert "passed the check" in told()


@pytest.mark.parametrize(
    ("step", "is_doubted"),
    [("git stash -uq", True), ("git stash -uq && ls && git stash pop -q", False), ("git stash list", False)],
)
def test_a_child_that_stashes_a_siblings_work_does_not_pass(step, is_doubted):
    settings()
    worktree()
    child = Child("a")
    Child("b").run("echo theirs > b.py")
    child.run(step).run("echo good > a.txt").stop()
    assert ("git stash pop" in told()) == is_doubted
    assert command_json("ls")[0]["verified"] == (not is_doubted)


def test_a_child_that_stashes_the_users_work_is_sent_back_for_it():
    settings()
    write("mine.py", "old")
    worktree()
    write("mine.py", "not yet committed")
    assert "mine.py" in Child().run("git stash -q; echo good > a.txt").stop()
