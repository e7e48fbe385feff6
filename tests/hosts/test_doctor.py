import shutil
import time

import pytest

from tests.hosts.rig import hook, program, write
from tests.in_process import command, command_json
from tests.ledgers import SONNET, Ledger
from tierdown.base.tokens import Usage

pytestmark = pytest.mark.usefixtures("bin_folder")

GIT = shutil.which("git")
SETTINGS = "~/.claude/settings.json"


def finding(words, status=0):
    """The one finding that says `words`. Every warning and fault must come with a fix."""
    findings = command_json("doctor", status=status)
    assert all(each["fix"] for each in findings if each["level"] in ("warning", "broken"))
    [found] = (each for each in findings if words in each["message"])
    return found


def hooks(matcher, runs):
    return {"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": [{"type": "command", "command": runs}]}]}}


def test_a_bare_machine_lacks_only_git(bin_folder):
    assert finding("git is not on PATH")["level"] == "warning"
    (bin_folder / "git").symlink_to(GIT)
    assert {each["level"] for each in command_json("doctor")} == {"ok", "note"}


def test_a_host_without_the_hook_is_given_the_command(bin_folder):
    program(bin_folder, "claude")
    assert finding("hook is not installed")["fix"] == "Run: tierdown install claude"
    command("install", "claude", "--project")
    assert finding("hook is installed")["level"] == "ok"


@pytest.mark.parametrize(
    ("name", "prints", "words"),
    [
        ("opencode", "3.0.1", "does not know OpenCode 3.0.1, only 1.x and 2.x"),
        ("claude", "3.1.0 (Claude Code)", "does not know Claude Code 3.1.0"),
        ("git", "git version 2.25.1", "git is 2.25.1"),
    ],
)
def test_a_release_that_is_not_known_to_work_is_named(bin_folder, name, prints, words):
    (bin_folder / name).unlink(missing_ok=True)
    write(bin_folder / name, f"#!/bin/sh\necho '{prints}'\n").chmod(0o755)
    assert finding(words)["level"] == "warning"


def test_what_has_been_seen_to_work_is_told_from_what_is_only_installed():
    def a_child_runs(name, when):
        said = {"id": name, "model": "claude-opus-5-5", "usage": {"output_tokens": 1}}
        entry = {"type": "assistant", "message": said, "timestamp": round(when * 1000)}
        write(f"~/.claude/projects/p/s/subagents/agent-{name}.jsonl", entry)

    command("install", "claude")
    a_child_runs("before", time.time() - 60)
    assert finding("Not seen to work")["level"] == "note"
    a_child_runs("after", time.time() + 1)
    assert finding("has run 1 child that tierdown's hook never saw")["level"] == "warning"
    hook("claude", {"tool_name": "Agent", "model": "claude-opus-5-5", "tool_input": {}})
    assert "launches 1, stepped down 1, followed to their end 0" in finding("Seen to work")["message"]


def test_a_budget_that_leaves_out_a_hosts_children_is_said_to():
    command("install", "claude")
    command("config", "set", "budget_daily_cost", "5")
    assert "host_budget_cost" in finding("own children do not count towards budget_daily_cost")["fix"]


@pytest.mark.parametrize(
    ("parent", "is_cheaper"),
    [
        ("openai/gpt-5.6-sol", True),
        ("anthropic/claude-opus-5-5", False),  # by the results of both plans
        ("openai/gpt-6.1-sol", False),  # by list prices, since the present plan has no results
    ],
)
def test_measured_is_suggested_only_where_it_is_cheaper(parent, is_cheaper):
    command("config", "set", "parent", parent)
    assert ("strategy measured" in (finding("A worker with a check")["fix"] or "")) == is_cheaper


def test_pis_extension():
    [outcome] = command_json("install", "pi")
    assert finding("extension is installed")["level"] == "ok"
    write(outcome["changes"][0]["path"], "// older")
    assert finding("another release")["fix"] == "Run: tierdown install pi"


