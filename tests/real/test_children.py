"""A host's own children are checked and climb, in the real Claude Code, Codex and OpenCode."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.hosts.rig import logged, write
from tests.in_process import command, command_json
from tests.real import opencode
from tests.real.opencode import OpenCode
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
from tests.real.test_claude_code import HAIKU, OPUS, PINS, SONNET, Claude
from tests.sealed import can_isolate
from tierdown import Runs
from tierdown.testing import Reply

pytestmark = [pytest.mark.real, pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")]

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def checked(repo, home):
    write(home / "config.toml", f"verify = {CHECK!r}\n")
    command("trust", "--yes")


@pytest.fixture
def claude(server, checked):
    return installed(InClaude, server)


@pytest.fixture(params=[InClaude, InOpenCode, InOpenCode2])
def in_place(request, server, checked):
    return installed(request.param, server)


@pytest.fixture(params=[InClaude, InCodex])
def by_hooks(request, server, checked):
    host = installed(request.param, server)
    without_the_mod()
    host.relaunches = True
    return host


@pytest.fixture(params=[InClaude, InCodex, InOpenCode, InOpenCode2])
def host(request, server, checked):
    return installed(request.param, server)


@pytest.fixture(autouse=True)
def no_fault():
    yield
    assert [line.note for line in logged() if line.outcome == "fault"] == []


def routed():
    return command_json("usage")[0]["routed"]


def test_a_failed_child_climbs_in_place_and_the_parent_gets_its_last_answer(in_place):
    in_place.play(a=[BAD, "FIRST-ANSWER", GOOD, "SECOND-ANSWER"])
    assert in_place.answers["a"] == in_place.plan[:2]
    assert "a.txt:BAD" in in_place.server.requests[-2].text
    assert "SECOND-ANSWER" in in_place.told and "FIRST-ANSWER" not in in_place.told
    assert "passed the check" in in_place.told
    assert [each.model for each in in_place.parent_requests] == [in_place.plan[-1][0]] * 2
    [row] = routed()
    assert (row["model"], row["calls"], row["checks_failed"], row["checks_passed"], row["climbs"]) == (
        in_place.plan[0][0],
        4,
        1,
        1,
        1,
    )
    assert command_json("report")[0]["host_children"] == [row]
    command("report", "--html", "page.html")
    assert re.search(rf"own children.*{row['model']}.*1 of 2", Path("page.html").read_text(), re.DOTALL)


def test_with_no_check_a_child_is_a_run_that_can_be_undone(host):
    command("config", "unset", "verify")
    host.play(a=[GOOD, "THE-ANSWER"])
    [run] = command_json("ls")
    assert (run["host"], run["text"], run["files_changed"]) == (host.name, "THE-ANSWER", ["a.txt"])
    assert run["cost"] == pytest.approx(command_json("usage")[0]["children"]["cost"]) and run["saving"] > 0
    command("undo", run["id"])
    assert not Path("a.txt").exists()


def test_when_the_last_rung_fails_the_parent_and_the_user_are_told(in_place):
    in_place.play(a=[BAD, "Done.", "Done.", "Done."])
    assert in_place.answers["a"] == in_place.plan
    assert "No higher rung" in in_place.told and "a.txt:BAD" in in_place.told
    assert in_place.name == "opencode" or re.search(r'"ui_log".*No higher rung', in_place.output)


def test_a_give_up_climbs_with_no_check_set(in_place):
    command("config", "unset", "verify")
    in_place.play(a=["GIVE UP: tests still fail", "Done."])
    assert in_place.answers["a"] == in_place.plan[:2]


def under_opus(host):
    """The flags for a parent with two tiers below it, and those three models. OpenCode's defaults have one at most."""
    if host.name == "claude":
        return (), (OPUS, SONNET, HAIKU)
    host.has_every_model = True
    variant = "#high" if type(host) is InOpenCode2 else ""
    return ("--model", f"anthropic/{opencode.OPUS}{variant}"), (opencode.OPUS, opencode.SONNET, opencode.HAIKU)


def test_a_model_that_is_refused_gives_way_to_the_next(in_place):
    """OpenCode 1 fails the call itself, so there it is the parent's next launch that gets the next one down."""
    flags, (opus, in_place.refused, haiku) = under_opus(in_place)
    in_place.play(*flags, a=[GOOD, "THE-ANSWER"])
    assert in_place.answers["a"] == [(haiku if type(in_place) is InOpenCode else opus, "medium")]
    assert "THE-ANSWER" in in_place.told
    assert in_place.launched == (2 if type(in_place) is InOpenCode else 1)


