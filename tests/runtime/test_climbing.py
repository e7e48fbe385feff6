"""Checks, climbs and the bill."""

import sys
import threading
from typing import Annotated

import pydantic
import pytest

import tierdown
from tests.support import soon
from tierdown.runtime import checks
from tierdown.testing import Reply, Usage, call, error

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def attempts(run):
    return [(each.decision.model.split("-")[-3], each.decision.thinking, each.failure) for each in run.attempts]


def test_the_next_attempt_gets_the_task_the_workspace_the_report_and_the_checks_output(scripted, workspace):
    scripted.script(call("write", path="a", content="1"), "I made a", call("write", path="b", content="2"), "and b")
    done = tierdown.run("make both", verify="cat a b")
    assert attempts(done) == [("sonnet", "medium", "check_failed"), ("opus", "medium", None)]
    assert (done.status, done.text, done.files_changed) == ("completed", "and b", ("a", "b"))
    handover = scripted.requests[2]
    assert handover.turn == 0
    assert all(part in handover.user_texts[0] for part in ("make both", "I made a", "b: No such file"))
    assert "failed its check" in done.summary().splitlines()[1]


def test_the_bill_counts_every_attempt_and_a_failed_run_saves_nothing(scripted):
    scripted.script(lambda _: Reply("done", usage=Usage(input=100_000, output=0)))
    done = tierdown.run("task", agent="explore", verify="echo still wrong; exit 3")
    assert [step[:2] for step in attempts(done)] == [("haiku", "medium"), ("sonnet", "medium"), ("opus", "high")]
    assert done.status == "failed" and "still wrong" in done.error and "exit status 3" in done.error
    assert (done.cost, done.cost_at_parent, done.saving) == pytest.approx((0.7, 0.4, -0.3))
    assert done.usage.input == 300_000
    alone = tierdown.run("task", agent="explore", verify="false", settings={"escalate": False})
    assert (len(alone.attempts), alone.cost, alone.cost_at_parent, alone.saving) == pytest.approx((1, 0.1, 0.4, 0))
    assert tierdown.run("task", agent="explore").saving == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("answer", "climbs"),
    [
        ("GIVE UP: too hard", True),
        ("**Give up:** too hard", True),
        ("Not found.", False),
        ("Should I give up: y?", False),
    ],
)
def test_giving_up_climbs_and_not_found_does_not(scripted, answer, climbs):
    scripted.script(answer)
    done = tierdown.run("task")
    assert (done.status, len(done.attempts)) == ("completed", 1 + climbs)
    assert done.attempts[0].error == ("too hard" if climbs else None)
    assert "beats guessing" in scripted.requests[0].system


@pytest.mark.parametrize(
    ("reply", "options", "status"),
    [
        (error(400), {"verify": "false"}, "failed"),
        ("done", {"verify": "no-such-checker"}, "failed"),
        ("done", {"verify": lambda _: 1 / 0}, "failed"),
        ("{}", {"schema": {"$dynamicRef": "http://127.0.0.1:9/schema"}}, "failed"),
        ("done", {"verify": "false", "max_turns": 1}, "limit"),
    ],
)
def test_faults_limits_and_a_broken_check_never_climb(scripted, reply, options, status):
    scripted.script(reply)
    done = tierdown.run("task", **options)
    assert (done.status, len(done.attempts), len(scripted.requests)) == (status, 1, 1)


def test_limits_count_all_attempts_together(scripted):
    done = tierdown.run("task", verify="false", max_turns=2)
    assert (done.status, len(scripted.requests)) == ("limit", 2)


