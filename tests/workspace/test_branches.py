"""`--branch`: one commit for each task, with the user's files, index and current branch left alone."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.in_process import command, command_json, forked
from tests.writers import obey, once, put, read, sh, tree
from tierdown.testing import call
from tierdown.workspace import store
from tierdown.workspace.isolation.branch import Branch

pytestmark = pytest.mark.usefixtures("busy_repo")


def batch(*lines, flags=(), status=0):
    file = Path.home() / "tasks.jsonl"
    put({file: "\n".join(map(json.dumps, lines))})
    ended = command_json("batch", str(file), "--branch", "work", *flags, status=status)
    return sorted(ended, key=lambda each: each["line"])


def subjects():
    return sh("git log --reverse --format=%s HEAD..work").splitlines()


def all_that_is_the_users():
    return tree(), Path(".git/index").read_bytes(), sh("git symbolic-ref HEAD; git rev-parse HEAD")


def test_a_run_is_one_commit_and_touches_nothing_of_the_users():
    sh("git add untracked")
    put({".env": "MODE=test\n", ".git/hooks/reference-transaction": "#!/bin/sh\ntouch hooked\n"})
    os.chmod(".git/hooks/reference-transaction", 0o755)
    before = all_that_is_the_users()
    work = "cat dirty .env > seen; ls untracked 2>/dev/null; rm b; chmod +x a; ln -s a link; echo x > out.log"
    run = once(f"Tidy up. Be quick.\n$ {work}", branch="work", verify="test -f seen")
    assert all_that_is_the_users() == before
    assert (run.status, run.verified, run.changes, run.branch) == ("completed", True, "applied", "work")
    assert run.commit == sh("git rev-parse work").strip() and "on the branch work" in run.summary()
    assert sh("git diff --name-status HEAD work").split() == ["M", "a", "D", "b", "A", "link", "A", "seen"]
    assert sh("git show work:seen") == "d\nMODE=test\n"
    assert any("uncommitted" in warning for warning in run.warnings)
    assert sh("git log -1 --format='%s%n%(trailers)' work").strip().splitlines() == [
        "Tidy up",
        f"Tierdown-Model: {run.decision.model} at medium",
        "Tierdown-Check: test -f seen",
        f"Tierdown-Run: {run.id}",
    ]
    assert "Done." in sh("git log -1 --format=%b work") and sh("git fsck --no-dangling") == ""


def test_steps_build_on_the_branch_and_a_resume_adds_to_it(scripted):
    lines = [
        {"id": "one", "task": "One\n$ echo 1 >> a"},
        {"id": "two", "task": "Two\n$ cat a > b", "needs": "one", "verify": "grep 1 b"},
        {"id": "bad", "task": "Bad\n$ echo x > c", "needs": "two", "verify": "false"},
        {"id": "look", "task": "Read it.", "agent": "explore", "needs": "two"},
    ]
    command("config", "set", "escalate", "false")
    one, _, bad, _ = batch(*lines, status=1)
    assert (subjects(), bad["changes"], bad["commit"]) == (["One", "Two"], "held", None)
    lines[2]["verify"] = "true"
    batch(*lines, flags=["--resume", one["batch"]])
    assert (subjects(), sh("git show work:b"), read("b")) == (["One", "Two", "Bad"], "a\n1\n", "b\n")


def test_a_reader_sees_the_branch(scripted):
    once("$ echo new > a", branch="work")
    scripted.script(lambda request: request.tool_results[0] if request.turn else call("read", path="a"))
    assert "new" in once("Read a.", agent="explore", branch="work").text


def test_tasks_side_by_side_land_with_no_call_repeated(scripted):
    put({"CHANGELOG.md": "# Changes\n\n- Old\n"})
    sh("git add CHANGELOG.md && git commit -qm log")
    task = "Add {}\n$ echo x > {}.txt; sed -i '2a - {}' CHANGELOG.md"
    batch(*({"task": task.replace("{}", name), "verify": f"test -f {name}.txt"} for name in "wxyz"))
    assert sorted(subjects()) == ["Add w", "Add x", "Add y", "Add z"] and len(scripted.requests) == 8
    assert sorted(sh("git show work:CHANGELOG.md").splitlines()[2:]) == ["- Old", "- w", "- x", "- y", "- z"]
    assert sh("git log --format= --numstat HEAD..work -- CHANGELOG.md").split("\tCHANGELOG.md\n")[:4] == ["1\t0"] * 4


def test_the_final_checks_run_on_the_branch():
    lines = [{"id": 1, "task": "$ echo fixed > a", "verify": "grep fixed a"}, {"needs": 1, "task": "$ echo x > b"}]
    batch(*lines)
    ended = batch({**lines[0], "task": "$ echo fixed 2 > a"}, {"needs": 1, "task": "$ echo no > a"}, status=1)
    assert [each["broken_by"] for each in ended if each["status"] == "broken"] == [ended[-1]["id"]]


def test_undo_and_apply_act_on_the_branch_and_take_a_whole_batch():
    before = all_that_is_the_users()
    first, second = batch({"id": 1, "task": "One\n$ echo 1 > a"}, {"needs": 1, "task": "Two\n$ echo 2 >> a; touch n"})
    [diff] = command_json("diff", "--batch", first["batch"])
    assert diff["files"] == ["a", "n"] and "-a\n+1\n+2\n" in diff["patch"] and diff["changed_since"] == []
    assert "conflict" in command("undo", first["id"], status=2)[1]
    command("undo", "--batch", first["batch"])
    assert (subjects()[2:], sh("git diff HEAD work")) == (['Revert "Two"', 'Revert "One"'], "")
    command("apply", "--batch", first["batch"])
    assert (subjects()[4:], sh("git show work:a")) == (["One", "Two"], "1\n2\n")
    assert all_that_is_the_users() == before
    sh("git checkout -q work")
    assert "is checked out" in command("undo", second["id"], status=2)[1]


def test_held_work_is_committed_by_apply_and_a_resume_adds_a_commit(scripted):
    run = once("Hold it\n$ echo 1 > a", branch="work", hold=True)
    assert (run.changes, sh("git branch --list work")) == ("held", "")
    command("apply", run.id)
    assert (subjects(), read("a")) == (["Hold it"], "a\n")
    scripted.script(call("bash", command="echo 2 >> a"), "Done.")
    command("resume", run.id, "Add a line.")
    command("apply", run.id)
    assert (len(subjects()), sh("git show work:a"), read("a")) == (2, "1\n2\n", "a\n")


@pytest.mark.parametrize(
    ("before", "name", "words"),
    [
        ("git checkout -qb work", "work", "is checked out"),
        ("git worktree add -q ~/other -b work", "work", "is checked out"),
        ("git branch work", "work/one", "beside the branch work"),
        ("true", "a..b", "not a name"),
        ("true", "-f", "not a name"),
        ("rm -rf .git", "work", "needs a git repository"),
        ("rm -rf .git; git init -q", "work", "has none"),
    ],
)
def test_a_branch_that_cannot_be_used_is_refused_before_any_call(scripted, before, name, words):
    sh(before)
    assert words in command("run", "Go.", f"--branch={name}", status=2)[1]
    assert scripted.requests == []


def test_a_branch_that_the_user_checks_out_meanwhile_is_not_moved(scripted):
    def with_the_user(request):
        sh("git checkout -qB work")
        return obey(request)

    scripted.script(with_the_user)
    run = once("$ echo x > a", branch="work")
    assert (run.error_code, run.changes, subjects()) == ("cannot_commit", "held", [])


def test_a_file_that_git_would_filter_is_never_committed_raw():
    put({".gitattributes": "*.key filter=crypt\n*.bat text eol=crlf\n"})
    sh("git add .gitattributes && git commit -qm rules")
    run = once("$ echo secret > my.key", branch="work")
    assert (run.error_code, run.changes, sh("git branch --list work")) == ("cannot_commit", "held", "")
    once(r"$ printf 'a\r\n' > run.bat", branch="work")
    assert subprocess.check_output(["git", "cat-file", "blob", "work:run.bat"]) == b"a\n"


def test_a_pass_that_needs_an_ignored_file_is_not_committed():
    run = once("$ echo x > a; echo x > helper.log; echo x > .env", branch="work", verify="test -f .env")
    assert (run.status, sh("git branch --list work")) == ("failed", "")


def test_a_commit_of_someone_elses_is_built_on_and_never_lost(monkeypatch):
    move_to = Branch.move_to

    def after_another(self, draft):
        monkeypatch.setattr(Branch, "move_to", move_to)
        sh("git branch work $(git commit-tree -p HEAD -m Theirs 'HEAD^{tree}')")
        return move_to(self, draft)

    monkeypatch.setattr(Branch, "move_to", after_another)
    once("Ours\n$ echo x > a", branch="work")
    assert subjects() == ["Theirs", "Ours"]


@pytest.mark.parametrize(("moment", "calls"), [("before", 4), ("after", 2)])
def test_a_crash_leaves_whole_commits_and_a_resume_makes_none_twice(scripted, moment, calls):
    move_to = Branch.move_to

    def crash(self, draft):
        if moment == "after":
            move_to(self, draft)
        os._exit(9)

    args = ("batch", "--each", "a", "--task", "Fix {}\n$ echo x >> {}", "--branch", "work")
    with forked(*args, before=lambda: setattr(Branch, "move_to", crash)) as process:
        pass
    assert process.exitcode == 9
    [run] = command_json("ls")
    command("batch", "--resume", run["batch"])
    assert (subjects(), sh("git show work:a"), len(scripted.requests)) == (["Fix a"], "a\nx\n", calls)


def test_a_file_that_is_kept_beside_gits_objects_is_committed_changed_and_undone(monkeypatch):
    monkeypatch.setattr(store, "GIT_FILE_BYTES", 100)
    monkeypatch.setattr(store, "FILE_BYTES", 1000)
    once("$ seq 100 > data; chmod +x data", branch="work")
    run = once("$ echo 101 >> data", branch="work")
    assert (sh("git show work:data"), sh("git ls-tree work data")[:6]) == (sh("seq 101"), "100755")
    command("undo", run.id)
    assert sh("git show work:data") == sh("seq 100")
    run = once("$ seq 1000 > data", branch="work")
    assert (run.error_code, run.changes) == ("cannot_commit", "held")
