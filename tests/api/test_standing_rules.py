"""The user's rules and instructions reach the child."""

import json
import os
from pathlib import Path

import pytest

import tierdown
from tests.in_process import command, command_json
from tierdown.config.places import locate
from tierdown.hosts.protocol import rules_of_caller
from tierdown.testing import call, error


def put(files):
    for name, text in files.items():
        path = Path(os.path.expandvars(name)).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


DENIALS = {
    "the user's setting": {"$TIERDOWN_HOME/config.toml": 'deny_read = ["./.env"]'},
    "a project's setting": {".tierdown/config.toml": 'deny_read = ".ENV"'},
    "Claude Code's settings": {".claude/settings.json": json.dumps({"permissions": {"deny": ["Read(./.env)"]}})},
    "its user's settings": {"~/.claude/settings.json": json.dumps({"permissions": {"ask": ["Read(**/.env)"]}})},
    "a Claude Code agent": {".claude/agents/explore.md": "---\ndisallowedTools: Read(./.env)\n---\n"},
    "an OpenCode agent": {".opencode/agents/explore.md": '---\npermission:\n  read:\n    "*.env": deny\n---\n'},
}


@pytest.mark.parametrize("files", DENIALS.values(), ids=DENIALS)
def test_a_denied_file_reaches_the_model_by_no_way(scripted, monkeypatch, files):
    monkeypatch.setenv("CLAUDECODE", "1")
    put({".env": "SECRET=hunter2", "open.txt": "SECRET=none", "CLAUDE.md": "See @.env", **files})
    os.symlink(".env", "link")
    scripted.script(call("read", path=".env"), call("read", path="link"), call("grep", pattern="SECRET"), "done")
    launch = ("run", "look", "--agent", "explore", "--parent", scripted.model("anthropic-messages"))
    [run] = command_json(*launch)
    assert "hunter2" not in json.dumps([request.body for request in scripted.requests])
    assert scripted.requests[-1].tool_results[-1] == "open.txt:1: SECRET=none"
    assert any("is denied by the rule" in warning for warning in run["warnings"])
    assert "is denied" in command(*launch, "--attach", "link", status=2)[1]


def test_with_the_guard_off_a_child_with_a_shell_is_said_not_to_be_bound(scripted):
    assert "not its `bash`" in tierdown.run("task", sandbox=False, settings={"deny_read": [".env"]}).warnings[0]


@pytest.mark.parametrize(("client", "denied"), [("claude-code", True), ("codex-mcp-client", False), ("other", True)])
def test_an_unknown_mcp_client_is_held_to_every_hosts_denials(client, denied):
    put({".claude/settings.json": json.dumps({"permissions": {"deny": ["Read(./.env)", "Edit(/a)", "Bash(rm)", 3]}})})
    rules = rules_of_caller(locate(), client)
    assert (rules.deny_read, rules.protect) == (((".env",), ("/a",)) if denied else ((), ()))


def second_form(*rules):
    return {"permissions": [dict(zip(("action", "resource", "effect"), rule, strict=True)) for rule in rules]}


def policies(*resources):
    return {"policies": [{"action": "tool.use", "resource": each, "effect": "deny"} for each in resources]}


@pytest.mark.parametrize(
    ("settings", "unread", "protected", "refused"),
    [
        ({"permission": {"read": {"*.pem": "ask"}, "bash": {"rm *": "deny"}}}, ["*.pem"], [], ["rm *"]),
        ({"permission": "deny"}, ["*"], ["*"], ["*"]),
        ({"permission": {"*": "deny", "read": "allow", "bash": "allow"}}, [], ["*"], []),
        ({"permission": {"*": "ask", "edit": {"*.lock": "deny"}}}, [], ["*.lock"], []),
        (second_form(("read", "*.pem", "deny"), ("shell", "rm *", "deny")), ["*.pem"], [], ["rm *"]),
        (second_form(("edit", "$HOME/notes", "deny"), ("skill", "*", "deny")), [], ["~/notes"], []),
        (second_form(("*", "*.pem", "deny"), ("shell", "*.pem", "allow")), ["*.pem"], ["*.pem"], []),
        (policies("read:*.pem", "shell:rm *") | second_form(("*", "*", "allow")), ["*.pem"], [], ["rm *"]),
        ({"experimental": policies("edit:*.lock", "webfetch:*")}, [], ["*.lock"], []),
        ({"policies": [{"action": "provider.use", "resource": "*", "effect": "deny"}], "experimental": 1}, [], [], []),
        ({"permissions": [3, {"action": ["read"]}], "permission": None}, [], [], []),
    ],
)
def test_opencodes_denials_are_read_in_the_form_of_either_version(settings, unread, protected, refused):
    put({"opencode.json": json.dumps(settings)})
    rules = rules_of_caller(locate(), "opencode")
    assert [list(rules.deny_read), list(rules.protect), list(rules.deny_commands)] == [unread, protected, refused]


def test_a_projects_rule_holds_from_a_subfolder(scripted, repo):
    put({".tierdown/config.toml": 'deny_read = ["./app/key.txt"]', "app/key.txt": "hunter2"})
    scripted.script(call("read", path="key.txt"), "done")
    tierdown.run("look", agent="explore", workspace="app")
    assert "is denied" in scripted.requests[1].tool_results[0]


