import asyncio
import subprocess

import pytest

from tests.support import eventually


@pytest.fixture
def project(repo, put, sh):
    put({"a": "a\n", "b": "b\n", "dirty": "d\n", "sub/c": "c\n", ".gitignore": "*.log\n"})
    sh("git add . && git commit -qm start")
    put({"dirty": "mine\n", "untracked": "mine\n"})
    return repo


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["touch a dirty untracked x.log"], ""),
        (["echo x >> a; rm b; mkdir n; echo > n/é"], "a b n/é"),
        (["echo MINE > dirty; rm untracked"], "dirty untracked"),
        (["echo x >> a; git add -A; git commit -qm all"], "a"),
        (["git add -A; git commit -qm all", "git reset -q HEAD~"], ""),
        (["git rm -q --cached a"], ""),
        (["git checkout -q dirty"], "dirty"),
        (["git stash -qu", "git stash pop"], ""),
        (["echo x >> a; touch new", "git checkout a; rm new"], ""),
        (["git mv a z; chmod +x b; ln -s z link"], "a b link z"),
        (["echo untracked >> .gitignore"], ".gitignore"),
    ],
)
async def test_what_commands_change(tools, project, commands, expected):
    for command in commands:
        await tools.ok("bash", command=command)
    assert tools.files_changed == expected.split()
    await tools.aclose()
    assert tools.files_changed == expected.split()


async def test_what_the_user_saves_between_commands_is_not_the_childs(tools, project, put):
    await tools.ok("bash", command="echo x >> a")
    put({"b": "user"})
    await tools.ok("bash", command="true")
    put({"sub/c": "user"})
    await tools.aclose()
    assert tools.files_changed == ["a"]


async def test_converted_line_ends_are_no_change(tools, project, put, sh):
    sh("git config core.autocrlf true")
    put({"dirty": "mine\r\n"})
    await tools.ok("bash", command="git commit -qam all")
    assert tools.files_changed == []


async def test_background_work_is_seen_on_closing(tools, project):
    await tools.ok("bash", command="(until [ -e go.log ]; do sleep 0.01; done; touch late) &")
    (project / "go.log").touch()
    eventually((project / "late").exists)
    await tools.aclose()
    assert tools.files_changed == ["late"]


async def test_a_cancelled_commands_work_is_seen(tools, project):
    call = asyncio.create_task(tools.call("bash", {"command": "touch early; sleep 60"}))
    await asyncio.to_thread(eventually, (project / "early").exists)
    call.cancel()
    await tools.aclose()
    assert tools.files_changed == ["early"]


async def test_a_subfolder_with_a_repository_inside(make_tools, project, sh):
    sh("git clone -q . sub/module && git add sub/module 2>/dev/null && git clone -q . sub/loose")
    tools = make_tools(project / "sub")
    await tools.ok("bash", command="echo x | tee c ../a module/a loose/b")
    assert tools.files_changed == ["c", "loose/b", "module/a"]


async def test_without_git_only_edit_and_write_count(tools):
    await tools.ok("write", path="kept/a", content="")
    await tools.ok("write", path="scratch", content="")
    await tools.ok("bash", command="rm scratch; touch b")
    assert tools.files_changed == ["kept/a"]


async def test_a_child_with_no_commands_starts_no_process(tools, project, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    await tools.ok("read", path="a")
    await tools.ok("write", path="x.log", content="")
    await tools.aclose()
    assert tools.files_changed == ["x.log"]
