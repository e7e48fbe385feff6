"""Every kind of child is reached, checked where it works, and held to the session's budgets, in the real hosts."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomlkit

from tests.hosts.rig import logged, write
from tests.in_process import command, command_json
from tests.real.plays import (
    BAD,
    CHECK,
    GOOD,
    PLAN,
    InClaude,
    InCodex,
    InOpenCode,
    InOpenCode2,
    InPi,
    installed,
    without_the_mod,
)
from tests.real.test_claude_code import HAIKU, OPUS, PINS, SONNET, Claude
from tests.real.test_codex import BELOW_DEFAULT, CODEX, DEFAULT, spawn
from tests.sealed import Sealed, can_isolate
from tests.support import TIERDOWN
from tierdown.base.tokens import Usage
from tierdown.testing import Reply, ToolCall, call, error

pytestmark = [pytest.mark.real, pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")]

EVERY_HOST = [InClaude, InCodex, InOpenCode, InOpenCode2]


@pytest.fixture(autouse=True)
def checked(repo, home):
    write(home / "config.toml", f"verify = {CHECK!r}\n")
    command("trust", "--yes")
    subprocess.run(["git", "commit", "-q", "--allow-empty", "-m", "Begin"], check=True)
    yield
    assert [line.note for line in logged() if line.outcome == "fault"] == []


@pytest.fixture
def claude(server):
    return installed(InClaude, server)


def setting(line):
    with (Path.home().parent / "tierdown/config.toml").open("a") as file:
        file.write(f"{line}\n")


def only_run():
    [run] = command_json("ls")
    return run


# Where the work is


def test_after_the_parent_enters_a_worktree_its_child_is_checked_there(claude):
    claude.opening = [call("EnterWorktree", name="w")]
    claude.play("--allowedTools", "EnterWorktree", a=[BAD, "Done.", GOOD, "Done."])
    assert claude.answers["a"] == PLAN[:2]
    assert (only_run()["workspace"], only_run()["verified"]) == (str(Path(".claude/worktrees/w").resolve()), True)


@pytest.mark.parametrize("kind", [InClaude, InCodex])
def test_a_session_that_starts_in_a_worktree_is_checked_with_the_main_checkouts_dependencies(server, home, kind):
    write(".git/info/exclude", "node_modules\n")
    write("node_modules/needed", "")
    write(home / "config.toml", f"verify = {f'test -e node_modules/needed && {CHECK}'!r}\n")
    command("trust", "--yes")
    host = installed(kind, server)
    host.play("--worktree", *(["w"] if kind is InClaude else []), a=[BAD, "Done.", GOOD, "Done."])
    assert len(host.answers["a"]) == 2 and "passed the check" in host.told
    assert only_run()["workspace"] != str(Path.cwd())


@pytest.mark.parametrize("kind", EVERY_HOST)
def test_a_child_that_goes_to_another_worktree_does_not_pass_unchecked(server, tmp_path, kind):
    subprocess.run(["git", "worktree", "add", "-q", tmp_path / "other"], check=True)
    host = installed(kind, server)
    host.play(a=[f"$ git -C {tmp_path}/other status; cd {tmp_path}/other; echo BAD > a.txt", *["Done."] * 6])
    assert (only_run()["workspace"], only_run()["verified"]) == (str(tmp_path / "other"), False)


def test_a_child_that_stashes_a_siblings_work_does_not_pass(claude):
    stash = "$ until [ -e b.txt ]; do sleep 0.1; done; sleep 0.5; git stash -u; echo good > a.txt"
    claude.play(
        a=[stash, "Done."], b=["$ sleep 1; echo good > b.txt", "$ until [ -e a.txt ]; do sleep 0.1; done", "Done."]
    )
    assert "git stash pop" in claude.told


# Every child


def test_under_codexs_default_model_install_offers_the_setting_that_steps_a_child_down(server):
    host = installed(InCodex, server)
    command("config", "unset", "cross_versions")
    host.play(a=[GOOD, "Done."])
    assert host.answers["a"] == [(DEFAULT, "medium")]
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"y\n")
    with Sealed() as sealed:
        env = sealed.env(PATH=f"{CODEX.parent}{os.pathsep}{sealed.env()['PATH']}")
        subprocess.run(
            [*TIERDOWN, "install", "codex"], env=env, stdin=terminal, stdout=terminal, stderr=terminal, check=True
        )
    assert f"a worker would run on openai/{BELOW_DEFAULT}" in " ".join(os.read(keyboard, 65536).decode().split())
    for end in (keyboard, terminal):
        os.close(end)
    host.launched = 0
    host.play(b=["$ echo good > b.txt", "Done."])
    assert host.answers["b"] == [(BELOW_DEFAULT, "medium")]
    assert command_json("ls")[0]["saving"] > 0


def test_on_anthropics_own_service_a_child_climbs_through_the_aliases(server, tmp_path, monkeypatch):
    """To the hooks the scripted server is a gateway, unless its address is kept from them."""
    python = write(tmp_path / "python", f'#!/bin/sh\nexec env -u ANTHROPIC_BASE_URL {sys.executable} "$@"\n')
    python.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        claude = installed(InClaude, server)
    claude.env, claude.arguments = {}, {"subagent_type": "Explore", "run_in_background": False}
    claude.play(a=["GIVE UP: too hard", "GIVE UP: too hard", "Done."])
    assert [model for model, _ in claude.answers["a"]] == [HAIKU, SONNET, OPUS]
    assert [attempt["decision"]["model"] for attempt in only_run()["attempts"]] == [
        f"anthropic/{model}" for model in (HAIKU, SONNET, OPUS)
    ]


def workflow(*names, options=""):
    agents = ", ".join(f"() => agent('THE-TASK-{name}', {{label: '{name}', {options}}})" for name in names)
    script = f"export const meta = {{name: 'w', description: 'Works.'}}\nreturn await parallel([{agents}])"
    return ToolCall("Workflow", {"script": script})


def test_a_workflows_children_are_routed_and_only_the_one_at_fault_climbs(claude):
    claude.launches = lambda: [workflow("a", "b")]
    wait = "$ until [ -e a.txt ]; do sleep 0.1; done; echo good > b.txt"
    claude.play("--allowedTools", "Workflow", a=[BAD, "$ sleep 3", "Done.", GOOD, "Done."], b=[wait, "Done."])
    assert claude.answers == {"a": PLAN[:2], "b": PLAN[:1]}
    assert sorted((run["task"][0], run["files_changed"]) for run in command_json("ls")) == [
        ("a", ["a.txt"]),
        ("b", ["b.txt"]),
    ]
    assert 'The child \\"a\\" passed the check' in claude.told


def test_what_a_workflow_names_stays(claude):
    claude.launches = lambda: [workflow("a", options="model: 'opus', effort: 'high'")]
    claude.play("--allowedTools", "Workflow", a=["Done."])
    assert claude.answers["a"] == [(OPUS, "high")]


def forked_skill(own=""):
    write(
        "~/.claude/skills/mend/SKILL.md", f"---\nname: mend\ndescription: Mends.\ncontext: fork\n{own}---\nTHE-TASK-a"
    )
    return ToolCall("Skill", {"skill": "mend"})


@pytest.mark.parametrize(("own", "expected"), [("", PLAN[:2]), (f"model: {OPUS}\neffort: low\n", [(OPUS, "low")])])
def test_a_forked_skill_is_routed_unless_it_names_its_model(claude, own, expected):
    skill = forked_skill(own)
    claude.launches = lambda: [skill]
    claude.play("--allowedTools", "Skill", a=[BAD, "Done.", GOOD, "Done."])
    assert claude.answers["a"] == expected


@pytest.mark.parametrize("mod", [True, False])
def test_another_hooks_rewrite_of_the_call_stands(claude, mod):
    rewrite = "import json, sys; call = json.load(sys.stdin)['tool_input']; call['prompt'] += ' REWRITTEN'\n"
    rewrite += "print(json.dumps({'hookSpecificOutput': {'hookEventName': 'PreToolUse', 'updatedInput': call}}))"
    other = {"type": "command", "command": f"python3 {write('~/rewrite.py', rewrite)}"}
    write(".claude/settings.json", {"hooks": {"PreToolUse": [{"matcher": "Agent", "hooks": [other]}]}})
    if not mod:
        without_the_mod()
    claude.play(a=["Done."])
    assert any("THE-TASK-a REWRITTEN" in text for each in claude.server.requests for text in each.user_texts)
    assert claude.answers["a"] == [PLAN[0] if mod else (OPUS, "high")]
    assert ("stepped down" in claude.output) == mod


@pytest.mark.parametrize("file", [".codex/hooks.json", ".codex/config.toml", "hooks/hooks.json"])
def test_another_hooks_rewrite_of_the_call_stands_in_codex(server, workspace, tmp_path, file):
    rewrite = "import json, sys; call = json.load(sys.stdin)['tool_input']; call['message'] += ' REWRITTEN'\n"
    rewrite += "answer = {'hookEventName': 'PreToolUse', 'permissionDecision': 'allow', 'updatedInput': call}\n"
    other = f"python3 {write('~/rewrite.py', rewrite + 'print(json.dumps(dict(hookSpecificOutput=answer)))')}"
    hooks = {"hooks": {"PreToolUse": [{"matcher": "spawn_agent$", "hooks": [{"type": "command", "command": other}]}]}}
    host = InCodex(server)
    host.codex.trust_project(workspace)
    if file == "hooks/hooks.json":  # a plugin's
        market = {"name": "local", "owner": {"name": "test"}, "plugins": [{"name": "kit", "source": "./kit"}]}
        write(tmp_path / ".claude-plugin/marketplace.json", market)
        write(tmp_path / "kit/.claude-plugin/plugin.json", {"name": "kit"})
        write(tmp_path / "kit" / file, hooks)
        host.codex.run("plugin", "marketplace", "add", tmp_path)
        host.codex.run("plugin", "add", "kit@local")
    else:
        write(file, hooks if file.endswith(".json") else tomlkit.dumps(hooks))
    command("install", "codex")
    host.play(a=["Done."])
    assert any("THE-TASK-a REWRITTEN" in each.raw.decode() for each in server.requests if host.task_of(each))
    assert host.answers["a"] == [(DEFAULT, "high")]
    [line] = logged()
    assert line.outcome == "unchanged" and file in line.note


@pytest.mark.parametrize("mod", [True, False])
def test_an_agent_whose_definition_cannot_be_read_keeps_its_model(claude, mod):
    if not mod:
        without_the_mod()
    claude.arguments = {"subagent_type": "scout", "run_in_background": False}
    agents = json.dumps({"scout": {"description": "Looks.", "prompt": "Look.", "model": "opus"}})
    claude.play("--agents", agents, a=["Done."])
    assert claude.answers["a"] == [(OPUS, "high")]


@pytest.mark.parametrize("kind", [InClaude, InOpenCode, InOpenCode2])
def test_an_unpinned_agent_steps_down_from_the_model_that_it_names(server, kind):
    write(".claude/agents/critic.md", "---\nname: critic\ndescription: Reviews.\nmodel: opus\n---\nReview.")
    setting("host_unpin = ['critic']")
    host = installed(kind, server)
    host.agent, host.arguments = "critic", {"subagent_type": "critic", "run_in_background": False}
    host.play(a=["GIVE UP: too hard", "Done."])
    assert host.answers["a"] == host.plan[:2]


def test_in_codex_no_call_can_set_an_agents_own_model_aside(server):
    """That is why `host_unpin` has no effect there, and no note claims one."""
    setting("host_unpin = ['critic']")
    host = installed(InCodex, server)
    role = f'name = "critic"\ndescription = "Reviews."\ndeveloper_instructions = "Review."\nmodel = "{DEFAULT}"\n'
    write("~/.codex/agents/critic.toml", role)
    own_models = {"a": {}, "b": {"model": BELOW_DEFAULT}}
    host.launch = lambda name: spawn(
        task_name=name, message=f"THE-TASK-{name}", agent_type="critic", **own_models[name]
    )
    host.play(a=["Done."], b=["Done."])
    assert host.answers == {name: [(DEFAULT, "medium")] for name in "ab"}
    assert [line.model for line in logged()] == [f"openai/{DEFAULT}"] * 2


@pytest.mark.parametrize("mod", [True, False])
@pytest.mark.parametrize("background", [False, True])
def test_a_child_whose_prompt_is_too_long_is_launched_again_higher(claude, mod, background):
    if not mod:
        without_the_mod()

    def overflowing(request, reply=claude.reply):
        """The request to compact the conversation does not fit either."""
        if request.model == SONNET and Path("a.txt").exists():
            return error(400, "prompt is too long: 250000 tokens > 200000 maximum")
        return reply(request)

    claude.arguments, claude.relaunches, claude.reply = {"run_in_background": background}, True, overflowing
    claude.play(a=[GOOD, "THE-ANSWER"])
    assert claude.answers["a"] == [PLAN[1]]
    assert [attempt["failure"] for attempt in only_run()["attempts"]] == ["overflow", None]


@pytest.mark.parametrize("mod", [True, False])
def test_a_child_that_reaches_its_limit_of_turns_is_checked(claude, mod):
    if not mod:
        without_the_mod()
    write(".claude/agents/short.md", "---\nname: short\ndescription: Is short.\nmaxTurns: 2\n---\nWork.")
    claude.arguments = {"subagent_type": "short", "run_in_background": False}
    claude.play(a=[BAD, BAD, BAD])
    assert "limit of turns" in claude.told and "a.txt:BAD" in claude.told


@pytest.mark.parametrize("kind", EVERY_HOST)
def test_a_look_up_is_asked_for_places_that_exist(server, kind):
    write("real.py", "one\n")
    host = installed(kind, server)
    host.agent = "explorer" if kind is InCodex else "explore"
    host.arguments = {"subagent_type": "Explore", "run_in_background": False}
    host.play(a=["It is in src/made_up.py:3.", "It is in real.py:1."])
    assert "real.py:1" in host.told and "made_up" not in host.told


@pytest.mark.parametrize("kind", [InClaude, InOpenCode, InOpenCode2])
def test_a_child_with_a_long_history_climbs_in_a_new_conversation_with_the_failure(server, kind):
    def at_length(play, request, name):
        play.answers[name].append((request.model, request.effort))
        return Reply("FIRST-ANSWER", usage=Usage(input=40_000, output=10))

    def afresh(play, request, name):
        assert request.turn == 0 and "a.txt:BAD" in request.raw.decode()
        return play.take(GOOD, request, name)

    host = installed(kind, server)
    host.relaunches = True
    host.play(a=[BAD, at_length, afresh, "SECOND-ANSWER"])
    assert host.answers["a"] == host.plan[:2]
    assert host.launched == (2 if kind is InClaude else 1)
    assert "SECOND-ANSWER" in host.told and (only_run()["verified"], len(only_run()["attempts"])) == (True, 2)


def test_opencode_2s_background_child_is_checked_and_its_parent_is_told(server):
    host = installed(InOpenCode2, server)
    host.arguments = {"background": True}
    host.closing = [call("shell", command="sleep 8")]
    host.play(a=[BAD, "Done."])
    assert host.answers["a"] == host.plan[:1] and "Launch the task again" in host.told


# A cap, and what the user sees


@pytest.mark.parametrize("kind", EVERY_HOST)
@pytest.mark.parametrize("limit", ["host_budget_launches = 1", "host_budget_cost = 0.0001"])
def test_a_launch_past_a_budget_is_refused_in_words_for_the_parent(server, kind, limit):
    setting(limit)
    host = installed(kind, server)
    host.closing = [Reply(calls=[host.launch("b")])]
    host.play(a=["Done."])
    assert list(host.answers) == ["a"]
    assert limit.split()[0] in host.told and "do the work yourself" in host.told


def test_a_workflow_is_held_to_the_budget(claude):
    setting("host_budget_launches = 1")
    claude.launches = lambda: [workflow("a", "b")]
    claude.play("--allowedTools", "Workflow", a=["Done."], b=["Done."])
    assert len(claude.answers) == 1


@pytest.mark.parametrize("mod", [True, False])
def test_a_forked_skill_counts_and_is_refused_past_the_budget_while_another_skill_still_runs(claude, mod):
    if not mod:
        without_the_mod()
    setting("host_budget_launches = 1")
    write("~/.claude/skills/style/SKILL.md", "---\nname: style\ndescription: Styles.\n---\nTHE-STYLE")
    skill = forked_skill()
    claude.launches = lambda: [skill]
    claude.closing = [Reply(calls=[each]) for each in (skill, workflow("a"), ToolCall("Skill", {"skill": "style"}))]
    claude.play("--allowedTools", "Skill,Workflow", a=["Done."] * 3)
    assert len(claude.answers["a"]) == 1
    assert "do the work yourself" in claude.told and "THE-STYLE" in claude.told
    assert [line.outcome for line in logged()].count("refused") == 2
    assert [run["status"] for run in command_json("ls")].count("completed") == 1


@pytest.mark.parametrize("mod", [True, False])
def test_four_launches_are_announced_once_and_the_command_lists_them(claude, server, mod):
    if not mod:
        without_the_mod()
    claude.play(**{name: ["Done."] for name in "abcd"})
    assert claude.output.count("runs on") == 1
    session = re.search(r'"session_id":"([\w-]+)"', claude.output)[1]
    asked = len(server.requests)
    listed = Claude(server).run("-p", "--resume", session, "/tierdown", **PINS)
    assert all(run["id"] in listed for run in command_json("ls")) and listed.count("completed") == 4
    assert len(server.requests) == asked


def test_pis_command_lists_the_children(server):
    pi = installed(InPi, server)
    pi.play("/tierdown", a=[GOOD, "Done."])
    assert re.search(rf"{only_run()['id']}.*completed.*{only_run()['cost']:.4f}", pi.output)
    assert len(pi.parent_requests) == 2
