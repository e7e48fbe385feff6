"""What OpenCode's plugin is answered. tests/real has the plugin itself in the real host."""

from pathlib import Path

from tests.hosts.rig import LEVELS, hook

OPUS, SONNET, HAIKU = "claude-opus-5-5", "claude-sonnet-5-5", "claude-haiku-5-5"
RESULT = "<task_result>\nfirst\n</task_result>"


def send(kind, child="a", **fields):
    ids = {"session_id": "talk", "agent_id": child, "agent_type": "general", "cwd": str(Path.cwd())}
    return hook("opencode", {"hook_event_name": kind, **ids, **fields})


def launch(child="a", **own):
    parent = {"providerID": "anthropic", "modelID": OPUS, "variant": "high"}
    return send("Launch", child, parent=parent, own=own, variants=dict.fromkeys((OPUS, SONNET, HAIKU), LEVELS))["model"]


def test_a_give_up_climbs_and_the_last_answer_takes_the_place_of_the_first():
    assert launch() == {"modelID": SONNET, "variant": "medium"}
    assert send("Stop", text="GIVE UP: hard", result=RESULT)["model"] == {"modelID": OPUS, "variant": "medium"}
    result = send("Stop", text=r"second \1", result=RESULT, was_continued=True)["result"]
    assert result.startswith(RESULT.replace("first", r"second \1")) and "after a climb" in result
    assert launch()["modelID"] == OPUS  # as when its parent resumes it


def test_another_providers_model_is_left_alone():
    assert launch(model={"providerID": "openai", "modelID": "gpt-6.1-sol"}) == {}


def test_only_a_refusal_makes_the_next_launch_pass_over_a_model():
    for child, status in (("a", 500), ("b", 404)):
        assert launch(child)["modelID"] == SONNET
        send("Error", child, error={"data": {"statusCode": status}})
    assert launch("c")["modelID"] == HAIKU
