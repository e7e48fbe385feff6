"""`lead`: the parent's model starts, and a small one finishes in the same conversation, on every engine and API."""

# ruff: noqa: F811
import dataclasses
import itertools
import json

import pytest

import tierdown
from tests.contract.provider_rules import violations
from tests.contract.test_engines import (  # noqa: F401
    ANTHROPIC,
    HAIKU,
    OPUS,
    engine,
    every_api,
    pytestmark,
    rig,
    site,
)
from tests.in_process import command, command_json
from tests.writers import sh
from tierdown.decide.strategies.lead import INSTRUCTION
from tierdown.testing import APIS, Reply, ToolCall, Usage, call, error

LEAD = {"strategy": "lead"}
THOUGHT, SIGNATURE = "Only the leader can read this.", "bGVhZGVycyBzaWduYXR1cmUh"
WRITE = call("write", path="a.txt", content="one\n")


def thinking(reply, text=""):
    return dataclasses.replace(reply, text=text, reasoning=THOUGHT, signature=SIGNATURE)


def models(rig):
    return [request.model for request in rig.requests]


@every_api
async def test_the_finisher_goes_on_after_the_first_change_with_a_history_that_the_provider_takes(rig, api):
    looking = thinking(Reply(calls=[ToolCall("ls"), ToolCall("bash", {"command": "echo looked"})]), "My plan.")
    own = dataclasses.replace(call("bash", command="cat a.txt"), reasoning="The finisher's.", signature="b3du")
    run = await rig.run(looking, thinking(WRITE), own, "Done.", api=api, settings=LEAD)
    assert (run.status, run.text, run.warnings) == ("completed", "Done.", ())
    assert models(rig) == [OPUS, OPUS, HAIKU, HAIKU]
    assert [INSTRUCTION in request.text for request in rig.requests] == [True, True, False, False]
    assert violations(rig.requests[1], [THOUGHT, SIGNATURE])  # so the leader does get its reasoning back
    for request in rig.requests[2:]:
        assert violations(request, [THOUGHT, SIGNATURE]) == []
        assert "Do the task." in request.user_texts[0]
        assert "My plan." in request.assistant_texts
        assert "looked" in request.tool_results[1]
    assert rig.requests[3].signatures.count("b3du") == (api != "openai-completions")


# Two pairs touch all four APIs, and the test above has each on both sides. `make test-real` runs the other ten.
_QUICK_PAIRS = [tuple(APIS[:2]), tuple(APIS[2:])]
PAIRS = [
    pytest.param(*pair, marks=() if pair in _QUICK_PAIRS else pytest.mark.real)
    for pair in itertools.permutations(APIS, 2)
]


@pytest.mark.parametrize(("first", "second"), PAIRS)
async def test_a_candidate_on_another_api_takes_the_history(rig, site, home, first, second):
    finisher = site.server.model(second, "haiku")
    settings = {**LEAD, "candidates": [finisher], "models": [finisher, site.server.model(first)]}
    awkward = "functions.bash:0|" + "x" * 60  # and used twice
    commands = ("true", "touch a.txt")
    again = [thinking(Reply(calls=[ToolCall("bash", {"command": each}, id=awkward)])) for each in commands]
    run = await rig.run(*again, "Done.", api=first, settings=settings)
    assert (run.status, run.decision.model) == ("completed", finisher)
    assert [request.api for request in rig.requests] == [first, first, second]
    assert violations(rig.requests[2], [THOUGHT, SIGNATURE]) == []


async def test_each_call_is_billed_at_its_own_price_and_the_lost_cache_counts_against_the_saving(rig):
    first = dataclasses.replace(WRITE, usage=Usage(output=100, cache_write=2000))
    second = dataclasses.replace(call("ls"), usage=Usage(output=100, cache_write=2200))
    run = await rig.run(first, second, Reply("Done.", usage=Usage(output=100, cache_read=2300)), settings=LEAD)
    leaders = (100 * 20 + 2000 * 5) / 1e6
    finishers = (200 * 5 + 2200 * 1.25 + 2300 * 0.1) / 1e6
    assert run.cost == pytest.approx(leaders + finishers)
    assert run.cost_at_parent == pytest.approx(leaders + (200 * 20 + 4500 * 0.4) / 1e6)
    [attempt] = command_json("show", run.id)[0]["attempts"]
    assert (attempt["lead_turns"], attempt["lead_cost"]) == (1, pytest.approx(leaders))
    assert dict(run.attempts[0].costs_by_model) == pytest.approx(
        {f"scripted-anthropic/{OPUS}": leaders, f"scripted-anthropic/{HAIKU}": finishers}
    )


