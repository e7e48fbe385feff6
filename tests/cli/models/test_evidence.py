"""`tierdown evidence`, and measured plans through real runs. The trials are invented and the models scripted."""

import re
from pathlib import Path

import pytest

from tests.evidence import add, rows, write
from tests.in_process import command, command_json
from tests.ledgers import HAIKU, OPUS, SONNET
from tierdown.config.evidence.trials import StoredTrial, read_trials
from tierdown.testing import Reply, ToolCall, Usage, error

PARENT = ["--parent", OPUS, "--parent-thinking", "high"]


@pytest.fixture(autouse=True)
def models(server, home):
    server.write_models(home)


def route(*flags):
    return command_json("route", *PARENT, "--strategy", "measured", *flags)[0]


def test_add_show_and_remove():
    options = (rows(OPUS, "high", 70, 2), rows("claude-haiku-5.5", "low", 80, 0.5), rows("<b>x", "", 0, 0))
    out, err = add(*options)
    assert (out, err) == ("Added 300 trials to mine.\n", "warning: mine: the catalogue has no <b>x.\n")
    assert "Added 0 trials to mine. It already had the other 300." in add(*options)[0]
    assert [(each["name"], each["tasks"]) for each in command_json("evidence")][:2] == [
        ("mine", 100),
        ("deepswe-1.1", 113),
    ]
    assert route()["evidence"] == {
        "source": "mine",
        "tasks": 100,
        "cost_ratio": 0.21875,
        "pass_rate": 0.8,
        "parent_pass_rate": 0.7,
    }
    table = command("evidence", "Mine", *PARENT)[0]
    assert re.search(r"claude-haiku-5.5 +low +100 +100 +80% +\$0.5000 +\$0.6250\n  \^ attempt 1; start with no", table)
    assert re.search(r"opus-5-5 +high .*\n  \^ the parent", table)
    command("evidence", "mine", *PARENT, "--html", "chart.html")
    page = Path("chart.html").read_text()
    assert ">parent, attempt 2 (high)<" in page and ">attempt 1 (low)<" in page
    assert page.count('r="4"') == 3 and "<b>" not in page and "<script" not in page
    command("evidence", "remove", "mine")
    assert route()["evidence"]["source"] == "cursorbench-4.0"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffTask,Model,Thinking,Passed,Cost\r\n\r\n a ,m,HIGH,TRUE,$0.5\r\n,,,,\r\n",
        "sep=;\ntask;model;thinking;passed;cost;;\na;m;high;1;0,5;;",
        'My trials\ncost\ttask\tnotes\tmodel\tthinking\tpassed\n5E-01\t"a"\t"x\ny"\tm\thigh\tyes',
    ],
)
def test_a_file_is_read_as_spreadsheets_save_it(text):
    Path("t.csv").write_bytes(text.encode())
    assert read_trials("t.csv") == {"": [StoredTrial("a", "m", "high", True, 0.5)]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,m,high,2,1", "passed must be"),
        ("a,m,high,1,-1", "cost must be"),
        ("a,m,high,1,nan", "cost must be"),
        ("a,m,high,1,", "cost must be"),
        ("a,m,hgih,1,1", "'hgih' is not a reasoning level. Did you mean high"),
        ("a,,high,1,1", "model is empty"),
        ("a,m,high,1,0,5", "this row has 6 cells"),
        ('"a,m,high,1,1', "unexpected end"),
    ],
)
def test_a_bad_row_is_refused_with_its_line_and_nothing_is_stored(row, message, home):
    assert f"mine.csv, line 3: {message}" in command("evidence", "add", write(["a,m,high,1,1", row]), status=2)[1]
    assert not (home / "evidence").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["add"], "Give nothing, or one of"),
        (["--html", "x.html"], "Give nothing, or one of"),
        (["deepswe"], "Did you mean deepswe-1.1"),
        (["remove", "deepswe-1.1"], "ships with tierdown"),
        (["remove", "../config"], "cannot name a source"),
        (["add", "--name", "a/b", "mine.csv"], "cannot name a source"),
        (["replay", "mine.csv"], "Pass --parent"),
        (["replay", "mine.csv", "--false-accepts", "65"], "a share from 0 to 1"),
        (["add", "mine.csv", "--false-accepts", "0.5"], "is for `tierdown evidence replay"),
        (["replay", "mine.csv", *PARENT], "has 39"),
    ],
)
def test_refusals(words, message):
    write(rows(OPUS, "high", 5, 1, tasks=39))
    assert message in command("evidence", *words, status=2)[1]


TOTALS = "model,thinking,pass_rate,cost,tasks"


