"""The `subagent` tool in the real Pi. One Pi serves the whole file."""

import dataclasses
import json
import threading

import pytest

import tierdown
from tests.real_pi import HAIKU, OPUS, SONNET, Pi
from tests.support import eventually
from tierdown.api.subagent import control_parameters
from tierdown.testing import Reply, ToolCall, Usage, call


@pytest.fixture(scope="module")
def pi(site, tmp_path_factory):
    with Pi(site, tmp_path_factory.mktemp("project")) as running:
        yield running


def delegate(pi, cast, *calls):
    cast.parent_calls(*calls)
    return pi.finish(pi.begin())


def held(text, gate):
    return Reply(text, gate=gate)


def messages_with(pi, text):
    return [message for message in pi.delivered() if text in message]


def widget_shows(pi, *words):
    drawn = pi.seen(method="setWidget")
    return drawn and any(all(word in line for word in words) for line in drawn[-1].get("widgetLines") or ())


def test_a_foreground_child_runs_one_tier_down_and_is_in_the_ledger(pi, cast, site):
    (pi.workspace / "config.py").write_text("RETRIES = 3\n")
    cast.child("retries", call("grep", pattern="RETRIES"), "In config.py:1.")
    (result,) = delegate(pi, cast, {"agent": "explore", "task": "Where are retries?", "background": False})
    assert not result.failed
    assert "In config.py:1." in result.text
    assert [(request.model, request.effort) for request in cast.child_requests] == [("claude-haiku-5-5", "medium")] * 2
    assert "RETRIES = 3" in cast.child_requests[1].tool_results[0]
    with tierdown.Runs(site.root / "tierdown") as runs:
        decision = runs.get(result.run["id"]).decision
    assert decision.model == HAIKU
    assert HAIKU in result.text
    assert decision.note in result.text
    assert not messages_with(pi, "In config.py:1.")


def test_inherit_is_the_parents_tools_without_subagent(pi, cast):
    delegate(pi, cast, {"task": "Work.", "background": False})
    assert {*cast.child_requests[0].tools, "subagent"} == set(cast.parent_requests[0].tools)
    assert "subagent" not in cast.child_requests[0].tools


def test_a_background_result_wakes_the_parent_exactly_once(pi, cast):
    gate = threading.Event()
    cast.child("slow", call("ls", path="."), held("The slow answer.", gate))
    (launched,) = delegate(pi, cast, {"agent": "explore", "task": "Be slow."})
    assert HAIKU in launched.text
    assert "The slow answer." not in launched.text
    eventually(lambda: widget_shows(pi, "explore", HAIKU, "medium", "running", "ls .", "$0.0"))
    mark = len(pi.events)
    gate.set()
    pi.finish(mark)
    pi.finish(pi.begin("Anything else?"))
    assert [request.text.count("The slow answer.") for request in cast.parent_requests] == [0, 0, 1, 1]


def test_results_that_end_while_the_parent_talks_share_one_turn(pi, cast):
    children, parent = threading.Event(), threading.Event()
    cast.child("together", lambda request: held(f"Answer to {request.user_texts[0]}", children))
    cast.parent_calls(*({"agent": "explore", "task": f"together {number}"} for number in range(5)))
    cast.parent_replies.append(held("Waiting.", parent))
    mark = pi.begin()
    eventually(lambda: len(cast.parent_requests) == 2 and len(cast.child_requests) == 5)
    children.set()
    ids = [event["result"]["details"]["run"]["id"] for event in pi.seen(mark, type="tool_execution_end")]
    eventually(lambda: all(widget_shows(pi, run_id, "completed") for run_id in ids))
    parent.set()
    eventually(lambda: len(pi.seen(mark, type="agent_settled")) == 2)
    assert [request.text.count("Answer to together") for request in cast.parent_requests] == [0, 0, 5]
    assert len(messages_with(pi, "Answer to together")) == 1


def test_a_result_that_the_parent_waits_for_is_not_sent_again(pi, cast):
    gate = threading.Event()
    cast.child("fetch", held("The fetched answer.", gate))
    (launched,) = delegate(pi, cast, {"agent": "explore", "task": "fetch"})
    (peek,) = delegate(pi, cast, {"action": "result", "id": launched.run["id"], "background": True})
    assert peek.run["status"] == "running"
    cast.parent_calls({"action": "wait", "id": launched.run["id"][:6]})  # MCP's word for it
    mark = pi.begin()
    pi.expect(mark, type="tool_execution_start")
    gate.set()
    (result,) = pi.finish(mark)
    assert "The fetched answer." in result.text
    pi.finish(pi.begin())
    assert not messages_with(pi, "The fetched answer.")