def test_a_climb_passes_over_a_model_that_is_refused(in_place):
    flags, (opus, in_place.refused, haiku) = under_opus(in_place)
    in_place.agent = "explore"
    in_place.arguments = {"subagent_type": "Explore", "run_in_background": False}
    in_place.play(*flags, a=["GIVE UP: too hard", "THE-ANSWER"])
    assert in_place.answers["a"] == [(haiku, "medium"), (opus, "high")]
    assert "THE-ANSWER" in in_place.told


def test_the_parents_request_is_the_same_as_without_tierdown(host):
    def first_request():
        host.launched, host.parent_requests = 1, []
        host.play()
        body = host.parent_requests[0].body
        return [
            body["model"],
            host.parent_requests[0].effort,
            host.parent_requests[0].tools,
            host.parent_requests[0].system,
        ]

    with_it = first_request()
    command("uninstall", host.name)
    assert first_request() == with_it


def test_a_child_is_sent_back_once_and_then_its_relaunch_moves_up(by_hooks):
    by_hooks.play(a=[BAD, *["Done."] * 6])
    assert by_hooks.answers["a"] == [option for option in by_hooks.plan for _ in range(2)]
    assert "No higher rung" in by_hooks.told
    assert by_hooks.name == "codex" or "No higher rung" in by_hooks.output  # `codex exec` prints no hook's message
    assert sum(row["climbs"] for row in routed()) == 2


def outcomes():
    """What the hooks did at each launch, and how each run ended."""
    return [line.outcome for line in logged()], [(run["status"], run["verified"]) for run in command_json("ls")]


def after_the_others_end(step):
    """Holds a step until the other child is in the ledger."""

    def held(play, request, name):
        gate = threading.Event()

        def watch():
            for _ in range(600):
                with Runs() as runs:
                    if runs.latest():
                        break
                time.sleep(0.1)
            gate.set()

        threading.Thread(target=watch, daemon=True).start()
        return Reply(calls=play.take(step, request, name).calls, gate=gate)

    return held


def test_a_child_is_not_blamed_for_a_siblings_unfinished_edits(host):
    wait = "$ until [ -e b.txt ]; do sleep 0.1; done; echo good > a.txt"
    mend = after_the_others_end("$ echo good > b.txt")
    host.play(a=[wait, "Done."], b=["$ echo BAD > b.txt", mend, "Done."])
    assert [len(answers) for answers in host.answers.values()] == [1, 1]
    assert "passes in a copy with this child's edits alone" in host.told


def test_of_two_children_at_once_only_the_one_at_fault_goes_on(host):
    host.play(a=[BAD, "Done.", GOOD, "Done."], b=["$ echo good > b.txt", "Done."], c=["$ ls", "Done."])
    assert {name: len(answers) for name, answers in host.answers.items()} == {"a": 2, "b": 1, "c": 1}
    assert sum(row["checks_passed"] for row in routed()) == 2


def test_with_tierdown_gone_the_host_works_as_before(server, checked, tmp_path, monkeypatch, host):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(tmp_path / "gone"))
        command("install", host.name)
    host.play(a=[BAD, "THE-ANSWER"])
    assert host.answers["a"] == [(host.parent_requests[0].model, host.parent_requests[0].effort)]
    assert "THE-ANSWER" in host.told


@pytest.mark.parametrize("mode", ["default", "auto"])
@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("mod", [True, False])
def test_claude_code_in_the_background_and_in_auto_mode(claude, mode, background, mod):
    claude.arguments, claude.relaunches = {"run_in_background": background}, True
    if not mod:
        without_the_mod()
    claude.play("--permission-mode", mode, a=[BAD, *["Done."] * 6])
    assert claude.answers["a"] == [option for option in PLAN for _ in range(1 if mod else 2)]
    assert "No higher rung" in claude.told
    assert claude.launched == (3 if not mod else 2 if mode == "auto" else 1)
    assert bool(claude.restated) == (mode == "auto" and not mod)


def test_a_call_that_auto_mode_has_the_parent_issue_again_still_climbs(claude):
    without_the_mod()
    claude.restates = False
    claude.play("--permission-mode", "auto", a=[BAD, "Done.", "Done."])
    assert (claude.reissued, claude.answers["a"]) == (1, PLAN[:1] * 2)
    assert f"it will run on {OPUS}" in claude.told


def test_an_agent_that_has_no_file_is_routed_once_it_is_given_a_tier(claude):
    command("config", "set", "host_tiers.scout", "down")
    claude.arguments = {"subagent_type": "scout", "run_in_background": False}
    agents = json.dumps({"scout": {"description": "Looks.", "prompt": "Look."}})
    claude.play("--agents", agents, a=["GIVE UP: too hard", "Done."])
    assert claude.answers["a"] == PLAN[:2]


