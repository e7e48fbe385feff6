import os

import pytest

from tierdown.config.agents.host_agents import HostAgent, host_agent
from tierdown.config.agents.lookup import describe_agent, find_agent, list_agents
from tierdown.config.places import locate
from tierdown.errors import ConfigError, Refused

PROJECT = [".tierdown/agents", ".pi/agents", ".claude/agents", ".codex/agents", ".opencode/agents", ".opencode/agent"]
USER = ["@/agents", "~/.pi/agent/agents", "~/.claude/agents", "~/.codex/agents"]
USER += ["~/.config/opencode/agents", "~/.config/opencode/agent"]
AGENT = "---\ndescription: Looks\n---\nPrompt."


def put_agent(put, folder):
    return put(f"{folder}/Mine.toml", "") if "codex" in folder else put(f"{folder}/Mine.md", AGENT)


def added(places=None):
    return [agent.definition.name for agent in list_agents(places or locate()) if "data/agents" not in agent.source]


@pytest.mark.parametrize("folders", [PROJECT, USER])
def test_the_first_folder_wins_and_duplicates_are_warned_of(put, folders):
    paths = [put_agent(put, f"{folder}/deep/er") for folder in folders]
    while paths:
        agent = describe_agent(locate(), "mine")
        assert agent.source == str(paths[0])
        assert [warning.partition(": this duplicate")[0] for warning in agent.warnings] == list(map(str, paths[1:]))
        paths.pop(0).unlink()


@pytest.mark.parametrize(
    ("variable", "folder"),
    [
        ("PI_CODING_AGENT_DIR", "agents"),
        ("CLAUDE_CONFIG_DIR", "agents"),
        ("CODEX_HOME", "agents/codex"),
        ("OPENCODE_CONFIG_DIR", "agents"),
        ("XDG_CONFIG_HOME", "opencode/agent"),
    ],
)
def test_a_hosts_variable_moves_its_folder(put, monkeypatch, variable, folder):
    put_agent(put, f"~/moved/{folder}")
    assert added() == []
    monkeypatch.setenv(variable, os.path.expanduser("~/moved"))
    assert added() == ["mine"]


def test_the_project_is_found_from_a_subfolder_nearest_first(put, workspace):
    top, near = put_agent(put, ".tierdown/agents"), put_agent(put, "a/.claude/agents")
    assert describe_agent(locate(workspace / "b/c"), "mine").source == str(top)
    assert describe_agent(locate(workspace / "a/c"), "mine").source == str(near)
    assert added(locate()._replace(projects=())) == []


def test_what_is_not_an_agent(put):
    for name in (".claude/agents/README.md", ".tierdown/agents/readme.md", ".pi/agents/a.chain.md"):
        put(name, AGENT)
    for name in (".claude/agents/.#a.md", ".claude/agents/a.md.bak", ".codex/agents/a.md"):
        put(name, AGENT)
    put(".claude/agents/notes.md", "# Notes\n\n---\n")
    put(".tierdown/agents/bare.md", "Just a prompt.")
    assert added() == ["bare"]
    assert find_agent(locate(), "bare").prompt == "Just a prompt."


def test_links_within_bounds_are_followed_once(put, workspace, home):
    folder = put_agent(put, ".claude/agents").parent
    (folder / "loop").symlink_to(folder)
    (folder / "shared.md").symlink_to(put("docs/shared.md", AGENT))
    (home / "agents").symlink_to(put("~/dotfiles/dotted.md", AGENT).parent)
    assert added() == ["dotted", "mine", "shared"]
    assert not any(agent.warnings or agent.error for agent in list_agents(locate()))


@pytest.mark.parametrize("target", ["~/private.md", ".env"])
def test_a_projects_link_pulls_nothing_into_a_prompt(put, workspace, target):
    secret = put(target, "---\nname: hidden\n---\nhidden text")
    folder = put(".tierdown/agents/mine.md", "---\nskills: linked\n---\nPrompt.").parent
    (folder / "explore.md").symlink_to(secret)
    (folder / "outside").symlink_to(os.path.expanduser("~"))
    (workspace / ".tierdown/skills/linked").mkdir(parents=True)
    (workspace / ".tierdown/skills/linked/SKILL.md").symlink_to(secret)
    assert "hidden" not in repr(list_agents(locate()))
    with pytest.raises(ConfigError, match="link out of the project"):
        find_agent(locate(), "explore")
    with pytest.raises(Refused, match="outside was not searched"):
        find_agent(locate(), "private")


@pytest.mark.parametrize(
    "make", [os.mkfifo, lambda path: path.symlink_to("gone.md"), lambda path: path.symlink_to(path)]
)
def test_a_file_that_cannot_be_read_refuses_its_agent(put, make):
    make(put_agent(put, "@/agents").with_name("explore.md"))
    assert [agent.definition.name for agent in list_agents(locate()) if agent.error] == ["explore"]


def test_skills_are_loaded_into_the_prompt(put, load):
    put(".claude/skills/style/SKILL.md", "---\nname: style\n---\nUse short names.")
    put("~/.agents/skills/tests/SKILL.md", "Run the tests.")
    put("~/notes/SKILL.md", "Private.")
    agent = load("claude", f"skills: [style, tests, absent, {os.path.expanduser('~/notes')}, ../../notes]")
    prompt = agent.definition.prompt
    assert prompt.index("Prompt.") < prompt.index("Use short names.") < prompt.index("Run the tests.")
    assert "name: style" not in prompt and "Private" not in prompt
    assert ["not by a path" in warning for warning in agent.warnings] == [False, True, True]
    table = '[[skills.config]]\npath = "/a/style/SKILL.md"\n[[skills.config]]\npath = "/a/tests"\nenabled = false'
    assert load("codex", table, "other").skills == ("style",)


def test_a_project_cannot_swap_a_skill_of_the_users_agent(put):
    put("~/.claude/agents/mine.md", "---\nskills: style\n---\n")
    put("~/.claude/skills/style/SKILL.md", "The user's.")
    put(".claude/skills/style/SKILL.md", "The project's.")
    assert find_agent(locate(), "mine").prompt.endswith("The user's.")


def test_a_hosts_own_file_is_reported_as_written(put):
    put(".tierdown/agents/mine.md", "---\nmodel: a/b\n---\n")
    assert host_agent(locate(), "claude", "mine") is None
    user = put("~/.claude/agents/a.md", "---\nname: Mine\nmodel: inherit\neffort: 9000\n---\n")
    assert host_agent(locate(), "claude", "Mine") == HostAgent(str(user), "inherit", "9000")
    project = put(".claude/agents/mine.md", AGENT)
    assert host_agent(locate(), "claude", "mine") == HostAgent(str(project), None, None)
    codex = put("~/.codex/agents/mine.toml", 'model = "gpt-5.5"\nmodel_reasoning_effort = "ultra"')
    assert host_agent(locate(), "codex", "mine") == HostAgent(str(codex), "gpt-5.5", "ultra")
    put(".codex/agents/mine.toml", "model =")
    with pytest.raises(ConfigError, match="line 1"):
        host_agent(locate(), "codex", "mine")
