"""Writers in worktrees of their own, whose work is merged when it passes."""

import asyncio
import os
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
    assert read(tmp_path / "checks").split() == ["1", "1", "2"]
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


def test_an_editable_install_in_an_outside_environment_on_the_path_tests_the_childs_code(tmp_path, monkeypatch):
    put({"src/lib.py": "N = 1\n"})
    sh(f"{sys.executable} -m venv --without-pip {tmp_path}")
    sh(f"echo $PWD/src > $(echo {tmp_path}/lib/*/site-packages)/lib.pth")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
    assert once(
        "$ echo 'N = 2' > src/lib.py", isolate=True, verify="python -c 'import lib; assert lib.N == 2'"
    ).verified


BY_A_FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(self, name, path, target=None):
        return importlib.util.spec_from_file_location(name, "{}/src/lib.py") if name == "lib" else None
sys.meta_path.append(Finder())
"""


@pytest.mark.parametrize("work", ["echo 'N = 2' > src/lib.py", "mv src/lib.py src/moved.py"])
@pytest.mark.parametrize("install", ["{}/src", "import __editable___finder"])
def test_so_does_one_in_an_environment_that_only_a_script_names(install, work, tmp_path):
    put({"src/lib.py": "N = 1\n", "run.sh": f"{tmp_path}/bin/python -B -c 'import lib; assert lib.N == 1'"})
    sh(f"{sys.executable} -m venv --without-pip {tmp_path}")
    [packages] = tmp_path.glob("lib/*/site-packages")
    (packages / "lib.pth").write_text(install.format(os.getcwd()))
    (packages / "__editable___finder.py").write_text(BY_A_FINDER.format(os.getcwd()))
    run = once(f"$ {work}", isolate=True, verify="sh run.sh")
    assert (run.error_code, read("src/lib.py")) == ("check_failed", "N = 1\n")


@pytest.fixture
def installed_outside(tmp_path):
    """A package that an environment outside the project has as an editable install, and has compiled."""
    put(
        {
            ".gitignore": "__pycache__",
            "src/shop/__init__.py": "",
            "src/shop/cart.py": "N = 1\n",
            "src/lib.py": "N = 1\n",
        }
    )
    sh(f"{sys.executable} -m venv --without-pip {tmp_path}")
    sh(f"echo $PWD/src > $(echo {tmp_path}/lib/*/site-packages)/lib.pth")
    sh(f"{tmp_path}/bin/python -I -c 'import lib, shop.cart'")
    return f"{tmp_path}/bin/python"


@pytest.mark.parametrize(
    ("work", "check"),
    [
        ("echo 'N = 2' > src/shop/cart.py", "env -u PYTHONPATH {} -c 'import shop.cart; assert shop.cart.N == 1'"),
        ("echo 'N = 2' > src/lib.py", "{} -I -c 'import lib; assert lib.N == 1'"),
        ("touch src/shop/new.py", "{} -I -c 'import shop.new'"),
        ("echo bad > a", "sh by_its_path.sh"),
        ("mkdir docs/new; echo TODO > docs/new/b.md", "sh over_the_folder.sh"),
    ],
)
def test_a_check_that_strays_into_the_users_files_neither_passes_nor_climbs(work, check, installed_outside, backend):
    put({"by_its_path.sh": f"grep a {os.getcwd()}/a"})
    put({"over_the_folder.sh": f"! grep -r TODO {os.getcwd()}/docs", "docs/a.md": ""})
    run = tierdown.run(f"$ {work}", isolate=True, verify=check.format(installed_outside))
    assert (run.error_code, len(run.attempts), run.changes) == ("cannot_isolate", 1, "held")
    assert "and not the copy that it is to test" in run.error


@pytest.mark.parametrize("work", ["sed -i s/good/bad/ data/*/*", "rm -r data"])
def test_after_a_large_change_no_file_of_the_users_is_left_to_stray_into(work, backend):
    put({f"data/{number % 3}/{number}": "good" for number in range(250)})
    put({"any.sh": f"grep good {os.getcwd()}/data/0/102"})
    run = once(f"$ {work}", isolate=True, verify="sh any.sh")
    assert (run.status, run.changes, read("data/0/0")) == ("failed", "held", "good")


def test_more_than_bubblewrap_can_hide_is_no_pass(bubblewrap, monkeypatch):
    monkeypatch.setattr("tierdown.tools.shell.guard.bubblewrap._FEW_ORIGINALS", 1)
    monkeypatch.setattr("tierdown.tools.shell.guard.bubblewrap._MOST_ORIGINALS", 1)
    run = once("$ echo x | tee a b", isolate=True, verify="true")
    assert (run.error_code, run.changes, "cannot hide more than 1" in run.error) == ("check_cannot_run", "held", True)


def test_the_copys_folder_does_not_show_a_denied_file_in_the_users_place(bubblewrap, monkeypatch):
    monkeypatch.setattr("tierdown.tools.shell.guard.bubblewrap._FEW_ORIGINALS", 0)
    put({"app/code/a": "old", "look.sh": f"cd {os.getcwd()}/app; grep new code/a && ! cat key.pem 2>/dev/null"})
    settings = {"sandbox": True, "deny_read": ["**/key.pem"]}
    put({"app/key.pem": "K"})
    assert once("$ echo new > app/code/a", isolate=True, verify="sh look.sh", settings=settings).verified


def test_the_copys_folder_does_not_cover_a_nested_repositorys_commits(bubblewrap, monkeypatch):
    monkeypatch.setattr("tierdown.tools.shell.guard.bubblewrap._FEW_ORIGINALS", 0)
    sh("git clone -q . libs/nested")
    assert once("$ echo x > libs/nested/a", isolate=True, verify="git -C libs/nested log | grep start").verified


def test_a_large_change_passes_with_an_editable_install(installed_outside, backend):
    put({f"src/shop/m{number}.py": "N = 1\n" for number in range(250)})
    check = f"{installed_outside} -c 'import shop.m7; assert shop.m7.N == 2'"
    assert once("$ sed -i s/1/2/ src/shop/*.py", isolate=True, verify=check).verified


@pytest.mark.parametrize("start", ["PYTHONPATH=.", "export PYTHONPATH='a b':~/c;", "env PYTHONPATH=."])
def test_a_check_that_sets_pythonpath_still_tests_the_childs_code(start, installed_outside):
    check = f"{start} {installed_outside} -c 'import lib; assert lib.N == 2'"
    assert once("$ echo 'N = 2' > src/lib.py", isolate=True, verify=check).verified


def test_a_check_may_read_the_users_files_that_the_child_has_not_changed(installed_outside):
    assert once("$ echo x > a", isolate=True, verify=f"{installed_outside} -I -c 'import shop.cart'").verified


def test_a_regression_is_no_old_failure_where_the_comparison_strays_into_the_users_files(installed_outside):
    settings = {"verify": f"{installed_outside} -I -c 'import lib; assert lib.N == 1'"}
    run = once("$ echo 'N = 22' > src/lib.py", settings=settings)
    assert (run.error_code, "cannot test a copy" in run.error) == ("unverified", True)


def test_an_environments_own_sitecustomize_still_runs(tmp_path):
    sh(f"{sys.executable} -m venv --without-pip {tmp_path}")
    [packages] = tmp_path.glob("lib/*/site-packages")
    (packages / "sitecustomize.py").write_text("print('its own')")
    assert once(f"$ {tmp_path}/bin/python -c pass", isolate=True).text == "Done.\nits own"
