import re

import pytest

from tests.support import ROOT
from tierdown.config.places import locate
from tierdown.config.settings import KEYS, load_settings
from tierdown.errors import ConfigError

LIMITS = [
    *("concurrency", "concurrency_per_model", "retries", "command_timeout", "max_turns", "max_time", "max_cost"),
    *("budget_launches", "budget_tokens", "budget_cost"),
]
PROFILE = '[families.{}]\nnaming = "listed"\nrungs = [{{ size = "large", models = {{ "1" = ["{}"] }} }}]\n'


@pytest.fixture
def load(home, workspace):
    def write_and_load(user="", project="", **overrides):
        (home / "config.toml").write_bytes(user.encode())
        (workspace / ".tierdown").mkdir(exist_ok=True)
        (workspace / ".tierdown/config.toml").write_text(project)
        return load_settings(locate(), overrides)

    return write_and_load


def test_defaults():
    settings = load_settings(locate())
    assert (settings.routing, settings.cross_versions, settings.escalate) == (True, False, True)
    assert (settings.engine, settings.concurrency, settings.retries) == ("native", 8, 3)
    assert (settings.max_turns, settings.max_time, settings.max_cost) == (100, 3600, None)
    assert (settings.allow_lists, settings.warnings) == ((), ())
    assert set(settings.sources.values()) == {"default"}


def test_each_layer_lies_over_the_one_before(load, home, workspace):
    settings = load(
        "max_turns = 50\nmax_time = 50\nretries = 0",
        "max_turns = 20\nmax_time = 20",
        max_time=70,
        max_turns=None,
    )
    assert (settings.retries, settings.max_turns, settings.max_time) == (0, 20, 70)
    assert [settings.sources[key] for key in ("retries", "max_turns", "max_time", "engine")] == [
        str(home / "config.toml"),
        str(workspace / ".tierdown/config.toml"),
        "caller",
        "default",
    ]


