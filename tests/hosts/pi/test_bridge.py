"""The protocol, spoken to `tierdown bridge` by a client written from docs/reference/pi-protocol.md."""

import json
import signal
import subprocess

import pytest

from tests.support import TIERDOWN, cli

PARENT = {"model": "p/claude-opus-5-5", "thinking": "high", "tools": ["read", "grep", "find", "ls"]}
MODELS = [{"provider": "p", "id": f"claude-{rung}-5-5", "reasoning": True} for rung in ("opus", "haiku")]
USAGE = {"input": 7, "output": 3, "cache_read": 0, "cache_write": 0}


class Client(subprocess.Popen):
    def __init__(self):
        super().__init__([*TIERDOWN, "bridge"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.unread = []

    def send(self, method, number=None, /, **params):
        message = {"method": method, "params": params, **({"id": number} if number else {})}
        self.stdin.write(json.dumps(message, ensure_ascii=False).encode() + b"\n")
        self.stdin.flush()

    def take(self, wanted):
        while not (found := [message for message in self.unread if wanted(message)]):
            self.unread.append(json.loads(self.stdout.readline()))
        self.unread.remove(found[0])
        return found[0]

    def ask(self, method, /, **params):
        self.send(method, 1, **params)
        return self.take(lambda message: "method" not in message)

    def told(self, method):
        return self.take(lambda message: message.get("method") == method)["params"]

    def launch(self):
        self.ask("hello", protocol=1, trusted=False)
        self.send("models", models=MODELS)
        return self.ask("launch", call="c1", parent=PARENT, agent="explore", task="Look \u2028here.")["result"]["run"]


@pytest.fixture
def client():
    with Client() as process:
        yield process


def test_a_run_from_hello_to_its_end(client):
    assert client.ask("agents")["error"]["code"] == "protocol"
    assert "protocol 2" in client.ask("hello", protocol=2)["error"]["message"]
    assert client.ask("dance")["error"]["code"] == "unknown_method"
    run = client.launch()
    start = client.told("child.start")
    assert (start["model"], start["thinking"], start["prompt"]) == ("claude-haiku-5-5", "medium", "Look \u2028here.")
    text = "Found \x1b[2J" + "x" * 300_000
    client.ask("child.replied", child=start["child"], text=text, usage=USAGE, messages=["{}"])
    client.send("child.end", child=start["child"], text=text)
    ended = client.told("ended")
    assert (ended["run"]["id"], ended["run"]["status"], ended["run"]["usage"]) == (run["id"], "completed", USAGE)
    assert r"Found \x1b[2J" in ended["text"]
    assert client.ask("launch", task="No parent.")["error"]["code"] == "system"
    assert client.ask("result", id=run["id"])["result"]["text"] == ended["text"]


def test_another_sessions_child_cannot_be_directed(client, monkeypatch, tmp_path):
    run_id = client.launch()["id"]
    for folder, methods in ((".", ("steer", "cancel")), (tmp_path, ("result", "resume"))):
        monkeypatch.chdir(folder)
        with Client() as other:
            other.ask("hello", protocol=1, trusted=True)
            assert {other.ask(method, id=run_id, task="x")["error"]["code"] for method in methods} == {"not_allowed"}
    client.send_signal(signal.SIGTERM)
    assert client.wait(60) == 0


def test_a_line_that_is_no_message_ends_the_process_with_the_reason(client):
    _, said = client.communicate(b"hello\n", timeout=60)
    assert client.returncode == 2
    assert b"not a message" in said


def test_by_hand_it_says_what_it_is_for():
    done = cli("bridge", stdin=subprocess.DEVNULL)
    assert done.returncode == 2
    assert "tierdown install pi" in done.stderr
