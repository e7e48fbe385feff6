"""A child can never do what its parent may not. The parent's extensions are loaded with `-e`."""

import json
import threading
from pathlib import Path

import pytest

from tests.real_pi import PACKAGE, Pi
from tests.sealed import DUMMY_KEY
from tests.support import eventually
from tierdown.testing import API_KEY, Reply, ToolCall, call

RULES = Path(__file__).with_name("rules.ts")
PLAN_MODE = PACKAGE / "examples/extensions/plan-mode/index.ts"
USUAL = "read bash edit write tally subagent"


@pytest.fixture(scope="module")
def shared(site, tmp_path_factory):
    with Pi(site, tmp_path_factory.mktemp("project"), "-e", RULES, "-e", PLAN_MODE, GROQ_API_KEY=DUMMY_KEY) as running:
        yield running


@pytest.fixture
def pi(shared):
    shared.ask("prompt", message=f"/only {USUAL}")
    return shared


def start(pi, cast, *calls, **arguments):
    cast.child("The task.", Reply(calls=calls) if calls else "Done.", "Done.")
    cast.parent_calls({"task": "The task.", "background": False, **arguments})
    return pi.begin()


def results_of(pi, cast, *calls, **arguments):
    (result,) = pi.finish(start(pi, cast, *calls, **arguments))
    assert not result.failed, result
    return cast.child_requests[-1].tool_results


def offered(request):
    return [name for name in request.tools if not name.startswith("__pi_")]  # Pi adds a placeholder of its own


def bash(command):
    return ToolCall("bash", {"command": command})


def test_hooks_block_and_rewrite_a_childs_calls_and_results(pi, cast):
    write = ToolCall("write", {"path": "protected.txt", "content": "x"})
    blocked, rewritten, hidden = results_of(pi, cast, write, bash("echo before"), bash("echo classified"))
    assert blocked == "That path is protected."
    assert not (pi.workspace / "protected.txt").exists()
    assert (rewritten.strip(), hidden) == ("after", "[withheld]")
    assert cast.child_requests[0].headers["x-gateway"] == "from the extension"


def test_hooks_govern_a_tool_that_the_parent_does_not_have_active(pi, cast):
    assert results_of(pi, cast, ToolCall("ls", {"path": "protected"}), agent="explore") == ["That path is protected."]


@pytest.mark.parametrize("allowed", [True, False])
def test_an_extensions_question_reaches_the_user(pi, cast, allowed):
    mark = start(pi, cast, bash(f"touch risky-{allowed}"))
    pi.send(type="extension_ui_response", id=pi.expect(mark, method="confirm")["id"], confirmed=allowed)
    pi.finish(mark)
    assert (pi.workspace / f"risky-{allowed}").exists() == allowed


def test_a_yes_after_the_child_was_cancelled_runs_nothing(pi, cast):
    mark = start(pi, cast, bash("touch risky-late"))
    question = pi.expect(mark, method="confirm")
    pi.ask("abort")
    assert pi.finish(mark)[0].run["status"] == "cancelled"
    pi.send(type="extension_ui_response", id=question["id"], confirmed=True)
    results_of(pi, cast, bash("true"))
    assert not (pi.workspace / "risky-late").exists()


def test_an_extensions_tool_is_the_parents_own_with_its_state(pi, cast):
    cast.parent_replies.append(call("tally"))
    (parents,) = pi.finish(pi.begin())
    assert results_of(pi, cast, ToolCall("tally")) == [f"tally {int(parents.text.split()[1]) + 1}"]


def test_a_script_reaches_only_the_childs_tools_through_the_same_guards(pi, cast):
    pi.ask("prompt", message="/only read write codemode subagent")
    script = """
        const attempt = async (run) => { try { return await run(); } catch (error) { return String(error); } };
        text(await tools.scripted_only({}));
        text(await attempt(() => tools.write({ path: "../escaped", content: "x" })));
        text(await attempt(() => tools.write({ path: "protected", content: "x" })));
        text(await attempt(() => tools.subagent({ task: "deeper" })));
    """
    (output,) = results_of(pi, cast, ToolCall("codemode", {"code": script}))
    assert all(text in output for text in ("reached from a script", "outside the workspace", "That path is protected."))
    assert "scripted_only" not in cast.child_requests[0].tools
    assert not (pi.workspace.parent / "escaped").exists()
    assert not cast.requests_of("deeper")


