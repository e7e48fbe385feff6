"""Writers in worktrees of their own, whose work is merged when it passes."""

import asyncio
import shutil
import sys
from pathlib import Path

import pytest

import tierdown
from tests.in_process import command, command_json
from tests.support import soon
from tests.writers import LINES, after, obey, once, put, read, sh, tree
from tierdown.testing import by_turn, call

pytestmark = pytest.mark.usefixtures("busy_repo")


def test_the_worktree_is_as_the_users_files_are_and_git_works_there(workspace):
    git_before = tree(".git")
    run = once("$ git status -s; git log --skip=1 --format=%s; cat dirty untracked; pwd | rev", isolate=True)
    *seen, folder = run.text.splitlines()[1:]
    assert seen == ["start", "mine", "mine"]
    assert not Path(folder[::-1]).is_relative_to(workspace)
    assert (run.changes, tree(".git")) == ("none", git_before)


@pytest.mark.parametrize("how", ["flag", "setting", "agent"])
def test_a_failure_changes_nothing_and_is_held(how, home):
    put({".claude/agents/apart.md": "---\ndescription: Apart\nisolation: worktree\n---\nWork."})
    if how == "setting":
        command("config", "set", "isolate", "true")
    before, flags = tree(), {"flag": ["--isolate"], "setting": [], "agent": ["--agent", "apart"]}[how]
    [run] = command_json("run", "$ echo x >> a; touch first\n$$ echo y >> a", "--verify", "false", *flags, status=1)
    assert (run["changes"], run["files_changed"], tree()) == ("held", ["a", "first"], before)
    command("apply", run["id"])
    assert read("a") == "a\nx\ny\ny\n"


def test_hold_merges_nothing():
    run = once("$ echo x > a", hold=True, verify="grep x a")
    assert (run.status, run.verified, run.changes, read("a")) == ("completed", True, "held", "a\n")
    assert f"tierdown apply {run.id}" in run.summary()


async def both(tmp_path, first, second, **options):
    """Two isolated runs that work at the same time, and end in that order."""
    async with tierdown.Runtime(settings={"escalate": False}) as runtime:
        gates = [tmp_path / "1", tmp_path / "2"]
        children = [
            await runtime.launch(after(gate, task), isolate=True, **options)
            for gate, task in zip(gates, (first, second), strict=True)
        ]
        await soon(lambda: len(list(tmp_path.glob("*.waits"))) == 2)
        runs = []
        for gate, child in zip(gates, children, strict=True):
            gate.touch()
            runs.append(await child.wait())
        return runs


async def test_writers_run_at_once_and_the_later_is_checked_again_on_the_merged_files(tmp_path):
    check = f"grep -c e lines >> {tmp_path}/checks"
    runs = await both(tmp_path, "sed -i s/^1$/one/ lines", "sed -i s/^20$/twenty/ lines", verify=check)
    assert [(run.status, run.changes) for run in runs] == [("completed", "applied")] * 2
    assert read(tmp_path / "checks").split() == ["1", "1", "1", "2", "2"]  # each merge is confirmed too
    command("undo", runs[0].id)
    assert read("lines") == LINES.replace("20\n", "twenty\n")
    assert sh("git log --format=%s") == "start\n"


async def test_work_that_cannot_live_with_what_landed_fails_as_conflict(tmp_path):
    _, run = await both(tmp_path, "touch one", "touch two", verify="! test -e one -a -e two")
    assert (run.status, run.error_code, run.changes, len(run.attempts)) == ("failed", "conflict", "held", 1)
    assert not Path("two").exists()


def test_a_commit_merges_into_uncommitted_edits_of_the_same_file(scripted):
    def with_the_user(request):
        if request.turn:
            put({"lines": LINES.replace("10\n", "ten\n").replace("20\n", "twenty\n")})
        return obey(request)

    scripted.script(with_the_user)
    put({"lines": LINES.replace("20\n", "twenty\n")})
    run = once("$ sed -i s/^1$/one/ lines; git checkout -qb work; git commit -qam work", isolate=True)
    assert (run.files_changed, sh("grep e lines")) == (("lines",), "one\nten\ntwenty\n")
    assert sh("git branch; git log --all --format=%s") == "* main\nstart\n"


