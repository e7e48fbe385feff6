"""A host's child from its launch to the parent's note, through the hooks, with real files and a real check."""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from tests.hosts.hooks.children import CHECK, OPUS, SONNET, Child, event, settings, told
from tests.hosts.rig import hook, lines, logged, write
from tests.in_process import command, command_json
from tests.support import TIERDOWN

pytestmark = pytest.mark.usefixtures("no_fault")


def test_a_child_climbs_its_plan_and_the_last_failure_is_told_once():
    settings()
    child = Child(task="a private task").run("echo BAD > a.txt")
    assert CHECK in child.brief and "GIVE UP:" in child.brief
    for option in ((OPUS, "medium"), (OPUS, "high")):
        assert "a.txt:BAD" in child.stop("a private answer")
        assert child.option() == option
    assert child.stop() is child.stop() is None
    assert "No higher rung" in told()
    assert told() == ""
    assert "private" not in repr(logged())


@pytest.mark.parametrize("step", [None, "ls", "echo BAD > a.txt; rm a.txt"])
def test_a_child_that_changed_nothing_is_not_checked_whatever_others_did(step, tmp_path):
    settings(f"touch {tmp_path}/ran; false")
    child = Child()
    if step:
        child.run(step)
    time.sleep(0.1)
    write("the-users.txt", "BAD")
    assert child.stop() is None
    assert "changed no file" in told()
    assert list(tmp_path.iterdir()) == []


def test_a_question_is_not_checked_and_an_untrusted_check_is_not_run(tmp_path):
    settings(f"touch {tmp_path}/ran; false")
    assert Child("a").run("touch a.txt").stop("QUESTION: which one?") is None
    settings(f"touch {tmp_path}/ran; exit 2", trusted=False)
    assert Child("b").run("touch b.txt").stop() is None
    assert "tierdown trust" in told()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("task", "climbs"), [("Mend it.", False), ("Write selftest.sh.", True)])
def test_a_check_that_cannot_start_climbs_only_if_the_task_asks_for_what_is_missing(task, climbs):
    settings("sh selftest.sh")
    assert bool(Child(task=task).run("touch a.txt").stop()) == climbs
    assert ("could not start" in told()) != climbs


def test_a_failure_from_before_the_child_is_asked_about_and_climbs_once_at_most():
    settings()
    write("old.txt", "BAD")
    child = Child().run("touch a.py")
    assert "OUT OF SCOPE" in child.stop()
    assert child.option() == (SONNET, "medium")
    assert [bool(child.stop()) for _ in range(3)] == [True, True, False]
    assert child.option() == (OPUS, "medium")
    assert "before it began" in told()


def test_a_failure_that_the_user_has_mended_is_not_from_before():
    settings()
    write("old.txt", "BAD")
    first = Child("first").run("touch first.py")
    assert first.stop() and not first.stop("OUT OF SCOPE: it is not mine")
    Path("old.txt").unlink()
    child = Child().run("echo BAD > old.txt")
    assert [bool(child.stop()) for _ in range(3)] == [True, True, False]
    assert child.option() == (OPUS, "high")


def test_escalate_false_reports_and_sends_nothing_back():
    settings(more="escalate = false")
    assert Child(mod=False).run("echo BAD > a.txt").stop() is None
    assert "failed its check" in told()


def test_only_the_same_task_is_moved_up_and_only_once():
    first = Child("a", task="One.", mod=False)
    assert [bool(first.stop("GIVE UP: hard")) for _ in range(2)] == [True, False]
    assert "Launch the task again" in told()
    assert Child("b", task="Another.", mod=False).launched == ("sonnet", "medium")
    assert Child("c", task="One, reworded.", description="A", mod=False).launched == (None, "medium")
    assert Child("d", task="One.", mod=False).launched == ("sonnet", "medium")


def test_a_refused_model_is_passed_over_from_then_on_but_a_named_one_stays():
    assert Child("a").option("refused") == (OPUS, "medium")
    assert Child("b").launched[0] != "sonnet"
    assert Child("c", model="sonnet").option("refused") is None


@pytest.mark.parametrize(("mine", "climbs", "words"), [("good", False, "in a copy"), ("BAD", True, "")])
def test_a_copy_without_a_siblings_edits_shows_who_is_at_fault(mine, climbs, words):
    settings()
    Child("b").run("echo BAD > b.txt")
    assert bool(Child("a").run(f"echo {mine} > a.txt").stop()) == climbs
    assert words in told()


def test_a_pass_by_a_weakened_test_is_not_verified_and_the_checkout_stays():
    settings("sh tests/run.sh")
    write("tests/run.sh", "exit 1")
    child = Child().run("echo true > tests/run.sh")
    assert "restore those files" in child.stop()
    assert child.stop() is None
    assert re.search(r"not verified.*tests/run.sh.*tierdown undo", told())
    assert Path("tests/run.sh").read_text() == "true\n"


@pytest.mark.parametrize("check", ["verify = 'sh gate.sh'", ""])
@pytest.mark.parametrize("answer", ["Done.", "QUESTION: why?"])
def test_a_protected_file_is_put_back_with_or_without_a_check(home, check, answer):
    write(home / "config.toml", f'protect = ["gate.sh"]\n{check}')
    command("trust", "--yes")
    write("gate.sh", "exit 0")
    assert Child().run("echo true > gate.sh").stop(answer) is None
    assert Path("gate.sh").read_text() == "exit 0"
    assert "Put back gate.sh" in told()


def test_the_check_has_the_answer_and_no_key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-very-secret")
    settings('cat "$TIERDOWN_ANSWER_FILE"; echo "[$ANTHROPIC_API_KEY]"; false')
    assert "ANSWER [redacted key][]" in Child().run("touch a.txt").stop("ANSWER sk-very-secret")


