"""What the user sees in the real hosts' terminals, and the children that exist only there."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.hosts.rig import logged, write
from tests.in_process import command, command_json
from tests.real.opencode import OFFLINE
from tests.real.plays import (
    BAD,
    CHECK,
    GOOD,
    PLAN,
    InClaude,
    InCodex,
    InOpenCode,
    InOpenCode2,
    installed,
    without_the_mod,
)
from tests.real.test_claude_code import CLAUDE, PINS
from tests.real.test_codex import CODEX
from tests.sealed import DUMMY_KEY, Sealed, can_isolate, port_of

pytestmark = [pytest.mark.real, pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")]

TEAMS = {"CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": 1}


def check_with(text):
    command("config", "set", "verify", text)
    command("trust", "--yes")


@pytest.fixture(autouse=True)
def checked(repo):
    check_with(CHECK)
    yield
    assert [line.note for line in logged() if line.outcome == "fault"] == []


@pytest.fixture
def claude(server):
    return installed(InClaude, server)


def screen_of(server, argv, variables, *awaited, typed=None):
    """What a host's terminal shows once it has all of `awaited`, or after a minute and a half.

    `typed` is some words or a file to wait for, and the keys to press then.
    """
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    tmux, screen = ["tmux", "-S", str(Path.home() / "tmux")], ""
    with Sealed(port_of(server)) as sealed:
        start = [*tmux, "new-session", "-d", "-x", "200", "-y", "60", *sealed.command(*argv)]
        subprocess.run(start, env=sealed.env(**variables), check=True)
        try:
            deadline = time.monotonic() + 90
            while not all(words in screen for words in awaited) and time.monotonic() < deadline:
                time.sleep(0.3)
                screen = subprocess.check_output([*tmux, "capture-pane", "-p", "-J"], text=True)
                if typed and (typed[0].exists() if isinstance(typed[0], Path) else typed[0] in screen):
                    for keys in typed[1:]:
                        time.sleep(1)
                        subprocess.run([*tmux, "send-keys", keys], check=True)
                    typed = None
        finally:
            subprocess.run([*tmux, "kill-server"], check=False)
    assert all(words in screen for words in awaited), screen
    return screen


def claudes_screen(claude, workspace, mode, *awaited, teammates="in-process", **variables):
    answered = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]]}}
    write("~/.claude.json", answered | {"projects": {str(workspace): {"hasTrustDialogAccepted": True}}})
    claude.server.script(claude.reply)
    variables |= {"ANTHROPIC_API_KEY": DUMMY_KEY, "ANTHROPIC_BASE_URL": claude.server.base_url("anthropic-messages")}
    variables |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1, **PINS}
    options = ("--effort", "high", "--permission-mode", mode, "--teammate-mode", teammates)
    return screen_of(claude.server, [CLAUDE, "Delegate.", *options, "--allowedTools", "Bash"], variables, *awaited)


@pytest.mark.parametrize("mode", ["default", "auto"])
def test_claude_codes_screen_shows_the_children_their_spend_and_the_climb(claude, workspace, mode):
    claude.steps, claude.arguments, claude.relaunches = {"a": [BAD, "Done.", "Done.", "Done."]}, {}, True
    screen = claudes_screen(claude, workspace, mode, "2 climbs · 1 failed", "No higher rung")
    line = r"1 child · \$0\.\d*[1-9]\d* at list prices · lost \$[\d.]+ · 2 climbs · 1 failed"
    assert re.search(line, screen), screen
    assert claude.answers["a"] == PLAN


@pytest.mark.parametrize("mod", [True, False])
def test_a_teammate_climbs_and_its_lead_is_told(claude, workspace, mod):
    if not mod:
        without_the_mod()
    claude.steps, claude.arguments = {"a": [BAD, "Done.", "Done.", "Done."]}, {"name": "mate"}
    lead = claude.parent
    claude.parent = lambda request: (
        "THE-LEAD-KNOWS" if "so its task is not done" in request.raw.decode() else lead(request)
    )
    claudes_screen(claude, workspace, "default", "THE-LEAD-KNOWS", **TEAMS)
    assert claude.answers["a"] == (PLAN if mod else PLAN[:1] * 2)


def test_claude_codes_screen_shows_that_a_check_is_running(claude, workspace):
    check_with("sleep 30")
    claude.steps = {"a": [GOOD, "Done."]}
    claudes_screen(claude, workspace, "default", "1 being checked")


@pytest.mark.parametrize("mod", [True, False])
def test_a_teammate_in_its_own_pane_is_checked_and_climbs(claude, workspace, mod):
    def parent(request, lead=claude.parent):
        claude.relaunches = claude.launched < 2  # the lead has each note twice
        return "THE-LEAD-KNOWS" if "THE-ANSWER" in request.raw.decode() else lead(request)

    if not mod:
        without_the_mod()
    write(".claude/settings.json", {"permissions": {"allow": ["Bash"]}})  # it does not get its lead's flags
    claude.steps = {"a": [BAD, "Done.", "Done.", GOOD, "THE-ANSWER"]}
    claude.arguments, claude.parent = {"name": "mate"}, parent
    claudes_screen(claude, workspace, "default", "THE-LEAD-KNOWS", teammates="tmux", **TEAMS)
    assert claude.answers["a"] == (PLAN if mod else [PLAN[0], PLAN[0], PLAN[1]])
    [run] = command_json("ls")
    assert (run["verified"], run["files_changed"], len(run["attempts"])) == (True, ["a.txt"], 3 if mod else 2)
    [usage] = command_json("usage")
    assert (usage["children"]["calls"], usage["children"]["cost"]) == (5, pytest.approx(run["cost"]))


def opencodes_screen(host, *awaited, typed=None):
    host.server.script(host.reply)
    flags = ["--standalone"] if type(host) is InOpenCode2 else []
    return screen_of(
        host.server, [host.set_up().program, *flags, "--prompt", "Delegate."], OFFLINE, *awaited, typed=typed
    )


def test_opencodes_screen_shows_that_a_check_is_running_and_so_does_its_command(server):
    check_with("sleep 30")
    host = installed(InOpenCode, server)
    host.steps = {"a": [GOOD, "Done."]}
    opencodes_screen(host, "being checked", typed=('Checking the work of "a"', "/tierdown ", "Enter"))


def test_opencode_2s_command_shows_that_a_check_is_running(server):
    check_with("touch checking; sleep 30")
    host = installed(InOpenCode2, server)
    host.steps = {"a": [GOOD, "Done."]}
    opencodes_screen(host, "being checked", typed=(Path("checking"), "/tierdown ", "Enter"))


def test_opencodes_screen_shows_that_the_last_rung_failed(server):
    host = installed(InOpenCode, server)
    host.steps = {"a": [BAD, *["Done."] * 3]}
    opencodes_screen(host, "tierdown", "left to try")


@pytest.mark.parametrize("kind", [InOpenCode, InOpenCode2])
def test_opencodes_command_lists_the_children(server, kind):
    host = installed(kind, server)
    host.steps, host.closing = {"a": [GOOD, "Done."]}, ["ALL-OVER"]
    screen = opencodes_screen(host, "outcome", "verified", typed=("ALL-OVER", "/tierdown ", "Enter"))
    assert command_json("ls")[0]["id"] in screen and len(host.parent_requests) == 2


def codexs_screen(host, workspace, *awaited, typed=None):
    host.codex.trust_project(workspace)
    host.codex.trust()
    host.server.script(host.reply)
    argv = [CODEX, "--no-daemon", "--sandbox", "danger-full-access", "Delegate."]
    return screen_of(host.server, argv, {"DUMMY_KEY": DUMMY_KEY}, *awaited, typed=typed)


def test_codexs_screen_shows_that_the_last_rung_failed_and_its_command_lists_the_task(server, workspace):
    host = installed(InCodex, server)
    host.steps, host.relaunches, host.closing = {"a": [BAD, *["Done."] * 6]}, True, ["ALL-OVER"]
    awaited = ("tierdown: The child", "No higher rung", "failed (check failed)")
    screen = codexs_screen(host, workspace, *awaited, typed=("ALL-OVER", "$tierdown ", "Enter"))
    assert "nano" not in screen
    assert command_json("ls")[0]["id"] in screen and "$tierdown" not in host.told


def test_codex_shows_that_a_check_is_running_on_the_childs_own_screen(server, workspace):
    check_with("sleep 30")
    host = installed(InCodex, server)
    host.steps = {"a": [GOOD, "Done."]}
    codexs_screen(host, workspace, "tierdown is checking", typed=("Started", "M-Right"))
