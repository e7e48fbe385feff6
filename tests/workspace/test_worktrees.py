"""A pass in a worktree holds in the workspace, no child reaches the user's files, and a worktree works or says so."""

import os
import sys
from pathlib import Path

import pytest

import tierdown
from tests.in_process import command
from tests.support import soon
from tests.workspace.test_isolation import both
from tests.workspace.trees import picture
from tests.writers import after, once, put, read, sh
from tierdown.testing import by_turn, call
from tierdown.workspace import snapshots, store
from tierdown.workspace.copies import environment_for
from tierdown.workspace.folder.disk import try_to_clone

pytestmark = pytest.mark.usefixtures("busy_repo")


def test_a_new_ignored_file_is_merged():
    put({".gitignore": "build/\n", "src/main.py": ""})
    task = "$ mkdir src/build; echo N=1 > src/build/helper.py; echo import build.helper > src/main.py"
    assert once(task, isolate=True, verify=f"{sys.executable} src/main.py").verified
    sh(f"{sys.executable} src/main.py")


def test_an_ignored_file_of_which_the_worktree_had_a_copy_is_merged_but_never_removed():
    put({".gitignore": ".env*\n", ".env": "A=1\n", ".env.test": "T=1\n"})
    run = once("$ echo B=2 >> .env; rm .env.test", isolate=True)
    assert (run.files_changed, read(".env"), read(".env.test")) == ((".env",), "A=1\nB=2\n", "T=1\n")
    assert "The child removed the ignored .env.test. Yours stays." in run.warnings


@pytest.mark.parametrize("hold", [False, True])
@pytest.mark.parametrize(("check", "expected"), [("grep x a", None), ("grep childs local.cfg", "cannot_isolate")])
def test_an_ignored_file_that_the_child_never_saw_stays_and_no_pass_rests_on_the_childs(check, expected, hold):
    put({".gitignore": "local.cfg\n", "local.cfg": "mine"})
    run = tierdown.run("$ echo x > a; echo childs > local.cfg", isolate=True, hold=hold, verify=check)
    assert (run.error_code, len(run.attempts), run.files_changed) == (expected, 1, ("a",))
    command("apply", run.id)
    assert read("local.cfg") == "mine"
    [kept] = (each.rpartition(" ")[2] for each in run.warnings if "local.cfg stayed as it was" in each)
    assert "+childs" in read(kept)


def test_undo_leaves_a_file_that_the_user_already_had_as_the_child_wrote_it():
    put({".gitignore": "local.cfg\n", "local.cfg": "same\n"})
    run = once("$ echo x > a; echo same | tee local.cfg new", hold=True)
    put({"new": "same\n"})
    before = picture()
    command("apply", run.id)
    command("undo", run.id)
    assert picture() == before


async def test_leftovers_do_not_clash_and_what_only_a_check_wrote_is_never_merged(tmp_path):
    put({".gitignore": ".coverage\nreport\n"})
    check = f"touch report unignored; echo >> {tmp_path}/checks"
    runs = await both(tmp_path, "echo 1 | tee a .coverage", "echo 2 | tee b .coverage", verify=check)
    assert [(run.verified, len(run.attempts), run.warnings) for run in runs] == [(True, 1, ())] * 2
    assert (read("b"), Path("report").exists(), Path("unignored").exists()) == ("2\n", False, False)


def test_a_file_that_a_check_made_and_the_next_attempt_wrote_is_merged():
    run = tierdown.run("$ echo x > a\n$$ echo right > made", isolate=True, verify="touch made; grep right made")
    assert (run.verified, read("made")) == (True, "right\n")


@pytest.fixture
def package(busy_repo):
    put({".gitignore": "node_modules\nbuild\n", "package.json": "{}", "node_modules/m/index.js": "mine\n"})


