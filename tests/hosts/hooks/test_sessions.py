"""What holds for a whole session: its budgets, what it is told once, and the list of its children."""

import pytest

from tests.hosts.hooks.children import OPUS, SONNET, Child, event, told
from tests.hosts.rig import hook, write
from tests.in_process import command_json

pytestmark = pytest.mark.usefixtures("no_fault")


def launch(session="talk", **arguments):
    call = event("PreToolUse", tool_name="Agent", model=OPUS, effort="high", tool_input=arguments, session_id=session)
    return hook("claude", call)


def refusal(session="talk"):
    return launch(session)["hookSpecificOutput"].get("permissionDecisionReason")


def mod(about, **fields):
    return hook("claude", event("Mod", about=about, **fields))


def test_a_launch_past_the_sessions_count_is_refused_in_that_session_alone(home):
    write(home / "config.toml", "host_budget_launches = 2")
    assert (refusal(), refusal()) == (None, None)
    assert "host_budget_launches" in refusal() and "do the work yourself" in refusal()
    assert "host_budget_launches" in mod("spawn", agent_type="workflow-subagent", is_unseen=True)["deny"]
    assert refusal("another") is None


def test_without_the_mod_a_forked_skill_counts_and_it_and_a_workflow_are_refused(home):
    def is_denied(tool, **arguments):
        return bool(hook("claude", event("PreToolUse", tool_name=tool, tool_input=arguments)))

    write(home / "config.toml", "host_budget_launches = 1")
    write(".claude/skills/mend/SKILL.md", "---\ncontext: fork\n---\nMend.")
    write(".claude/skills/style/SKILL.md", "Write well.")
    assert not is_denied("Skill", skill="mend") and not is_denied("Workflow")
    hook("claude", event("SubagentStart", agent_id="a", agent_type="general-purpose"))
    assert is_denied("Skill", skill="mend") and is_denied("Workflow")
    assert not is_denied("Skill", skill="style") and not is_denied("Skill", skill="unknown")


def test_the_users_command_is_answered_by_a_hook_and_no_other_prompt_is():
    assert "no subagents" in hook("claude", event("UserPromptExpansion"))["reason"]
    assert "no subagents" in hook("codex", event("UserPromptSubmit", prompt="$tierdown "))["reason"]
    assert not hook("codex", event("UserPromptSubmit", prompt="$tierdown is what?"))


@pytest.mark.parametrize("has_ended", [True, False])
def test_the_cost_of_ended_and_of_running_children_counts(home, has_ended):
    write(home / "config.toml", "host_budget_cost = 1")
    child = Child().spend(SONNET, 1000)
    assert refusal() is None
    child.spend(SONNET, 1_000_000)
    if has_ended:
        child.stop()
    assert "host_budget_cost is $1.00" in refusal()


def test_the_other_budgets_leave_these_children_out(home):
    write(home / "config.toml", "budget_launches = 1\nbudget_daily_cost = 0.01")
    Child().spend(SONNET, 1_000_000).stop()
    assert refusal() is None


def test_a_thing_is_said_once_in_a_session():
    first, again, other = (launch(subagent_type=agent).get("systemMessage") for agent in (None, None, "Plan"))
    assert "sonnet" in first and again is None and "Plan runs on" in other
    assert launch("another")["systemMessage"] == first


def test_the_list_has_each_childs_outcome_cost_and_id():
    assert "no subagents" in mod("list")["text"]
    first = Child("a", description="Mend the parser").spend(SONNET, 20_000)
    first.stop("GIVE UP: hard")
    first.spend(OPUS, 1000).stop()
    Child("b", description="Read the docs")
    [run] = command_json("ls")
    status, _, ended, running, _ = mod("list")["text"].splitlines()
    assert ended.split("  ")[:2] == [run["id"], "completed"] and f"{OPUS} (climbed)" in ended
    assert f"${run['cost']:.4f}" in ended and ended.endswith("Mend the parser")
    assert running.startswith("(none yet)") and "running" in running and running.endswith("Read the docs")
    assert (
        status == f"2 children (1 running) · ${run['cost']:.4f} at list prices · lost ${-run['saving']:.4f} · 1 climb"
    )


@pytest.mark.parametrize(("tokens", "in_place"), [(29_000, True), (31_000, False)])
def test_a_child_climbs_in_place_only_while_its_history_is_short(tokens, in_place):
    assert bool(Child("a").spend(SONNET, tokens).stop("GIVE UP: THE-REASON")) == in_place
    assert ("Launch the task again" in told()) != in_place
    if not in_place:
        again = Child("b")
        assert again.launched == (None, "medium") and "THE-REASON" in again.brief
        assert mod("status")["status"].endswith("· 1 climb")


def test_a_child_that_overflows_is_launched_again_on_another_model():
    Child("a", mod=False).run("touch a.py").send("StopFailure", last_assistant_message="Prompt is too long")
    assert "ran out of room in its context window on sonnet at medium" in (note := told()) and OPUS in note
    again = Child("b", mod=False)
    assert again.launched == (None, "medium")
    again.send("StopFailure", last_assistant_message="Prompt is too long")
    assert "No higher rung" in told()


