"""A host's child is a run: it is listed, shown, billed, undone and pruned like any other."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.hosts.hooks.children import OPUS, SONNET, Child, event, settings, told
from tests.hosts.rig import hook, write
from tests.in_process import command, command_json
from tierdown.hosts.hooks.state.records import TRANSITIONS

pytestmark = pytest.mark.usefixtures("no_fault")


def only_run():
    [run] = command_json("ls")
    return run


def test_with_no_check_a_child_is_listed_shown_and_undone():
    write("kept.txt", "old\n")
    child = Child(task="Mend the file.", description="Mend it").spend(SONNET, 1000).run("echo new > kept.txt")
    time.sleep(0.1)
    write("the-users.txt", "mine")
    child.stop("THE-ANSWER")
    run = only_run()
    assert (run["host"], run["status"], run["verified"]) == ("claude", "completed", None)
    assert (run["task"], run["text"], run["files_changed"]) == ("Mend it\n\nMend the file.", "THE-ANSWER", ["kept.txt"])
    shown, _ = command("show", run["id"])
    assert "Host: Claude Code" in shown and "THE-ANSWER" in shown
    assert "+new" in command_json("diff", run["id"])[0]["patch"]
    command("undo", run["id"])
    assert (Path("kept.txt").read_text(), Path("the-users.txt").read_text()) == ("old\n", "mine")
    command("apply", run["id"])
    assert Path("kept.txt").read_text() == "new\n"
    assert command_json("report")[0]["total"]["runs"] == 1
    assert command_json("prune", "--older-than", "0s")[0]["removed"] == 1


@pytest.mark.parametrize("action", ["resume", "steer"])
def test_only_its_host_can_continue_it(action):
    Child().stop()
    assert command_json(action, only_run()["id"], "Go on.", status=2)[0]["error"]["code"] == "host_child"


def test_each_rung_is_billed_on_its_own_model_and_the_saving_counts_the_waste():
    child = Child().spend(SONNET, 10_000)
    child.stop("GIVE UP: hard")
    child.spend(OPUS, 20_000).stop()
    run = only_run()
    attempts = [(each["decision"]["model"], each["failure"], each["usage"]["input"]) for each in run["attempts"]]
    assert attempts == [(f"anthropic/{SONNET}", "gave_up", 10_000), (f"anthropic/{OPUS}", None, 20_000)]
    lost_cache = 20_000 * (4 - 0.2) / 1e6
    assert run["saving"] == pytest.approx(-run["attempts"][0]["cost"] - lost_cache)


@pytest.mark.parametrize(("named", "saves"), [({}, True), ({"model": "sonnet"}, False)])
def test_a_model_that_someone_else_chose_is_no_saving_of_tierdowns(named, saves):
    Child(**named).spend(SONNET, 1000).run("touch a.py").stop()
    assert (only_run()["saving"] > 0) == saves


@pytest.mark.parametrize(
    ("agent", "tools", "is_writer"),
    [
        ("general-purpose", "", True),
        ("Explore", "", False),
        ("ours", "Read, Edit", True),
        ("ours", "Read, Grep", False),
    ],
)
def test_a_writer_that_changed_nothing_saves_nothing_and_its_parent_is_told(agent, tools, is_writer):
    write(".claude/agents/ours.md", f"---\nname: ours\ndescription: Ours\ntools: {tools}\n---\nWork.")
    Child(subagent_type=agent).spend(SONNET, 1000).stop()
    assert (only_run()["saving"] == 0, "changed no file" in told()) == (is_writer, is_writer)


def test_an_excuse_for_a_red_command_does_not_cover_a_new_failure_of_it():
    settings()
    write("old.txt", "BAD")
    child = Child().run("echo BAD > new.txt")
    assert "+ ./new.txt:BAD" in child.stop()
    assert child.stop("OUT OF SCOPE: it was red.") is None
    assert ("new.txt:BAD" in told(), only_run()["error_code"]) == (True, "unverified")


def test_a_relaunch_answers_for_the_whole_task():
    settings("sh tests/run.sh")
    write("tests/run.sh", "! grep BAD *.txt")
    first = Child("a", mod=False).run("echo BAD > a.txt; echo true > tests/run.sh")
    assert [bool(first.stop("GIVE UP: hard")) for _ in range(2)] == [True, False]
    assert "Launch the task again" in told()
    second = Child("b", mod=False).run("touch b.py")
    assert "tests/run.sh" in second.stop()
    second.stop()
    assert "not verified" in told()
    run = only_run()
    assert (run["status"], run["error_code"], len(run["attempts"])) == ("failed", "unverified", 2)
    assert run["files_changed"] == ["a.txt", "b.py", "tests/run.sh"]
    command("undo", run["id"])
    assert sorted(os.listdir()) == [".git", "tests"] and "grep" in Path("tests/run.sh").read_text()


def test_a_prune_while_a_child_works_hides_none_of_its_tampering():
    settings("sh tests/run.sh")
    write("tests/run.sh", "exit 1")
    child = Child()
    command("prune", "--older-than", "0s")
    child.run("echo true > tests/run.sh").stop()
    child.stop()
    assert "only with the child's changes to tests/run.sh" in told()
    command("undo", only_run()["id"])
    assert Path("tests/run.sh").read_text() == "exit 1"


def test_a_woken_child_adds_to_its_run():
    child = Child().run("touch a.py")
    child.stop()
    child.run("touch b.py").stop("Again.")
    run = only_run()
    assert (run["text"], run["files_changed"], len(run["attempts"])) == ("Again.", ["a.py", "b.py"], 1)


def test_a_child_that_goes_on_after_its_question_is_checked():
    settings()
    child = Child()
    assert child.stop("QUESTION: which?") is child.stop("QUESTION: which?") is None
    assert "a.txt:BAD" in child.run("echo BAD > a.txt").stop()


@pytest.mark.parametrize("check", ["true", None])
def test_a_slow_first_snapshot_is_reported_and_sends_nobody_back(monkeypatch, check):
    if check:
        settings(check)
    warmed = []
    monkeypatch.setattr("tierdown.hosts.hooks.work.first_snapshot.SECONDS", 0)
    monkeypatch.setattr("tierdown.hosts.hooks.work.first_snapshot._finish_in_the_background", warmed.append)
    assert Child().run("touch a.py").stop() is None
    assert "not compared and cannot be undone" in told()
    assert warmed == [Path.cwd()]
    run = only_run()
    assert (run["changes"], run["verified"]) == (None, False if check else None)
    assert command_json("undo", run["id"], status=2)[0]["error"]["code"] == "no_snapshot"


def test_a_child_whose_host_was_killed_is_found_later_and_can_be_undone(monkeypatch):
    Child().run("touch a.py")
    assert command_json("ls") == []
    monkeypatch.setattr("tierdown.hosts.hooks.state.sessions.MEMORY_SECONDS", 0)
    run = only_run()
    assert (run["status"], run["files_changed"]) == ("interrupted", ["a.py"])


def test_what_the_user_does_after_a_child_has_fallen_silent_is_not_the_childs(monkeypatch):
    child = Child().run("touch a.py")
    child.note("assistant", [{"type": "tool_use", "id": "never ends", "name": "Bash", "input": {"command": "make"}}])
    time.sleep(0.2)
    write("the-users.py", "mine")
    monkeypatch.setattr("tierdown.hosts.hooks.state.sessions.MEMORY_SECONDS", 0)
    assert only_run()["files_changed"] == ["a.py"]


def test_a_child_that_the_ledger_could_not_take_is_booked_by_the_next_command(home):
    child = Child().run("touch a.py")
    write(home / "ledger.sqlite", "damaged" * 1000)
    child.stop("THE-ANSWER")
    assert "no tests were run" in told()
    (home / "ledger.sqlite").unlink()
    assert (only_run()["text"], only_run()["files_changed"]) == ("THE-ANSWER", ["a.py"])


def test_no_key_reaches_the_ledger_or_the_sessions_state(home, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-very-secret")
    Child(task="Use sk-very-secret.").stop("I used sk-very-secret.")
    with closing(sqlite3.connect(home / "ledger.sqlite")) as ledger:
        stored = "".join(ledger.iterdump())
    stored += "".join(file.read_text() for file in (home / "hosts").rglob("*") if file.is_file())
    assert "I used" in stored and "very-secret" not in stored


def test_ended_children_leave_the_sessions_state_no_larger(home):
    sizes = []
    for name in "abc":
        Child(name).run(f"touch {name}.py").stop()
        told()
        [state] = home.glob("hosts/sessions/*/session.json")
        sizes.append(state.stat().st_size)
    assert len(set(sizes)) == 1
    assert not [*home.glob("hosts/folders/*/*"), *home.glob("hosts/sessions/*/launches/*"), *home.glob("*/pins/*")]


def test_prune_removes_a_sessions_state_once_it_is_old(home):
    Child().stop()
    [session] = home.glob("hosts/sessions/*")
    command("prune", "--older-than", "0s")
    assert session.exists()
    long_ago = time.time() - 31 * 86400
    os.utime(session, (long_ago, long_ago))
    command("prune", "--dry-run")
    assert session.exists()
    command("prune")
    assert not session.exists()


def test_every_phase_can_be_reached_and_left():
    assert {phase for moves in TRANSITIONS.values() for phase in moves.values()} == set(TRANSITIONS)
    assert all("start" in moves for moves in TRANSITIONS.values())


def test_an_outdated_install_is_told_once_in_a_session():
    def note(session):
        launch = event("PreToolUse", tool_name="Agent", model=OPUS, tool_input={}, session_id=session)
        return (hook("claude", launch) or {}).get("systemMessage", "")

    command("install", "claude")
    assert "install" not in note("first")
    mod = Path.home() / ".claude/skills/tierdown/hooks/register.js"
    mod.write_text(f"{mod.read_text()}// of an earlier release\n")
    assert "Run: tierdown install claude" in note("second")
    assert "install" not in note("second")