def test_plan_mode_holds_for_a_child_that_is_already_running(pi, cast):
    gate = threading.Event()
    calls = [ToolCall("write", {"path": "planned", "content": "x"}), bash("touch planned"), bash("echo harmless")]
    cast.child("The task.", Reply(calls=calls, gate=gate), "Done.")
    cast.parent_calls({"task": "The task.", "background": False})
    mark = pi.begin()
    assert "write" in eventually(lambda: cast.child_requests)[0].tools
    pi.ask("prompt", message="/plan")
    try:
        gate.set()
        pi.finish(mark)
    finally:
        pi.ask("prompt", message="/plan")
    write, touch, echo = cast.child_requests[1].tool_results
    assert "may no longer use write" in write
    assert "Plan mode" in touch
    assert "harmless" in echo
    assert not (pi.workspace / "planned").exists()


def test_the_parents_tools_cap_a_launch_and_a_resume(pi, cast):
    (checked,) = pi.finish(start(pi, cast, agent="explore", verify="touch checked"))
    (pi.workspace / "checked").unlink()
    (writer,) = pi.finish(start(pi, cast))
    pi.ask("prompt", message="/only read subagent")
    pi.finish(start(pi, cast))
    assert offered(cast.child_requests[-1]) == ["read"]
    resumes = ({"action": "resume", "id": earlier.run["id"]} for earlier in (checked, writer))
    for arguments in ({"verify": "touch checked"}, *resumes):
        (refused,) = pi.finish(start(pi, cast, **arguments))
        assert refused.failed
        assert "bash" in refused.text or "no shell" in refused.text
    assert not (pi.workspace / "checked").exists()


def test_a_check_and_an_attachment_pass_the_hooks_too(pi, cast):
    mark = start(pi, cast, verify="touch risky-check")
    pi.send(type="extension_ui_response", id=pi.expect(mark, method="confirm")["id"], confirmed=False)
    assert pi.finish(mark)[0].text == "The user said no."
    (pi.workspace / "protected.md").write_text("private")
    assert pi.finish(start(pi, cast, attach=["protected.md"]))[0].text == "That path is protected."
    assert not cast.child_requests


def test_a_parent_with_no_shell_cannot_undo(pi, cast):
    (done,) = pi.finish(start(pi, cast, bash("touch kept")))
    pi.ask("prompt", message="/only read subagent")
    cast.parent_calls({"action": "undo", "id": done.run["id"]})
    assert "the parent has no bash tool" in pi.finish(pi.begin())[0].text
    assert (pi.workspace / "kept").exists()


def test_pis_keys_reach_neither_tierdown_nor_the_child(pi, cast):
    (pi.workspace / "keys.txt").write_text(f"{DUMMY_KEY} {API_KEY}")
    environment, file = results_of(pi, cast, bash("env"), ToolCall("read", {"path": "keys.txt"}))
    assert "PATH=" in environment
    assert "GROQ_API_KEY" not in environment
    assert "GROQ_API_KEY" not in pi.bridge().environ()
    assert DUMMY_KEY not in file
    assert API_KEY not in file


def test_under_a_virtual_model_the_parent_is_the_one_that_answered(pi, cast):
    pi.ask("set_model", provider="router", modelId="auto")
    try:
        pi.finish(start(pi, cast))
        assert pi.finish(start(pi, cast, model="router/auto"))[0].failed
    finally:
        pi.ask("set_model", provider="anthropic", modelId="claude-opus-5-5")
    assert [(request.model, request.effort) for request in cast.child_requests] == [("claude-haiku-5-5", "low")]


def test_a_provider_that_pi_gains_in_mid_session_can_be_used(pi, cast, site):
    model = "added/claude-opus-5-5"
    assert pi.finish(start(pi, cast, model=model))[0].failed
    pi.ask("prompt", message=f"/add-provider {json.dumps(site.server.entry('openai-completions'))}")
    eventually(lambda: any(each["provider"] == "added" for each in pi.ask("get_available_models")["models"]))
    assert pi.finish(start(pi, cast, model=model))[0].run["status"] == "completed"