def test_steer_then_resume(pi, cast):
    gate = threading.Event()
    cast.child("steerable", dataclasses.replace(call("ls"), gate=gate), "First answer.", "Second answer.")
    (launched,) = delegate(pi, cast, {"agent": "explore", "task": "steerable"})
    run_id = launched.run["id"]
    eventually(lambda: cast.child_requests)
    delegate(pi, cast, {"action": "steer", "id": run_id, "task": "Only under src."})
    mark = len(pi.events)
    gate.set()
    pi.finish(mark)
    assert cast.child_requests[1].user_texts[-1] == "Only under src."
    (late,) = delegate(pi, cast, {"action": "steer", "id": run_id, "task": "Too late."})
    assert late.failed
    assert late.text.endswith('use action "resume".')
    (resumed,) = delegate(pi, cast, {"action": "resume", "id": run_id, "task": "And tests?", "background": False})
    assert "Second answer." in resumed.text
    assert "First answer." in cast.child_requests[2].assistant_texts


def test_cancel_gives_its_result_once(pi, cast):
    cast.child("endless", Reply(silent=True))
    (launched,) = delegate(pi, cast, {"agent": "explore", "task": "endless"})
    eventually(lambda: cast.child_requests)
    (cancelled,) = delegate(pi, cast, {"action": "cancel", "id": launched.run["id"]})
    assert (cancelled.run["status"], cancelled.failed) == ("cancelled", False)
    pi.finish(pi.begin())
    assert not messages_with(pi, launched.run["id"])


def test_the_model_and_level_are_read_at_each_call(pi, cast):
    task = {"task": "Work.", "background": False}
    delegate(pi, cast, task)
    try:
        pi.ask("set_model", provider="anthropic", modelId="claude-sonnet-5-5")
        pi.ask("set_thinking_level", level="medium")
        delegate(pi, cast, task)
    finally:
        pi.ask("set_model", provider="anthropic", modelId="claude-opus-5-5")
        pi.ask("set_thinking_level", level="high")
    sent = [(request.model, request.effort) for request in cast.child_requests]
    assert sent == [("claude-sonnet-5-5", "medium"), ("claude-haiku-5-5", "low")]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"model": "anthropic/claude-sonet-5-5"}, SONNET),
        ({"model": "sonnet"}, "provider/"),
        ({"model": "groq/llama-3.3-70b-versatile"}, "groq"),  # in Pi's catalogue, but not logged in to
        ({"agent": "explorer"}, "explore"),
        ({"thinking": "hgih"}, "high"),
        ({"task": ""}, "task"),
        ({"action": "steer"}, "id"),
        ({"action": "resume", "id": "zzzz"}, "zzzz"),
        ({"id": "abcd"}, "action"),
        ({"subagent_type": "explore"}, "no argument `subagent_type`"),  # or a worker, which writes, would run
        ({"action": "resume", "id": "abcd", "verify": "true"}, "Leave `verify` out"),
        ({"action": "steer", "id": "abcd", "attach": ["a.txt"]}, "Leave `attach` out"),
    ],
)
def test_a_mistake_is_refused_with_no_call(pi, cast, arguments, said):
    (result,) = delegate(pi, cast, {"task": "Work.", **arguments})
    assert result.failed
    assert said in result.text
    assert not cast.child_requests


def test_empty_options_count_as_left_out(pi, cast):
    empty = dict.fromkeys(("agent", "model", "thinking", "verify", "id"), "")
    (result,) = delegate(pi, cast, {"task": "Work.", "background": False, "attach": [], **empty})
    assert result.run["model"] == SONNET


def test_two_writers_take_turns(pi, cast):
    (pi.workspace / "count").write_text("0")
    cast.child("increment", call("bash", command="n=$(cat count); sleep 0.2; echo $((n + 1)) > count"), "Added.")
    delegate(pi, cast, *({"task": f"increment {name}", "background": False} for name in "ab"))
    assert (pi.workspace / "count").read_text() == "2\n"
    assert [request.turn for request in cast.child_requests] == [0, 1, 0, 1]


