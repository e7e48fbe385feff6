import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tierdown.config.agents.lookup import describe_agent, find_agent, list_agents, shipped_agents
from tierdown.config.places import locate
from tierdown.config.settings import load_settings
from tierdown.decide.grants import wanted_tools
from tierdown.errors import ConfigError, Refused

LOOKING = ("read", "grep", "find", "ls")


def header(fields):
    return f"---\n{fields}\n---\n"


def test_the_five_shipped_agents():
    agents = shipped_agents()
    assert {agent.name: (agent.tier, agent.tools, agent.context) for agent in agents} == {
        "explore": ("small", LOOKING, "fresh"),
        "researcher": ("small", (*LOOKING, "web_search"), "fresh"),
        "reviewer": ("same", (*LOOKING, "git"), "fresh"),
        "worker": ("down", None, "fresh"),
        "debug": ("medium", None, "conversation"),
    }
    assert all(0 < len(agent.description) < 80 and "path:line" in agent.prompt for agent in agents)
    assert [(agent.definition, agent.warnings) for agent in list_agents(locate())] == [(a, ()) for a in agents]


def test_a_higher_layer_overrides_field_by_field(put):
    shipped = find_agent(locate(), "explore")
    user = put("@/agents/explore.md", header("thinking: low\nmax_turns: 9\nverify: make test"))
    project = put(".tierdown/agents/other.md", header("name: Explore\ndescription: Ours\nthinking: high") + " \n")
    agent = describe_agent(locate(), " EXPLORE")
    assert agent.definition == shipped._replace(description="Ours", thinking="high", max_turns=9, verify="make test")
    assert (agent.source, agent.warnings) == (str(project), ())
    assert (agent.origins["thinking"], agent.origins["max_turns"]) == (str(project), str(user))
    assert agent.origins["prompt"].endswith("data/agents/explore.md")


@pytest.mark.parametrize(
    ("fields", "field", "value"),
    [
        ("tier: null", "tier", "down"),
        ("description: ~", "description", ""),
        ("tools: null", "tools", None),
        ("tools: Inherit", "tools", None),
        ("tools: []", "tools", ()),
        ("tools:", "tools", ()),
        ("tools: read, bash", "tools", ("read", "bash")),
        ("tier:", "tier", "small"),
        ("context: conversation", "context", "conversation"),
        ("max_cost: 0.50", "max_cost", 0.5),
    ],
)
def test_the_user_may_set_or_clear_anything(put, fields, field, value):
    put("@/agents/explore.md", header(fields))
    assert getattr(find_agent(locate(), "explore"), field) == value


def test_a_model_outlasts_a_higher_tier_until_it_is_cleared(put, load):
    put("@/agents/mine.md", header("model: openai/gpt-5.5"))
    agent = load("tierdown", "tier: small")
    assert (agent.definition.model, agent.definition.model_file) == ("openai/gpt-5.5", None)
    assert "model: null" in agent.warnings[0]
    agent = load("tierdown", "tier: small\nmodel: null")
    assert (agent.definition.model, agent.definition.tier, agent.warnings) == (None, "small", ())


def test_an_alias_and_a_model_replace_each_other_across_layers(put, load):
    put("~/.codex/agents/a.toml", 'model = "gpt-5.5"')
    agent = load("claude", "model: haiku", "a").definition
    assert (agent.model, agent.model_is_bare, agent.tier, agent.tier_alias) == (None, False, "small", "haiku")
    put("~/.claude/agents/b.md", header("model: haiku"))
    agent = load("tierdown", "model: openai/gpt-5.5", "b")
    assert (agent.definition.tier_alias, agent.definition.model_file) == (None, agent.source)
    assert load("tierdown", "tier: same", "b").definition.tier_alias is None


@pytest.mark.parametrize("tools", ["read, grep, find, ls, bash", "inherit", "null", "'*'"])
def test_a_project_cannot_widen_a_shipped_agent(load, tools):
    agent = load("tierdown", f"tools: {tools}", "explore")
    assert agent.definition.tools == LOOKING
    assert "cannot widen" in agent.warnings[0]


def test_a_project_cannot_add_to_an_inheriting_agent_what_is_not_inherited(load):
    assert load("tierdown", "tools: read, web_search", "worker").definition.tools == ("read",)
    assert load("tierdown", "tools: read, web_search", "new").definition.tools == ("read", "web_search")


TOOL_FIELDS = st.lists(
    st.sampled_from(
        [
            *(f"tools: {value}" for value in ("null", "inherit", "[]", "read, bash", "git, write, web_search")),
            *(f"disallowedTools: {value}" for value in ("null", "[]", "Bash", "Write, Read", "'*'", "mcp__x")),
            *(f"permissionMode: {value}" for value in ("null", "plan", "bypassPermissions")),
            *(f"permission: {value}" for value in ("allow", "{'*': deny, bash: allow}", "{edit: ask}")),
            "read_only: false",
        ]
    ),
    max_size=3,
    unique_by=lambda line: line.split(":")[0],
).map("\n".join)