def test_the_mod_routes_a_fork(claude):
    claude.arguments, claude.env = {"subagent_type": "fork"}, PINS | {"CLAUDE_CODE_FORK_SUBAGENT": 1}
    claude.play(a=["GIVE UP: too hard", "Done."])
    assert claude.answers["a"] == PLAN[:2]


def test_a_child_in_a_worktree_is_checked_there_though_an_editable_install_leads_to_the_main_checkout(claude):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    [packages] = Path(".venv").glob("lib/*/site-packages")
    write(packages / "project.pth", str(Path("src").resolve()))
    write(".gitignore", ".venv\n__pycache__\n")
    write("src/project.py", "VALUE = 1")
    subprocess.run("git add . && git commit -qm Begin", shell=True, check=True)
    command("config", "set", "verify", '.venv/bin/python -c "import project; assert project.VALUE < 3"')
    command("trust", "--yes")
    claude.arguments = {"isolation": "worktree", "run_in_background": False}
    claude.play(a=["$ echo VALUE = 30 > src/project.py", "Done.", "$ echo VALUE = 2 > src/project.py", "Done."])
    assert claude.answers["a"] == PLAN[:2]
    assert "passed the check" in claude.told


def test_an_opencode_agents_own_model_stays(server, checked):
    host = installed(InOpenCode, server)
    host.agent = "critic"
    host.play(a=["Done."])
    assert [model for model, _ in host.answers["a"]] == [opencode.SONNET]


@pytest.mark.parametrize("kind", [InClaude, InCodex])
@pytest.mark.parametrize("also_installed", [False, True])
def test_the_marketplaces_plugin_acts_and_never_beside_another_copy(server, checked, monkeypatch, kind, also_installed):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    host = kind(server)
    run, add = (Claude(server).run, "install") if kind is InClaude else (host.codex.run, "add")
    run("plugin", "marketplace", "add", REPOSITORY)
    run("plugin", add, "tierdown@tierdown")
    if also_installed:
        command("install", host.name)
    host.play(a=[BAD, "Done.", GOOD, "Done."])
    assert outcomes() == (["rewritten"], [("completed", True)])
    [active] = (each for each in command_json("doctor") if each["area"] == host.name and "Active" in each["message"])
    assert re.match("Active: routing on, usage on, checks on .*climbs on", active["message"])


def test_a_projects_copy_and_the_users_act_as_one(host, workspace):
    command("install", host.name, "--project")
    if host.name == "opencode":
        OpenCode.skip_download(workspace / ".opencode")
    if host.name == "codex":
        host.codex.trust_project(workspace)
    host.play(a=[GOOD, "Done."])
    assert outcomes() == (["rewritten"], [("completed", True)])


@pytest.mark.parametrize("kind", [InClaude, InCodex])
def test_an_outdated_install_says_so_until_install_upgrades_it(server, checked, kind):
    host = kind(server)
    path, matcher = {
        "claude": ("~/.claude/settings.json", "Agent|Task|mcp__tierdown__subagent"),
        "codex": ("~/.codex/hooks.json", "spawn_agent$"),
    }[host.name]
    handler = {"type": "command", "command": f"{sys.executable} -P -m tierdown hook {host.name}", "timeout": 20}
    write(path, {"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": [handler]}]}})
    host.play(a=[BAD, "Done."])
    assert host.answers["a"] == host.plan[:1]
    assert host.name == "codex" or "Run: tierdown install claude" in host.output  # `codex exec` prints no such note
    command("install", host.name)
    host.launched = 0
    host.play(b=[GOOD, "Done."])
    assert "tierdown install" not in host.output
    assert outcomes() == (["rewritten", "rewritten"], [("completed", True)])


@pytest.mark.parametrize(("kind", "mod"), [(InClaude, True), (InClaude, False), (InCodex, False)])
def test_a_check_that_the_host_stops_waiting_for_is_reported(server, repo, home, kind, mod):
    write(home / "config.toml", 'verify = "sleep 100"')
    command("trust", "--yes")
    host = installed(kind, server)
    if not mod:
        without_the_mod()
    file = Path.home() / (".claude/settings.json" if kind is InClaude else ".codex/hooks.json")
    file.write_text(file.read_text().replace("1800", "6"))
    host.play(a=[GOOD, "THE-ANSWER"])
    assert "THE-ANSWER" in host.told and "stopped the check before it ended" in host.told