def test_the_parent_reads_undoes_and_applies_a_childs_changes(pi, cast):
    file = pi.workspace / "theirs.txt"
    cast.child("Write theirs", call("write", path="theirs.txt", content="theirs\n"), "GIVE UP: half done")
    (failed,) = delegate(pi, cast, {"task": "Write theirs", "model": SONNET, "thinking": "low", "background": False})
    assert failed.failed
    for action, said, exists in (("diff", "+theirs", True), ("undo", "out of", False), ("apply", "are in", True)):
        (result,) = delegate(pi, cast, {"action": action, "id": failed.run["id"][:6]})
        assert (result.failed, said in result.text, file.exists()) == (False, True, exists)


def test_isolated_writers_run_at_once_and_a_third_needs_both(pi, cast):
    gate = threading.Event()
    for name in "ab":
        cast.child(f"Make {name}.", call("bash", command=f"echo {name} > {name}.made"), held(f"Made {name}.", gate))
    cast.child("Join", call("bash", command="cat *.made"), "Joined.")
    both = delegate(pi, cast, *({"task": f"Make {name}.", "isolate": True} for name in "ab"))
    eventually(lambda: len(cast.child_requests) == 4)
    assert not list(pi.workspace.glob("*.made"))
    assert "still under way" in delegate(pi, cast, {"action": "diff", "id": both[0].run["id"]})[0].text
    (third,) = delegate(pi, cast, {"task": "Join", "needs": [each.run["id"] for each in both]})
    eventually(lambda: widget_shows(pi, third.run["id"], "queued", "waiting for"))
    gate.set()
    eventually(lambda: messages_with(pi, "Joined.") and not pi.ask("get_state")["isStreaming"])
    joining = cast.requests_of("Join")[-1]
    assert "Made a." in joining.text and "Made b." in joining.text
    assert joining.tool_results[0].split() == ["a", "b"]


def test_a_failed_check_climbs(pi, cast):
    cast.child("checked", lambda r: call("bash", command="touch ok") if r.model in OPUS and not r.turn else "Done.")
    (result,) = delegate(pi, cast, {"task": "checked", "verify": "test -f ok", "background": False})
    assert (result.run["status"], result.run["model"]) == ("completed", OPUS)
    assert "failed its check" in result.text


def test_attachments_and_for_debug_the_conversation_reach_the_child(pi, cast):
    (pi.workspace / "log.txt").write_text("a line of the log")
    calls = (
        {"agent": name, "task": f"as {name}", "attach": ["log.txt"], "background": False}
        for name in ("debug", "worker")
    )
    cast.parent_calls(*calls)
    pi.finish(pi.begin("It fails on Tuesdays."))
    debug, worker = sorted((request.text for request in cast.child_requests), key=len, reverse=True)
    assert "It fails on Tuesdays." in debug
    assert "It fails on Tuesdays." not in worker
    assert "a line of the log" in worker


def test_a_childs_cost_counts_once_in_pis_total(pi, cast):
    free = Usage()
    cast.child("costly", Reply("Paid.", usage=Usage(input=100_000)))
    before = pi.ask("get_session_stats")["cost"]
    arguments = {"task": "costly", "background": False}
    for action in ("launch", "result", "resume"):
        cast.parent_replies += [Reply(calls=[ToolCall("subagent", {**arguments, "action": action})], usage=free)]
        cast.parent_replies += [Reply("Fine.", usage=free)]
        (result,) = pi.finish(pi.begin())
        arguments["id"] = result.run["id"]
    (sonnet,) = (m for m in pi.ask("get_available_models")["models"] if f"{m['provider']}/{m['id']}" == SONNET)
    assert pi.ask("get_session_stats")["cost"] - before == pytest.approx(2 * 0.1 * sonnet["cost"]["input"])


def test_escape_cancels_a_foreground_child_and_spares_a_background_one(pi, cast):
    gate = threading.Event()
    cast.child("in front", Reply(silent=True))
    cast.child("behind", held("Still here.", gate))
    cast.parent_calls({"agent": "explore", "task": "behind"}, {"task": "in front", "background": False})
    mark = pi.begin()
    eventually(lambda: len(cast.child_requests) == 2)
    pi.ask("abort")
    assert pi.finish(mark)[-1].run["status"] == "cancelled"
    eventually(lambda: cast.requests_of("in front")[0].abandoned)
    mark = len(pi.events)
    gate.set()
    pi.finish(mark)
    assert len(messages_with(pi, "Still here.")) == 1


