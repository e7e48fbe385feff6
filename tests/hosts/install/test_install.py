import json
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.hosts.rig import codex_model, fake_codex, write
from tests.in_process import command, command_json

pytestmark = pytest.mark.usefixtures("bin_folder")

FILES = {"claude": "~/.claude/settings.json", "codex": "~/.codex/hooks.json"}
THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo tierdown hook"}]}
each_host = pytest.mark.parametrize("host", FILES)


def groups(path):
    return json.loads(Path(path).expanduser().read_bytes())["hooks"]["PreToolUse"]


def ours(host):
    return shlex.join([sys.executable, "-P", "-m", "tierdown", "hook", host])


def steps(*arguments):
    return " ".join(command_json(*arguments)[0]["steps"])


@each_host
@pytest.mark.parametrize(
    "text",
    [
        '{\n    "model": "opus",\n    "n": 1.50, "s": "é\\u00e9"\n}\n',
        '\ufeff{\r\n\t"hooks": {\r\n\t\t"SessionEnd": []\r\n\t}\r\n}',
        json.dumps({"hooks": {"PreToolUse": [THEIRS, 5]}, "z": None}),
        json.dumps({"hooks": {"PreToolUse": [THEIRS]}}, indent=2),
    ],
)
def test_install_repeats_and_uninstall_gives_back_every_byte(host, text):
    path = write(FILES[host], text)
    path.chmod(0o640)
    assert "Updated" in command("install", host)[0]
    installed = path.read_bytes()
    assert groups(path)[-1]["hooks"][0]["command"] == ours(host)
    assert (b"\n" in installed.replace(b"\r\n", b"")) == ("\n" in text.replace("\r\n", ""))
    assert "Nothing to change" in command("install", host)[0]
    assert path.read_bytes() == installed
    command("uninstall", host)
    assert "Nothing to change" in command("uninstall", host)[0]
    assert (path.read_bytes().decode(), path.stat().st_mode & 0o777) == (text, 0o640)


def test_the_installed_command_needs_no_path_and_imports_nothing_from_the_workspace():
    write(FILES["claude"], "\n")
    command("install", "claude")
    write("json.py", "raise SystemExit(2)")
    [group] = groups(FILES["claude"])
    event = json.dumps({"tool_name": "Agent", "model": "claude-opus-5-5", "tool_input": {}})
    done = subprocess.run(group["hooks"][0]["command"], shell=True, input=event, capture_output=True, text=True)
    assert json.loads(done.stdout)["hookSpecificOutput"]["updatedInput"]["model"] == "sonnet"