@pytest.mark.usefixtures("package")
@pytest.mark.parametrize("file", ["node_modules/m/index.js", ".cache/data", "build/helper.py"])
def test_a_pass_that_rests_on_a_folder_that_is_not_merged_is_no_pass(file):
    task = f"$ echo x > a; mkdir -p build .cache; echo childs > {file}"
    run = once(task, isolate=True, verify=f"grep -s childs {file}")
    assert (run.error_code, run.changes, read("a")) == ("check_failed", "held", "a\n")
    assert "which cannot be merged" in run.error
    assert read("node_modules/m/index.js") == "mine\n"
    assert once(task, isolate=True, verify="grep x a").verified


@pytest.mark.usefixtures("package")
@pytest.mark.parametrize("file", ["target/debug/made.rs", "sub/__pycache__/x", "node_modules/.cache/x"])
def test_no_check_sees_what_a_command_wrote_in_a_cache(file, tmp_path):
    put({".gitignore": "node_modules\ntarget\n", "Cargo.toml": ""})
    task = f"$ echo x > a; mkdir -p {os.path.dirname(file)}; echo childs > {file}"
    run = once(task, isolate=True, verify=f"grep -s childs {file}")
    assert (run.error_code, run.changes) == ("check_failed", "held")
    once(task, hold=True)
    assert once(f"$ test -e {file} || echo gone", hold=True).text == "Done.\ngone"
    assert once(task, isolate=True, verify=f"echo >> {tmp_path}/checks").verified
    assert read(tmp_path / "checks") == "\n\n"  # before the merge and after it


@pytest.mark.usefixtures("package")
def test_a_check_has_the_caches_of_the_set_up_and_a_file_tools_file_in_one(scripted):
    steps = call("bash", command="mkdir .tox; touch .tox/other"), call("write", path=".tox/x", content="x")
    scripted.script(by_turn(*steps, "Done."))
    setup = "mkdir -p .gradle node_modules/.cache; touch .gradle/x node_modules/.cache/x"
    check = "ls .gradle/x node_modules/.cache/x .tox/x && test ! -e .tox/other"
    assert (once("Write.", isolate=True, setup=setup, verify=check).verified, read(".tox/x")) == (True, "x")


@pytest.mark.usefixtures("package")
@pytest.mark.parametrize("has_setup", [False, True])
def test_a_new_dependency_needs_a_set_up_that_installs_it(has_setup):
    install = "if grep -q new package.json; then touch node_modules/new; fi"
    task = f"$ echo '{{\"new\": 1}}' > package.json; {install}"
    run = tierdown.run(task, isolate=True, verify="test -e node_modules/new", setup=install if has_setup else None)
    assert (run.error_code, len(run.attempts)) == (None if has_setup else "cannot_isolate", 1)
    assert "What the child installed or built in node_modules is not merged." in run.warnings


@pytest.mark.usefixtures("package")
async def test_worktrees_share_installed_files_and_not_with_the_user(tmp_path, home):
    await both(tmp_path, "echo 1 > a", "echo 2 > b")
    copies = [path.stat() for path in (home / "cache").rglob("index.js")]
    assert len(copies) == 3
    assert Path("node_modules/m/index.js").stat().st_nlink == 1
    is_cloned = all(each.st_nlink == 1 for each in copies) and "shared" in sh(
        f"filefrag -v $(find {home} -name index.js)"
    )
    assert is_cloned or len({each.st_ino for each in copies}) == 1


@pytest.mark.usefixtures("package")
def test_a_shared_file_that_is_rewritten_during_the_check_gives_no_pass(tmp_path):
    """The first check does what a sibling could do at that moment."""
    file = "node_modules/m/index.js"
    check = f"test -e {tmp_path}/done || echo theirs | tee {tmp_path}/done >> {file}; grep theirs {file}"
    run = once("$ echo x > a", isolate=True, verify=check)
    if try_to_clone("a", tmp_path / "clone"):
        pytest.skip("this disk clones, so no write reaches a sibling")
    assert run.error_code == "check_failed"