def test_escape_does_not_lose_a_result_that_was_waiting(pi, cast):
    gate = threading.Event()
    cast.child("early", held("The early answer.", gate))
    cast.parent_calls({"agent": "explore", "task": "early"})
    cast.parent_replies.append(Reply(silent=True))
    mark = pi.begin()
    run_id = pi.expect(mark, type="tool_execution_end")["result"]["details"]["run"]["id"]
    eventually(lambda: len(cast.parent_requests) == 2)
    gate.set()
    eventually(lambda: widget_shows(pi, run_id, "completed"))
    pi.ask("abort")
    pi.finish(mark)
    assert len(messages_with(pi, "The early answer.")) == 1
    assert len(cast.parent_requests) == 2


def test_the_command_looks_at_steers_and_cancels_a_child(pi, cast):
    gate = threading.Event()
    cast.child("watched", dataclasses.replace(call("ls", path="."), gate=gate), Reply(silent=True))
    (launched,) = delegate(pi, cast, {"agent": "explore", "task": "watched"})
    run_id = launched.run["id"]

    def choose(*answers, command="/subagents"):
        mark = len(pi.events)
        pi.send(type="prompt", message=command)
        for number, answer in enumerate(answers):
            dialogs = eventually(
                lambda n=number: [e for e in pi.seen(mark, type="extension_ui_request") if "title" in e][n:]
            )
            value = next((option for option in dialogs[0].get("options", ()) if answer in option), answer)
            pi.send(type="extension_ui_response", id=dialogs[0]["id"], value=value)
        return pi.expect(mark, method="notify")["message"]

    eventually(lambda: cast.child_requests)
    choose(run_id, "steer", "From the user.")
    gate.set()
    assert eventually(lambda: cast.child_requests[1:])[0].user_texts[-1] == "From the user."
    assert "From the user." in choose(run_id, "look")
    assert "From the user." in choose(run_id, command="/subagents look")
    mark = len(pi.events)
    pi.ask("prompt", message=f"/subagents cancel {run_id}")
    pi.finish(mark)
    (told,) = messages_with(pi, run_id)
    assert "cancelled" in told


def users_command(pi, text):
    mark = len(pi.events)
    pi.send(type="prompt", message=f"/subagents {text}")
    return pi.expect(mark, method="notify")["message"]


def test_the_user_launches_and_directs_a_child_without_waking_the_parent(pi, cast):
    file = pi.workspace / "mine.txt"
    cast.child("Write mine", call("write", path="mine.txt", content="mine\n"), "Written.", "Nothing more.")
    run_id = users_command(pi, "worker Write mine").split()[1]
    (told,) = eventually(lambda: messages_with(pi, run_id))
    assert told.startswith("The user gave a subagent this task: Write mine")
    assert "+mine" in users_command(pi, f"diff {run_id[:6]}")
    assert "out of the workspace" in users_command(pi, f"undo {run_id}")
    assert not file.exists()
    assert "in the workspace" in users_command(pi, f"apply {run_id}")
    assert file.read_text() == "mine\n"
    users_command(pi, f"resume {run_id} Any more?")
    eventually(lambda: messages_with(pi, "Nothing more."))
    assert "Did you mean worker?" in users_command(pi, "wroker Write mine")
    assert "No run has an id" in users_command(pi, "undo zzz")
    assert not cast.parent_requests
    pi.finish(pi.begin())
    assert "The user ran `undo`" in cast.parent_requests[0].text


def added_characters(request):
    (tool,) = (tool for tool in request.body["tools"] if tool["name"] == "subagent")
    assert tool["input_schema"]["properties"].keys() == control_parameters().keys()
    assert request.raw.count(b"Delegate a task") == 1
    assert "subagent" not in request.system
    return len(json.dumps(tool, separators=(",", ":"), ensure_ascii=False)) + 1, tool["description"]


def test_the_tool_adds_at_most_1700_characters_with_5_or_500_agents(pi, cast, site):
    pi.finish(pi.begin())
    size, description = added_characters(cast.parent_requests[-1])
    assert size <= 1700
    assert all(f"{name}: " in description for name in ("explore", "researcher", "reviewer", "worker", "debug"))
    files = [site.root / f"tierdown/agents/agent-{number:03}.md" for number in range(495)]
    files[0].parent.mkdir(exist_ok=True)
    try:
        for file in files:
            file.write_text(f"---\ndescription: 'Does the \"{file.stem}\" job. {'More. ' * 40}'\n---\nWork.\n")
        pi.ask("new_session")
        (listed,) = delegate(pi, cast, {"action": "agents", "task": "agent-494"})
    finally:
        for file in files:
            file.unlink()
    size, description = added_characters(cast.parent_requests[-1])
    assert size <= 1700
    assert all(word in description for word in ("explore", "worker", "agent-000", '"agents"'))
    assert '"agent-494" job' in listed.text
