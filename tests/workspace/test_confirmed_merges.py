"""A check may reach the user's files wherever it runs, as through their server. Only a merge shows the work there."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

import tierdown
from tests.checking.project import excusing
from tests.in_process import command, command_json
from tests.serving import serving
from tests.support import TIERDOWN, soon
from tests.writers import once, put, read, tree

pytestmark = pytest.mark.usefixtures("busy_repo")


@pytest.fixture
def ask():
    with serving("a") as command_line:
        yield command_line


@pytest.fixture
def not_bad(ask):
    return f'said=$({ask}) && test "$said" != bad'


def test_right_work_that_the_server_cannot_see_does_not_climb(ask, backend):
    run = tierdown.run("$ echo good > a", isolate=True, verify=f"{ask} | grep good")
    assert (run.error_code, len(run.attempts), run.changes) == ("cannot_isolate", 1, "held")
    assert once("$ echo x > b", isolate=True, verify="grep good a").error_code == "check_failed"


@pytest.mark.parametrize("is_the_setting", [False, True])
def test_work_that_fails_once_the_server_has_it_is_taken_back(not_bad, is_the_setting):
    before = tree()
    check = {"settings": {"verify": not_bad}} if is_the_setting else {"verify": not_bad}
    run = tierdown.run("$ echo bad > a; mkdir new; mv b new", isolate=True, **check)
    assert (run.error_code, len(run.attempts), run.changes, tree()) == ("cannot_isolate", 1, "held", before)
    command("apply", run.id)
    assert (read("a"), Path("new/b").exists()) == ("bad\n", True)


def test_so_is_work_that_fails_at_a_server_that_nothing_gives_away(ask_unnoticed):
    check = f"{ask_unnoticed} | grep -v bad"
    before = tree()
    run = tierdown.run("$ echo bad > a", isolate=True, verify=check)
    assert (run.error_code, len(run.attempts), run.changes, tree()) == ("cannot_isolate", 1, "held", before)
    assert (once("$ echo good > a", isolate=True, verify=check).verified, read("a")) == (True, "good\n")


def test_so_is_work_that_fails_a_silent_script_outside_the_project(landlock, workspace, tmp_path):
    (tmp_path / "check.sh").write_text(f"! grep -rs TODO {workspace}/a")
    run = once("$ echo TODO > a", isolate=True, verify=f"sh {tmp_path}/check.sh")
    assert (run.error_code, run.changes, read("a")) == ("cannot_isolate", "held", "a\n")


def test_a_check_that_trips_over_what_it_has_made_still_verifies():
    run = once("$ echo x > a", isolate=True, verify="mkdir out && grep x a")
    assert (run.verified, run.changes, run.files_changed, read("a")) == (True, "applied", ("a",), "x\n")


@pytest.mark.parametrize("is_the_setting", [False, True])
def test_no_step_of_a_batch_builds_on_work_that_fails_there(ask_unnoticed, is_the_setting, tmp_path):
    lines = [{"id": 1, "task": "$ echo bad > a"}, {"needs": 1, "task": "$ echo x > new"}]
    put({tmp_path / "tasks.jsonl": "\n".join(map(json.dumps, lines))})
    check = f"{ask_unnoticed} | grep -v bad"
    if is_the_setting:
        command("config", "set", "verify", check)
        command("trust", "--yes")
    flags = [] if is_the_setting else ["--verify", check]
    wrong, dependent = command_json("batch", str(tmp_path / "tasks.jsonl"), *flags, status=1)
    assert (wrong["status"], wrong["verified"], dependent["status"]) == ("failed", False, "skipped")


def test_a_pass_that_verifies_nothing_is_confirmed_too(ask_unnoticed):
    put({"check.sh": f"{ask_unnoticed} | grep -v bad", "Makefile": "test:\n\tbash check.sh\n"})
    run = once("$ echo bad > a\n$ make test", isolate=True)
    assert (run.error_code, run.changes, read("a")) == ("cannot_isolate", "held", "a\n")


def test_a_new_failure_after_the_merge_does_not_hide_among_old_ones(ask_unnoticed, scripted):
    scripted.script(excusing)
    second = f"{ask_unnoticed} | grep -q bad && printf 'not '; echo ok 2 - served"
    put({"tap.sh": f"echo TAP version 13; echo not ok 1 - old; {second}; echo 1..2; false"})
    settings = {"verify": "bash tap.sh"}
    run = once("$ echo bad > a", isolate=True, settings=settings)
    assert (run.error_code, run.changes, read("a")) == ("cannot_isolate", "held", "a\n")
    run = once("$ echo good > a", isolate=True, settings=settings)
    assert (run.status, run.verified, read("a")) == ("completed", None, "good\n")


def test_a_regression_in_place_is_not_excused_because_the_server_shows_it_to_the_copy_too(ask, scripted):
    scripted.script(excusing)
    run = once("$ echo bad > a", settings={"verify": f"{ask} | grep -x a || ! echo wrong"})
    assert (run.status, "asks a server at port" in run.error) == ("failed", True)


def test_only_the_last_merge_of_a_resumed_run_is_taken_back(not_bad, scripted):
    run = once("$ echo good > a", isolate=True, verify=not_bad)
    assert (run.verified, run.changes, run.files_changed) == (True, "applied", ("a",))
    [resumed] = command_json("resume", run.id, "$ echo bad > a", status=1)
    assert (resumed["error_code"], read("a")) == ("cannot_isolate", "good\n")


def test_a_batch_then_goes_on_in_place(not_bad, tmp_path):
    lines = [{"id": 1, "task": "$ echo bad > a\n$$ echo good > a"}, {"needs": 1, "task": "$ echo x > b"}]
    put({tmp_path / "tasks.jsonl": "\n".join(map(json.dumps, lines))})
    runs = command_json("batch", str(tmp_path / "tasks.jsonl"), "--verify", not_bad)
    assert ([run["verified"] for run in runs], read("a")) == ([True, True], "good\n")


async def test_a_run_that_is_cancelled_before_that_check_ends_has_changed_nothing(tmp_path):
    check = f"if [ -e {tmp_path}/once ]; then touch {tmp_path}/again; sleep 60; fi; touch {tmp_path}/once"
    async with tierdown.Runtime() as runtime:
        child = await runtime.launch("$ echo x > a", isolate=True, verify=check, sandbox=False)
        await soon((tmp_path / "again").exists)
        assert read("a") == "x\n"
        await child.cancel()
        run = await child.wait()
    assert (run.status, run.changes, read("a")) == ("cancelled", "held", "a\n")


async def test_a_merge_that_the_user_has_built_on_stays_and_the_run_says_so(ask_unnoticed, tmp_path):
    wait = f"touch {tmp_path}/merged; until [ -e {tmp_path}/go ]; do sleep 0.05; done"
    check = f"{ask_unnoticed} | grep -v bad || {{ {wait}; false; }}"
    async with tierdown.Runtime() as runtime:
        child = await runtime.launch("$ echo bad > a", isolate=True, verify=check, sandbox=False)
        await soon((tmp_path / "merged").exists)
        put({"a": "bad, and mine\n", tmp_path / "go": ""})
        run = await child.wait()
    assert (run.error_code, run.changes, read("a")) == ("cannot_isolate", "applied", "bad, and mine\n")
    assert "merged before its last check, and stays" in str(run.warnings)


async def test_a_merge_whose_check_is_killed_is_not_verified_and_can_be_undone(tmp_path):
    check = f"if [ -e {tmp_path}/once ]; then touch {tmp_path}/again; sleep 60; fi; touch {tmp_path}/once"
    with subprocess.Popen([*TIERDOWN, "run", "$ echo x > a", "--isolate", "--verify", check]) as owner:
        await soon((tmp_path / "again").exists)
        owner.send_signal(signal.SIGKILL)
    await soon(lambda: command_json("ls")[0]["status"] != "running")
    [run] = command_json("ls")
    assert (run["status"], run["verified"], run["changes"]) == ("interrupted", False, "applied")
    command("undo", run["id"])
    assert read("a") == "a\n"