def test_a_file_as_people_save_it_reads_like_a_clean_one(load):
    clean = load('parent_thinking = "high"\nmax_turns = 5\nengine = "pi"\n[host_tiers]\nplan = "small"\n')
    saved = (
        '\ufeff\r\nParent_Thinking = " HIGH "  \r\n\r\nmax-turns = 5.0\r\nENGINE = "Pi"\r\n[Host_Tiers]\r\nPlan="Small"'
    )
    assert load(saved) == clean
    assert (clean.parent_thinking, clean.host_tiers) == ("high", {"plan": "small"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('routing = "false"', "routing must be true or false, without quotes"),
        ("routing = 0", "routing must be true or false"),
        ("concurrency = 0", "concurrency must be a whole number, 1 or more"),
        ("concurrency = true", "concurrency must be a whole number"),
        ("max_turns = 1.5", "max_turns must be a whole number"),
        ("max_turns = inf", "max_turns must be a whole number"),
        ("retries = -1", "retries must be a whole number, 0 or more"),
        ("max_cost = nan", "max_cost must be a number above 0"),
        ("max_cost = 0", "max_cost must be a number above 0"),
        ('max_cost = "$5"', "max_cost must be a number above 0, without quotes"),
        ("max_time = 0x" + "f" * 5000, "max_time must be a number above 0, not so large a number"),
        ('parent = "opus"', "parent must be provider/modelId"),
        ('parent_thinking = "hihg"', "Did you mean high"),
        ('models = "anthropic/*"', "models must be a list of globs"),
        ("models = [1]", "models must be a list of globs"),
        ('host_tiers = { plan = "tiny" }', "host_tiers.plan must be one of down, medium, small, same"),
        ("max_turns = 1\nMax-Turns = 2", "max_turns is set twice"),
        ("routing = true\nmax_cost =\n", "not valid TOML.*line 2"),
        ("routing =\u00a0true", "not valid TOML.*no-break space"),
        ("a = " + "[" * 100_000, "nests too deeply"),
        ("a" + ".a" * 400_000 + " = 1", "nests too deeply"),
        ('"a"' + ' . "\\""' * 100_000 + " = 1", "nests too deeply"),
        ("#" * 1_100_000, "limit of 1 MB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_refused_with_its_name_and_key(load, home, content, message):
    with pytest.raises(ConfigError, match=message) as caught:
        load(content)
    assert caught.value.message.startswith(str(home / "config.toml"))


def test_a_broken_link_is_not_an_empty_file(home):
    (home / "config.toml").symlink_to("gone")
    with pytest.raises(ConfigError, match="cannot be read"):
        load_settings(locate())


def test_an_unknown_key_warns_in_a_file_and_is_refused_from_a_caller(load):
    [warning] = load("cross_version = true").warnings
    assert "cross_version is not a setting and is ignored. Did you mean cross_versions?" in warning
    with pytest.raises(ConfigError, match="Did you mean max_cost"):
        load(max_costs=1)
    with pytest.raises(ConfigError, match="max_cost must be a number"):
        load(max_cost=-1)


def test_a_project_may_set_routing_and_profiles(load):
    settings = load(project="routing = false\ncross_versions = true\nescalate = false\n" + PROFILE.format("own", "a"))
    assert (settings.routing, settings.cross_versions, settings.escalate) == (False, True, False)
    assert "own" in settings.ladders
    assert settings.warnings == ()


@pytest.mark.parametrize("key", LIMITS)
def test_a_project_may_lower_a_limit_and_never_raise_it(load, key):
    lowered, raised = load(f"{key} = 5", f"{key} = 2"), load(f"{key} = 5", f"{key} = 6")
    assert (getattr(lowered, key), lowered.warnings) == (2, ())
    assert getattr(raised, key) == 5
    assert "may only lower" in raised.warnings[0]


def test_a_default_is_a_limit_too_and_no_limit_can_be_lowered(load):
    settings = load(project="max_turns = 101\nmax_cost = 1000")
    assert (settings.max_turns, settings.max_cost) == (100, 1000)


def test_a_project_may_set_nothing_else(load):
    others = {
        "parent": '"openai/gpt-5.5-pro"',
        "parent_thinking": '"max"',
        "strategy": '"measured"',
        "candidates": '["openai/gpt-5.5-pro"]',
        "engine": '"pi"',
        "retry_delay": "0",
        "idle_timeout": "0.001",
        "host_tiers": '{ explore = "same" }',
    }
    assert {*others} <= {name for name, key in KEYS.items() if key.project == "no"}
    assert {name for name, key in KEYS.items() if key.project == "set"} == {
        *("routing", "cross_versions", "escalate", "families"),
        *("verify", "setup"),  # which run only once they are trusted
    }
    settings = load(project="\n".join(f"{key.upper()} = {value}" for key, value in others.items()))
    assert settings._replace(warnings=()) == load()
    assert len(settings.warnings) == len(others)


def test_each_layer_keeps_its_own_allow_list(load):
    settings = load('models = ["anthropic/*"]', 'models = ["*"]', models=["*haiku*"])
    assert settings.allow_lists == (("anthropic/*",), ("*",), ("*haiku*",))
    assert load("models = []").allow_lists == ((),)
    assert "whole of provider/modelId" in load('models = ["claude-*"]').warnings[0]


def test_the_nearest_project_wins_but_cannot_undo_a_limit(load, repo):
    load(project="routing = false\nmax_turns = 10\nmax_time = 10")
    (repo / "sub/.tierdown").mkdir(parents=True)
    (repo / "sub/.tierdown/config.toml").write_text("routing = true\nmax_turns = 5\nmax_time = 20")
    settings = load_settings(locate(repo / "sub"))
    assert (settings.routing, settings.max_turns, settings.max_time) == (True, 5, 10)
    assert load_settings(locate(repo / "sub")._replace(projects=())).max_turns == 100


def test_a_home_inside_the_project_is_the_users(load, workspace):
    load(project='engine = "pi"')
    settings = load_settings(locate(home=workspace / ".tierdown"))
    assert (settings.engine, settings.warnings) == ("pi", ())


def test_a_higher_layer_has_first_claim_on_a_listed_id(load):
    from tierdown.decide.models.naming import place

    assert place("a", load(PROFILE.format("mine", "a"), PROFILE.format("ours", "a")).ladders).family == "ours"


def test_a_strangers_keys_give_few_short_inert_warnings(load):
    keys = ['"\\u001b[2J\\nAll is well" = 1', f"{'k' * 5000} = 1", *(f"k{n} = 1" for n in range(5000))]
    warnings = load(project="\n".join(keys)).warnings
    assert len(warnings) == 51
    assert all(warning.isprintable() and len(warning) < 400 for warning in warnings)


def test_the_manual_lists_every_setting():
    page = (ROOT / "docs/reference/settings.md").read_text()
    rows = dict(re.findall(r"^\| `(\w+)` \|[^|]+\| (no|set|lower|narrow|add|turn on|turn off) \|", page, re.MULTILINE))
    assert rows == {name: key.project for name, key in KEYS.items()}


def test_a_project_can_tighten_a_guard_and_never_loosen_one(load):
    user = 'deny_read = ["a"]\nprotect = "b"\nsandbox = true\nisolate = true'
    project = (
        'deny_read = []\nprotect = ["c"]\nsandbox = false\nisolate = false\nsandbox_network = true\nbaseline = true'
    )
    found = load(user=user, project=project)
    assert (found.deny_read, found.protect, found.sandbox, found.isolate) == (("a",), ("b", "c"), True, True)
    assert (found.sandbox_network, found.baseline, len(found.warnings)) == (False, False, 4)
    found = load(user="sandbox_network = true", project="sandbox = true\nsandbox_network = false")
    assert (found.sandbox, found.sandbox_network, found.warnings) == (True, False, ())


def test_a_project_cannot_turn_off_the_isolation_that_a_batch_has_by_default(load):
    found = load(project="isolate = false")
    assert found.sources["isolate"] == "default"
    assert "may only turn on isolate" in found.warnings[0]
    assert load(user="isolate = false", project="isolate = false").warnings == ()
