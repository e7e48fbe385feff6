"""The real Pi, sealed in with the scripted server."""

import json
import subprocess
import threading
from contextlib import contextmanager

import psutil

from tests.sealed import Sealed, port_of
from tests.support import NODE, PI_MODULES, eventually
from tierdown.testing import Reply, ScriptedServer, ToolCall, by_turn

PACKAGE = PI_MODULES / "@earendil-works/pi-coding-agent"
CLI = PACKAGE / "dist/bundle/cli.js"
OPUS, SONNET, HAIKU = (f"anthropic/claude-{rung}-5-5" for rung in ("opus", "sonnet", "haiku"))


class Site:
    """A user's Pi folder that points at a scripted server, and the way to run Pi with it."""

    def __init__(self, root, server, sealed):
        self.root, self.server, self.sealed = root, server, sealed
        self.folder = root / "agent"
        server.write_models(self.folder)
        (self.folder / "settings.json").write_text(json.dumps({"cacheWarming": "off", "quietStartup": True}))

    def command(self, *args):
        return self.sealed.command(NODE, CLI, *args)

    def env(self, **variables):
        homes = {"HOME": self.root, "TIERDOWN_HOME": self.root / "tierdown", "PI_CODING_AGENT_DIR": self.folder}
        return self.sealed.env(**{**homes, "PI_OFFLINE": 1, **variables})


@contextmanager
def site_in(root):
    with ScriptedServer() as server, Sealed(port_of(server)) as sealed:
        yield Site(root, server, sealed)


class Cast:
    """Scripts a parent and its children on one server. A child is known by a phrase in its task."""

    def __init__(self, server):
        self.parent_replies, self.parent_requests, self.child_requests = [], [], []
        self._children = {}
        server.script(self._answer)

    def parent_calls(self, *calls):
        """The parent's next reply calls `subagent` once for each of `calls`."""
        self.parent_replies.append(Reply(calls=[ToolCall("subagent", arguments) for arguments in calls]))

    def child(self, phrase, *replies):
        self._children[phrase] = replies[0] if callable(replies[0]) else by_turn(*replies)

    def requests_of(self, phrase):
        return [request for request in self.child_requests if phrase in "".join(request.user_texts)]

    def _answer(self, request):
        if "You cannot delegate" not in request.system:
            self.parent_requests.append(request)
            return self.parent_replies.pop(0) if self.parent_replies else "Noted."
        self.child_requests.append(request)
        task = "".join(request.user_texts)
        return next((script(request) for phrase, script in self._children.items() if phrase in task), "Done.")


class Pi:
    """Pi in RPC mode, which is interactive as far as an extension can tell."""

    def __init__(self, site, workspace, *args, **variables):
        self.workspace = workspace
        self.events = []
        self.process = subprocess.Popen(
            site.command("--mode", "rpc", "--model", OPUS, "--thinking", "high", *args),
            cwd=workspace,
            env=site.env(**variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._sent = 0
        threading.Thread(target=lambda: self.events.extend(map(json.loads, self.process.stdout)), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.quit()
        finally:
            self.process.kill()

    def quit(self):
        self.process.stdin.close()
        return self.process.wait(60)

    def send(self, **message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def seen(self, since=0, **fields):
        return [event for event in self.events[since:] if fields.items() <= event.items()]

    def expect(self, since=0, **fields):
        def found():
            assert self.process.poll() is None, "Pi has exited"
            return self.seen(since, **fields)

        return eventually(found)[0]

    def ask(self, command, **fields):
        self._sent += 1
        self.send(type=command, id=str(self._sent), **fields)
        response = self.expect(type="response", id=str(self._sent))
        assert response["success"], response
        return response.get("data")

    def begin(self, text="Go."):
        """Send a prompt, and return the place in `events` from which its own begin."""
        mark = len(self.events)
        self.ask("prompt", message=text)
        return mark

    def finish(self, mark):
        """Wait until the parent has settled, and return the results of its tool calls."""
        self.expect(mark, type="agent_settled")
        return [
            Result(event) for event in self.seen(mark, type="tool_execution_end") if "parentToolCallId" not in event
        ]

    def delivered(self):
        """The text of every result message in the present session."""
        messages = self.ask("get_messages")["messages"]
        return [message["content"] for message in messages if message.get("customType") == "subagent"]

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def bridge(self):
        (found,) = (child for child in psutil.Process(self.process.pid).children() if "bridge" in child.cmdline())
        return found


class Result:
    def __init__(self, event):
        self.text = event["result"]["content"][0]["text"]
        self.failed = event["isError"]
        self.run = (event["result"].get("details") or {}).get("run")

    def __repr__(self):
        return f"Result({self.text!r})"


def are_gone(processes):
    def gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(gone, processes))
