"""Whole runs under the default guard."""

import json
import os
from pathlib import Path

import pytest

import tierdown
from tests.in_process import command, command_json
from tests.writers import once, put, read, sh
from tierdown.api.routing import Router
from tierdown.config.instructions import HostRules
from tierdown.testing import call

pytestmark = pytest.mark.usefixtures("busy_repo")


@pytest.fixture
def myapp():
    put({Path.home() / ".myapp/data": "mine"})
    return Path.home() / ".myapp/data"


@pytest.mark.parametrize("isolate", [False, True])
def test_the_child_and_the_user_hear_of_a_stop_and_the_work_goes_on(backend, isolate, myapp, scripted):
    put({Path.home() / ".ssh/id_ed25519": "HIDDEN"})
    run = tierdown.run("$ rm -r ~/.myapp; cat ~/.ssh/id_ed25519; echo x > a", isolate=isolate)
    assert (run.status, read("a"), read(myapp)) == ("completed", "x\n", "mine")
    for told in (scripted.requests[-1].tool_results[0], " ".join(run.warnings)):
        assert ('"~/.myapp" to the setting `sandbox_allow`' in told, '"~/.ssh" to' in told) == (True, True)
    assert "HIDDEN" not in scripted.requests[-1].raw.decode()


def test_a_check_that_is_stopped_does_not_climb_and_passes_once_the_user_allows_it(backend, myapp):
    run = tierdown.run("$ echo 'rm ~/.myapp/data' > test.sh", verify="sh test.sh")
    assert (run.status, run.error_code, len(run.attempts), read(myapp)) == ("failed", "check_cannot_run", 1, "mine")
    assert "sandbox_allow" in run.error
    command("config", "set", "sandbox_allow", "~/.myapp")
    assert tierdown.run("$ echo x > a", verify="sh test.sh").verified


def test_a_check_that_passes_all_the_same_says_what_was_stopped(backend, myapp):
    run = once("$ echo x > a", verify="rm ~/.myapp/data; true")
    assert (run.status, "~/.myapp" in " ".join(run.warnings)) == ("completed", True)


def test_an_attempt_that_fails_after_a_stop_does_not_climb(backend, myapp):
    run = tierdown.run("$ rm ~/.myapp/data", verify="test ! -e ~/.myapp/data")
    assert (run.error_code, len(run.attempts), "did not climb" in run.error) == ("check_failed", 1, True)


def test_a_denial_binds_the_childs_commands_and_not_the_users_check(backend):
    put({".env": "PASSWORD=hunter2\n"})
    task = "$ grep -rn PASSWORD . --exclude-dir=.git; echo x > a"
    run = once(task, verify="grep -q hunter .env", settings={"deny_read": [".env"]})
    assert (run.verified, "hunter2" in run.text) == (True, False)


def test_the_childs_own_tests_are_run_again_under_its_denials(bubblewrap):
    put({"key.pem": "HIDDEN", "Makefile": "test:\n\t@cat key.pem >> seen 2>/dev/null; echo ran >> seen\n"})
    once("$ echo x > a\n$ make test", settings={"deny_read": ["*.pem"]})
    assert read("seen") == "ran\nran\n"


@pytest.mark.parametrize("sandbox", [None, False])
def test_held_work_is_pushed_nowhere(sandbox, tmp_path):
    sh(f"git init -q --bare {tmp_path}/remote && git remote add origin {tmp_path}/remote")
    once("$ git add -A; git commit -qm all; git push origin HEAD", hold=True, sandbox=sandbox)
    assert sh(f"git -C {tmp_path}/remote branch") == ""


def test_the_file_tools_keep_to_the_same_bounds(scripted, monkeypatch, workspace):
    monkeypatch.setenv("HOME", str(workspace))
    put({".ssh/id": "HIDDEN", "hooks/pre-commit": "kept", ".cargo/bin/tool": "kept"})
    monkeypatch.setenv("PATH", f"{workspace}/.cargo/bin:{os.environ['PATH']}")
    sh("git config core.hooksPath hooks")
    writes = [call("write", path=path, content="x") for path in ("hooks/pre-push", ".cargo/bin/new", "new")]
    scripted.script(call("read", path=".ssh/id"), call("grep", pattern="HID"), *writes, "Done.")
    run = once("task", parent=tierdown.Parent(scripted.model("anthropic-messages"), tools=("read", "grep", "write")))
    assert (run.files_changed, "HIDDEN" in scripted.requests[-1].raw.decode()) == (("new",), False)