@pytest.mark.usefixtures("package")
@pytest.mark.parametrize(("check", "expected"), [("mine", None), ("theirs", "check_failed")])
async def test_a_siblings_write_to_a_shared_file_decides_no_check(check, expected, tmp_path):
    file = "node_modules/m/index.js"
    async with tierdown.Runtime(settings={"escalate": False}) as runtime:
        waiting = await runtime.launch(after(tmp_path / "gate", "echo x > a"), hold=True, verify=f"grep {check} {file}")
        await soon((tmp_path / "gate.waits").exists)
        await runtime.run(f"$ echo theirs > {file}", hold=True)
        (tmp_path / "gate").touch()
        run = await waiting.wait()
    assert (run.error_code, len(run.attempts), run.files_changed) == (expected, 1, ("a",))


@pytest.mark.usefixtures("package")
def test_a_shared_file_that_a_child_spoilt_reaches_no_later_child(scripted):
    once("$ echo spoilt >> node_modules/m/index.js", hold=True)
    assert once("$ cat node_modules/m/index.js", hold=True).text == "Done.\nmine"


@pytest.mark.usefixtures("package")
def test_a_file_tools_edit_in_an_installed_folder_is_merged(scripted):
    path = "node_modules/m/index.js"
    scripted.script(by_turn(call("read", path=path), call("write", path=path, content="patched"), "Done."))
    assert (once("Patch.", isolate=True, verify=f"grep patched {path}").verified, read(path)) == (True, "patched")


@pytest.mark.parametrize("limit", ["SNAPSHOT_BYTES", "FILE_BYTES", "GIT_FILE_BYTES"])
def test_a_merge_has_every_file_whatever_its_size(limit, monkeypatch):
    monkeypatch.setattr(snapshots if limit == "SNAPSHOT_BYTES" else store, limit, 1000)
    put({"assets/film": "f" * 900, "package.json": "{}", "package-lock.json": "l" * 1200, "old": "o" * 1300})
    before = picture()
    run = once("$ echo x | tee -a package.json package-lock.json; rm old; seq 900 > new", isolate=True)
    assert (run.status, run.files_changed) == ("completed", ("new", "old", "package-lock.json", "package.json"))
    assert (read("package-lock.json")[-3:], read("new")[-4:], Path("old").exists()) == ("lx\n", "900\n", False)
    command("undo", run.id)
    assert picture() == before


def test_work_that_was_not_recorded_is_not_merged(monkeypatch):
    monkeypatch.setattr(snapshots, "FILES_IN_A_REPOSITORY", 20)
    run = once("$ echo x > a; touch $(seq 30)", isolate=True)
    assert (run.status, run.error_code, read("a")) == ("failed", "not_merged", "a\n")


@pytest.mark.parametrize("target", ["{workspace}/sub", "../{name}/sub", "{alias}/sub"])
def test_a_link_into_the_project_leads_into_the_worktree(target, workspace, tmp_path):
    (tmp_path / "alias").symlink_to(workspace)
    written = target.format(workspace=workspace, name=workspace.name, alias=tmp_path / "alias")
    os.symlink(written, "link")
    run = once("$ echo x > link/c", hold=True)
    assert (run.files_changed, read("sub/c")) == (("sub/c",), "c\n")
    run = once("$ rm link", isolate=True)
    assert not os.path.lexists("link")
    command("undo", run.id)
    assert os.readlink("link") == written


@pytest.mark.parametrize("line", ["git checkout -- .", "git stash -qu", "git reset -q --hard; git clean -fdq"])
def test_git_in_a_worktree_cannot_revert_the_users_uncommitted_work(line):
    sh("git -c protocol.file.allow=always submodule -q add $PWD module; echo mine > module/a")
    sh("echo staged > b; git add b; git checkout -q HEAD -- a; rm sub/c")
    before = picture()
    run = once(f"$ echo x > a; {line}; git -C module checkout -- .; git status -s", isolate=True)
    assert (run.text, run.files_changed, picture()) == ("Done.\n[No output.]", (), before)


@pytest.mark.parametrize(("check", "expected"), [("git rev-parse v1", "cannot_isolate"), ("grep x a", None)])
def test_no_pass_rests_on_the_childs_commit_or_tag(check, expected):
    run = tierdown.run("$ echo x > a; git commit -qam work; git tag v1", isolate=True, verify=check)
    assert (run.error_code, len(run.attempts), sh("git tag")) == (expected, 1, "")


