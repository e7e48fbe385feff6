"""Batches as graphs of runs, and budgets that outlast a process."""

import asyncio
import json
import os
import pty
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import tierdown
from tests.in_process import command, command_json, forked
from tests.support import TIERDOWN, cli_json, eventually
from tests.writers import after, once, put, read
from tierdown.testing import Reply, Usage, by_turn, call

pytestmark = pytest.mark.usefixtures("busy_repo")


@pytest.fixture
def file(tmp_path):
    def write(*lines):
        put({tmp_path / "tasks.jsonl": "".join(f"{json.dumps(line)}\n" for line in lines)})
        return str(tmp_path / "tasks.jsonl")

    return write


def batch(*args, status=0):
    return sorted(command_json("batch", *args, status=status), key=lambda each: each["line"])


def statuses(lines):
    return [each["status"] for each in lines]


def test_a_step_starts_on_the_landed_changes_and_is_given_the_answers(file, scripted):
    tasks = file(
        {"id": "use", "needs": ["make", 2], "task": "$ cat a sub/c", "attach": "made", "tags": {"b": "2"}},
        {"id": "make", "task": "$ echo x | tee a; echo FRESH > made", "isolate": True},
        {"id": 2, "task": "$ echo y > c", "workspace": "sub"},
    )
    assert [(each["step"], each["order"]) for each in batch(tasks, "--dry-run")] == [("use", 2), ("make", 1), ("2", 1)]
    assert "3. use, after make and 2" in command("batch", tasks, "--dry-run")[0]
    assert (scripted.requests, command_json("ls")) == ([], [])
    use, make, _ = batch(tasks, "--tag", "a=1")
    assert (use["text"], use["batch"], use["tags"]) == ("Done.\nx\ny", make["batch"], {"a": "1", "b": "2"})
    assert '<answer-of-step name="make">\nDone.\nx\n' in scripted.requests[-1].text
    assert "FRESH" in scripted.requests[-1].text
    once("Another.")
    assert len(command_json("ls", "--batch", use["batch"][:6])) == 3
    assert command_json("report", "--batch", use["batch"][:6])[0]["total"]["runs"] == 3


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([{"id": "plan"}, {"needs": "plam"}], "line 2: no line has the id 'plam'. Did you mean plan"),
        ([{"id": "a"}, {"id": "a"}], "line 2: line 1 has the id 'a' too"),
        ([{}, {"id": "a", "needs": ["b"]}, {"id": "b", "needs": ["a"]}], "line 2: the steps form a cycle: a needs b"),
        ([{"id": "a", "needs": ["a"]}], "cycle: a needs a"),
        ([{"id": "a"}, {"needs": "a", "workspace": "nowhere"}], "line 2"),
    ],
)
def test_a_bad_graph_is_refused_before_any_call(file, scripted, lines, words):
    assert words in command("batch", file(*({"task": "Go.", **line} for line in lines)), status=2)[1]
    assert scripted.requests == []


def test_dependents_of_a_rejected_step_are_skipped_and_a_resume_pays_only_for_the_rest(file, scripted):
    lines = [
        {"id": "one", "task": "$ echo x >> a"},
        {"id": "two", "needs": "one", "task": "$ echo bad > b", "review": True, "isolate": True},
        {"id": "three", "needs": "two", "task": "$ cat b"},
        {"needs": ["one", "three"], "task": "$ true"},
    ]
    first = batch(file(*lines), status=1)
    assert statuses(first) == ["completed", "failed", "skipped", "skipped"]
    assert [(each["line"], each["step"]) for each in first[2:]] == [(3, "three"), (4, None)]
    assert [each["step"] for each in command_json("ls", "--status", "Failed,limit")] == ["two"]
    assert statuses(command_json("wait", "--batch", first[0]["batch"], status=1)) == ["completed", "failed"]
    resume = ("--resume", first[0]["batch"])
    assert "no longer has the step one" in command("batch", file({"task": "Other."}), *resume, status=2)[1]
    lines[1]["task"] = "$ echo fine > b"
    second = batch(file(*lines), *resume)
    assert (second[0]["id"], read("a"), second[2]["text"]) == (first[0]["id"], "a\nx\n", "Done.\nfine")
    calls = len(scripted.requests)
    assert (batch(*resume), len(scripted.requests)) == (second, calls)


def test_held_changes_have_not_landed(file):
    held, skipped = batch(
        file({"id": 1, "task": "$ echo x > a", "hold": True}, {"needs": 1, "task": "$ cat a"}), status=1
    )
    assert f"tierdown apply {held['id']}" in skipped["error"]
    command("apply", held["id"])
    assert batch("--resume", held["batch"])[1]["text"] == "Done.\nx"


