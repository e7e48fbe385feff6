"""`lead` for Claude Code's own children, through the mod."""

import dataclasses

import pytest

from tests.hosts.rig import logged, write
from tests.in_process import command
from tests.real.plays import BAD, CHECK, GOOD, InClaude, InOpenCode, installed
from tests.real.test_claude_code import HAIKU, OPUS
from tests.sealed import can_isolate
from tierdown import Runs
from tierdown.decide.strategies.lead import INSTRUCTION

pytestmark = [pytest.mark.real, pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")]

SIGNATURE = "bGVhZGVycyBzaWduYXR1cmUh"


@pytest.fixture(autouse=True)
def leading(repo, home):
    write(home / "config.toml", f'verify = {CHECK!r}\nstrategy = "lead"\n')
    command("trust", "--yes")
    yield
    assert [line.note for line in logged() if line.outcome == "fault"] == []


def thinking(text):
    return lambda play, *_: dataclasses.replace(play.shell(text), reasoning="The leader's.", signature=SIGNATURE)


def childs_requests(play):
    return [request for request in play.server.requests if request.tools and play.task_of(request)]


def test_the_finisher_goes_on_after_the_first_change_and_each_model_is_billed_apart(server):
    claude = installed(InClaude, server)
    claude.play(a=[thinking("ls"), thinking(GOOD[2:]), "$ cat a.txt", "Done."])
    requests = childs_requests(claude)
    assert [request.model for request in requests] == [OPUS, OPUS, HAIKU, HAIKU]
    assert INSTRUCTION in requests[0].text
    [run] = Runs().latest()
    [attempt] = run.attempts
    assert (run.status, run.decision.model, attempt.lead_turns) == ("completed", f"anthropic/{HAIKU}", 2)
    assert {request.effort for request in requests[2:]} == {run.decision.thinking}
    assert [request.signatures for request in requests] == [[], [SIGNATURE], [], []]
    assert [model for model, cost in attempt.costs_by_model if cost] == [f"anthropic/{OPUS}", f"anthropic/{HAIKU}"]


def test_a_failure_climbs_to_the_parents_model(server):
    claude = installed(InClaude, server)
    claude.play(a=[BAD, "Done.", GOOD, "Mended."])
    assert [model for model, _ in claude.answers["a"]] == [HAIKU, OPUS]


def test_the_leader_goes_on_if_the_finisher_is_refused(server):
    claude = installed(InClaude, server)
    claude.refused = HAIKU
    claude.play(a=[GOOD, "$ true", "Done."])
    assert claude.answers["a"] == [(OPUS, "high")]
    assert Runs().latest()[0].attempts[0].lead_turns is None


def test_in_another_host_the_default_applies_and_the_note_says_so(server):
    opencode = installed(InOpenCode, server)
    opencode.play(a=[GOOD, "Done."])
    assert {request.model for request in childs_requests(opencode)} == {opencode.plan[0][0]}
    assert any("cannot change a child's model" in line.note for line in logged())
