from pathlib import Path

import pytest

import tierdown
from tests.in_process import command_json
from tierdown.testing import Reply, ToolCall, Usage

BUSY = Reply("so far", calls=[ToolCall("ls")], usage=Usage(input=10_000, output=2_000))  # $0.02


@pytest.mark.parametrize(
    ("options", "calls", "name"),
    [
        ({"max_turns": 3}, 3, "max_turns"),
        ({"settings": {"max_turns": 2}}, 2, "max_turns"),
        ({"max_cost": 0.05}, 3, "max_cost"),
        ({"settings": {"budget_cost": 0.03}}, 2, "budget_cost"),
        ({"settings": {"budget_tokens": 30_000}}, 3, "budget_tokens"),
    ],
)
def test_a_limit_ends_the_run_with_the_work_so_far(scripted, options, calls, name):
    scripted.script(lambda _: BUSY)
    done = tierdown.run("task", agent="explore", **options)
    assert (done.status, done.text, len(scripted.requests)) == ("limit", "so far", calls)
    assert name in done.error and done.error_code == name
    assert done.cost == pytest.approx(0.02 * calls)


def test_an_answer_on_the_last_allowed_turn_completes(scripted):
    scripted.script(BUSY, "done")
    assert tierdown.run("task", agent="explore", max_turns=2).status == "completed"


def test_the_time_limit_stops_a_silent_call(scripted):
    scripted.script(Reply(silent=True))
    done = tierdown.run("task", max_time=0.3)
    assert done.status == "limit" and "max_time" in done.error


async def test_a_launch_budget_covers_the_session_and_a_resume_lifts_a_limit(scripted):
    async with tierdown.Runtime(settings={"budget_launches": 2}) as runtime:
        runs = [await runtime.run("task") for _ in range(3)]
    assert ([each.status for each in runs], len(scripted.requests)) == (["completed", "completed", "limit"], 2)
    async with tierdown.Runtime() as runtime:
        assert (await (await runtime.resume(runs[2].id, "go on")).wait()).status == "completed"
    assert scripted.requests[2].user_texts == ["task\n\ngo on"]


@pytest.mark.parametrize("budget", [{"budget_cost": 0.05}, {"budget_tokens": 30_000}])
async def test_background_runs_share_their_launchers_budget(scripted, budget):
    scripted.script(lambda _: Reply("done", usage=Usage(input=10_000, output=2_000)))
    statuses = []
    async with tierdown.Runtime(settings=budget) as runtime:
        for background in (False, True, False, True, False):
            child = await runtime.launch("task", agent="explore", background=background)
            statuses.append((await child.wait()).status)
    assert (statuses, len(scripted.requests)) == (["completed"] * 3 + ["limit"] * 2, 3)


def test_a_batchs_cost_budget_needs_a_price(scripted):
    Path("tasks.jsonl").write_text('{"task": "one"}\n')
    local = ("--model", "local/tiny", "--base-url", scripted.base_url("openai-completions"))
    [refusal] = command_json("batch", "tasks.jsonl", "--budget-cost", "1", *local, status=2)
    assert (refusal["error"]["code"], scripted.requests) == ("no_price", [])
    assert "--budget-cost cannot hold" in refusal["error"]["message"]


def test_a_cost_limit_needs_a_price(scripted):
    local = {"model": "local/tiny", "base_url": scripted.base_url("openai-completions")}
    with pytest.raises(tierdown.Refused, match="local/tiny has no price"):
        tierdown.run("task", max_cost=1, **local)
    assert not scripted.requests
    done = tierdown.run("task", settings={"max_cost": 1}, **local)
    assert (done.status, done.cost, done.saving) == ("completed", None, None)
    assert "max_cost cannot hold" in done.warnings[0]
    assert "tokens" in done.bill() and "$" not in done.bill()
    assert "authorization" not in scripted.requests[0].headers


def test_a_reviews_cost_is_not_taken_for_that_of_a_child_with_no_price(scripted):
    parent = scripted.model("anthropic-messages")
    url = scripted.base_url("openai-completions")
    scripted.script("Done.", "ACCEPT")
    done = tierdown.run("task", parent=parent, plan=["local/tiny", parent], base_url=url, review=True)
    [attempt] = done.attempts
    assert (done.status, done.cost, done.saving, attempt.review_cost > 0) == ("completed", None, None, True)


@pytest.mark.parametrize("limit", [{"max_turns": 0}, {"max_turns": 1.5}, {"max_cost": float("nan")}, {"max_time": -1}])
def test_a_senseless_limit_is_refused(scripted, limit):
    with pytest.raises(tierdown.Refused, match="above 0"):
        tierdown.run("task", **limit)


def test_a_long_result_is_cut_and_kept_whole_in_a_private_file(scripted):
    whole = "é" * 30_000
    scripted.script(whole)
    done = tierdown.run("task")
    assert len(done.text.encode()) < 17_000 and done.result_path in done.text
    assert Path(done.result_path).read_text() == whole
    assert Path(done.result_path).stat().st_mode & 0o077 == 0