def test_a_resume_keeps_the_budgets_count_and_the_folder(file, scripted, monkeypatch, tmp_path, workspace):
    scripted.script(lambda _: Reply("Done.", usage=Usage(input=50_000)))  # ten cents
    tasks = file(*[{"task": "Go."}] * 4)
    first = batch(tasks, "--concurrency", "1", "--budget-cost", "0.15", status=1)
    resume = ("--resume", first[0]["batch"])
    monkeypatch.chdir(tmp_path)
    assert statuses(first) == statuses(batch(*resume, status=1)) == ["completed", "completed", "limit", "limit"]
    last = batch(*resume, "--budget-cost", "0.25", status=1)
    assert (statuses(last).count("completed"), len(scripted.requests), last[2]["workspace"]) == (3, 3, str(workspace))


@pytest.mark.parametrize("stop", ["kill", "cancel"])
def test_a_batch_goes_on_after_a_crash_or_a_cancel(file, tmp_path, stop):
    gate = tmp_path / "gate"
    tasks = file(
        {"id": 1, "task": "$ echo x >> a"},
        {"id": 2, "needs": 1, "task": after(gate, "true")},
        {"needs": 2, "task": "$ echo y >> a"},
    )
    with forked("batch", tasks) as process:
        eventually(Path(f"{gate}.waits").exists)
        running, done = command_json("ls")
        assert "is running" in command("batch", "--resume", done["batch"], status=2)[1]
        both = command_json("wait", done["id"], running["id"], "--timeout", "0", status=1)
        assert statuses(both) == ["completed", "running"]
        if stop == "kill":
            process.kill()
        else:
            assert statuses(command_json("cancel", "--batch", done["batch"])) == ["completed", "cancelled"]
    gate.touch()
    assert statuses(batch("--resume", done["batch"])) == ["completed"] * 3
    assert statuses(command_json("wait", "--batch", done["batch"])) == ["completed"] * 3
    assert read("a") == "a\nx\ny\n"


def test_a_failure_does_not_harm_a_step_that_is_still_to_come(file):
    lines = batch(
        file(
            {"id": "good", "task": "$ true"},
            {"task": "$ echo bad > a", "verify": "! grep bad a"},
            {"needs": "good", "task": "$ echo x > b", "verify": "! grep bad a"},
        ),
        status=1,
    )
    assert [(each["status"], each["changes"]) for each in lines[1:]] == [("failed", "held"), ("completed", "applied")]


@pytest.mark.parametrize(("first", "broken"), [("true", 2), ("touch ok", 0)])
def test_a_check_that_fails_three_runs_alike_and_passes_none_is_broken(file, first, broken):
    command("config", "set", "escalate", "false")
    tasks = file({"task": f"$ {first}"}, *[{"task": "$ true"}] * 4)
    lines = batch(tasks, "--concurrency", "1", "--verify", "echo failed in 0.$RANDOM s; rm ok", status=1)
    unpaid = [each["cost"] for each in lines if each["error_code"] == "check_broken"]
    assert unpaid == [0] * broken


def test_a_mistyped_check_is_not_paid_for_on_every_line(file, scripted):
    lines = batch(file(*[{"task": "Go."}] * 5), "--concurrency", "1", "--verify", "pytset", status=1)
    assert ([each["error_code"] for each in lines], len(scripted.requests)) == (["check_cannot_run"] * 5, 3)


def test_a_batch_says_the_routing_once_and_closes_with_failures_first(file):
    command("config", "set", "escalate", "false")
    lines = [{"id": f"fix-{number}", "task": f"$ echo x > new{number}"} for number in range(3)]
    lines += [
        {"id": "bad", "task": "$ echo x > a", "verify": "echo wrong; false"},
        {"id": "later", "needs": "bad", "task": "Go."},
        {"id": "look", "agent": "explore", "task": "Look."},
    ]
    table, notes = command("batch", file(*lines), status=1)
    rows = [row.split() for row in table.splitlines()]
    assert rows[0] == ["step", "outcome", "model", "files", "cost", "run"]
    assert [row[:2] for row in rows[1:4]] == [["bad", "failed"], ["later", "skipped"], ["fix-0", "completed"]]
    assert rows[3][2:4] == ["claude-sonnet-5-5", "1"] and max(map(len, table.splitlines())) <= 80
    assert (notes.count("worker runs on"), notes.count("explore runs on")) == (1, 1)
    assert "\nfix-1: completed. Changed new1.\n" in notes and "\nlook: completed. Done.\n" in notes
    assert "later: skipped. Not run, since it needs bad, which ended as failed." in notes
    assert command_json("show", rows[1][-1])[0]["step"] == "bad"