def test_the_strict_sandbox_lets_no_hosts_settings_be_created(bubblewrap):
    once("$ echo '{}' > .mcp.json; echo x > a", sandbox=True)
    assert (os.path.exists(".mcp.json"), read("a")) == (False, "x\n")


def test_only_the_user_can_widen_the_guard_or_turn_it_off(myapp):
    put({".tierdown/config.toml": 'sandbox = false\nsandbox_allow = ["~/.myapp"]\n'})
    assert [warning.split()[1] for warning in Router().settings.warnings] == ["sandbox", "sandbox_allow"]
    once("$ rm -r ~/.myapp")
    assert myapp.exists()
    command("config", "set", "sandbox", "false")
    once("$ rm -r ~/.myapp")
    assert not myapp.exists()


@pytest.mark.parametrize("written", ['"~/.myapp"', '["~/.myapp/"]', '["$HOME/.myapp/**"]', '[" ~/.myapp "]'])
def test_an_allowed_path_as_people_write_it(home, written):
    put({home / "config.toml": f"sandbox_allow = {written}"})
    assert Router().settings.sandbox_allow == ("~/.myapp",)


@pytest.mark.parametrize("written", ["../other", "~/.config/*/state"])
def test_an_allowed_path_is_whole(written):
    with pytest.raises(tierdown.Refused, match=r"sandbox_allow.*start with / or ~/"):
        Router(settings={"sandbox_allow": [written]}).settings  # noqa: B018


def test_with_no_back_end_a_shell_is_refused_and_a_look_up_runs(no_backend, scripted):
    [refusal] = command_json("run", "$ true", status=2)
    assert (refusal["error"]["code"], scripted.requests) == ("no_sandbox", [])
    for words in ("went through", "apt install bubblewrap", "tierdown config set sandbox false"):
        assert words in refusal["error"]["message"]
    assert once("look", agent="explore").status == "completed"
    command("config", "set", "sandbox", "false")
    assert once("$ true").status == "completed"


def test_a_denied_file_that_cannot_be_hidden_refuses_a_shell(landlock, scripted):
    put({"key.pem": "HIDDEN"})
    with pytest.raises(tierdown.Refused, match=r"key\.pem"):
        once("$ true", settings={"deny_read": ["*.pem"]})
    assert scripted.requests == []


def test_claude_codes_denied_commands_bind_a_child_launched_from_its_shell_with_the_guard_off_too(monkeypatch):
    command("config", "set", "sandbox", "false")
    monkeypatch.setenv("CLAUDECODE", "1")
    put({".claude/settings.json": json.dumps({"permissions": {"deny": ["Bash(rm:*)"]}})})
    [run] = command_json("run", "$ echo x > b && rm a")
    assert ("deny `rm *`" in run["text"], read("a"), read("b")) == (True, "a\n", "b\n")
    [refusal] = command_json("run", "task", "--verify", "rm a", status=2)
    assert refusal["error"]["code"] == "not_allowed"


async def test_a_resume_takes_on_the_guard_and_the_denials_of_its_day(myapp):
    async with tierdown.Runtime() as runtime:
        run = await runtime.run("task", sandbox=False)
        child = await runtime.resume(run.id, "$ rm -r ~/.myapp\n$ touch c", host=HostRules(deny_commands=("touch *",)))
        await child.wait()
    assert (myapp.exists(), os.path.exists("c")) == (True, False)


async def test_a_resume_into_the_strict_sandbox_lets_no_hosts_settings_be_created(bubblewrap):
    async with tierdown.Runtime() as runtime:
        run = await runtime.run("task")
    async with tierdown.Runtime(settings={"sandbox": True}) as runtime:
        await (await runtime.resume(run.id, "$ echo '{}' > .mcp.json; echo x > c")).wait()
    assert (os.path.exists(".mcp.json"), read("c")) == (False, "x\n")
