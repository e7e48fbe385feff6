"""What a user sees of the children, and does to them, in a real terminal."""

import dataclasses
import re
import shutil
import threading

import pytest

from tests.hosts.pi.terminal import Terminal
from tests.real_pi import OPUS
from tierdown.testing import Reply, by_turn, call

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")


@pytest.fixture
def terminal(site, workspace):
    (workspace / "client.py").write_text("TIMEOUT = None\n")
    with Terminal(site, workspace, 80) as started:
        started.shows("claude-opus-5-5")
        yield started


def set_timeout(value):
    return call("write", path="client.py", content=f"TIMEOUT = {value}\n")


def test_a_row_follows_its_child_through_a_failed_check_and_a_climb(terminal, cast, workspace):
    gate = threading.Event()
    read = call("read", path="client.py")
    weak = by_turn(read, set_timeout(1), "Set.")
    strong = by_turn(dataclasses.replace(read, gate=gate), set_timeout(10), "Set to 10.")
    cast.child("Add a timeout", lambda request: (strong if request.model in OPUS else weak)(request))
    cast.child("Find the 重试", call("grep", pattern="RETRIES"), Reply(silent=True))
    check = "grep -q 10 client.py || { echo too short; false; }"
    cast.parent_calls({"agent": "explore", "task": "Find the 重试 \x1b[2J"}, {"task": "Add a timeout", "verify": check})
    terminal.enter("Go on.")
    screen = terminal.shows("try 2/3", "grep RETRIES", "claude-sonnet-5-5 failed its check: too short")
    assert re.search(r"explore +running +\d:\d\d +try 1/3 +\$0\.\d{4} .*Find the 重试 \\x1b\[2J", screen)
    assert re.search(r"worker +running +\d:\d\d +try 2/3 +\$0\.\d{4} .*Add a timeout", screen)
    assert re.search(r"claude-opus-5-5 medium +thinking", screen)
    assert "checking" not in screen
    clock = re.search(r"worker +running +\d:\d\d", screen)[0]
    terminal.shows(without=[clock])
    terminal.resize(200)
    screen = terminal.shows("anthropic/claude-opus-5-5 medium   Add a timeout")
    assert re.search(r"explore +running .* anthropic/claude-haiku-5-5 medium +Find the .* grep RETRIES", screen)
    gate.set()
    terminal.shows("verified; changed: client.py")
    assert (workspace / "client.py").read_text() == "TIMEOUT = 10\n"


def test_the_live_view_follows_steers_cancels_undoes_applies_and_resumes(terminal, cast, workspace):
    gate = threading.Event()
    read = dataclasses.replace(call("read", path="client.py"), gate=gate)
    cast.child("Tune it", read, set_timeout(5), Reply(silent=True))
    terminal.type("/subagents wor")
    terminal.shows("→ worker")
    terminal.press("Tab")
    terminal.enter(" Tune it")
    run_id = re.search(r"Run (\w+) started", terminal.shows(" started. worker"))[1]
    terminal.type(f"/subagents look {run_id[:4]}")
    terminal.shows(f"→ {run_id}", "worker, running: Tune it")
    terminal.press("Tab")
    terminal.shows(f"/subagents look {run_id}")
    terminal.press("Enter")
    terminal.shows("> Tune it", "s steer · c cancel")
    terminal.press("s")
    terminal.enter("Five is enough.")
    terminal.shows("gets the message")
    gate.set()
    screen = terminal.shows("● read client.py", "> Five is enough.", "● write client.py")
    assert '"path"' not in screen
    terminal.press("Tab")
    terminal.shows("-TIMEOUT = None", "+TIMEOUT = 5", without=["● read"])
    terminal.resize(200)
    terminal.shows("● read client.py", "│ +TIMEOUT = 5")
    terminal.press("c")
    terminal.shows("cancelled", "u undo")
    terminal.press("u")
    terminal.shows("a apply", "held: client.py")
    assert (workspace / "client.py").read_text() == "TIMEOUT = None\n"
    terminal.press("a")
    terminal.shows("u undo")
    assert (workspace / "client.py").read_text() == "TIMEOUT = 5\n"
    cast.child("Tune it", lambda _: "All tuned.")
    terminal.press("r")
    terminal.enter("Finish.")
    terminal.shows("completed")
    terminal.press("Escape")
    terminal.shows("All tuned.", without=["esc close"])
    assert not cast.parent_requests