@pytest.mark.parametrize(
    ("lines", "flags", "setting", "isolated"),
    [
        ([{}, {}], [], "", [True, True]),
        ([{}, {"agent": "explore"}], [], "", [False, False]),
        ([{}, {}], ["--keep-failed"], "", [False, False]),
        ([{}, {"isolate": False}], [], "", [True, False]),
        ([{}, {}], [], "false", [False, False]),
    ],
)
def test_several_writers_are_isolated_unless_something_says_otherwise(file, lines, flags, setting, isolated):
    if setting:
        command("config", "set", "isolate", setting)
    plan = command("batch", file(*({"task": "Go.", **line} for line in lines)), *flags, "--dry-run")[0]
    assert ["Isolated." in step for step in plan.split(". line")[1:]] == isolated


def test_a_sibling_that_fails_leaves_nothing_in_the_workspace(file):
    command("config", "set", "escalate", "false")
    good, bad = batch(file({"task": "$ echo x > a"}, {"task": "$ echo x > b", "verify": "false"}), status=1)
    assert (good["changes"], bad["changes"], read("a"), read("b")) == ("applied", "held", "x\n", "b\n")


def test_a_batch_goes_on_in_place_where_no_worktree_can_be_made(file, monkeypatch):
    def fail(*_):
        raise OSError("the disk is full")

    monkeypatch.setattr("tierdown.workspace.worktrees.Worktree.reset", fail)
    first, second, asked = batch(
        file({"task": "$ echo x > a"}, {"task": "$ echo y > b"}, {"task": "$ true", "isolate": True}), status=1
    )
    assert (read("a"), read("b"), asked["error_code"]) == ("x\n", "y\n", "cannot_isolate")
    for run in (first, second):
        assert any("worked in place" in each and "the disk is full" in each for each in run["warnings"])


def test_work_whose_check_needs_the_users_folder_goes_on_there_and_is_not_done_again(file, scripted):
    put({".git/info/exclude": "local.cfg\n", "local.cfg": "mine\n"})
    lines = [{"task": f"$ echo x >> {name}"} for name in "ab"]
    first, second = batch(file(*lines), "--verify", "cat local.cfg", "--concurrency", "1")
    assert (read("a"), read("b")) == ("a\nx\n", "b\nx\n")
    assert [[each["turns"] for each in run["attempts"]] for run in (first, second)] == [[3], [2]]
    assert all(run["verified"] and "worked in place" in " ".join(run["warnings"]) for run in (first, second))


def test_a_reviewers_run_says_whether_it_accepted(file, scripted):
    scripted.script(lambda request: request.user_texts[0].split("\n")[0])
    verdicts = ("ACCEPT. Fine.", "**REJECT**: it divides by zero.", "Hard to say.")
    lines = [*({"task": each, "agent": "reviewer"} for each in verdicts), {"task": "ACCEPT", "agent": "explore"}]
    assert [each["accepted"] for each in batch(file(*lines))] == [True, False, None, None]


def test_a_terminal_shows_one_live_table(file, tmp_path):
    tasks = file(
        {"id": "first", "task": after(tmp_path / "gate", "true")}, {"id": "next", "needs": "first", "task": "Go."}
    )
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*TIERDOWN, "batch", tasks], stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ):
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # the end of the output
            while chunk := os.read(ours, 4096):
                screen += chunk
                if b"running" in screen:
                    (tmp_path / "gate").touch()
    os.close(ours)
    shown = " ".join(screen.decode().split())
    assert "step status model attempt time cost first running claude-sonnet-5-5 1 0:" in shown
    assert "next waiting" in shown and "2 completed." in shown


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_the_live_table_erases_no_line_that_was_printed(file, tmp_path):
    tasks = file(*({"id": name, "task": "Go."} for name in "abc"))
    tmux = ["tmux", "-S", str(tmp_path / "tmux")]
    stay_open = ["sh", "-c", '"$@"; echo Ended; read -r line', "sh"]
    subprocess.run([*tmux, "new", "-d", "-x", "80", "-y", "40", *stay_open, *TIERDOWN, "batch", tasks], check=True)

    def screen():
        return subprocess.check_output([*tmux, "capture-pane", "-p"], text=True)

    try:
        eventually(lambda: "Ended" in screen())
        shown = screen()
    finally:
        subprocess.run([*tmux, "kill-server"], check=True)
    assert shown.startswith("Batch ") and "3 steps: worker runs on" in shown
    assert all(f"\n{name}: completed." in shown for name in "abc")
    assert "have ended" not in shown


