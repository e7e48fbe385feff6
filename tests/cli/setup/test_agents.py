import pytest

from tests.support import cli, cli_json


@pytest.fixture
def folder(workspace):
    folder = workspace / ".claude/agents"
    folder.mkdir(parents=True)
    (folder / "explore.md").write_text('---\ndescription: "Ours \\e[2J"\neffort: low\nmaxTurns: 9999\n---\n')
    (folder / "bad.md").write_text("---\nname: bad\ntools: [Read\n---\n")
    return folder


def test_the_list_has_sources_warnings_and_errors(folder):
    agents = {agent["name"]: agent for agent in cli_json("agents")}
    assert list(agents) == ["bad", "debug", "explore", "researcher", "reviewer", "worker"]
    explore = agents["explore"]
    assert (explore["tools"], explore["tier"], explore["thinking"]) == (["read", "grep", "find", "ls"], "small", "low")
    assert (explore["source"], explore["max_turns"]) == (str(folder / "explore.md"), None)
    assert "cannot raise" in explore["warnings"][0]
    assert agents["worker"]["tools"] == "inherit"
    assert [name for name, agent in agents.items() if "error" in agent] == ["bad"]
    text = cli("agents").stdout
    assert "bad.md, line 3" in text and "warning: max_turns is ignored" in text
    assert "Ours \\x1b[2J" in text and "\x1b" not in text


def test_one_agent_shows_the_file_of_each_field(folder):
    rows = {line.split()[0]: line.split()[-1] for line in cli("agents", "Explore").stdout.splitlines()}
    assert (rows["thinking"], rows["model"]) == (".claude/agents/explore.md", "default")
    assert rows["tier"] == "shipped"


@pytest.mark.parametrize(
    ("name", "code", "text"), [("bad", "bad_agent", "line 3"), ("explor", "unknown_agent", "explore")]
)
@pytest.mark.parametrize("command", [["agents"], ["route", "--parent", "anthropic/claude-opus-5-5", "--agent"]])
def test_a_broken_or_unknown_agent_exits_2(folder, command, name, code, text):
    (reply,) = cli_json(*command, name, status=2)
    assert (reply["error"]["code"], text in reply["error"]["message"]) == (code, True)


def test_the_launch_note_tells_of_an_alias_and_of_a_projects_model(folder):
    (folder / "alias.md").write_text("---\nmodel: haiku\n---\n")
    (folder / "pinned.md").write_text("---\nmodel: gpt-5.5\n---\n")
    alias, pinned = (
        cli_json("route", "--parent", "openai/gpt-5.4", "--agent", name)[0] for name in ("alias", "pinned")
    )
    assert (alias["model"], "haiku" in alias["note"]) == ("openai/gpt-5.4-mini", True)
    assert (pinned["model"], "pinned.md" in pinned["note"]) == ("openai/gpt-5.5", True)