def test_absolute_paths_mean_the_copy_and_come_back_as_the_workspaces(scripted, workspace):
    write = call("write", path=f"{workspace}/new", content="x")
    scripted.script(by_turn(write, "Done."))
    assert (once("Write.", hold=True).files_changed, Path("new").exists()) == (("new",), False)
    scripted.script(obey)
    run = once(f"$ echo x > {workspace}/a; pwd | tee where", hold=True)
    assert (run.text, read("a")) == (f"Done.\n{workspace}", "a\n")
    command("apply", run.id)
    assert (read("a"), read("where")) == ("x\n", f"{workspace}\n")


def test_checks_have_what_they_need_and_test_the_childs_code(workspace):
    put({".gitignore": ".env\n.venv\nnode_modules\n*.log\n", ".worktreeinclude": "in.log\r\n", ".env": "E"})
    put({"node_modules/m/index.js": "M", "in.log": "I", "out.log": "O", "src/lib.py": "N = 1\n"})
    sh(f"{sys.executable} -m venv --without-pip .venv")
    sh(f"echo {workspace}/src > $(echo .venv/lib/*/site-packages)/lib.pth")
    sh("git -c protocol.file.allow=always submodule -q add $PWD module")
    check = (
        "cat .env node_modules/m/index.js in.log && test ! -e out.log && git -C module status -s | grep 'M a' && "
        ".venv/bin/python -c 'import lib; assert lib.N == 2'"
    )
    run = once("$ echo 'N = 2' > src/lib.py; echo x > module/a", isolate=True, verify=check)
    assert (run.status, run.files_changed) == ("completed", ("module/a", "src/lib.py")), run.error


def test_set_up_is_paid_once_and_a_reused_worktree_has_nothing_of_the_last_child(tmp_path):
    options = {"hold": True, "setup": f"echo >> {tmp_path}/setups; mkdir -p deps; echo ok > deps/x"}
    once("$ echo x > a; touch left x.log; git checkout -qb work", **options)
    run = once("$ cat a deps/x; ls left x.log 2>/dev/null; git branch", **options)
    assert (run.text, run.files_changed, read(tmp_path / "setups")) == ("Done.\na\nok\n* main", (), "\n")
    once("$ echo spoilt > deps/x", **options)
    assert once("$ cat deps/x", **options).text == "Done.\nok"
    put({"package.json": "{}"})
    once("$ true", **options)
    assert read(tmp_path / "setups") == "\n" * 3


def test_a_failed_set_up_costs_no_model_call(scripted):
    run = once("$ true", isolate=True, setup="echo no tool; false")
    assert (run.error_code, "no tool" in run.error, scripted.requests) == ("setup_failed", True, [])


def test_resume_works_after_the_worktree_has_gone(home):
    run = once("$ echo bad >> a", isolate=True, verify="grep good a")
    [pools] = home.rglob("worktrees")
    shutil.rmtree(pools)
    [resumed] = command_json("resume", run.id, "$ sed -i s/bad/good/ a")
    assert (resumed["changes"], read("a")) == ("applied", "a\ngood\n")


def test_a_folder_with_no_repository_and_a_subfolder_of_one():
    assert once("$ echo x > c", isolate=True, workspace="sub").files_changed == ("c",)
    shutil.rmtree(".git")
    assert once("$ cat sub/c > a", isolate=True).changes == "applied"
    assert read("a") == "x\n"


async def test_a_merge_waits_for_a_writer_in_place(tmp_path):
    events = []
    async with tierdown.Runtime(on_event=events.append) as runtime:
        in_place = await runtime.launch(after(tmp_path / "gate", "echo x > b"))
        isolated = await runtime.launch("$ echo x > a", isolate=True)
        await soon(lambda: any("turn to merge" in event.text for event in events))
        assert read("a") == "a\n"
        (tmp_path / "gate").touch()
        runs = await asyncio.gather(in_place.wait(), isolated.wait())
    assert [run.files_changed for run in runs] == [("b",), ("a",)]


def test_the_callers_own_functions_cannot_be_isolated():
    with pytest.raises(tierdown.Refused, match="cannot be isolated"):
        once("$ true", isolate=True, verify=lambda answer: True)