def test_totals_are_added_and_newer_ones_replace_them():
    out, _ = add([f"{OPUS},high,0.7,2,", f"{HAIKU},low,0.8,0.5,"], heading=TOTALS)
    assert out == "Added 2 totals to mine.\n"
    assert route()["evidence"] == {
        "source": "mine",
        "tasks": 100,
        "cost_ratio": 0.21875,
        "pass_rate": 0.8,
        "parent_pass_rate": 0.7,
    }
    assert "100 tasks" not in route()["note"]
    out, _ = add([f"{OPUS},high,0.7,2,", f"{HAIKU},low,0.1,0.5,"], heading=TOTALS)
    assert out == "Added 1 total to mine. It already had the other 1.\n"
    assert route()["model"] == OPUS


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffModel,Thinking,Pass rate,Cost,Tasks\r\n\r\n m ,HIGH,56.5%,$0.5,40\r\n,,,,\r\n",
        'Leaderboard\n"model";"thinking";"pass-rate";"cost";"tasks"\nm;high;56,5 %;0,5;40,0',
        "tasks\tcost\tpass_rate\tthinking\tmodel\n40\t.5\t0.565\thigh\tm",
    ],
)
def test_totals_are_read_as_spreadsheets_save_them(text):
    Path("t.csv").write_bytes(text.encode())
    command("evidence", "add", "t.csv")
    [row] = command_json("evidence", "t")[0]["options"]
    assert [row[name] for name in TOTALS.split(",")] == ["m", "high", 0.565, 0.5, 40]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("m,low,56,1,", "line 3: pass_rate must be a share such as 0.56, or have its sign"),
        ("m,low,,1,", "line 3: pass_rate must be"),
        ("m,low,0.5,1,1.500", "line 3: tasks must be a whole number"),
        ("m,low,0.5,1,0", "line 3: tasks must be a whole number"),
        ("M,high,0.6,1,", "two rows for M at high that differ"),
    ],
)
def test_bad_totals_are_refused_and_nothing_is_stored(row, message, home):
    assert message in command("evidence", "add", write(["m,high,0.5,1,", row], heading=TOTALS), status=2)[1]
    assert not (home / "evidence").exists()


def test_totals_and_trials_do_not_mix_and_totals_have_no_replay():
    add(rows(OPUS, "high", 70, 2), name="trials")
    totals = write([f"{OPUS},high,0.7,2,"], heading=TOTALS, name="totals")
    command("evidence", "add", totals)
    assert "holds single trials" in command("evidence", "add", totals, "--name", "trials", status=2)[1]
    assert "holds totals" in command("evidence", "add", "trials.csv", "--name", "totals", status=2)[1]
    assert "holds totals" in command("evidence", "replay", totals, *PARENT, status=2)[1]


def test_a_broken_source_stops_measured_and_not_the_ladder(home):
    add(rows(OPUS, "high", 70, 2), rows(HAIKU, "low", 80, 0.5))
    assert route()["model"] == HAIKU
    with (home / "evidence/mine.csv").open("a") as file:
        file.write("a,b\n")
    assert "mine.csv, line 202" in command("route", *PARENT, "--strategy", "measured", status=2)[1]
    assert command_json("route", *PARENT)[0]["model"] == SONNET
    assert "mine.csv, line 202" in command("doctor")[0]


def test_a_replay_gives_figures_that_can_be_worked_by_hand():
    file = write(rows(OPUS, "high", 100, 4), rows(OPUS, "medium", 100, 3), rows(SONNET, "medium", 60, 1))
    [found] = command_json("evidence", "replay", file, *PARENT, "--false-accepts", "25%")
    scores = {(each["strategy"], each["checked"]): (each["pass_rate"], each["cost_ratio"]) for each in found["scores"]}
    assert scores["ladder", False] == pytest.approx((0.6, 1 / 0.6 / 4))
    assert scores["ladder", True] == pytest.approx((0.9, (1 + 0.3 * 3) / 0.9 / 4))  # the check catches 30 of 40
    assert scores["measured", False] == (1, 1)
    assert scores["default", False] == pytest.approx((1, 3 / 4))  # held back to the parent's model at medium
    assert scores["default", True] == scores["ladder", True]
    [found] = command_json("evidence", "replay", file, *PARENT)
    assert (found["false_accepts"], found["scores"][3]["pass_rate"]) == pytest.approx((0.65, 0.6 + 0.4 * 0.35))
    assert "A replay of mine, 100 tasks" in command("evidence", "replay", file, *PARENT)[0]


