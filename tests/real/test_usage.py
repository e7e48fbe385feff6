"""`tierdown usage` on what the real hosts write, against what the scripted server billed and what ccusage reads."""

import asyncio
import json
import os
import shlex
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.in_process import command, command_json
from tests.real.opencode import OFFLINE, OpenCode
from tests.real.plays import GOOD, InClaude, InCodex, InOpenCode, InOpenCode2, installed
from tests.real.test_claude_code import OPUS, PINS, SONNET, Claude, agent, write
from tests.real.test_codex import BELOW_DEFAULT, DEFAULT, Codex, spawn
from tests.real_pi import CLI as PI
from tests.sealed import Sealed, can_isolate, port_of
from tests.support import NODE, TOOLS, cli_json
from tierdown.analysis.spend.usage.reading import read_host
from tierdown.api.routing import Router
from tierdown.config.places import locate
from tierdown.testing import Reply, ToolCall, Usage
from tierdown.testing.apis import anthropic

pytestmark = [pytest.mark.real, pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")]

BIN = TOOLS / "hosts/node_modules/.bin"
KINDS = ("input", "output", "cache_read", "cache_write")


class Bill:
    """Gives each reply a usage that no other has, and keeps the sums by who asked."""

    def __init__(self, *, cache_write=True):
        self.replies, self.cache_write = [], cache_write

    def reply(self, role, text="Done.", **fields):
        n = len(self.replies) + 1
        usage = Usage(1000 + n, 100 + 3 * n, 5000 + 7 * n, (300 + 11 * n) * self.cache_write, reasoning=10)
        self.replies.append((role, usage))
        return Reply(text, usage=usage, **fields)

    def of(self, *roles):
        return {kind: sum(getattr(usage, kind) for role, usage in self.replies if role in roles) for kind in KINDS}

    def check(self):
        [usage] = command_json("usage")
        assert tokens(usage["parents"]) == self.of("parent")
        assert tokens(usage["children"]) == self.of("child")
        assert tokens(usage["total"]) == self.of("parent", "child")
        assert usage["unread"] == []
        return usage


def tokens(row):
    return {kind: row[kind] for kind in KINDS}


def run(server, *argv, **variables):
    with Sealed(port_of(server)) as sealed:
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 170}
        done = subprocess.run(sealed.command(*argv), env=sealed.env(**variables), **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def ccusage(server, host):
    totals = json.loads(run(server, BIN / "ccusage", host, "daily", "--json", "--offline"))["totals"]
    names = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheCreationTokens")
    return {kind: totals.get(name, 0) for kind, name in zip(KINDS, names, strict=True)}


def test_claude_code_with_two_children_a_resume_and_a_fork(server):
    cli_json("install", "claude")
    claude, bill = Claude(server), Bill()

    def script(request):
        if not request.tools:
            return bill.reply("side")
        if claude.speaker(request) == "THE-CHILD":
            return bill.reply("child", calls=[] if request.turn else [ToolCall("Bash", {"command": "ls"})])
        first = [*agent(run_in_background=False).calls, *agent(subagent_type="Plan", run_in_background=False).calls]
        return bill.reply("parent", calls=[] if request.turn else first)

    server.script(script)
    for flags in ([], ["--continue"], ["--continue", "--fork-session"]):
        claude.run("-p", "THE-PARENT", "--effort", "high", *flags, **PINS)
    usage = bill.check()
    assert {row["model"] for row in usage["by_model"]} == {OPUS, SONNET}
    assert {row["agent"] for row in usage["by_agent"]} == {"general-purpose", "Plan"}
    assert usage["on_parents_model"]["calls"] == 2
    assert sum(row["children"] for row in usage["routed"]) == 2
    assert tokens(usage["side"]) == bill.of("side")
    assert ccusage(server, "claude") == tokens(usage["total"])


@pytest.mark.parametrize("flags", [[], ["--model", "claude-opus-4-6"]], ids=["default model", "dearer fast mode"])
def test_claude_codes_own_bill_with_an_advisor_fast_mode_and_one_message_id(server, monkeypatch, flags):
    whole = anthropic.whole
    advice = {"type": "advisor_message", "model": OPUS, "input_tokens": 100_000, "output_tokens": 2000}
    advice |= {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}

    def through_a_gateway(answer):
        message = whole(answer) | {"id": "msg_same"}
        message["usage"]["speed"] = "fast"
        if len(server.requests) == 2:
            message["usage"]["iterations"] = [message["usage"] | {"type": "message"}, advice]
        return message

    monkeypatch.setattr(anthropic, "whole", through_a_gateway)
    alike = Usage(1000, 100, 5000, 300)
    server.script(
        *[Reply("So.", calls=[ToolCall("Bash", {"command": "ls"})], usage=alike)] * 3, Reply("Done.", usage=alike)
    )
    own_bill = json.loads(Claude(server).run("-p", "Go.", "--output-format", "json", *flags))["total_cost_usd"]
    [usage] = command_json("usage")
    assert (usage["total"]["calls"], usage["total"]["input"], usage["side"]["calls"]) == (5, 104_000, 0)
    assert usage["total"]["cost"] == pytest.approx(own_bill)
    assert usage["estimated_prices"] == {}


def test_claude_codes_workflows_and_forked_skills_are_children_and_a_lost_one_is_counted(server):
    write(Path(".claude/skills/look/SKILL.md"), "---\nname: look\ndescription: Looks.\ncontext: fork\n---\nTHE-CHILD\n")
    claude, bill = Claude(server), Bill()
    workflow = "export const meta = {name: 'w', description: 'd'}\nreturn await agent('THE-CHILD')"
    first = [ToolCall("Skill", {"skill": "look"}), ToolCall("Workflow", {"script": workflow})]
    first += agent(subagent_type="Plan", run_in_background=False).calls

    def script(request):
        if not request.tools:
            return bill.reply("side")
        if claude.speaker(request) == "THE-CHILD":
            return bill.reply("child")
        return bill.reply("parent", calls=[] if request.turn else first)

    server.script(script)
    claude.run("-p", "THE-PARENT: use a workflow", "--allowedTools", "Skill,Workflow")
    usage = bill.check()
    assert {row["agent"] for row in usage["by_agent"]} == {"general-purpose", "workflow-subagent", "Plan"}
    assert (usage["on_parents_model"]["share"], usage["routed"]) == (1, [])
    assert (usage["launches"], usage["launches_without_usage"]) == (3, 0)
    [facts] = [path for path in Path.home().glob(".claude/projects/**/*.meta.json") if "Plan" in path.read_text()]
    facts.unlink()  # as in older releases
    transcript = Path(str(facts).replace(".meta.json", ".jsonl"))
    transcript.write_text(transcript.read_text().replace("attributionAgent", "other"))
    assert "Plan" in {row["agent"] for row in bill.check()["by_agent"]}
    transcript.unlink()
    assert command_json("usage")[0]["launches_without_usage"] == 1


def test_in_claude_code_the_estimate_and_the_pinned_agent_come_true_after_an_install(server):
    write(Path(".claude/agents/careful.md"), "---\nname: careful\ndescription: Careful.\nmodel: opus\n---\nWork.\n")
    claude = Claude(server)
    kinds = [{}, {"subagent_type": "careful"}, {"model": "opus"}]
    launches = [call for kind in kinds for call in agent(run_in_background=False, **kind).calls]

    def script(request):
        calls = []
        if request.tools and not request.turn:  # a writer that changes nothing saves nothing
            change = ToolCall("Bash", {"command": f"touch {len(server.requests)}.txt"})
            calls = launches if claude.speaker(request) == "THE-PARENT" else [change]
        return Reply("Done.", calls=calls, usage=Usage(10_000, 100))

    server.script(script)
    claude.run("-p", "THE-PARENT", "--allowedTools", "Bash", **PINS)
    [before] = command_json("usage")
    [estimate], [pinned] = before["estimates"], before["pinned"]
    assert (estimate["children"], pinned["agent"], pinned["children"], before["saving"]) == (1, "careful", 1, None)
    cli_json("install", "claude")
    command(*shlex.split(pinned["command"])[1:])
    claude.run("-p", "THE-PARENT", "--allowedTools", "Bash", **PINS)
    [after] = command_json("usage")
    moved = {row["agent"]: row for row in after["routed"] if row["model"] == SONNET}
    assert {name: row["children"] for name, row in moved.items()} == {"general-purpose": 1, "careful": 1}
    assert after["saving"] >= sum(row["saving"] for row in moved.values()) > 0
    assert any(each["message"].startswith("Seen to work") for each in command_json("doctor"))


def test_two_folders_of_claude_codes_are_read_and_a_release_too_new_for_a_price_is_an_estimate(
    server, tmp_path, monkeypatch
):
    server.script(lambda request: Reply("Done.", usage=Usage(1000, 100)))
    Claude(server).run("-p", "Go.", CLAUDE_CONFIG_DIR=tmp_path / "work")
    Claude(server).run("-p", "Go.", "--model", "claude-opus-5-99", CLAUDE_CONFIG_DIR=tmp_path / "own")
    assert command_json("usage")[0]["total"]["calls"] == 0
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", f"{tmp_path / 'work'}, {tmp_path / 'own'}")
    [usage] = command_json("usage")
    assert (usage["total"]["calls"], usage["total"]["calls_with_estimated_price"]) == (2, 1)
    assert usage["estimated_prices"] == {"claude-opus-5-99": OPUS}
    first, second = (row["cost"] for row in usage["by_model"])
    assert first == second > 0


@pytest.mark.parametrize("kind", [InClaude, InOpenCode, InOpenCode2])
def test_a_wasted_attempt_and_a_lost_cache_are_a_loss_and_an_agent_that_mostly_climbs_gets_advice(server, repo, kind):
    def writing_the_cache(text):
        return lambda play, *given: replace(play.take(text, *given), usage=Usage(cache_write=20_000))

    host = installed(kind, server)
    host.play(**{name: [writing_the_cache("GIVE UP: too hard"), writing_the_cache("Done.")] for name in "abc"})
    lower, own = (Router().catalogue.get(f"anthropic/{model}").cost for model, _ in host.plan[:2])
    wasted = 20_000 * lower["cacheWrite"] / 1e6
    lost_cache = 20_000 * (own["cacheWrite"] - own["cacheRead"]) / 1e6
    [usage] = command_json("usage")
    assert usage["saving"] == pytest.approx(-3 * (wasted + lost_cache))
    assert [(row["model"], row["climbs"]) for row in usage["routed"]] == [(host.plan[0][0], 3)]
    assert command_json("report")[0]["host_children"] == usage["routed"]
    if kind is InClaude:  # the command's list ends with the status line
        assert "3 climbs · many climbs" in Claude(server).run("-p", "--continue", "/tierdown", **PINS)
    [advice] = usage["advice"]
    command(*shlex.split(advice["message"].partition("run: tierdown ")[2]))
    host.launched = 0
    host.play(d=["Done."])
    assert host.answers["d"] == [host.plan[1]]


def test_in_codex_an_install_is_advised_only_where_it_would_cost_less(server, repo):

    def advice():
        [estimate] = command_json("usage")[0]["estimates"]
        is_advised = "tierdown install codex" in " ".join(command("usage")[0].split())
        return estimate["children"], estimate["estimated_cost"] < estimate["cost"], is_advised

    host = InCodex(server)
    host.play(a=[GOOD, "Done."])
    assert advice() == (1, True, True)
    host.launched = 0
    inherited = Usage(cache_read=150_000)  # which a smaller model would have had to be sent in full, for one call
    host.play(b=[lambda play, *given: replace(play.take("Done.", *given), usage=inherited)])
    assert advice() == (2, False, False)


def test_codexs_priority_tier_and_a_history_that_it_has_compressed(server):
    codex = Codex(server)
    alike = Usage(1000, 100, 5000)
    server.script(Reply("Done.", usage=alike))
    codex.run("exec", "--skip-git-repo-check", "Go.")
    standard = command_json("usage")[0]["total"]["cost"]
    [first] = Path.home().glob(".codex/sessions/**/*.jsonl")
    os.utime(first, (time.time() - 40 * 86_400,) * 2)

    async def once_it_is_compressed(request):
        while first.exists():
            await asyncio.sleep(0.1)
        return Reply("Done.", usage=alike)

    server.script(once_it_is_compressed)
    flags = ("--enable", "local_thread_store_compression", "-c", 'service_tier="fast"')
    codex.run("exec", "--skip-git-repo-check", *flags, "Go.")
    assert server.requests[-1].body["service_tier"] == "priority"
    [usage] = command_json("usage")
    assert (usage["total"]["calls"], usage["total"]["cost"], usage["unread"]) == (2, pytest.approx(3 * standard), [])


def test_codex_with_a_child_that_inherits_the_history_a_resume_and_a_fork(server):
    codex, bill = Codex(server), Bill(cache_write=False)
    cli_json("install", "codex")
    command("config", "set", "cross_versions", "true")
    codex.trust()
    threads = []

    def script(request):
        threads.append(request.headers["thread-id"])
        if request.model == BELOW_DEFAULT:
            return bill.reply("child")
        calls = {1: [spawn()], 2: [ToolCall("wait_agent", {}, namespace="collaboration")]}
        return bill.reply("parent", calls=calls.get(threads.count(threads[0]) * (threads[-1] == threads[0]), []))

    server.script(script)
    flags = ("--skip-git-repo-check", "-c", 'model_reasoning_effort="high"')
    codex.run("exec", *flags, "Delegate.")
    codex.run("exec", *flags, "resume", threads[0], "More.")
    codex.run("exec", *flags, "fork", threads[0], "Otherwise.")
    usage = bill.check()
    assert {row["model"] for row in usage["by_model"]} == {DEFAULT, BELOW_DEFAULT}
    assert [row["children"] for row in usage["routed"]] == [1]
    assert {calls.source.way for calls in read_host(locate(), "codex").groups} == {"", "fork"}
    assert ccusage(server, "codex") == tokens(usage["total"])


def test_opencode_with_a_child_a_resume_and_a_fork(server):
    opencode, bill = OpenCode(server), Bill()

    def script(request):
        if not request.tools:
            return bill.reply("side")
        if "THE-CHILD" in "".join(request.user_texts):
            return bill.reply("child")
        task = ToolCall("task", {"description": "A task", "prompt": "THE-CHILD", "subagent_type": "general"})
        return bill.reply("parent", calls=[] if request.turn else [task])

    server.script(script)
    opencode.run("Delegate.")
    opencode.run("--continue", "More.")
    assert ccusage(server, "opencode") == bill.of("parent", "child")
    opencode.run("--continue", "--fork", "Otherwise.")  # ccusage counts a fork's copies again
    usage = bill.check()
    assert [row["agent"] for row in usage["by_agent"]] == ["general"]
    assert usage["on_parents_model"]["share"] == 1


def test_opencode_2_after_an_upgrade_with_a_child_and_a_fork(server):
    opencode, bill = OpenCode(server), Bill()

    def script(request):
        if not request.tools:
            return bill.reply("side")
        if "THE-CHILD" in "".join(request.user_texts):
            return bill.reply("child")
        launch = ToolCall("subagent", {"description": "A task", "prompt": "THE-CHILD", "agent": "general"})
        return bill.reply("parent", calls=[launch] if "subagent" in request.tools and not request.turn else [])

    server.script(script)
    opencode.run("In version 1.")
    second = (TOOLS / "opencode2/node_modules/.bin/opencode", "run", "--standalone")
    run(server, *second, "Delegate.", **OFFLINE)
    run(server, *second, "--continue", "--fork", "Otherwise.", **OFFLINE)
    usage = bill.check()
    assert [row["agent"] for row in usage["by_agent"]] == ["general"]
    assert (usage["on_parents_model"]["share"], usage["launches"], usage["launches_without_usage"]) == (1, 1, 0)


def test_pi_with_a_child_of_the_extension_a_resume_and_a_fork(server):
    bill = Bill()
    server.write_models(Path.home() / ".pi/agent")
    (Path.home() / ".pi/agent/settings.json").write_text('{"cacheWarming": "off"}')
    cli_json("install", "pi")

    def script(request):
        if "You cannot delegate" in request.system:
            return bill.reply("child")
        return bill.reply("parent", calls=[] if request.turn else [ToolCall("subagent", {"task": "Look."})])

    server.script(script)
    flags = ("-p", "--thinking", "high")
    run(server, NODE, PI, *flags, "Delegate.", PI_OFFLINE=1)
    run(server, NODE, PI, *flags, "--continue", "More.", PI_OFFLINE=1)
    [session] = Path.home().glob(".pi/agent/sessions/*/*.jsonl")
    run(server, NODE, PI, *flags, "--fork", session, "Otherwise.", PI_OFFLINE=1)
    usage = bill.check()
    assert [row["agent"] for row in usage["by_agent"]] == ["worker"]
    assert ccusage(server, "pi") == tokens(usage["parents"])  # it does not read an extension's usage