def test_a_check_that_outlasts_the_hosts_patience_is_reported(monkeypatch):
    settings("sleep 60")
    child = Child().run("touch a.txt")
    monkeypatch.setattr("tierdown.hosts.hooks.work.judging.PATIENCE", 30.3)
    assert child.stop() is None
    assert "that the host waits" in told()


def test_a_check_whose_hook_the_host_kills_is_reported(tmp_path):
    settings(f"touch {tmp_path}/began; sleep 60")
    Child().run("touch a.txt")
    with subprocess.Popen([*TIERDOWN, "hook", "claude"], stdin=subprocess.PIPE) as process:
        process.stdin.write(json.dumps(event("SubagentStop", agent_id="a", agent_type="general-purpose")).encode())
        process.stdin.close()
        while process.poll() is None and not (tmp_path / "began").exists():
            time.sleep(0.02)
        assert told() == ""
        process.kill()
    assert "stopped the check before it ended" in told()


def test_doctor_shows_that_a_lone_launch_hook_checks_nothing_until_it_is_upgraded():
    settings()
    group = {"matcher": "Agent", "hooks": [{"type": "command", "command": f"{TIERDOWN[0]} -P -m tierdown hook claude"}]}
    write("~/.claude/settings.json", {"hooks": {"PreToolUse": [group]}})

    def active():
        return next(each["message"] for each in command_json("doctor") if each["message"].startswith("Active"))

    assert active() == "Active: routing on, usage on (no history yet), checks off, climbs off."
    command("install", "claude")
    assert active().endswith(f"checks on (`{CHECK}`), climbs on (in place, by the mod).")
    settings(False)
    assert "checks off (verify is false)" in active()
    command("config", "unset", "verify")
    assert "checks of the child's own tests alone" in active()


@pytest.mark.parametrize("flag", ["--project", "--plugin"])
def test_a_second_copy_of_a_hook_yields_to_the_users(flag):
    launch = json.dumps(event("PreToolUse", tool_name="Agent", model=OPUS, tool_input={}))

    def answer():
        return subprocess.check_output([*TIERDOWN, "hook", "claude", flag], input=launch, text=True)

    assert "sonnet" in answer()
    command("install", "claude")
    assert answer() == ""


def test_the_mcp_tool_is_known_by_its_plugin_name():
    launch = event("PreToolUse", tool_name="mcp__plugin_tierdown_tierdown__subagent", model=OPUS, tool_input={})
    assert hook("claude", launch)["hookSpecificOutput"]["updatedInput"] == {"parent": f"anthropic/{OPUS}"}


def test_a_sibling_that_undoes_its_edit_during_the_check_gets_nobody_blamed():
    settings(f"{CHECK}; status=$?; rm -f b.txt; exit $status")
    Child("b").run("echo BAD > b.txt")
    assert Child("a").run("echo good > a.txt").stop() is None
    assert "passed the check" in told()


def test_in_auto_mode_the_mod_routes_and_the_call_stays_as_it_was_reviewed(monkeypatch):
    monkeypatch.setenv("TIERDOWN_MOD", "1")
    child = Child(mod=False, mode="auto")
    assert child.launched == (None, None)
    assert child.send("Mod", about="step", model=OPUS)["option"] == {"model": "sonnet", "effort": "medium"}


@pytest.mark.parametrize(("history", "model"), [(20_000, "sonnet"), (150_000, OPUS)])
def test_the_mod_moves_a_fork_only_if_that_repays_its_cache(monkeypatch, history, model):
    monkeypatch.setenv("TIERDOWN_MOD", "1")
    answered = {"type": "assistant", "message": {"model": OPUS, "usage": {"cache_read_input_tokens": history}}}
    write("~/talk.jsonl", lines(answered))
    child = Child(mod=False, subagent_type="fork")
    assert child.send("Mod", about="step", model=OPUS, effort="high")["option"] == {"model": model, "effort": "medium"}


@pytest.mark.parametrize(("effort", "climbs"), [("medium", True), ("high", False)])
def test_in_auto_mode_a_call_that_only_repeats_the_rewrite_has_named_nothing(effort, climbs):
    given = {"description": "a", "prompt": "Mend it."}
    denied = event("PreToolUse", tool_name="Agent", tool_use_id="x", model=OPUS, effort="high", tool_input=given)
    hook("claude", denied | {"permission_mode": "auto"})
    child = Child(mod=False, mode="auto", model="sonnet", effort=effort)
    assert [bool(child.stop("GIVE UP: hard")) for _ in range(2)] == [True, False]
    assert (f"it will run on {OPUS}" in told()) == climbs


def test_in_auto_mode_more_effort_needs_a_relaunch():
    child = Child(mode="auto")
    stop = {"permission_mode": "auto", "last_assistant_message": "GIVE UP: hard"}
    assert [bool(child.send("SubagentStop", **stop)) for _ in range(2)] == [True, False]
    assert f"it will run on {OPUS} at high" in told()


def test_codex_tells_a_parent_that_did_not_wait_when_it_stops_and_moves_its_next_launch_up():
    def spawned(name):
        call = event("PreToolUse", tool_name="spawn_agent", model="gpt-6.1-sol", tool_input={"task_name": name})
        return hook("codex", call)["hookSpecificOutput"]["updatedInput"].get("model")

    assert spawned("first") == "gpt-6.1-terra"
    stop = event("SubagentStop", agent_id="a", last_assistant_message="GIVE UP: hard")
    assert [bool(hook("codex", stop)) for _ in range(2)] == [True, False]
    assert "Launch the task again" in hook("codex", event("Stop"))["reason"]
    assert hook("codex", event("Stop")) is None
    assert [spawned("second"), spawned("third")] == [None, "gpt-6.1-terra"]
