"""The real Claude Code, with the installed hook, against the scripted server. Each test reads the child's request."""

import json
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.sealed import DUMMY_KEY, Sealed, can_isolate, port_of
from tests.support import TIERDOWN, TOOLS, cli_json
from tierdown.testing import call

pytestmark = [pytest.mark.real, pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")]

CLAUDE = TOOLS / "hosts/node_modules/.bin/claude"
OPUS, SONNET, HAIKU = "claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5"  # its aliases. Opus is its default
# To the hook the scripted server is a gateway, where only pinned aliases are used.
PINS = {"ANTHROPIC_DEFAULT_SONNET_MODEL": SONNET, "ANTHROPIC_DEFAULT_HAIKU_MODEL": HAIKU}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def agent(prompt="THE-CHILD", **arguments):
    return call("Agent", description="A task", prompt=prompt, **arguments)


class Claude:
    def __init__(self, server):
        self.server = server

    def run(self, *argv, **variables):
        with Sealed(port_of(self.server)) as sealed:
            env = sealed.env(
                ANTHROPIC_API_KEY=DUMMY_KEY,
                ANTHROPIC_BASE_URL=self.server.base_url("anthropic-messages"),
                CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1,
                **variables,
            )
            command = sealed.command(CLAUDE, *argv)
            done = subprocess.run(
                command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
            )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def delegate(self, first, *flags, nested=None, env=PINS):
        """The model and effort of the child."""

        def script(request):
            replies = {"THE-PARENT": first, "THE-CHILD": nested}
            return (request.turn == 0 and request.tools and replies.get(self.speaker(request))) or "Done."

        self.server.script(script)
        options = ("--effort", "high", "--output-format", "stream-json", "--verbose")
        self.output = self.run("-p", "THE-PARENT", *options, *flags, **env)
        return self.asked("THE-CHILD")

    @staticmethod
    def speaker(request):
        text = "\n".join(request.user_texts)
        return next((name for name in ("THE-PARENT", "THE-CHILD", "THE-GRANDCHILD") if name in text), None)

    def asked(self, speaker):
        [only] = {(each.model, each.effort) for each in self.server.requests if self.speaker(each) == speaker}
        return only


@pytest.fixture
def claude(server):
    cli_json("install", "claude")
    return Claude(server)


def test_without_the_hook_a_child_costs_what_its_parent_does(claude):
    cli_json("uninstall", "claude")
    assert claude.delegate(agent()) == (OPUS, "high")


def test_a_child_is_a_tier_and_a_rung_down_and_the_user_is_told(claude):
    assert claude.delegate(agent()) == (SONNET, "medium")
    assert claude.asked("THE-PARENT") == (OPUS, "high")
    assert f"stepped down from anthropic/{OPUS}" in claude.output
    assert any("stepped 1 of 1" in finding["message"] for finding in cli_json("doctor"))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"subagent_type": "Explore"}, (HAIKU, "medium")),
        ({"subagent_type": "Plan"}, (OPUS, "medium")),
        ({"model": "opus", "effort": "max"}, (OPUS, "max")),
    ],
)
def test_tiers_and_the_calls_own_choice(claude, arguments, expected):
    assert claude.delegate(agent(**arguments), "--model", f"{OPUS}[1m]") == expected


def test_on_anthropics_own_service_the_host_picks_the_version(claude):
    command = shlex.join(["env", "-u", "ANTHROPIC_BASE_URL", *TIERDOWN, "hook", "claude"])
    group = {"matcher": "Agent", "hooks": [{"type": "command", "command": command}]}
    write(Path.home() / ".claude/settings.json", json.dumps({"hooks": {"PreToolUse": [group]}}))
    model, effort = claude.delegate(agent(), env={})
    assert model.startswith("claude-sonnet-")
    assert effort == "medium"


def test_behind_a_gateway_with_no_pins_the_effort_alone_goes_down(claude):
    assert claude.delegate(agent(), env={}) == (OPUS, "medium")


def test_an_agent_files_model_stays(claude, workspace):
    write(workspace / ".claude/agents/a.md", "---\nname: scout\ndescription: Looks.\nmodel: haiku\n---\nLook.\n")
    assert claude.delegate(agent(subagent_type="scout")) == (HAIKU, "medium")


def test_an_added_folders_agent_keeps_its_model_however_its_name_is_spelled(claude, tmp_path):
    write(tmp_path / ".claude/agents/a.md", "---\nname: code-scout\ndescription: Looks.\nmodel: haiku\n---\nLook.\n")
    assert claude.delegate(agent(subagent_type="Code Scout"), "--add-dir", tmp_path) == (HAIKU, "medium")


def test_an_installed_plugins_agent_keeps_its_effort(claude, tmp_path):
    market = {"name": "local", "owner": {"name": "test"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    write(tmp_path / ".claude-plugin/marketplace.json", json.dumps(market))
    write(tmp_path / "kit/.claude-plugin/plugin.json", '{"name": "kit"}')
    write(tmp_path / "kit/agents/scout.md", "---\nname: scout\ndescription: Looks.\neffort: low\n---\nLook.\n")
    claude.run("plugin", "marketplace", "add", tmp_path)
    claude.run("plugin", "install", "kit@local")
    assert claude.delegate(agent(subagent_type="kit:scout")) == (SONNET, "low")


def test_a_subagents_child_steps_down_from_the_subagent(claude):
    first, nested = agent(run_in_background=False), agent("THE-GRANDCHILD", run_in_background=False)
    assert claude.delegate(first, nested=nested) == (SONNET, "medium")
    assert claude.asked("THE-GRANDCHILD") == (HAIKU, "low")


def test_broken_settings_do_not_block_the_call(claude, home):
    (home / "config.toml").write_text("routing = ")
    assert claude.delegate(agent()) == (OPUS, "high")


def test_a_projects_hook_runs_from_a_path_with_spaces_and_imports_nothing_of_the_projects(server, tmp_path, workspace):
    folder = tmp_path / "it's my python"
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "shared.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    subprocess.run([folder / "bin/python", "-m", "tierdown", "install", "claude", "--project"], check=True)
    assert sys.executable not in (workspace / ".claude/settings.local.json").read_text()
    (workspace / "tierdown.py").write_text("raise SystemExit(2)")
    assert Claude(server).delegate(agent()) == (SONNET, "medium")


def test_the_mcp_tool_learns_the_real_parent_from_the_hook(claude, server, home):
    server.write_models(home)
    [outcome] = cli_json("install", "claude", "--mcp")
    [command] = (step.partition("run: claude ")[2] for step in outcome["steps"] if "mcp add" in step)
    claude.run(*shlex.split(command))
    first = call(
        "mcp__tierdown__subagent", task="THE-CHILD", parent="anthropic/claude-haiku-5-5", parent_thinking="low"
    )
    assert claude.delegate(first, "--allowedTools", "mcp__tierdown__subagent") == (SONNET, "medium")