def test_an_old_entry_is_mended_where_it_stands_and_a_second_one_goes(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/it's a/python")
    old = {"type": "command", "command": "/gone/tierdown hook claude", "timeout": 5}
    shared = {"matcher": "Agent", "hooks": [old, *THEIRS["hooks"]]}
    write(FILES["claude"], {"hooks": {"PreToolUse": [{"matcher": "Task", "hooks": [old]}, shared]}})
    command("install", "claude")
    first, second = groups(FILES["claude"])
    matcher = "Agent|Task|Skill|Workflow|mcp__tierdown__subagent|mcp__plugin_tierdown_tierdown__subagent"
    assert first == {"matcher": matcher, "hooks": [old | {"command": ours("claude")}]}
    assert second == {"matcher": "Agent", "hooks": THEIRS["hooks"]}
    command("uninstall", "claude")
    assert groups(FILES["claude"]) == [second]


def test_a_command_that_the_user_has_wrapped_is_left():
    wrapped = {"hooks": [{"type": "command", "command": "TIERDOWN_HOME=/x tierdown hook claude"}]}
    write(FILES["claude"], {"hooks": {"PreToolUse": [wrapped]}})
    assert "a command of your own" in steps("install", "claude")
    assert groups(FILES["claude"]) == [wrapped]


@pytest.mark.parametrize("action", ["install", "uninstall"])
@pytest.mark.parametrize(
    "text", ['{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": {}}}', '{"hooks": {}, "hooks": {}}']
)
def test_a_file_that_does_not_parse_is_refused(action, text):
    path = write(FILES["claude"], text)
    assert str(path) in command(action, "claude", status=2)[1]
    assert path.read_text() == text


@pytest.mark.parametrize("arguments", [("claude", "--mcp"), ("codex", "--mcp"), ("opencode",), ("pi",)])
@pytest.mark.parametrize("scope", [(), ("--project",)])
def test_a_dry_run_writes_nothing_and_foretells_the_real_one(home, workspace, arguments, scope):
    [foretold] = command_json("install", *arguments, *scope, "--dry-run")
    assert [*home.iterdir(), *workspace.iterdir(), *Path.home().iterdir()] == []
    [done] = command_json("install", *arguments, *scope)
    assert done == foretold | {"dry_run": False}
    paths = [Path(change["path"]) for change in done["changes"]]
    assert paths
    assert all(path.is_file() and path.is_relative_to(workspace if scope else Path.home()) for path in paths)
    assert "Would" in command("uninstall", arguments[0], *scope, "--dry-run")[0]
    assert len(command_json("uninstall", arguments[0], *scope)[0]["changes"]) == len(paths)


def test_the_users_link_is_written_through_but_a_projects_may_not_lead_out(tmp_path, workspace, monkeypatch):
    target = write(tmp_path / "dotfiles/settings.json", "{}")
    (workspace / ".claude").mkdir()
    (workspace / ".claude/settings.local.json").symlink_to(target)
    assert "link out of the project" in command("install", "claude", "--project", status=2)[1]
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    (tmp_path / "settings.json").symlink_to(target)
    command("install", "claude")
    assert (tmp_path / "settings.json").is_symlink()
    assert len(groups(target)) == 1


@pytest.mark.parametrize(
    "text",
    [
        '# mine\nmodel = "x"  # kept\n',
        '\ufeffmodel = "x"\r\n[tui]\r\na = 1\r\n',
        '[mcp_servers.other]\ncommand = "o"\n\n[tui]\na = 1\n',
        'model = "x"',
        'model = "x"\n\n\n',
        'model = "x"\r\nnote = """a\nb"""\n',
        "\ufeff",
    ],
)
def test_codex_gets_the_mcp_server_and_keeps_its_comments(text):
    path = write("~/.codex/config.toml", text)
    assert "/hooks" in steps("install", "codex", "--mcp")
    server = tomllib.loads(path.read_text("utf-8-sig"))["mcp_servers"]["tierdown"]
    assert [server["command"], *server["args"]] == [sys.executable, "-P", "-m", "tierdown", "mcp"]
    assert command_json("install", "codex", "--mcp")[0]["changes"] == []
    command("uninstall", "codex")
    assert path.read_bytes().decode() == text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_what_the_user_wrote_below_the_mcp_server_outlives_it(newline):
    above, below = 'model = "x"\n', "\n# For slow days.\n[profiles.slow]\n\n# tui = 1\n"
    entry = '\n[mcp_servers.tierdown]\ncommand = "tierdown"\n\n# ours\nargs = [\n  "mcp",\n]\n'
    path = write(
        "~/.codex/config.toml", f'{above}{entry}\n[mcp_servers.tierdown.env]\nA = "b"\n{below}'.replace("\n", newline)
    )
    command("uninstall", "codex")
    assert path.read_bytes().decode() == (above + below).replace("\n", newline)


@pytest.mark.parametrize(
    ("action", "servers", "way"),
    [
        (("install", "codex", "--mcp"), "", "add"),
        (("uninstall", "codex"), 'tierdown = {command = "tierdown", args = ["mcp"]}', "remove"),
    ],
)
def test_inline_servers_are_left_to_codexs_own_command(action, servers, way):
    path = write("~/.codex/config.toml", text := f"mcp_servers = {{{servers}}}\n")
    assert f"codex mcp {way} tierdown" in command(*action, status=2)[1]
    assert path.read_text() == text


def test_the_extensions_files_are_one_line(workspace):
    assert (
        command("install", "pi", "--project")[0]
        .splitlines()[0]
        .endswith(f"files in {workspace}/.pi/extensions/tierdown")
    )


@pytest.mark.parametrize(
    "entry", ["", '[mcp_servers.tierdown]\ncommand = "tierdown"\nargs = ["mcp"]\nenv_vars = ["A"]']
)
def test_the_mcp_server_gets_the_proxy_and_certificate_variables(entry):
    path = write("~/.codex/config.toml", entry)
    command("install", "codex", "--mcp")
    passed = tomllib.loads(path.read_text())["mcp_servers"]["tierdown"]["env_vars"]
    assert {"HTTPS_PROXY", "https_proxy", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"} <= set(passed)
    assert passed[0] == ("A" if entry else "OPENAI_API_KEY")


def test_flags_on_the_mcp_server_stay():
    path = write(
        "~/.codex/config.toml", '[mcp_servers.tierdown]\ncommand = "tierdown"\nargs = ["mcp", "--allow-write"]'
    )
    command("install", "codex", "--mcp")
    assert tomllib.loads(path.read_text())["mcp_servers"]["tierdown"]["args"][-3:] == [
        "tierdown",
        "mcp",
        "--allow-write",
    ]


@pytest.mark.parametrize("text", ["model = ", '[mcp_servers.tierdown]\nurl = "http://localhost"', "mcp_servers = 1"])
def test_if_one_file_is_refused_none_is_written(text):
    path = write("~/.codex/config.toml", text)
    command("install", "codex", "--mcp", status=2)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == text


def test_claude_codes_own_command_is_given_for_the_mcp_server():
    assert "claude mcp add --scope user tierdown -- " in steps("install", "claude", "--mcp")
    write("~/.claude.json", {"mcpServers": {"tierdown": {}}})
    assert "mcp add" not in steps("install", "claude", "--mcp")
    assert "claude mcp remove tierdown" in steps("uninstall", "claude")


def test_install_says_what_would_defeat_the_hook(home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    write(home / "config.toml", "routing = ")
    said = steps("install", "claude")
    assert "ANTHROPIC_DEFAULT_SONNET_MODEL" in said
    assert "config.toml" in said


def test_a_flagship_with_no_sibling_is_shown_what_cross_versions_would_save(bin_folder):
    fake_codex(bin_folder, *map(codex_model, ("gpt-6.3-astra", "gpt-6.1-sol", "gpt-6.1-terra")))
    said = steps("install", "codex")
    assert "a worker would run on openai/gpt-6.1-sol (a saving of 75% at list prices)" in said
    command(*said.rpartition("run: tierdown ")[2].split())
    assert "cross_versions" not in steps("install", "codex")
    command("config", "unset", "cross_versions")
    write("~/.codex/config.toml", 'model = "gpt-6.1-sol"')
    assert "cross_versions" not in steps("install", "codex")


@pytest.mark.parametrize(("answer", "is_set"), [("y\n", True), ("\n", False)])
def test_at_a_terminal_the_install_offers_cross_versions(bin_folder, monkeypatch, home, answer, is_set):
    fake_codex(bin_folder, *map(codex_model, ("gpt-6.3-astra", "gpt-6.1-sol", "gpt-6.1-terra")))
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True, readline=lambda: answer))
    assert "Turn cross_versions on?" in command("install", "codex")[1]
    assert (home / "config.toml").exists() == is_set
    assert ("cross_versions" in steps("install", "codex")) != is_set