def test_a_child_at_its_limit_of_turns_is_checked(home):
    write(home / "config.toml", 'verify = "test ! -e a.py"')
    command_json("trust", "--yes")
    Child().run("touch a.py")
    result = {"status": "completed", "agentId": "a", "turnLimit": {"turns": 2}}
    note = hook("claude", event("PostToolUse", tool_response=result))["hookSpecificOutput"]["additionalContext"]
    assert "limit of turns" in note and "failed the check" in note
    assert [(run["status"], run["verified"]) for run in command_json("ls")] == [("limit", False)]


def test_a_late_notification_does_not_end_a_child_that_has_been_woken():
    child = Child()
    child.stop()
    child.send("SubagentStart")
    hook("claude", event("UserPromptSubmit", prompt="<task-id>a</task-id><status>completed</status>"))
    child.run("touch a.py").stop()
    assert [(run["status"], run["files_changed"]) for run in command_json("ls")] == [("completed", ["a.py"])]


def test_a_look_up_that_cites_what_does_not_exist_is_asked_once_and_then_climbs():
    write("src/real.py", "one\ntwo\n")
    assert Child("a", subagent_type="Explore").stop("It is in src/real.py:2.") is None
    child = Child("b", subagent_type="Explore")
    first = child.option()
    assert "no src/real.py:9" in child.stop("It is in src/real.py:9.") and child.option() == first
    assert child.stop("It is in src/made_up.py:1.") and child.option() != first


@pytest.mark.parametrize(
    ("own", "parent", "tier", "starts_on", "climbs_to"),
    [
        ("opus", OPUS, "down", "sonnet", OPUS),
        ("opus", SONNET, "same", "sonnet", None),
        ("sonnet", OPUS, "small", "haiku", "sonnet"),
        ("sonnet", OPUS, "down", None, None),
        ("haiku", OPUS, "down", None, None),
        ("some-other-model", OPUS, "small", None, None),
    ],
)
def test_an_unpinned_agent_is_routed_by_its_tier_and_never_above_its_own_model(
    home, own, parent, tier, starts_on, climbs_to
):
    write(".claude/agents/critic.md", f"---\nname: critic\ndescription: Reviews.\nmodel: {own}\n---\nReview.")
    write(home / "config.toml", f"host_tiers.critic = '{tier}'")
    assert Child("pinned", subagent_type="critic", parent=parent).launched[0] is None
    write(home / "config.toml", f"host_tiers.critic = '{tier}'\nhost_unpin = ['Critic']")
    assert Child("named", subagent_type="critic", parent=parent, model="opus").launched[0] == "opus"
    child = Child(subagent_type="critic", parent=parent, mod=False)
    assert child.launched[0] == starts_on
    child.option(model=starts_on or own)
    child.spend(f"claude-{starts_on or 'haiku'}-5-5", 1000)
    models = {child.option()[0]}
    while child.stop("GIVE UP: hard"):
        models.add(child.option()[0])
    assert models == {starts_on or own, climbs_to} - {None}


def test_an_unpinned_agent_saves_against_its_own_model(home):
    write(".claude/agents/critic.md", "---\nname: critic\ndescription: Reviews.\nmodel: sonnet\n---\nReview.")
    write(home / "config.toml", "host_tiers.critic = 'small'\nhost_unpin = 'critic'")
    Child("a", subagent_type="critic").spend("claude-haiku-5-5", 1000).stop()
    Child("b", model="sonnet").spend("claude-sonnet-5-6", 1000).stop()
    on_sonnet, unpinned = command_json("ls")
    assert unpinned["cost_at_parent"] == on_sonnet["cost"]


def test_a_call_that_another_hook_rewrites_is_left_to_that_hook_unless_the_mod_routes(monkeypatch):
    def with_hook(script):
        write(".claude/other.sh", script)
        group = {
            "matcher": "Agent",
            "hooks": [{"type": "command", "command": 'sh "$CLAUDE_PROJECT_DIR"/.claude/other.sh'}],
        }
        write(".claude/settings.json", {"hooks": {"PreToolUse": [group]}})
        return launch()

    assert "updatedInput" in with_hook("cat >> log")["hookSpecificOutput"]
    answer = with_hook("jq '{hookSpecificOutput: {updatedInput: .tool_input}}'")
    assert list(answer) == ["systemMessage"] and "rewrites such calls too" in answer["systemMessage"]
    monkeypatch.setenv("TIERDOWN_MOD", "1")
    assert hook("claude", event("PreToolUse", tool_name="Agent", model=OPUS, tool_use_id="a", tool_input={})) is None
    assert mod("spawn", call="a", agent_type="general-purpose") == {"model": "sonnet"}


def test_a_step_that_did_not_take_is_taken_back_in_words():
    Child(mod=False).spend(OPUS, 1000).stop()
    assert "ran on its parent's model after all" in told()
    assert command_json("ls")[0]["saving"] == 0