def test_a_check_sees_the_answer_and_no_key(scripted, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret-key")
    monkeypatch.setenv("COPY_OF_IT", "Bearer sk-very-secret-key")
    scripted.script("wrong", "right")
    done = tierdown.run("task", verify='grep -qx right "$TIERDOWN_ANSWER_FILE" && test -z "$OPENAI_API_KEY$COPY_OF_IT"')
    assert (done.status, len(done.attempts)) == ("completed", 2)


async def _is_right(answer):
    return answer == "right"


def _asserts(answer):
    assert answer == "right", "say right"
    return True


@pytest.mark.parametrize("check", [_is_right, _asserts, lambda answer: answer == "right" or "say right"])
def test_a_function_as_the_check(scripted, check):
    scripted.script("wrong", "right")
    done = tierdown.run("task", verify=check)
    assert (done.status, len(done.attempts)) == ("completed", 2)
    assert check is _is_right or "say right" in scripted.requests[1].text


def test_an_invalid_result_is_repaired_and_climbs_only_if_it_stays_invalid(scripted):
    scripted.script("three", '{"n": "3"}', '```json\n{"n": 3}\n```')
    done = tierdown.run("count", schema=COUNT)
    assert (done.output, len(done.attempts)) == ({"n": 3}, 1)
    assert "$.n" in scripted.requests[2].user_texts[-1]
    scripted.script("a", "b", '{"n": NaN}', '{"n": 4}')
    done = tierdown.run("count", schema=COUNT)
    assert (done.output, done.attempts[0].failure) == ({"n": 4}, "invalid_result")


def test_a_pydantic_type_as_the_schema(scripted):
    class Count(pydantic.BaseModel):
        n: int

        @pydantic.field_validator("n")
        @classmethod
        def even(cls, n):
            assert n % 2 == 0, "must be even"
            return n

    scripted.script('{"n": 3}', '{"n": 4}')
    done = tierdown.run("count", schema=Count)
    assert (done.output, done.to_json()["output"]) == (Count(n=4), {"n": 4})
    assert "must be even" in scripted.requests[1].text


@pytest.mark.parametrize(
    "caller", [{"read_only": True}, {"parent": tierdown.Parent("scripted-anthropic/claude-opus-5-5", tools=("read",))}]
)
def test_a_caller_with_no_shell_runs_no_check(scripted, home, workspace, caller):
    with pytest.raises(tierdown.Refused, match="no shell"):
        tierdown.run("task", verify="true", **caller)
    (home / "agents").mkdir()
    (home / "agents/checked.md").write_text("---\nverify: touch ran\n---\nWork.")
    assert "was not run" in tierdown.run("task", agent="checked", **caller).warnings[0]
    assert not (workspace / "ran").exists()
    assert tierdown.run("task", agent="checked").files_changed == () and (workspace / "ran").exists()


async def test_the_lock_is_held_over_all_attempts_and_steers_carry_over(scripted):
    gate = threading.Event()
    scripted.script(Reply("one", gate=gate))
    async with tierdown.Runtime() as runtime:
        checked = await runtime.launch("first", agent="explore", verify="false")
        writer = await runtime.launch("second")
        await soon(lambda: scripted.requests)
        await checked.steer("only under src")
        gate.set()
        await writer.wait()
        resumed = await (await runtime.resume(checked.id, "try again")).wait()
    assert ["first" in request.user_texts[0] for request in scripted.requests] == [True] * 4 + [False, True]
    assert "only under src" in scripted.requests[3].text
    assert (len(resumed.attempts), scripted.requests[5].model, scripted.requests[5].turn) == (3, "claude-opus-5-5", 1)


@pytest.mark.parametrize(
    "check", [lambda _: 1, lambda _: ["too short"], lambda _: (False, "no"), lambda _: sys.exit(1)]
)
def test_a_true_value_that_may_mean_failure_is_no_pass(scripted, check):
    done = tierdown.run("task", verify=check)
    assert (done.status, done.error_code, len(done.attempts)) == ("failed", "check_cannot_run", 1)


def test_a_limit_that_stops_a_climb_does_not_hide_the_failed_check(scripted):
    done = tierdown.run("task", verify="echo two tests broke; false", max_turns=1)
    assert (done.status, done.error) == ("limit", "Reached the limit of 1 turn (max_turns).")
    assert "failed its check:\ntwo tests broke" in done.summary()


@pytest.mark.parametrize(
    "answer",
    ['In `a.py` [1]:\n```json\n{"n": 3}\n```\nSee `b`.', '```JSON \r\n{"n": 3}\r\n```', '{"n": 3, "s": "```"}'],
)
def test_a_fenced_result_costs_no_repair(answer):
    assert checks.structured(answer, COUNT, None)["n"] == 3


@pytest.mark.parametrize("answer", ["1e999", "-Infinity", "```\n1\n```\nor\n```\n2\n```"])
def test_a_result_is_one_value_that_json_can_hold(answer):
    with pytest.raises(ValueError, match="JSON"):
        checks.structured(answer, {}, None)


@pytest.mark.parametrize(
    "schema", [{"$schema": 3}, {"$ref": "other.json"}, {"properties": {"a": {"items": {"$ref": "#/$defs/absent"}}}}]
)
def test_a_schema_that_can_judge_nothing_is_refused_before_any_call(scripted, schema):
    with pytest.raises(tierdown.Refused) as refusal:
        tierdown.run("task", schema=schema)
    assert (refusal.value.code, scripted.requests) == ("bad_schema", [])


@pytest.mark.parametrize("dialect", ["draft-04/schema#", "draft-07/schema#", "draft/2020-12/schema"])
def test_references_within_a_schema_are_accepted(dialect):
    properties = {"$ref": {"$ref": "#/definitions/n"}, "next": {"$ref": "#"}, "c": {"enum": [{"$ref": "data"}]}}
    url = f"{'http' if '#' in dialect else 'https'}://json-schema.org/{dialect}"
    schema = {"$schema": url, "definitions": {"n": COUNT}, "properties": properties, "additionalProperties": False}
    checks.require_usable(schema)
    with pytest.raises(ValueError, match="'n' is a required"):
        checks.structured('{"next": {"$ref": {}}}', schema, None)


async def test_a_type_stays_with_its_runtime(scripted):
    class Many(pydantic.BaseModel):
        n: Annotated[int, pydantic.AfterValidator(lambda n: n if n > 5 else int("few"))]

    scripted.script('{"n": 7}', '{"n": 1}', '{"n": 8}')
    async with tierdown.Runtime() as runtime:
        first = await runtime.run("count", schema=Many)
        assert (await (await runtime.resume(first.id, "again")).wait()).output == Many(n=8)
        with pytest.raises(tierdown.Refused, match="cannot be detached"):
            await runtime.launch("count", schema=Many, background=True)