def test_a_submodule_that_the_child_adds_or_rearranges_leaves_the_users_git_working():
    add = "git -c protocol.file.allow=always submodule -q add"
    sh(f"{add} $PWD old; git commit -qm module")
    run = once(f"$ git submodule -q absorbgitdirs; {add} ./old new || {add} $PWD/old new", isolate=True)
    assert (run.status, read("new/a"), Path("new/.git").exists()) == ("completed", "a\n", False), run.error
    sh("git status -s && git -C old status -s")


def test_a_link_to_an_environment_elsewhere_is_there_and_imports_the_childs_code(workspace, tmp_path):
    sh(f"{sys.executable} -m venv --without-pip {tmp_path}/env; ln -s {tmp_path}/env .venv")
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    put({".gitignore": ".venv\n", "src/mine.py": "N = 1\n", packages / "mine.pth": f"{workspace}/src\n"})
    run = once("$ echo N = 2 > src/mine.py", isolate=True, verify=".venv/bin/python -c 'import mine; 1 / (mine.N - 1)'")
    assert (run.verified, run.files_changed) == (True, ("src/mine.py",)), run.error


def test_neighbours_and_empty_folders_are_there(workspace):
    put({"../shared/x": "", "../b/Cargo.toml": 'c = { path = "../c" }', "../c/Cargo.toml": "", "../unnamed/x": ""})
    put({"Cargo.toml": 'b = { path = "../b" }', "logs/old.log": ""})
    sh("mkdir tmp; ln -s ../shared shared")
    check = "ls shared/x ../b/Cargo.toml ../c/Cargo.toml tmp logs && test ! -e ../unnamed"
    run = once("$ echo x > a", isolate=True, verify=check)
    assert (run.verified, run.files_changed) == (True, ("a",)), run.error


@pytest.mark.parametrize(
    "check", ["cat generated", "test -e generated", "test -e dist/x", "grep x a && cat generated", "cat ../outside.txt"]
)
def test_a_check_that_needs_what_a_worktree_lacks_costs_no_climb(check):
    put({".gitignore": "generated\ndist\n", "generated": "", "package.json": "{}", "dist/x": "", "../outside.txt": ""})
    run = tierdown.run("$ echo x >> a", isolate=True, verify=check)
    assert (run.error_code, len(run.attempts)) == ("cannot_isolate", 1)


def test_a_folder_that_ignores_all_in_it_does_so_in_a_worktree_too():
    put({"private/.gitignore": "*\n"})
    run = tierdown.run("$ echo secret > private/new; echo x >> a", isolate=True)
    with tierdown.Runs() as runs:
        assert (Path("private/new").exists(), "secret" in runs.diff(run.id)) == (True, False)


def test_a_wrong_answer_beside_ignored_files_still_climbs_and_no_check_runs_in_the_users_folder():
    put({".gitignore": "generated\n", "generated": ""})
    run = tierdown.run("$ echo wrong > a\n$$ echo right > a", hold=True, verify="touch checked; grep -c right a")
    assert (run.verified, len(run.attempts), Path("checked").exists()) == (True, 2, False)


@pytest.mark.parametrize("how", ["variable", "setting", None])
def test_each_worktree_builds_in_a_folder_of_its_own(how, workspace, tmp_path):
    env = {"HOME": str(tmp_path), "UV_PROJECT_ENVIRONMENT": "/shared/env"}
    if how == "variable":
        env["CARGO_TARGET_DIR"] = "/shared/target"
    elif how == "setting":
        put({tmp_path / ".cargo/config.toml": '[build]\ntarget-dir = "/shared/target"'})
    moved = environment_for(env, workspace, Path("/copy"))
    assert (moved.get("CARGO_TARGET_DIR"), moved.get("UV_PROJECT_ENVIRONMENT")) == (how and "/copy/target", None)
