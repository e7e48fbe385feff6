"""What a writer changed in place is recorded, and can be seen, undone and put back."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import tierdown
from tests.in_process import command, command_json
from tests.support import TIERDOWN, cli, eventually, soon
from tests.writers import LINES, after, obey, once, put, read, sh, tree
from tierdown.testing import by_turn, call
from tierdown.workspace import store

pytestmark = pytest.mark.usefixtures("busy_repo")
EVERY_KIND = (
    r"$ echo x >> a; rm b; chmod +x dirty; ln -s a link; printf '\0\377' > bin; rm -r sub; echo > sub; echo > é"
)


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["touch a dirty untracked"], ""),
        (["echo MINE > dirty; rm untracked"], "dirty untracked"),
        (["echo x >> a; git add -A; git commit -qm all"], "a"),
        (["git add -A; git commit -qm all", "git reset -q HEAD~", "git rm -q --cached a"], ""),
        (["git stash -qu", "git stash pop"], ""),
        (["echo x >> a; touch new", "git checkout a; rm new"], ""),
        (["git mv a z"], "a z"),
        (["echo untracked >> .gitignore"], ".gitignore"),
    ],
)
def test_what_commands_change(commands, expected):
    run = once("\n".join(f"$ {each}" for each in commands))
    assert (run.files_changed, run.changes) == (tuple(expected.split()), "applied" if expected else "none")


@pytest.mark.parametrize("in_git", [True, False])
def test_every_kind_of_change_is_undone_and_put_back_and_git_takes_the_patch(in_git, tmp_path):
    if not in_git:
        shutil.rmtree(".git")
    before = tree()
    run = once(EVERY_KIND)
    changed = tree()
    assert run.files_changed == ("a", "b", "bin", "dirty", "link", "sub", "sub/c", "é")
    assert [each["changes"] for each in command_json("undo", run.id)] == ["held"]
    assert tree() == before
    assert "already" in command("undo", run.id)[0]
    assert [each["changes"] for each in command_json("apply", run.id)] == ["applied"]
    assert tree() == changed
    command("undo", run.id)
    subprocess.run([*TIERDOWN, "diff", run.id], stdout=(tmp_path / "patch").open("w"), check=True)
    sh(f"git apply {tmp_path}/patch")
    assert tree() == changed
    assert "8 files changed" in command("diff", run.id, "--stat")[0]
    assert "8 files changed" in command("show", run.id)[0]


def test_destroyed_work_comes_back_after_a_gc_and_the_users_git_is_untouched():
    sh("echo s >> b; git stash -q -- b; git add dirty; echo more >> dirty")
    before, git_before = tree(), tree(".git")
    once("$ echo x > a")
    assert tree(".git") == git_before
    put({"a": "a\n"})
    run = once("$ git checkout -- .; git clean -fd")
    sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    command("undo", run.id)
    assert tree() == before


def test_undo_goes_around_later_edits_or_changes_nothing():
    run = once("$ sed -i s/^1$/one/ lines; echo x >> a")
    put({"lines": read("lines").replace("20\n", "twenty\n")})
    assert "No longer as the run left them: lines" in command("diff", run.id, "--stat")[1]
    command("undo", run.id)
    assert (read("lines"), read("a")) == (LINES.replace("20\n", "twenty\n"), "a\n")
    put({"lines": "uno" + read("lines")[1:]})
    before = tree()
    assert command_json("apply", run.id, status=2)[0]["error"]["code"] == "conflict"
    assert tree() == before


def test_undoing_an_edit_of_gitignore_keeps_the_ignored_files():
    put({".env": "secret"})
    command("undo", once("$ echo > .gitignore").id)
    assert read(".env") == "secret"


def test_a_file_tool_is_followed_into_ignored_files(scripted):
    scripted.script(by_turn(call("write", path="new/x.log", content="x"), "Done."))
    run = once("Write.")
    assert run.files_changed == ("new/x.log",)
    command("undo", run.id)
    assert not Path("new").exists()


def test_nested_repositories_and_the_rest_of_the_repository_are_covered():
    sh("git clone -q . sub/module && git add sub/module 2>/dev/null && git clone -q . sub/loose")
    before = tree()
    run = once("$ echo x | tee c ../a module/a loose/b", workspace="sub", sandbox=False)
    assert run.files_changed == ("../a", "c", "loose/b", "module/a")
    command("undo", run.id)
    assert tree() == before


def test_what_the_user_saves_while_the_child_thinks_is_not_the_childs(scripted):
    def with_the_user(request):
        if request.turn:
            put({"b": f"user {request.turn}", "lines": read("lines").replace("20\n", "twenty\n")})
        return obey(request)

    scripted.script(with_the_user)
    run = once("$ sed -i s/^1$/one/ lines\n$ sed -i s/^2$/two/ lines")
    assert run.files_changed == ("lines",)
    command("undo", run.id)
    assert (read("lines"), read("b")) == (LINES.replace("20\n", "twenty\n"), "user 2")


def test_a_change_of_branch_is_told():
    assert any("from main to other" in each for each in once("$ git checkout -qb other; echo x > a").warnings)


@pytest.mark.parametrize("isolate", [[], ["--isolate"]])
def test_the_work_of_a_killed_run_is_known(isolate, tmp_path):
    before = tree()
    task = f"$ echo x > a; rm untracked; touch {tmp_path}/waits; sleep 60"
    with subprocess.Popen([*TIERDOWN, "run", task, *isolate], stderr=subprocess.DEVNULL) as process:
        eventually((tmp_path / "waits").exists)
        process.send_signal(signal.SIGKILL)
    [run] = eventually(lambda: [each for each in command_json("ls") if each["files_changed"]])
    assert (run["status"], run["files_changed"]) == ("interrupted", ["a", "untracked"])
    assert run["changes"] == ("held" if isolate else "applied")
    command("apply", run["id"])
    assert read("a") == "x\n"
    command("undo", run["id"])
    assert tree() == before
    assert len(sh("git worktree list").splitlines()) == 1


def test_an_undo_that_is_killed_half_way_is_finished_by_the_next_command():
    before = tree()
    run = once("$ echo x | tee a b dirty")
    dying = (
        "import os, sys, tierdown; from tierdown.workspace import placing; put = placing._Placing._put\n"
        "placing._Placing._put = lambda *given: (put(*given), os.kill(os.getpid(), 9))\n"
        "tierdown.Runs().undo(sys.argv[1])"
    )
    assert subprocess.run([TIERDOWN[0], "-c", dying, run.id]).returncode == -9
    assert tree() != before
    assert command_json("ls")[0]["changes"] == "held"
    assert tree() == before


async def test_a_cancelled_commands_work_is_seen_and_only_an_ended_run_is_undone(tmp_path):
    async with tierdown.Runtime() as runtime:
        child = await runtime.launch("$ echo x > a\n" + after(tmp_path / "gate", "true"))
        await soon((tmp_path / "gate.waits").exists)
        assert "+x" in (await child.diff()).patch
        with pytest.raises(tierdown.Refused, match="has not ended"):
            await child.undo()
        assert "tierdown undo" in (await child.cancel()).summary()
        assert (await child.undo()).changes == "held"
    assert read("a") == "a\n"


def test_resume_puts_undone_work_back_first():
    failed = once("$ echo bad > a", verify="grep good a")
    command("undo", failed.id)
    [resumed] = command_json("resume", failed.id, "$ sed -i s/bad/good/ a")
    assert (resumed["status"], resumed["changes"], read("a")) == ("completed", "applied", "good\n")


def test_a_lone_failure_stays_and_names_undo():
    run = once("$ echo bad > a", verify="false")
    assert (run.changes, read("a")) == ("applied", "bad\n")
    assert f"tierdown undo {run.id}" in run.summary()


def stored_objects(state):
    git = ["git", f"--git-dir={state}/snapshots", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(git, capture_output=True, check=True).stdout


def test_a_home_folder_as_the_workspace_keeps_keys_and_tierdowns_own_files_out(home, monkeypatch):
    monkeypatch.chdir(Path.home())
    state = Path(shutil.copytree(home, Path.home() / "td"))
    monkeypatch.setenv("TIERDOWN_HOME", str(state))
    put({".pypirc": "PRIVATE", ".kube/config": "PRIVATE"})
    put({".ssh/id_rsa": "PRIVATE", ".pi/agent/auth.json": '{"x": {"type": "PRIVATE"}}', "td/notes": "PRIVATE"})
    put({"notes": "ORDINARY"})
    assert once("$ echo x >> notes; echo >> td/notes", sandbox=False).files_changed == ("notes",)
    assert (b"ORDINARY" in stored_objects(state), b"PRIVATE" in stored_objects(state)) == (True, False)
    assert os.stat(state / "snapshots").st_mode & 0o077 == 0


def test_prune_frees_snapshots_and_worktrees_but_not_those_of_runs_that_stay(home):
    run = once("$ echo UNIQUE > a", isolate=True)
    command("prune")
    command("undo", run.id)
    assert (read("a"), b"UNIQUE" in stored_objects(home)) == ("a\n", True)
    command("prune", "--older-than", "0s")
    assert (stored_objects(home), list(home.rglob("untracked"))) == (b"", [])


def test_prune_keeps_the_patch_of_a_hosts_child_until_it_is_old():
    once("$ echo x > a")
    kept = tierdown.Runs().ledger.state / "snapshots/kept"
    for name in ("host-new.patch", "host-old.patch"):
        (kept / name).write_text("the only copy of an edit")
    os.utime(kept / "host-old.patch", (0, 0))
    command("prune")
    assert os.listdir(kept) == ["host-new.patch"]


def test_a_diff_for_a_model_has_no_denied_file_and_no_key(monkeypatch):
    run = once("$ echo HIDDEN > b; echo sk-ant-0123456789abcdefghij > a")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-0123456789abcdefghij")
    diff = tierdown.Runs().diff(run.id, deny_read=["b"])
    assert (diff.files, diff.denied, "HIDDEN" in diff.patch, "0123456789" in diff.patch) == (("a",), 1, False, False)


def test_a_child_cannot_undo():
    run = once("$ echo x > a")
    assert "cannot delegate" in once(f"$ {' '.join(TIERDOWN)} undo {run.id}").text
    assert cli("undo", run.id).returncode == 0


def test_with_a_full_store_the_run_goes_on_and_says_what_cannot_be_undone(monkeypatch):
    monkeypatch.setattr(store, "STORE_BYTES", 0)
    run = once("$ echo more >> a")
    assert (run.status, run.files_changed) == ("completed", ("a",))
    assert any("a cannot be undone" in each for each in run.warnings)
