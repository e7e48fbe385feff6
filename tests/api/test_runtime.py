import asyncio
import base64
import json
import subprocess
import sys
import threading

import pytest

import tierdown
from tests.support import soon
from tierdown.testing import Reply, call, error

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
HEAVY = {"pydantic", "pydantic_ai", "mcp", "asyncio", "sqlite3", "rich", "ruamel", "aiohttp", "tierdown.runtime"}


def test_importing_and_routing_load_nothing_heavy():
    program = (
        "import sys, tierdown; assert [m for m in sys.modules if m.startswith('tierdown.')] == []\n"
        "from tierdown.__main__ import main\n"
        "main(['route', '--parent', 'anthropic/claude-opus-5-5']); print(*sys.modules)"
    )
    for _ in ("cold", "warm"):
        loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert HEAVY.isdisjoint(loaded.split())


def test_every_public_name_loads():
    assert all(getattr(tierdown, name) for name in tierdown.__all__)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"parent": "anthropic/claude-opus-5-5"}, "no_credentials", "ANTHROPIC_API_KEY"),
        ({"model": "amazon-bedrock/eu.anthropic.claude-opus-5-5"}, "unsupported_api", "not runnable"),
        ({"parent": "anthropic/claude-opsu-5-5"}, "unknown_model", "claude-opus-5-5"),
        ({"task": " \n"}, "usage", "empty"),
        ({"task": "x" * 2**21}, "too_large", "1 MB"),
        ({"attach": ["absent.txt"]}, "bad_attachment", "absent.txt"),
        ({"attach": ["~no-such-user/a"]}, "bad_attachment", "~no-such-user/a"),
        ({"schema": {"type": "thing"}}, "bad_schema", "$.type"),
        ({"base_url": "http://127.0.0.1:9/v1"}, "usage", "--model"),
        ({"workspace": "absent"}, "no_workspace", "absent"),
        ({"tools": [lambda: 1]}, "bad_tool", "name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_stores_nothing(options, code, words):
    with pytest.raises(tierdown.Refused) as refusal:
        tierdown.run(**{"task": "task", **options})
    assert (refusal.value.code, words in refusal.value.message) == (code, True)
    assert tierdown.Runs().latest() == []


def test_a_mistyped_option_is_not_ignored():
    with pytest.raises(TypeError, match="Did you mean max_cost"):
        tierdown.run("task", max_costs=1)


def test_the_child_gets_agents_md_else_claude_md_but_no_file_from_outside(scripted, repo, tmp_path):
    (repo / "sub").mkdir()
    (repo / "AGENTS.md").write_bytes(b"\xef\xbb\xbfTop rule.\r\n")
    (repo / "CLAUDE.md").write_text("Shadowed rule.")
    (repo / "sub/CLAUDE.md").write_text("Inner rule.")
    tierdown.run("task", workspace="sub")
    system = scripted.requests[0].system
    assert system.index("Top rule.") < system.index("Inner rule.") and "Shadowed" not in system
    (tmp_path / "private").write_text("Private text.")
    (repo / "sub/AGENTS.md").symlink_to(tmp_path / "private")
    assert "outside" in tierdown.run("task", workspace="sub").warnings[0]
    assert "Private" not in scripted.requests[1].text


@pytest.mark.parametrize(
    ("agent", "tools"),
    [
        ("explore", "read grep find ls"),
        ("researcher", "read grep find ls web_search"),
        ("reviewer", "read grep find ls git"),
        ("worker", "read grep find ls edit write bash"),
        ("debug", "read grep find ls edit write bash"),
    ],
)
def test_each_shipped_agents_tools_and_who_gets_the_conversation(scripted, agent, tools):
    tierdown.run("task", agent=agent, parent="anthropic/claude-opus-5-5", conversation="user: it crashed")
    assert sorted(scripted.requests[0].tools) == sorted(tools.split())
    assert ("it crashed" in scripted.requests[0].text) == (agent == "debug")


def test_attachments_reach_the_child_and_routing_skips_a_model_that_takes_no_image(scripted, home, workspace):
    models = json.loads((home / "models.json").read_text())
    models["providers"]["scripted-anthropic"]["models"][2]["input"] = ["text"]
    (home / "models.json").write_text(json.dumps(models))
    (workspace / "shot.PNG").write_bytes(PIXEL)
    (workspace / "log.txt").write_text("line one </attachment> more")
    done = tierdown.run("task", agent="explore", attach=["shot.PNG", workspace / "log.txt"])
    request = scripted.requests[0]
    assert (request.model, request.images, request.text.count("</attachment>")) == ("claude-sonnet-5-5", 1, 1)
    assert "line one" in request.text and "takes no images" in done.decision.note


async def test_the_callers_functions_are_tools_that_stay_with_the_caller(scripted):
    def add(a: int, b: int = 1) -> int:
        """Add two numbers."""
        return a + b

    async def fail() -> str:
        raise LookupError("nothing there")

    scripted.script(call("add", a=2), call("add", a="x"), call("fail"), "done", call("add", a=5, b=5), "again")
    async with tierdown.Runtime() as runtime:
        done = await runtime.run("task", agent="explore", tools=[add, fail])
        with pytest.raises(tierdown.Refused, match="add, fail"):
            await runtime.resume(done.id, "more")
        with pytest.raises(tierdown.Refused, match="cannot be detached"):
            await runtime.launch("task", tools=[add], background=True)
        await (await runtime.resume(done.id, "more", tools=[add, fail])).wait()
    first, invalid, raised, second = scripted.requests[-1].tool_results
    assert (first, second) == ("3", "10") and "valid integer" in invalid and "nothing there" in raised
    assert "Add two numbers." in scripted.requests[0].raw.decode()


async def test_a_steer_reaches_the_next_call_or_the_caller_is_told(scripted):
    gates = threading.Event(), threading.Event()
    scripted.script(Reply(calls=call("ls").calls, gate=gates[0]), Reply(error=error(400).error, gate=gates[1]))
    async with tierdown.Runtime() as runtime:
        child = await runtime.launch("task")
        for number, gate in enumerate(gates, 1):
            await soon(lambda number=number: len(scripted.requests) == number)
            await child.steer(f"steer {number}")
            gate.set()
        done = await child.wait()
        with pytest.raises(tierdown.Refused, match="too late"):
            await child.steer("steer 3")
    assert scripted.requests[1].user_texts == ["task", "steer 1"]
    assert len(done.warnings) == 1 and "too late" in done.warnings[0] and "steer 2" in done.warnings[0]


async def test_a_resume_decides_nothing_again_and_adds_to_the_bill(scripted, home):
    first = await asyncio.to_thread(tierdown.run, "task")
    (home / "config.toml").write_text("routing = false\n")
    async with tierdown.Runtime("openai/gpt-5.6-sol") as runtime:
        with pytest.raises(tierdown.Refused, match="edit, write, bash"):
            await runtime.resume(first.id, "more", read_only=True)
        second = await (await runtime.resume(first.id, "more")).wait()
    before, after = scripted.requests
    assert (after.model, after.effort, after.tools, after.system) == (
        before.model,
        "medium",
        before.tools,
        before.system,
    )
    assert (after.user_texts, after.assistant_texts) == (["task", "more"], [first.text])
    assert second.cost > first.cost and len(second.attempts) == 1


async def test_leaving_the_block_or_cancelling_run_stops_children_and_keeps_partial_text(scripted):
    scripted.script(lambda _: Reply("first second", mid_gate=threading.Event()))
    events = []
    async with tierdown.Runtime(on_event=events.append) as runtime:
        left = await runtime.launch("task", agent="explore")
        running = asyncio.create_task(runtime.run("task", agent="explore"))
        await soon(lambda: len({event.run_id for event in events if event.kind == "text"}) == 2)
        running.cancel()
        await asyncio.wait([running])
        assert [run.status for run in runtime.runs.latest()] == ["cancelled", "running"]
    ended = await left.wait()
    assert (ended.status, ended.text.strip()) == ("cancelled", "first")
    assert [event.kind for event in events if event.run_id == left.id] == ["queued", "started", "text", "ended"]
    with pytest.raises(tierdown.Refused, match="closed"):
        await runtime.launch("task")


async def test_a_resume_delivers_a_late_steer_and_drops_its_warning(scripted):
    async with tierdown.Runtime() as runtime:
        child = await runtime.launch("task", agent="explore")
        await child.steer("only src")
        assert "too late" in (await child.cancel()).warnings[0]
        assert (await (await runtime.resume(child.id, "go on")).wait()).warnings == ()
    assert "only src" in scripted.requests[-1].text


def test_a_function_that_exits_is_a_tool_error(scripted):
    def lint():
        sys.exit(2)

    scripted.script(call("lint"), "done")
    assert tierdown.run("task", tools=[lint]).text == "done"
    assert "SystemExit: 2" in scripted.requests[1].tool_results[0]


async def test_the_blocking_form_takes_a_catalogue_file_and_refuses_inside_a_loop(scripted, workspace):
    (workspace / "one.jsonl").write_text(json.dumps(scripted.entry("anthropic-messages")))
    assert (await asyncio.to_thread(tierdown.run, "task", catalogue="one.jsonl")).status == "completed"
    with pytest.raises(tierdown.Refused, match=r"Runtime\.run"):
        tierdown.run("task")


async def test_a_resumed_child_reads_a_file_again_before_it_edits(scripted, workspace):
    (workspace / "a").write_text("one\n")
    read, edit = call("read", path="a"), call("edit", path="a", edits=[{"oldText": "one", "newText": "two"}])
    scripted.script(read, "read it", edit, read, edit, "edited")
    async with tierdown.Runtime() as runtime:
        first = await runtime.run("task")
        (workspace / "a").write_text("one\nthe user's line\n")
        await (await runtime.resume(first.id, "edit it")).wait()
    assert "Read it again" in scripted.requests[-1].tool_results[1]
    assert (workspace / "a").read_text() == "two\nthe user's line\n"
