"""Nothing of the user's is lost to a host's child either."""

import time
from pathlib import Path

import pytest

from tests.hosts.hooks.children import Child, told
from tests.hosts.rig import write
from tests.in_process import command
from tests.workspace.trees import overfull_past, picture
from tests.writers import put, read, sh
from tierdown.hosts.hooks.state.launches import name_of

pytestmark = pytest.mark.usefixtures("repo")


@pytest.mark.parametrize("line", ["git clean -fdxq", "git mv app service", "touch logs/new; rm key"])
def test_undo_brings_back_ignored_files_and_empty_folders(line):
    put({".gitignore": "/app/.env\nkey\n", "app/main": "m", "app/.env": "KEY=mine", "key": "secret"})
    sh("git add -A; git commit -qm start; mkdir logs; chmod 600 key")
    before = picture()
    Child().run(line).stop()
    changed = picture()
    assert "while the child ran a command" in command("undo")[1]
    assert picture() == before != changed
    command("apply")
    assert picture() == changed


@pytest.mark.parametrize(("rule", "file"), [(".env", ".env"), ("dist/**", "dist/x")])
def test_a_protected_file_is_put_back_although_it_is_ignored(home, rule, file):
    write(home / "config.toml", f'protect = ["{rule}"]')
    put({".gitignore": ".env\ndist\n", "package.json": "{}", file: "mine"})
    Child().run(f"echo theirs > {file}").stop()
    assert (read(file), f"Put back {file}" in told()) == ("mine", True)


def test_undo_names_the_childs_commit():
    put({"a": "a"})
    sh("git add -A; git commit -qm start")
    Child().run("echo x > a; git commit -qam work").stop()
    [reversal] = (
        line.partition("To reverse that: ")[2] for line in command("undo")[1].splitlines() if "commit" in line
    )
    sh(reversal)
    assert (sh("git log -1 --format=%s; git status -s"), Path("a").read_text()) == ("start\n", "a")


def test_a_folder_that_becomes_a_tools_gives_back_what_was_in_it():
    put({".gitignore": "env\n", "env/prod.env": "KEY=mine"})
    Child().run("rm -r env; mkdir env; touch env/pyvenv.cfg").stop()
    assert "Left the changes to env/" in command("undo")[1]
    assert read("env/prod.env") == "KEY=mine"


def test_undo_names_the_childs_tag():
    sh("git commit -q --allow-empty -m start")
    Child().run("git tag v1").stop()
    assert "To reverse that: git tag -d v1" in command("undo")[1]


@pytest.mark.parametrize("folder", [".", "sub"])
def test_a_repository_that_the_child_removed_can_be_put_back(folder, monkeypatch):
    put({"a": "a", "sub/b": "b"})
    sh("git add -A; git commit -qm unpushed")
    top = Path.cwd()
    monkeypatch.chdir(folder)
    Child().run(f"echo x > {top}/a; rm -rf {top}/.git").stop()
    assert "The repository's .git was removed" in told()
    command("prune")
    sh(command("undo")[1].rpartition("To reverse that: ")[2])
    assert sh("git log --format=%s; git status -s") == "unpushed\n"


def test_the_parent_hears_of_a_loss_in_a_folder_that_no_snapshot_holds(monkeypatch):
    overfull_past(3, monkeypatch)
    put({".gitignore": "data\n", "node_modules/m/patched": ""} | {f"data/z/{number}": "" for number in range(5)})
    Child().run("rm data/z/1 node_modules/m/patched").stop()
    note = told()
    assert ("data/z/1 cannot be undone" in note, "node_modules/m/patched went" in note) == (True, True)
    assert "No snapshot holds data/z/1" in command("undo", status=2)[1]


def edit(child, how, old, new, file="lines"):
    """One call that replaces a line of the file."""
    if how == "command":
        return child.run(f"sed -i s/^{old}$/{new}/ {file}")
    call = {"name": "Edit", "input": {"file_path": str(Path(file).resolve()), "old_string": old, "new_string": new}}
    if how == "patch":
        patch = f"*** Begin Patch\n*** Update File: {file}\n@@\n-{old}\n+{new}\n*** End Patch"
        call = {"name": "apply_patch", "input": {"command": patch}}
    child.note("assistant", [{"type": "tool_use", "id": new, **call}])
    put({file: read(file).replace(old, new)})
    child.note("user", [{"type": "tool_result", "tool_use_id": new}])
    return child


def run_of(name):
    return name_of("claude", "talk", name)


@pytest.mark.parametrize(
    ("first", "second", "overlap", "undone"),
    [
        ("edit", "edit", True, "A"),
        ("patch", "command", True, "B"),
        ("command", "edit", True, "A"),
        ("command", "command", False, "B"),
    ],
)
def test_undo_of_one_child_leaves_a_siblings_work_in_the_same_file(first, second, overlap, undone):
    put({"lines": "a\n-\n-\nb\n"})
    one, other = Child("A"), Child("B")
    edit(one, first, "a", "A")
    if not overlap:
        one.stop()
    time.sleep(0.06)
    edit(other, second, "b", "B")
    if overlap:
        one.stop()
    other.stop()
    command("undo", run_of(undone))
    assert read("lines") == "A\n-\n-\nB\n".replace(undone, undone.lower())
    command("undo", run_of("AB".replace(undone, "")))
    assert read("lines") == "a\n-\n-\nb\n"


def test_undo_refuses_where_two_childrens_work_in_a_file_cannot_be_told_apart():
    put({"lines": "a\n-\n-\nb\n"})
    one, other = Child("A"), Child("B")
    edit(one, "command", "a", "A").run("touch own")
    time.sleep(0.06)
    edit(other, "command", "b", "B")
    one.stop()
    other.stop()
    for name in "AB":
        assert (
            "Another child's edits cannot be told from the run's in lines" in command("undo", run_of(name), status=2)[1]
        )
    assert "Left lines" in command("undo", run_of("A"), "--partial")[1]
    assert (read("lines"), Path("own").exists()) == ("A\n-\n-\nB\n", False)


def test_a_file_of_the_same_name_in_another_folder_is_not_the_childs():
    put({"README": "a\n", "sub/README": "b\n"})
    one = edit(Child("A"), "edit", "b", "B", "sub/README")
    time.sleep(0.06)
    put({"README": "the user's"})
    one.stop()
    command("undo")
    assert (read("README"), read("sub/README")) == ("the user's", "b\n")