async def test_python_launches_a_run_that_needs_others(scripted):
    async with tierdown.Runtime(settings={"escalate": False, "concurrency": 1}) as runtime:
        first = await runtime.launch("$ echo x | tee a", isolate=True)
        second = await runtime.launch("$ cat a", needs=[first.id], verify="false")
        third = await runtime.launch("$ true", needs=second.id)
        assert third.snapshot().waiting_for == "the runs that it needs"
        assert ((await third.wait()).error_code, second.snapshot().text) == ("skipped", "Done.\nx")
    assert len(scripted.requests) == 4


def test_the_days_budget_holds_across_processes_and_prune(scripted):
    scripted.script(lambda _: Reply("Done.", usage=Usage(input=45_000)))  # nine cents
    command("config", "set", "budget_daily_cost", "0.2")
    put({".tierdown/config.toml": "budget_daily_cost = 5"})
    assert not any("80%" in each for each in once("Go.").warnings)
    assert any("80%" in each for each in once("Go.").warnings)
    scripted.script(by_turn(Reply(calls=call("ls").calls, usage=Usage(input=45_000))))
    [started] = command_json("run", "Go.", "--background")
    assert command_json("wait", started["id"], status=1)[0]["error_code"] == "budget_daily_cost"
    command("prune", "--older-than", "0s")
    assert command_json("run", "Go.", status=2)[0]["error"]["code"] == "budget_daily_cost"
    assert len(scripted.requests) == 3


def test_a_project_lowers_the_days_budget_for_its_own_runs(scripted, tmp_path):
    scripted.script(lambda _: Reply("Done.", usage=Usage(input=45_000)))  # nine cents
    command("config", "set", "budget_daily_cost", "5")
    put({".tierdown/config.toml": "budget_daily_cost = 0.05"})
    once("Go.")
    assert command_json("run", "Go.", status=2)[0]["error"]["code"] == "budget_daily_cost"
    assert once("Go.", workspace=tmp_path).status == "completed"


async def test_cancel_takes_several_ids(scripted):
    scripted.script(lambda _: Reply(silent=True))
    async with tierdown.Runtime() as runtime:
        ids = [(await runtime.launch("Go.", agent="explore")).id for _ in range(2)]
        assert statuses(await asyncio.to_thread(cli_json, "cancel", *ids)) == ["cancelled"] * 2


@pytest.mark.parametrize("flags", [[], ["--keep-failed"]], ids=["isolated", "in place"])
def test_the_step_that_undoes_an_earlier_fix_is_named_and_the_batch_fails(file, flags):
    lines = [
        {"id": "fix", "task": "$ echo fixed > a", "verify": "grep fixed a"},
        {"id": "harmless", "needs": "fix", "task": "$ echo x > new", "verify": "test -f new"},
        {"id": "undoes", "needs": "harmless", "task": "$ echo other > a; echo y > b", "verify": "grep y b"},
        {"id": "last", "needs": "undoes", "task": "$ echo z > sub/c"},
    ]
    *runs, broken = command_json("batch", file(*lines), *flags, status=1)
    fix, _, undoes, _ = runs
    assert (broken["status"], broken["step"], broken["run"]) == ("broken", "fix", fix["id"])
    assert broken["broken_by"] == undoes["id"]
    [shown] = command_json("show", fix["id"])
    assert shown["verified"] is None and f"undoes (run {undoes['id']}) broke it" in shown["warnings"][-1]
    if flags:  # what follows is the same for both
        return

    table, notes = command("batch", "--resume", fix["batch"], status=1)
    assert table.splitlines()[1].split()[:2] == ["fix", "broken"]
    assert f"tierdown undo {undoes['id']}" in notes
    put({"a": "fixed\n"})
    command("batch", "--resume", fix["batch"])


def test_a_final_check_of_isolated_work_writes_nothing_in_the_workspace(file, tmp_path):
    check = f"touch litter; echo >> {tmp_path}/count"
    batch(file({"id": 1, "task": "$ echo x > a", "verify": check}, {"needs": 1, "task": "$ echo x > b"}))
    assert (Path("litter").exists(), read(tmp_path / "count")) == (False, "\n\n\n")  # the last is the final one