def test_imports_are_followed_inside_the_project_and_outside_code(scripted, repo):
    guide = "Read @docs/a.md, ask @someone, `@docs/quoted.md`\n```\n@docs/quoted.md\n```\n@~/private.md"
    put({"CLAUDE.md": guide, "docs/a.md": "ONE @b.md", "docs/b.md": "TWO @a.md", ".claude/CLAUDE.md": "THREE"})
    put({"docs/quoted.md": "QUOTED", "~/private.md": "PRIVATE", "~/.claude/CLAUDE.md": "GLOBAL"})
    run = tierdown.run("task")
    system = scripted.requests[0].system
    assert [system.count(word) for word in ("ONE", "TWO", "THREE", "QUOTED", "PRIVATE", "GLOBAL")] == [1, 1, 1, 0, 0, 0]
    assert "private.md is an import from outside the project" in run.warnings[0]


@pytest.mark.parametrize(
    ("variable", "expected"), [("CLAUDECODE", "CLAUDE IMPORTED"), ("CODEX_THREAD_ID", "CODEX"), ("PI_MODEL", "PIPI")]
)
def test_the_users_own_guide_is_the_calling_hosts(scripted, monkeypatch, variable, expected):
    put({"~/.claude/CLAUDE.md": "CLAUDE! @~/more.md", "~/more.md": "IMPORTED!"})
    put({"~/.codex/AGENTS.md": "CODEX!", "~/.pi/agent/AGENTS.md": "PIPI!"})
    monkeypatch.setenv(variable, "1")
    command("run", "task")
    words = ("CLAUDE", "IMPORTED", "CODEX", "PIPI")
    assert [word for word in words if f"{word}!" in scripted.requests[0].system] == expected.split()


def test_a_skills_own_files_can_be_read_and_no_others(scripted, home):
    put({"$TIERDOWN_HOME/agents/mine.md": "---\nskills: pdf\n---\n", "$TIERDOWN_HOME/skills/pdf/SKILL.md": "See a"})
    put({"$TIERDOWN_HOME/skills/pdf/a": "the reference"})
    paths = [str(home / "skills/pdf/a"), str(home / "skills/pdf/../../models.json")]
    scripted.script(*(call("read", path=path) for path in paths), call("write", path=paths[0], content=""), "done")
    tierdown.run("task", agent="mine")
    read, outside, written = scripted.requests[-1].tool_results
    assert (read, "outside" in outside, "only be read" in written) == ("the reference", True, True)


def test_an_ignored_field_is_on_the_run_if_it_bears_on_safety(scripted):
    put({".claude/agents/mine.md": "---\ncolor: red\nverify: make test\npermissionMode: default\n---\n"})
    warnings = tierdown.run("task", agent="mine").warnings[:-1]
    assert [warning.split(": ")[1].split()[0] for warning in warnings] == ["verify", "permissionMode"]


def test_a_level_after_the_model_is_split_off(scripted):
    haiku = scripted.model("anthropic-messages", "haiku")
    put({".pi/agents/mine.md": f"---\nmodel: {haiku}:high\n---\n"})
    decision = tierdown.route(agent="mine")
    assert (decision.model, decision.thinking, decision.thinking_reason) == (haiku, "high", "definition")


def test_another_hosts_namesake_is_said_and_does_not_break_the_shipped_agent(scripted):
    put(
        {
            "~/.codex/agents/reviewer.toml": 'name = "reviewer"\nmodel = "gpt-5.5"',
            "~/.claude/agents/researcher.md": "---\n---\nHi",
        }
    )
    run = tierdown.run("task", agent="reviewer")
    assert run.decision.model == scripted.model("anthropic-messages")
    assert "asks for gpt-5.5" in run.decision.note
    assert tierdown.route(agent="reviewer", parent="openai/gpt-5.4").model == "openai/gpt-5.5"
    assert "takes its tier and tools" in tierdown.run("task", agent="researcher").warnings[0]


def test_doctor_does_not_count_an_agent_that_would_be_refused(scripted):
    put({".pi/agents/mine.md": "---\nmodel: anthropic/no-such-model\n---\n"})
    text = command("doctor")[0]
    assert "5 agents can be launched" in text and "mine cannot be launched" in text


@pytest.mark.parametrize("options", [{"agent": {"name": "a"}}, {"model": 3}, {"verify": ["make"]}, {"parent": {}}])
def test_an_option_of_the_wrong_type_is_refused(scripted, options):
    with pytest.raises(tierdown.Refused, match=f"`{next(iter(options))}` must be"):
        tierdown.run("task", **options)


@pytest.mark.parametrize(
    "between",
    [[], ["GIVE UP: no"], [call("read", path="long"), error(400, "prompt is too long")]],
    ids=["a part was read", "an earlier attempt read it", "the history was compacted"],
)
def test_write_needs_the_whole_file_seen_in_this_conversation(scripted, between):
    put({"a": "1\n2\n", "long": "some words\n" * 1500})
    scripted.script(call("read", path="a", limit=9 if between else 1), *between, call("write", path="a", content="x"))
    tierdown.run("task")
    assert Path("a").read_text() == "1\n2\n" and "read" in scripted.requests[-1].tool_results[-1]


def test_a_long_list_of_changed_files_is_cut(scripted, repo):
    scripted.script(call("bash", command="touch file-{1..500}"), "done")
    run = tierdown.run("task")
    assert len(run.files_changed) == 500 and " and 470 more" in run.summary() and len(run.summary()) < 2000