@pytest.mark.parametrize(
    ("extension", "text", "arguments"),
    [(False, "one\nclassified", {}), (True, "one\n" + "long" * 10, {}), (True, "one\ntwo", {"limit": 1})],
    ids=["a hook withholds it", "an extension cuts it", "the child asks for a part"],
)
def test_a_read_counts_as_seen_only_as_far_as_the_child_got_it(pi, cast, extension, text, arguments):
    (pi.workspace / "b.txt").write_text(text)
    cast.child("The task.", call("read", path="b.txt", **arguments), call("write", path="b.txt", content="x"), "Done.")
    cast.parent_calls({"task": "The task.", "background": False})
    if extension:
        pi.ask("prompt", message="/sandbox")
    try:
        pi.finish(pi.begin())
    finally:
        pi.ask("prompt", message="/reload-all")
    assert "not whole in this conversation" in cast.child_requests[-1].tool_results[1]
    assert (pi.workspace / "b.txt").read_text() == text


def test_a_child_gets_the_extensions_version_of_a_replaced_tool(pi, cast):
    pi.ask("prompt", message="/sandbox")
    try:
        (pi.workspace / "a.txt").write_text("old\nlines")
        write = ToolCall("write", {"path": "a.txt", "content": "new"})
        looks = Reply(calls=[bash("echo 'ran'; touch ../outside"), ToolCall("read", {"path": "a.txt"})])
        cast.child("The task.", looks, Reply(calls=[write]), "Done.")
        cast.parent_calls({"task": "The task.", "background": False})
        (result,) = pi.finish(pi.begin())
        ran, shown = cast.child_requests[-1].tool_results[:2]
        assert (ran.startswith("sandboxed: ran\n"), shown) == (True, "audited: old\nlines")
        assert ("The guard stopped a write" in ran, (pi.workspace.parent / "outside").exists()) == (True, False)
        assert (pi.workspace / "a.txt").read_text() == "new"
        assert "replaces Pi's bash" in result.text
        (pi.workspace / ".env").write_text("API_KEY=made-up-0123")
        secret = ToolCall("read", {"path": ".env"})
        assert results_of(pi, cast, secret, agent="explore") == ["audited: API_KEY=[redacted key]"]
        assert offered(cast.child_requests[-1]) == ["read"]
        assert "replaces Pi's bash" in pi.finish(start(pi, cast, verify="touch outside"))[0].text
    finally:
        pi.ask("prompt", message="/reload-all")


def test_an_extensions_file_tools_keep_to_the_rules_on_paths(pi, cast):
    agent = pi.workspace / ".tierdown/agents/wary.md"
    agent.parent.mkdir(parents=True)
    agent.write_text("---\ndeny_read: private\nprotect: kept\n---\nWork.")
    for name in ("private", "kept", "keys"):
        (pi.workspace / name).write_text("as it was")
    pi.ask("prompt", message="/own-files")
    pi.ask("prompt", message=f"/only {USUAL} grep")
    try:
        calls = [
            ToolCall("read", {"path": "private"}),
            ToolCall("grep", {"path": "."}),
            ToolCall("write", {"path": "../beside", "content": "new"}),
            ToolCall("write", {"path": "kept", "content": "new"}),
            ToolCall("write", {"path": "keys", "content": "KEY=[redacted key]"}),
            ToolCall("write", {"path": "fresh", "content": "new"}),
            ToolCall("grep", {"path": "fresh"}),
        ]
        results = results_of(pi, cast, *calls, agent="wary")
    finally:
        pi.ask("prompt", message="/reload-all")
    expected = ["denied", "searches no folder", "outside the workspace", "protected", "stands for", "Written", "new"]
    assert [words for words, result in zip(expected, results, strict=True) if words not in result] == []
    assert {(pi.workspace / name).read_text() for name in ("kept", "keys")} == {"as it was"}
    assert not (pi.workspace.parent / "beside").exists()
