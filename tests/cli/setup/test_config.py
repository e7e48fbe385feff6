import re
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.in_process import command, command_json
from tierdown.config.settings_overview import change

WRITTEN = """\
# my settings
Max-Turns = 5  # enough

[host_tiers]  # for Claude Code
Plan = "same"
"""


@pytest.fixture
def project(workspace):
    (workspace / ".tierdown").mkdir()
    return workspace / ".tierdown/config.toml"


def test_each_value_is_shown_with_its_source(home, project):
    (home / "config.toml").write_text('models = ["anthropic/*"]\n' + WRITTEN)
    project.write_text('routing = false\nmodels = ["*haiku*"]\nengine = "pi"')
    [shown] = command_json("config")
    assert [(row["key"], row["value"], row["source"]) for row in shown["settings"] if row["source"] != "default"] == [
        ("routing", False, str(project)),
        ("models", ["anthropic/*"], str(home / "config.toml")),
        ("models", ["*haiku*"], str(project)),
        ("max_turns", 5, str(home / "config.toml")),
        ("host_tiers.plan", "same", str(home / "config.toml")),
    ]
    out, err = command("config")
    assert re.search(r"^routing +false +\.tierdown/config\.toml$", out, re.MULTILINE)
    assert re.search(r"^max_turns +5 +your settings$", out, re.MULTILINE)
    assert err == f"warning: {shown['warnings'][0]}\n"
    assert "engine is ignored" in err


@pytest.mark.parametrize(
    ("key", "typed", "stored"),
    [
        ("cross_versions", "true", {"cross_versions": True}),
        ("Cross-Versions", "False", {"cross_versions": False}),
        ("max_cost", ".5", {"max_cost": 0.5}),
        ("parent", "ollama/qwen3:8b", {"parent": "ollama/qwen3:8b"}),
        ("parent_thinking", "OFF", {"parent_thinking": "off"}),
        ("models", "anthropic/*, openai/*,", {"models": ["anthropic/*", "openai/*"]}),
        ("models", '["a/*"]', {"models": ["a/*"]}),
        ("host_unpin", "critic, planner", {"host_unpin": ["critic", "planner"]}),
        ("host_tiers.My.Agent", "small", {"host_tiers": {"my.agent": "small"}}),
        (
            "families.own",
            '{ naming = "version-tier", rungs = [{ tiers = [""], size = "large" }] }',
            {"families": {"own": {"naming": "version-tier", "rungs": [{"tiers": [""], "size": "large"}]}}},
        ),
    ],
)
def test_set_then_unset(home, key, typed, stored):
    assert command("config", "set", key, typed)[1] == ""
    assert tomllib.loads((home / "config.toml").read_text()) == stored
    assert [command_json("config", "unset", key)[0]["changed"] for _ in range(2)] == [True, False]
    assert {row["source"] for row in command_json("config")[0]["settings"]} == {"default"}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_rest_of_the_file_stays_as_written(home, line_end):
    path = home / "config.toml"
    path.write_text(WRITTEN, newline=line_end)
    for key, value in [("max_turns", "7"), ("host_tiers.plan", "small"), ("routing", "false")]:
        command("config", "set", key, value)
    expected = WRITTEN.replace("5  # enough\n", "7  # enough\nrouting = false\n").replace("same", "small")
    assert path.read_bytes() == expected.replace("\n", line_end).encode()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["set", "cross_version", "true"], "Did you mean cross_versions?"),
        (["unset", "cross_version"], "Did you mean cross_versions?"),
        (["set", "routing", "maybe"], "routing must be true or false"),
        (["set", "max_turns", "1\nrouting = false"], "max_turns must be a whole number"),
        (["set", "max_turns.x", "1"], "has no entry"),
        (["set", "models", ""], "models must be a list"),
        (["set", "host_tiers", "small"], "as host_tiers.NAME"),
        (["set", "host_tiers.\udcff", "small"], "is not a name"),
        (["set", "routing"], "config set KEY VALUE"),
        (["unset", "routing", "true"], "config unset KEY"),
    ],
)
def test_a_mistake_changes_nothing(home, args, message):
    (home / "config.toml").write_text(WRITTEN)
    assert message in command("config", *args, status=2)[1]
    assert (home / "config.toml").read_text() == WRITTEN


def test_a_file_that_does_not_parse_is_left_alone(home):
    (home / "config.toml").write_text("[oops")
    assert "not valid TOML" in command("config", "set", "routing", "true", status=2)[1]
    assert (home / "config.toml").read_text() == "[oops"


def test_bad_values_can_be_mended_one_at_a_time(home):
    (home / "config.toml").write_text('routing = "no"\nretries = -1\ntypo = 1')
    assert "retries must be" in command("config", "set", "routing", "false")[1]
    assert "typo is not a setting" in command("config", "unset", "retries")[1]
    assert command("config", "unset", "typo")[1] == ""


def test_set_says_when_a_project_has_the_last_word(project):
    project.write_text("cross_versions = false")
    assert f"{project} sets cross_versions too" in command("config", "set", "cross_versions", "true")[1]


def test_edits_at_the_same_time_are_all_kept(home):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: change(f"host_tiers.a{n}", "small"), range(16)))
    assert len(tomllib.loads((home / "config.toml").read_text())["host_tiers"]) == 16