def test_a_replay_does_not_score_a_plan_on_the_tasks_that_chose_it():
    # One outlier makes haiku dear. The halves without it choose haiku, and are scored on the half that has it.
    haiku = [*rows(HAIKU, "low", 99, 1, tasks=99), f"t99,{HAIKU},low,1,1001"]
    parent = [f"t{task},{OPUS},high,{task % 2},2" for task in range(100)]
    [found] = command_json("evidence", "replay", write(parent, haiku), *PARENT)
    assert found["scores"][4]["cost_ratio"] > 3


def writes(*texts):
    """Each attempt writes the next text to a file, for 10,000 tokens in all."""
    left = iter(texts)

    def script(request):
        if request.tool_results:
            return Reply("Done.", usage=Usage(input=5_000))
        return Reply(calls=[ToolCall("bash", {"command": f"echo {next(left)} > answer"})], usage=Usage(input=5_000))

    return script


def test_a_run_follows_the_plan_and_its_bill_has_one_saving(server):
    add(rows(OPUS, "high", 70, 8, trials=4), rows(HAIKU, "high", 70, 1, trials=4))
    server.script(writes("no", "yes"))
    [run] = command_json("run", "task", *PARENT, "--strategy", "measured", "--verify", "grep -qx yes answer")
    assert [each["decision"]["model"] for each in run["attempts"]] == [HAIKU] * 2
    assert (run["cost"], run["saving_measured"], run["saving"]) == pytest.approx((0.02, 0.06, 0.02))
    shown = command("show", run["id"])[0]
    assert "saved $0.0600 against the parent (by cost per passed task on mine)." in shown
    assert "equal tokens" not in shown


def test_a_measured_saving_counts_passed_tasks(server):
    add(rows(OPUS, "high", 80, 8), rows(SONNET, "medium", 40, 2))
    server.script(writes("yes"))
    [run] = command_json("run", "task", *PARENT, "--strategy", "ladder")
    assert (run["cost"], run["saving_measured"]) == pytest.approx((0.02, 0.02))  # four times the cost, twice the passes


def test_a_run_that_climbs_to_the_parents_model_has_lost_its_first_attempt(server):
    add(rows(OPUS, "high", 80, 8), rows(SONNET, "medium", 80, 1), rows(OPUS, "medium", 80, 7))
    server.script(writes("no", "yes"))
    [run] = command_json("run", "task", *PARENT, "--verify", "grep -qx yes answer")
    assert (run["cost"], run["saving_measured"]) == pytest.approx((0.06, -0.02))
    assert "lost $0.0200 against the parent (an estimate at equal tokens)" in command("show", run["id"])[0]
    assert "(an estimate at equal tokens)" in command("report")[0]


def test_a_model_that_the_account_lacks_falls_back_to_the_parent(server):
    add(rows(OPUS, "high", 70, 8, trials=4), rows(HAIKU, "high", 70, 1, trials=4))
    server.script(
        lambda request: (
            error(404, "The model does not exist", code="model_not_found") if "haiku" in request.model else "yes"
        )
    )
    [run] = command_json(
        "run", "task", *PARENT, "--strategy", "measured", "--verify", 'grep -q yes "$TIERDOWN_ANSWER_FILE"'
    )
    assert [each["decision"]["model"] for each in run["attempts"]] == [HAIKU, OPUS]
    assert run["saving_measured"] == 0


def test_a_run_that_fails_saves_nothing_and_one_with_no_evidence_has_no_figure(server):
    server.script(lambda request: "no")
    assert command_json("run", "task", *PARENT, "--agent", "explore")[0]["saving_measured"] is None
    add(rows(OPUS, "high", 70, 80, trials=4), rows(HAIKU, "high", 90, 1, trials=4))
    [run] = command_json("run", "task", *PARENT, "--strategy", "measured", "--verify", "false", status=1)
    wasted = sum(attempt["cost"] for attempt in run["attempts"][:-1])  # the last was the parent's, and failed too
    assert run["saving_measured"] == pytest.approx(-wasted)


@pytest.mark.parametrize("words", [["install", "claude", "--dry-run"], ["doctor"]])
def test_install_and_doctor_recommend_measured_only_where_it_would_change_the_plan(home, words):
    sol = 'parent = "openai/gpt-5.6-sol"\nparent_thinking = "xhigh"\n'
    (home / "config.toml").write_text(sol)
    text = command(*words)[0]
    assert re.search(r"tries openai/gpt-5.6-terra at high.*With `measured` it tries openai/gpt-5.6-luna", text)
    assert "tierdown config set strategy measured" in text
    for settings in (f'{sol}strategy = "measured"', 'parent = "anthropic/claude-opus-5-6"'):
        (home / "config.toml").write_text(settings)
        assert "set strategy" not in command(*words)[0]