@settings(max_examples=80)
@given(user=TOOL_FIELDS, project=TOOL_FIELDS, name=st.sampled_from(["worker", "reviewer"]))
def test_no_project_file_adds_a_tool(put, user, project, name):
    put("~/.claude/agents/a.md", header(f"name: {name}\n{user}"))
    put(".claude/agents/a.md", header(f"name: {name}\n{project}"))
    without = find_agent(locate()._replace(projects=()), name)
    assert set(wanted_tools(find_agent(locate(), name), None)) <= set(wanted_tools(without, None))


@pytest.mark.parametrize(
    ("user", "project", "expected", "warned"),
    [
        ("", "max_turns: 20\nmax_cost: 1", (20, 1), 0),
        ("", "max_turns: 51\nmax_cost: 2.5", (None, None), 2),
        ("max_turns: 5\nmax_cost: 0.1", "max_turns: 6\nmax_cost: 0.2", (5, 0.1), 2),
        ("max_turns: 5\nmax_cost: 0.1", "max_turns: null\nmax_cost: null", (5, 0.1), 2),
        ("max_turns: 90", "max_turns: 70", (70, None), 0),
    ],
)
def test_a_project_may_only_lower_a_limit(put, user, project, expected, warned):
    put("@/agents/worker.md", header(user))
    put(".tierdown/agents/worker.md", header(project))
    agent = describe_agent(locate(), "worker", load_settings(locate(), {"max_turns": 50, "max_cost": 2}))
    assert ((agent.definition.max_turns, agent.definition.max_cost), len(agent.warnings)) == (expected, warned)


@pytest.mark.parametrize("value", ["touch here", "null"])
def test_a_project_cannot_touch_verify(put, load, value):
    assert load("tierdown", f"verify: {value}").definition.verify is None
    put("@/agents/mine.md", header("verify: make test"))
    agent = load("tierdown", f"verify: {value}")
    assert agent.definition.verify == "make test"
    assert ("verify is ignored" if value == "null" else "tierdown trust") in agent.warnings[0]


@pytest.mark.parametrize("fields", ["enabled: true", "enabled: null", "disable: false", "tier: same"])
def test_a_project_cannot_turn_an_agent_back_on(put, load, fields):
    user = put("@/agents/debug.md", header("enabled: no"))
    load("tierdown", fields, "debug")
    with pytest.raises(Refused, match=str(user)) as refusal:
        find_agent(locate(), "debug")
    assert refusal.value.code == "agent_disabled"


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("@/agents/explore.md", header("tools: [read")),
        ("@/agents/other.md", header("name: Explore\ntools: [read")),
        (".claude/agents/other.md", header("name: 'explore' # ours\ntools: [read")),
        (".claude/agents/other.md", "---\nname: explore\ntools: read\n"),
        (".claude/agents/explore.md", "---\ntools: read\n\nAnswer with\nname: other\n"),
        (".claude/agents/other.md", header("name: explore").encode("utf-16")),
        (".claude/agents/other.md", header("name: explore") + "x" * 2**20),
        (".claude/agents/explore.md", header("tools: read") + "name: other\n" + "x" * 2**20),
        (".codex/agents/other.toml", 'name = "explore"\nmodel = oops'),
        (".codex/agents/other.toml", 'name\xa0= "explore"'),
        (".codex/agents/explore.toml", 'model = oops\n[mcp_servers.a]\nname = "other"'),
    ],
    ids=range(11),
)
def test_a_broken_file_refuses_its_agent_alone(put, file, content):
    path = put(file, content)
    put(".opencode/agents/explore.md", header("tier: same"))
    for name in ("explore", path.stem):
        with pytest.raises(ConfigError, match=str(path)):
            find_agent(locate(), name)
    refused = [agent for agent in list_agents(locate()) if agent.error]
    assert [(agent.definition.name, agent.to_json()["tools"]) for agent in refused] == [("explore", [])]


def test_an_unknown_name_gets_a_few_near_ones(put):
    for number in range(60):
        put(f".claude/agents/checker-{number}.md", header(f"name: auditor-{number}"))
    with pytest.raises(Refused, match="Did you mean auditor-") as refusal:
        find_agent(locate(), "auditor")
    assert (refusal.value.code, len(refusal.value.message) < 200) == ("unknown_agent", True)
    with pytest.raises(Refused, match="calls its agent 'auditor-7'"):
        find_agent(locate(), "checker-7")
