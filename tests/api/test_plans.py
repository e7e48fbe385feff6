"""Named plans, through real runs with scripted models."""

import json
from pathlib import Path

import pytest

import tierdown
from tests.api.routed_runs import FLAGS, PARENT, TASK, attempts
from tests.in_process import command, command_json
from tests.ledgers import HAIKU, OPUS, SONNET
from tests.writers import put, read
from tierdown.testing.models import API_KEY

pytestmark = pytest.mark.usefixtures("obeying_models")


def test_a_named_model_can_climb_to_the_parent_by_a_plan():
    task = "$ echo wrong > a\n$$ echo new >> a"
    plan = f"{HAIKU}:LOW, {OPUS}:high,"
    [run] = command_json("run", task, "--plan", plan, "--verify", "grep -q new a", "--isolate")
    assert attempts(run) == [(HAIKU, "low"), (OPUS, "high")]
    assert (run["decision"]["strategy"], run["decision"]["model_reason"]) == ("plan", "request")
    assert read("a") == "wrong\nnew\n"  # the climb went on from the failed attempt's files


def test_a_plan_may_repeat_an_attempt_and_ends_where_it_ends():
    run = tierdown.run(TASK, parent=PARENT, plan=[HAIKU, HAIKU], verify="false", settings={"escalate": False})
    assert (run.status, attempts(run)) == ("failed", [(HAIKU, "medium")] * 2)


def test_a_local_model_climbs_to_the_parent_which_alone_gets_a_key(server):
    local = server.base_url("openai-completions")
    task = "$ echo wrong > a\n$$ echo new > a"
    run = tierdown.run(task, parent=PARENT, plan=f"local/qwen3:8b,{OPUS}:high", base_url=local, verify="grep -q new a")
    assert attempts(run) == [("local/qwen3:8b", None), (OPUS, "high")]
    assert (server.requests[0].model, server.requests[-1].model) == ("qwen3:8b", "claude-opus-5-5")
    assert [API_KEY in str(server.requests[at].headers) for at in (0, -1)] == [False, True]


def test_a_batchs_line_names_a_plan_or_a_model_in_place_of_the_flags():
    lines = [{"plan": [f"{SONNET}:low"]}, {"model": OPUS}, {}]
    Path("tasks.jsonl").write_text("".join(json.dumps({"task": "Say hi.", **line}) + "\n" for line in lines))
    runs = sorted(command_json("batch", "tasks.jsonl", "--plan", f"{HAIKU}:high"), key=lambda run: run["line"])
    assert [attempts(run) for run in runs] == [[(SONNET, "low")], [(OPUS, "medium")], [(HAIKU, "high")]]


def options_of(decision):
    return [(step.model, step.thinking) for step in decision.plan]


@pytest.mark.parametrize(
    "field",
    [f"plan: {HAIKU}:low, {OPUS}:high", f"plan: [{HAIKU}:low, {OPUS}:high]", f"Plan:\n- {HAIKU}:low\n- {OPUS}:high"],
)
def test_an_agents_plan_and_what_comes_before_it(field, home):
    put(
        {
            home / "agents/cheap.md": f"---\nmodel: {SONNET}\n---\nWork.",
            ".tierdown/agents/cheap.md": f"---\n{field}\n---\n",
        }
    )
    decision = tierdown.route(parent=PARENT, agent="cheap")
    assert (options_of(decision), decision.model_reason) == ([(HAIKU, "low"), (OPUS, "high")], "definition")
    assert ".tierdown/agents/cheap.md" in decision.note
    assert command_json("agents", "cheap")[0]["plan"] == [f"{HAIKU}:low", f"{OPUS}:high"]
    assert tierdown.route(parent=PARENT, agent="cheap", model=SONNET).models == (SONNET,)
    assert options_of(tierdown.route(parent=PARENT, agent="cheap", thinking="medium"))[0] == (HAIKU, "medium")
    assert options_of(tierdown.route(agent=tierdown.Agent("coded", plan=(f"{OPUS}:low",)))) == [(OPUS, "low")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--plan", f"{HAIKU},opus"], "not in the form provider/modelId"),
        (["--plan", f"{HAIKU},{OPUS}x"], "is not in the catalogue"),
        (["--plan", f"{HAIKU}:hgih"], "'hgih' is not a reasoning level. Did you mean high"),
        (["--plan", " , "], "`plan` must be attempts as provider/modelId"),
        (["--plan", ",".join([HAIKU] * 11)], "at most 10 attempts"),
        (["--plan", HAIKU, "--model", HAIKU], "not both"),
        (["--plan", f"{HAIKU},groq/llama-3.1-8b-instant"], "groq"),  # which has no key
    ],
)
def test_a_plan_that_cannot_run_exactly_is_refused_before_any_call(server, flags, message):
    assert message in command("run", TASK, *FLAGS, *flags, status=2)[1]
    assert server.requests == []


def test_an_agent_cannot_name_both_and_another_hosts_plan_means_nothing():
    put({".tierdown/agents/both.md": f"---\nmodel: {OPUS}\nplan: {HAIKU}\n---\nWork."})
    put({".claude/agents/theirs.md": "---\nname: theirs\nplan: true\n---\nWork."})
    assert "has both `plan` and `model`" in command("route", *FLAGS, "--agent", "both", status=2)[1]
    assert tierdown.route(parent=PARENT, agent="theirs").model == SONNET
