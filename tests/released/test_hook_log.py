"""The children in a hook log that fdeded2 wrote become runs."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.hosts.rig import logged, write
from tests.in_process import command, command_json
from tierdown import Runs

LOG = Path(__file__).with_name("fdeded2-hooks.jsonl").read_text()
LINES = [json.loads(line) for line in LOG.splitlines()]


@pytest.fixture(autouse=True)
def old_log(home):
    """Half of it has been rotated, and one line is damaged."""
    lines = LOG.replace("/home/user", str(Path.home())).splitlines(keepends=True)
    write(home / "hooks.1.jsonl", "".join(lines[:10]) + '{"host": "claude", "session": "talk", "child": "x"}\n')
    write(home / "hooks.jsonl", "".join(lines[10:]))


def test_each_ended_task_is_one_run_with_its_attempts():
    runs = [
        (
            run["status"],
            run["verified"],
            [(each["decision"]["model"][10:], each["failure"]) for each in run["attempts"]],
        )
        for run in reversed(command_json("ls"))
    ]
    assert runs == [
        ("completed", True, [("claude-sonnet-latest", "check_failed"), ("claude-opus-5-5", None)]),
        ("completed", True, [("claude-sonnet-latest", "gave_up"), ("claude-opus-5-5", None)]),
        ("completed", None, [("claude-sonnet-latest", "unavailable"), ("claude-opus-5-5", None)]),
        ("failed", False, [("claude-haiku-latest", "check_failed")]),
    ]
    assert len(logged()) == 6


@pytest.mark.parametrize("is_named", [False, True])
def test_python_has_them_too(home, monkeypatch, is_named):
    if is_named:
        monkeypatch.delenv("TIERDOWN_HOME")
    with Runs(home if is_named else None) as runs:
        assert [run.host for run in runs.latest()] == ["claude"] * 4


def test_a_transcript_that_is_still_there_gives_the_task_and_the_cost():
    began = next(line["time"] for line in LINES if line.get("child") == "failing")
    call = {"id": "1", "model": "claude-haiku-5-5", "content": [], "usage": {"input_tokens": 1000}}
    entries = [{"type": "user", "message": {"content": "Three."}}, {"type": "assistant", "message": call}]
    when = {"timestamp": datetime.fromtimestamp(began + 1, UTC).isoformat()}
    write("~/talk/subagents/agent-failing.jsonl", "".join(f"{json.dumps(entry | when)}\n" for entry in entries))
    newest, older, *_ = command_json("ls")
    assert (newest["host"], newest["task"], newest["usage"]["input"]) == ("claude", "Three.", 1000)
    assert newest["cost"] > 0 and older["cost"] is None
    assert command_json("undo", newest["id"], status=2)[0]["error"]["code"] == "no_snapshot"


def test_what_has_been_pruned_is_not_brought_in_again(monkeypatch):
    monkeypatch.setattr("time.time", lambda: LINES[-1]["time"] + 60)
    command("prune", "--older-than", "0s")
    assert command_json("ls") == []
