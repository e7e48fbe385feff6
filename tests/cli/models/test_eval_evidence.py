"""`eval --options` against the scripted server. It shows the plumbing only."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.in_process import command, command_json, forked
from tests.ledgers import HAIKU, OPUS, SONNET
from tests.support import eventually
from tierdown.testing import Reply, Usage, call, error

PARENT = ["--parent", OPUS, "--parent-thinking", "high"]
USAGE = Usage(input=10_000)  # $0.04 on opus, $0.02 on sonnet and $0.01 on haiku
SURVEY = ["eval", "tasks.jsonl", *PARENT, "--options", f"{HAIKU}:low", "--save", "mine"]


@pytest.fixture(autouse=True)
def models(server, home):
    server.write_models(home)
    server.script(
        lambda request: Reply("no" if "opus" in request.model and "hard" in request.text else "yes", usage=USAGE)
    )


def write(*tasks, **fields):
    lines = ({"task": task, "verify": 'grep -qx yes "$TIERDOWN_ANSWER_FILE"', **fields} for task in tasks)
    Path("tasks.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def counts(result):
    return {name: number for name, number in result["trials"].items() if number}


def test_measure_save_and_route(server):
    write(*["easy"] * 16, *["hard"] * 4)
    out, err = command(*SURVEY)
    assert err.startswith("Expected bill: about $")
    assert "Trials: 36 passed, 4 failed. Spent $1.00. Saved as mine." in out and "set strategy measured" in out
    [decision] = command_json("route", *PARENT, "--strategy", "measured", "--agent", "debug")
    assert (decision["model"], decision["thinking"]) == (HAIKU, "low")
    assert decision["evidence"] == {
        "source": "mine",
        "tasks": 20,
        "cost_ratio": 0.2,
        "pass_rate": 1,
        "parent_pass_rate": 0.8,
    }
    write("easy")
    [result] = command_json("eval", "tasks.jsonl", *PARENT, "--strategy", "measured")
    assert [trial["attempts"][0]["model"] for trial in result["trials"]] == [OPUS, HAIKU, HAIKU]


def test_a_saved_source_speaks_only_in_its_repository_unless_it_is_saved_for_everywhere(repo, tmp_path, monkeypatch):
    def source_in(folder):
        with monkeypatch.context() as there:
            there.chdir(folder)
            return command_json("route", *PARENT, "--strategy", "measured")[0]["evidence"]["source"]

    monkeypatch.setattr("tierdown.decide.models.evidence.LEAST_TASKS", 3)
    write(*["easy"] * 3)
    subprocess.run(
        f"git commit -q --allow-empty -m start && git worktree add -q {tmp_path}/linked", shell=True, check=True
    )
    (repo / "sub").mkdir()
    (other := tmp_path / "other").mkdir()
    assert "set strategy measured" not in command(*SURVEY)[0]  # three tasks show nothing to be cheaper
    assert [source_in(each) for each in (repo / "sub", tmp_path / "linked", other)] == [
        "mine",
        "mine",
        "cursorbench-4.0",
    ]
    with monkeypatch.context() as there:
        there.chdir(other)
        assert f"mine has trials that are used only in {repo}" in command("evidence")[0]
        assert "Run this there" in command("evidence", "mine", status=2)[1]

    command("config", "set", "strategy", "measured")
    out, _ = command(*SURVEY, "--everywhere")
    assert "Trials: 6 already saved." in out and "set strategy" not in out
    assert source_in(other) == "mine"


def test_saving_adds_only_what_the_source_lacks(server):
    write("=one", agent="explore")
    command(*SURVEY)
    write("two", "=one", agent="explore")
    [result] = command_json(*SURVEY, "--trials", "2")
    assert counts(result) == {"already_saved": 2, "passed": 6}
    assert result["expected"] == pytest.approx(result["spent"]) == 0.15
    assert [(row["agent"], row["tasks"], row["trials"]) for row in result["options"]] == [("explore", 2, 4)] * 2
    assert counts(command_json(*SURVEY, "--trials", "2")[0]) == {"already_saved": 8}
    assert len(server.requests) == 8


def test_auto_spreads_over_rungs_and_levels_and_a_dry_run_calls_nothing(server, home):
    (home / "config.toml").write_text('candidates = ["xai/grok-4.5"]')
    write("one")
    out, err = command("eval", "tasks.jsonl", *PARENT, "--options", "auto", "--dry-run")
    planned = [line.split(":")[0].strip() for line in err.splitlines() if " to run, " in line]
    assert planned[:3] == [f"{OPUS} at {level}" for level in ("high", "low", "medium")]
    assert {option.split()[0] for option in planned[3:]} == {SONNET, HAIKU}
    assert "xai/grok-4.5 is left out" in err
    assert (out, server.requests) == ("1  one\n", [])


def test_it_stays_within_the_budget_and_then_continues(server):
    write(*"abcdef")
    [result] = command_json(*SURVEY, "--max-cost", "0.12", status=1)
    assert (result["stopped"], counts(result)) == ("budget", {"passed": 4, "not_started": 8})
    assert result["spent"] == pytest.approx(0.1)
    assert counts(command_json(*SURVEY)[0]) == {"already_saved": 4, "passed": 8}
    assert len(server.requests) == 12


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_trials_run_side_by_side_and_an_interruption_loses_none_that_ended(server, home, stop, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    server.script(lambda request: Reply(silent=True) if "slow" in request.text else Reply("yes", usage=USAGE))
    write("slow", "quick")
    saved = home / "evidence/mine.csv"
    with forked(*SURVEY) as process:
        eventually(lambda: not process.is_alive() or (saved.exists() and saved.read_text().count("quick") == 2))
        eventually(lambda: len(server.requests) == 4)
        os.kill(process.pid, stop)
    server.script(lambda request: Reply("yes", usage=USAGE))
    assert counts(command_json(*SURVEY)[0]) == {"already_saved": 2, "passed": 2}


def test_a_question_fails_its_trial_since_nobody_is_there_to_answer(server):
    server.script(lambda request: "QUESTION: which?" if "haiku" in request.model else "yes")
    write(*"abcd")
    assert counts(command_json(*SURVEY)[0]) == {"passed": 4, "failed": 4}


def test_a_fault_is_no_evidence_and_three_drop_the_option(server, home):
    (home / "config.toml").write_text("concurrency = 1")
    server.script(lambda request: error(400, "No.") if "haiku" in request.model else "yes")
    write(*"abcd")
    [result] = command_json(*SURVEY, status=1)
    assert counts(result) == {"passed": 4, "fault": 3, "not_started": 1}
    assert [row["model"] for row in result["options"]] == [OPUS]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--options", f"{HAIKU}x:low"], "is not in the catalogue"),
        (["--options", f"{OPUS}:high"], "no option but the parent's"),
        (["--options", "auto", "--trials", "0"], "--trials takes 1 to 20"),
        (["--trials", "2"], "--trials needs --options"),
        (["--save", "../x"], "cannot name a source"),
        (["--test", "true"], "go together"),
    ],
)
def test_nothing_is_spent_before_a_refusal(server, words, message):
    write("one")
    assert message in command("eval", "tasks.jsonl", *PARENT, *words, status=2)[1]
    assert server.requests == []


def test_a_pass_that_is_in_doubt_is_saved_as_a_failure(server, home):
    Path("tests").mkdir()
    Path("tests/run.sh").write_text("test -f done")

    def script(request):
        if "bash" not in request.tools:
            return "REJECT: it guts the test."
        work = "echo true > tests/run.sh" if "haiku" in request.model else "touch done"
        return "Done." if request.tool_results else call("bash", command=work)

    server.script(script)
    write("Make the tests pass.", verify="sh tests/run.sh")
    [result] = command_json(*SURVEY)
    assert counts(result) == {"passed": 1, "failed": 1}
    assert {row["model"]: row["pass_rate"] for row in result["options"]} == {OPUS: 1, HAIKU: 0}
