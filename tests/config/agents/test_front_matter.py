import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tierdown.config.agents.lookup import describe_agent, find_agent, list_agents
from tierdown.config.places import locate
from tierdown.decide.inputs import Definition
from tierdown.errors import ConfigError

CLEAN = "---\nname: mine\ndescription: Looks\ntools: read, grep\nthinking: off\n---\nAbove\n\n---\n\ntools: bash\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\n \n" + CLEAN + "\n\n",
        CLEAN.replace("---\n", "--- \t\n\n", 2),
        CLEAN.replace("read, grep", "READ, Grep,").replace("off", "OFF").replace("mine", "Mine"),
        CLEAN.replace("read, grep", "[read, 'grep',]  # enough"),
        CLEAN.replace(" read, grep", "\n- read\n- grep"),
        CLEAN.replace("tools: read", "Tools:\tread").replace("name", "Name"),
        CLEAN.replace("name: mine", "name: >-\n  mine"),
        CLEAN.replace("off", "false"),
    ],
)
def test_a_file_as_people_save_it(put, text):
    put(".claude/agents/file.md", text)
    agent = describe_agent(locate(), "mine")
    expected = Definition("mine", "Looks", "Above\n\n---\n\ntools: bash", ("read", "grep"), thinking="off")
    assert (agent.definition, agent.warnings) == (expected, ())


@pytest.mark.parametrize("dialect", ["claude", "tierdown"])
@pytest.mark.parametrize(
    "description",
    [
        "Use it when: tests fail",
        "Triggers on: 'a', \"b\"",
        "*Always* use this",
        "[Beta] checks things",
        "`make` fails",
        "One line\nand another",
        'Reviews. Examples:\n\n<example>\nContext: a change\nuser: "Look"\nassistant: "Yes"\n</example>',
        "Reviews\nContext: a change\nuser: Look",
        "Use it: now\nreason: it is late\nand it has the right\ntools.",
    ],
)
def test_a_description_that_is_not_yaml(load, dialect, description):
    agent = load(dialect, f"name: mine\ndescription: {description}\n\n# Little\ntools:\n  - Read\nthinking: low")
    assert agent.definition == Definition("mine", description, "Prompt.", ("read",), thinking="low")
    assert agent.warnings == ()


def test_an_unknown_field_after_such_a_description_is_still_a_warning(load):
    agent = load("claude", "description: Use it: now\nflavour: mint")
    assert (agent.definition.description, "flavour has no effect" in agent.warnings[0]) == ("Use it: now", True)


@pytest.mark.parametrize(
    "line",
    [" tools: Read", "tools Read", "tools = Read", "tools:Read", "tools: [Read", 'tools: "Read', "tols: Read",
     "\ttools: Read", "- tools: Read", "tools []", "permissionMode plan", "tools: !!python/name:os.system"],
)  # fmt: skip
@pytest.mark.parametrize("description", ["Looks", "Use it: now"])
def test_leniency_never_loses_a_restriction(load, description, line):
    agent = load("claude", f"name: mine\ndescription: {description}\n{line}\nmodel: haiku")
    assert f"{agent.source}, line 4: " in agent.error.message


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        (BOMB, "expands"),
        ("description: a\nb: &b " + "x" * 50_000 + "\nc: [*b, *b]", "expands"),
        ("a: " + "[" * 50_000, "nests"),
        ("description: " + "[" * 50_000, "nests"),
        ("a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 30)), "nests"),
        ("a: &a [*a]", "alias"),
        ("a: " + "x" * 200_000, "128 KB"),
        ("tools: read\ntools: bash", "set twice"),
        ("a: &a {tools: read}\n<<: *a", "merge keys"),
        ("- tools", "name: value"),
        ("description: \x00", "not valid YAML"),
        ('tier: "\\UFFFFFFFF"', "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_front_matter_that_is_refused(load, fields, complaint):
    assert complaint in load("tierdown", fields).error.message


def test_an_alias_within_bounds_is_followed(load):
    assert load("tierdown", "safe: &safe [read]\ntools: *safe").definition.tools == ("read",)


@pytest.mark.parametrize("text", ["tools: read\n---\nPrompt", "# Title\n\n---\ntools: read\n---\nPrompt"])
def test_fields_outside_the_fences_are_not_taken_for_a_prompt(put, text):
    put(".tierdown/agents/mine.md", text)
    with pytest.raises(ConfigError, match="outside any front matter"):
        find_agent(locate(), "mine")


KEYS = ["name", "description", "tools", "permission", "model", "effort", "hooks", "skills", "variant", "turnBudget"]
PIECES = [
    *"[]{}:,'\"*&!|>#%-?\t\n(",
    ": ",
    "\n  ",
    "- ",
    "read",
    "null",
    "deny",
    "PreToolUse",
    "\x85",
    "...",
    "\\ud800",
]
LINES = st.tuples(st.sampled_from(KEYS), st.lists(st.sampled_from(PIECES), max_size=8).map("".join)).map(": ".join)


@settings(max_examples=100)
@given(st.lists(LINES, max_size=3), st.sampled_from(["claude", "opencode", "pi"]))
def test_any_header_loads_or_is_refused_by_name(put, lines, dialect):
    path = put(f".{dialect}/agents/mine.md", "\n".join(["---", *lines, "---"]))
    (agent,) = (agent for agent in list_agents(locate()) if agent.source == str(path))
    path.unlink()
    assert agent.error is None or f"{path}, line " in agent.error.message