async def test_the_screens_show_the_model_at_work(rig):
    listed = []

    def listing(reply):
        def answer(request):
            listed.append(tierdown.Runs().latest()[0].decision.model.partition("/")[2])
            return reply

        return answer

    run = await rig.run(listing(WRITE), listing("Done."), settings=LEAD)
    assert listed == [OPUS, HAIKU]
    assert HAIKU in command("ls")[0]
    [moved] = [event.text for event in rig.events if event.kind == "attempt"]
    assert HAIKU in moved
    assert moved in run.summary()
    assert moved in command("show", run.id)[0]


async def test_a_commit_names_the_finisher(rig, repo):
    sh("git commit -q --allow-empty -m start")
    await rig.run(WRITE, "Done.", settings=LEAD, branch="work")
    sh(f"git log -1 work | grep 'Tierdown-Model: .*{HAIKU}'")


async def test_ignored_files_and_failed_edits_are_no_change(rig, repo):
    (repo / ".gitignore").write_text("*.log\n")
    failed = call("edit", path="missing.txt", old_text="a", new_text="b")
    run = await rig.run(call("bash", command="touch test.log"), failed, "Nothing to do.", settings=LEAD)
    assert models(rig) == [OPUS] * 3
    assert run.attempts[0].lead_turns is None


async def test_the_leader_stays_when_the_conversation_does_not_fit_the_finisher(rig, engine, home):
    if engine != "native":
        pytest.skip("Pi has its own list of models, and the rule is the runtime's")
    listed = json.loads((home / "models.json").read_text())
    listed["providers"]["scripted-anthropic"]["models"][-1]["contextWindow"] = 50_000
    (home / "models.json").write_text(json.dumps(listed))
    long = dataclasses.replace(WRITE, usage=Usage(output=10, cache_read=60_000))
    run = await rig.run(long, "Done.", settings=LEAD)
    assert (run.status, models(rig)) == ("completed", [OPUS, OPUS])
    assert any("goes on, since" in event.text for event in rig.events)


@pytest.mark.parametrize("refusal", [error(404, f"model: {HAIKU}"), error(400, "The history is not valid.")])
async def test_the_leader_goes_on_if_the_finisher_is_refused(rig, refusal):
    run = await rig.run(thinking(WRITE), refusal, call("ls"), "Done.", settings=LEAD)
    assert (run.status, models(rig)) == ("completed", [OPUS, HAIKU, OPUS, OPUS])
    assert run.decision.model.endswith(OPUS)
    assert ["could not take over" in warning for warning in run.warnings] == [True]
    assert violations(rig.requests[2], []) == []


async def test_a_failure_climbs_to_the_parents_option_which_then_stays(rig):
    mend = call("bash", command="echo two > a.txt")
    run = await rig.run(WRITE, "Done.", mend, "Mended.", verify="grep two a.txt", settings=LEAD)
    assert (run.status, models(rig)) == ("completed", [OPUS, HAIKU, OPUS, OPUS])
    assert INSTRUCTION not in rig.requests[2].text
    assert f"{HAIKU} failed its check" in run.summary()


async def test_a_resumed_run_goes_on_with_the_finisher(rig):
    run = await rig.run(WRITE, "Done.", settings=LEAD)
    rig.script("More.")
    async with rig.runtime() as runtime:
        resumed = await (await runtime.resume(run.id, "And more.")).wait()
    assert (resumed.text, models(rig)) == ("More.", [OPUS, HAIKU, HAIKU])


async def test_a_reader_follows_the_default(rig):
    await rig.run("Found.", agent="explore", settings=LEAD)
    assert models(rig) == [HAIKU]
