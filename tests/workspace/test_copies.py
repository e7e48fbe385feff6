"""Work in a copy stays in the copy."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tierdown.workspace.copies import Stopped, copy_project, relocate


def git(folder, *words):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", "-C", folder, *settings, *map(str, words)], text=True).strip()


def repository(folder):
    folder.mkdir(parents=True)
    git(folder, "init", "-q", "-b", "main")
    (folder / "file").write_text("old")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")
    return folder


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def copy(tmp_path_factory):
    """Twice over, as an eval does."""

    def twice(source):
        first, second = (tmp_path_factory.mktemp("copy").resolve() / "project" for _ in range(2))
        warnings = copy_project(source, first, threading.Event())
        copy_project(first, second, threading.Event())
        return second, warnings

    return twice


def test_links_lead_into_the_copy_or_where_they_did(tmp_path, copy):
    source, outside = tmp_path / "project", tmp_path / "outside"
    (source / "sub").mkdir(parents=True)
    outside.mkdir()
    (source / "file").write_text("old")
    (tmp_path / "alias").symlink_to(source)
    (outside / "back").symlink_to(source / "file")
    inward = ["../file", source / "file", "../../project/file", tmp_path / "alias/file", outside / "back", "link0"]
    for number, target in enumerate(inward):
        (source / f"sub/link{number}").symlink_to(target)
    others = {"root": source, "dangling": source / "new", "loop": "loop", "shared": "../outside"}
    for name, target in others.items():
        (source / name).symlink_to(target)
    os.mkfifo(source / "pipe")
    made, warnings = copy(source)
    assert {(made / f"sub/link{number}").resolve() for number in range(len(inward))} == {made / "file"}
    assert [(made / name).resolve() for name in ("root", "dangling", "shared")] == [made, made / "new", outside]
    assert [os.readlink(made / name) for name in ("sub/link0", "sub/link5", "loop")] == ["../file", "link0", "loop"]
    assert not (made / "pipe").exists()
    assert len(warnings) == 1
    assert warnings[0].startswith(f"{source / 'shared'} links to a folder outside")


@pytest.mark.parametrize("layout", ["plain", "worktree", "submodule", "linked"])
def test_git_in_a_copy_has_data_of_its_own(tmp_path, copy, layout):
    source = main = repository(tmp_path / "main")
    git(main, "submodule", "-q", "add", repository(tmp_path / "library"), "vendor")
    git(main, "commit", "-qm", "second")
    git(main, "worktree", "add", "-q", tmp_path / "tree")
    if layout == "worktree":
        source = tmp_path / "tree"
        git(source, "submodule", "-q", "update", "--init")
    elif layout == "submodule":
        source = main / "vendor"
    elif layout == "linked":
        git(main, "config", "core.worktree", main)
        (main / "vendor/.git").unlink()
        (main / "vendor/.git").symlink_to(main / ".git/modules/vendor")
    (source / "staged").write_text("new")
    git(source, "add", "staged")
    status, before = git(source, "status", "-sb"), contents(tmp_path)
    made, _ = copy(source)
    assert git(made, "status", "-sb") == status
    for folder in [made] if layout == "submodule" else [made / "vendor", made]:
        assert git(folder, "rev-parse", "--show-toplevel") == str(folder)
        (folder / "file").write_text("changed")
        git(folder, "commit", "-qam", "change")
        assert len(git(folder, "worktree", "list").splitlines()) == 1
    assert contents(tmp_path) == before


def test_a_virtual_environment_imports_the_copy(tmp_path, copy):
    source = tmp_path / "project"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", source / ".venv"], check=True)
    (source / "src").mkdir()
    (source / "src/thing.py").write_text("")
    (next(source.glob(".venv/lib/*/site-packages")) / "_thing.pth").write_text(f"{source}/src\n")
    script = source / ".venv/bin/where"
    script.write_text(f"#!{source}/.venv/bin/python\nimport sys, thing; print(sys.prefix, thing.__file__)")
    script.chmod(0o755)
    made, _ = copy(source)
    printed = subprocess.check_output([made / ".venv/bin/where"], text=True)
    assert printed.split() == [str(made / ".venv"), str(made / "src/thing.py")]


def test_only_whole_paths_move():
    kept = "/a/project-two /a/project.git /a/projects /b/a/project"
    moved = relocate(f"/a/project:/a/project/bin '/a/project' in /a/project. {kept}", Path("/a/project"), Path("/c"))
    assert moved == f"/c:/c/bin '/c' in /c. {kept}"


def test_a_project_at_the_top_of_the_disk_is_not_what_every_such_word_means():
    kept = """$(pwd)/app ${X}/app ~/app */app http://app:80 from "@/app/page" """
    moved = relocate(f"{kept} cd /app; file:///app/a -d @/app/b", Path("/app"), Path("/c"))
    assert moved == f"{kept} cd /c; file:///c/a -d @/c/b"


def test_a_copy_can_be_stopped(workspace, tmp_path):
    (workspace / "file").touch()
    stop = threading.Event()
    stop.set()
    with pytest.raises(Stopped):
        copy_project(workspace, tmp_path / "copy", stop)