@pytest.mark.parametrize(
    ("path", "content", "words"),
    [
        (SETTINGS, "{", "not valid JSON"),
        (SETTINGS, hooks("Agent", "/gone/python -P -m tierdown hook claude"), "which is gone"),
        (SETTINGS, hooks("Bash", "uvx tierdown hook claude"), "leaves out Agent"),
        ("{home}/config.toml", "routing = 3", "routing must be"),
        ("{home}/models.json", "{", "models.json"),
        (".claude/agents/a.md", "---\nname: a\n", "a.md"),
    ],
)
def test_what_is_broken_is_said_once_and_fails(home, path, content, words):
    write(path.format(home=home), content)
    assert finding(words, status=1)["level"] == "broken"


@pytest.mark.parametrize(
    ("path", "content", "words", "fix"),
    [
        (SETTINGS, {"env": {"CLAUDE_CODE_EFFORT_LEVEL": "max"}}, "CLAUDE_CODE_EFFORT_LEVEL", "settings.json"),
        (SETTINGS, {"env": {"CLAUDE_CODE_SUBAGENT_MODEL": "opus"}}, "on opus", "settings.json"),
        (SETTINGS, {"env": {"CLAUDE_CODE_USE_VERTEX": 1}}, "Vertex", "ANTHROPIC_DEFAULT_HAIKU_MODEL"),
        (SETTINGS, {"disableAllHooks": True}, "disableAllHooks", "Remove"),
        (SETTINGS, {"availableModels": ["opus", "haiku"]}, "leaves out sonnet", "Add"),
        (SETTINGS, {"model": "claude-fable-5-2"}, "MCP tool", "cross_versions true"),
        (".claude/agents/a.md", "---\nname: a\nmodel: opus\n---\nA.", "a (opus)", "remove that line"),
        ("~/.codex/config.toml", "features.hooks = false", "turns all hooks off", "Remove"),
        ("~/.codex/config.toml", 'agents.default_subagent_model = "x"', "default_subagent_model", "Remove"),
        ("~/.codex/config.toml", 'model = "gpt-6.3-astra"', "saving of 75%", "cross_versions true"),
        ("~/.pi/agent/settings.json", {"defaultProvider": "x", "defaultModel": "y"}, "no known ladder", "profile"),
        ("{home}/config.toml", "routing = false", "routing is off", "true"),
        ("{home}/config.toml", "ruting = false", "ruting", "tierdown config"),
        ("{home}/config.toml", 'parent = "openai/gpt-6-sol"', "openai has no key", "OPENAI_API_KEY"),
        ("{home}/config.toml", 'parent = "openai/gpt-6-sol"\nmodels = ["x/*"]', "Nothing usable", "tierdown route"),
    ],
)
def test_what_defeats_routing_comes_with_its_fix(home, bin_folder, path, content, words, fix):
    program(bin_folder, "claude")
    program(bin_folder, "codex")
    write(path.format(home=home), content)
    assert fix in finding(words)["fix"]


def test_providers_are_named_and_keys_are_not(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-very-secret")
    output, _ = command("doctor")
    assert "have credentials: anthropic." in output
    assert "very-secret" not in output


def test_the_hook_log_is_summed_up():
    hook("claude", {"tool_name": "Agent", "model": "claude-opus-5-5", "tool_input": {}})
    hook("claude", b"")
    hook("claude", b"")
    assert "tierdown usage" in finding("stepped 1 of 3")["message"]
    assert "not a JSON object" in finding("failed 2 times")["message"]


@pytest.mark.parametrize(
    ("usage", "turns", "is_flagged"),
    [
        (Usage(input=50_000), 4, True),
        (Usage(cache_write=50_000), 4, True),
        (Usage(input=50_000, cache_read=1), 4, False),
        (Usage(input=50_000), 1, False),
        (Usage(input=8000), 4, False),
    ],
)
def test_a_model_that_never_reads_its_cache(server, home, usage, turns, is_flagged):
    server.write_models(home)
    ledger = Ledger(home)
    ledger.add(usage=usage, turns=turns)
    ledger.add(usage=Usage(cache_read=50_000), turns=4, agent="explore")
    ledger.add(usage=Usage(cache_read=50_000), turns=4, at=1.0)
    ledger.ledger.close()
    flagged = [each["message"].split()[0] for each in command_json("doctor") if each["area"] == "cache"]
    assert flagged == ([SONNET] if is_flagged else [])
