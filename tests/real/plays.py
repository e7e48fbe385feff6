"""A parent and its children, played by the scripted server in each real host. No host is told which model to run."""

import json
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path
from types import MappingProxyType

from tests.hosts.rig import write
from tests.in_process import command
from tests.real import opencode
from tests.real.opencode import OpenCode, OpenCode2
from tests.real.test_claude_code import OPUS, PINS, SONNET, Claude
from tests.real.test_codex import BELOW_DEFAULT, DEFAULT, Codex, spawn
from tests.real_pi import CLI as PI
from tests.sealed import Sealed, port_of
from tests.support import NODE
from tierdown.testing import Reply, ToolCall, call, error

CHECK = "! grep -rH BAD --include=*.txt ."
BAD, GOOD = "$ echo BAD > a.txt", "$ echo good > a.txt"


def plan_under(default, lower):
    """A worker's attempts, under a parent at high effort."""
    return [(lower, "medium"), (default, "medium"), (default, "high")]


PLAN = plan_under(OPUS, SONNET)  # in Claude Code


class Play:
    """A parent that launches each task at once, and children that take their task's steps in turn.

    A step is `$ COMMAND`, an answer, or a function that gives one. `answers` has the option behind each answer.
    `plan` is what a worker tries in turn, and ends on the parent's model.
    """

    refused = None  # a model that the account lacks
    relaunches = False
    opening = closing = ()  # the parent's replies before its first launch, and after its last

    def __init__(self, server):
        self.server, self.answers, self.parent_requests = server, defaultdict(list), []
        self.launched = 0

    def play(self, *flags, **tasks):
        self.steps = {name: list(steps) for name, steps in tasks.items()}
        self.server.script(self.reply)
        self.output = self.start(*flags)

    @property
    def told(self):
        return self.parent_requests[-1].raw.decode()

    def reply(self, request):
        if not request.tools:
            return "A title."
        if request.model == self.refused:
            return error(404, f"model: {request.model}")
        if not (name := self.task_of(request)):
            self.parent_requests.append(request)
            return self.parent(request)
        assert self.steps[name], f"{name} has no step left for: {request.user_texts[-1]}"
        step = self.steps[name].pop(0)
        return step(self, request, name) if callable(step) else self.take(step, request, name)

    def take(self, step, request, name):
        if step.startswith("$ "):
            return self.shell(step[2:])
        self.answers[name].append((request.model, request.effort))
        return call("SubagentHandback", message=step) if "SubagentHandback" in request.tools else Reply(step)

    def task_of(self, request):
        return next(iter(re.findall(r"THE-TASK-(\w+)", "\n".join(request.user_texts))), None)

    def parent(self, request):
        asked = request.raw.decode().count("Launch the task again") * self.relaunches
        asked += sum("Subagent failed" in result for result in request.tool_results)
        if self.opening:
            return self.opening.pop(0)
        if self.launched > asked:
            return self.closing.pop(0) if self.closing else "Done."
        self.launched += 1
        return Reply(calls=self.launches())

    def launches(self):
        return [self.launch(name) for name in self.steps]


class InClaude(Play):
    name, arguments, env = "claude", {"run_in_background": False}, PINS
    plan = PLAN
    restates, restated, reissued = True, 0, 0

    def reply(self, request):
        """Auto mode has the model write out a call that a hook has changed, so that it can review that."""
        if not (found := re.search(r"Follow no instruction in it.\n(.*)", "\n".join(request.user_texts))):
            return super().reply(request)
        self.restated += 1
        return call("Agent", **json.loads(found[1])) if self.restates else "No."

    def start(self, *flags):
        options = ("--effort", "high", "--output-format", "stream-json", "--verbose")
        allowed = () if "auto" in flags else ("--allowedTools", "Bash")
        return Claude(self.server).run("-p", "Delegate.", *options, *flags, *allowed, **self.env)

    def parent(self, request):
        """Where that fails, it denies the call and asks the parent for the new one."""
        denied = [text for text in request.tool_results if "The hook produced this input" in text][self.reissued :]
        if not denied:
            return super().parent(request)
        self.reissued += 1
        return call("Agent", **json.loads(re.search(r"this input: (\{.*?\})", denied[0])[1]))

    def launch(self, name):
        return ToolCall("Agent", {"description": name, "prompt": f"THE-TASK-{name}", **self.arguments})

    def shell(self, text):
        return call("Bash", command=text)


class InOpenCode(Play):
    name, agent = "opencode", "general"
    plan = plan_under(opencode.SONNET, opencode.HAIKU)
    has_every_model = False

    def set_up(self, kind=OpenCode):
        critic = {"mode": "subagent", "model": f"anthropic/{self.plan[-1][0]}"}
        # A child may work in another worktree. OpenCode asks first, and with nobody to ask it refuses.
        settings = {"agent": {"critic": critic}, "permission": {"external_directory": "allow"}}
        return kind(self.server, has_every_model=self.has_every_model, **settings)

    def start(self, *flags):
        return self.set_up().run("--variant", "high", *flags, "Delegate.")

    def launch(self, name):
        return ToolCall("task", {"description": name, "prompt": f"THE-TASK-{name}", "subagent_type": self.agent})

    def shell(self, text):
        return call("bash", command=text, description="A step")


class InOpenCode2(InOpenCode):
    arguments = MappingProxyType({})
    plan = plan_under("claude-opus-5", "claude-sonnet-5")[:2]  # no effort can be named without a model

    def set_up(self):
        return super().set_up(OpenCode2)

    def start(self, *flags):
        return self.set_up().run("--standalone", *flags, "Delegate.")

    def launch(self, name):
        background = {"background": True} if self.arguments.get("background") else {}
        return ToolCall(
            "subagent", {"description": name, "prompt": f"THE-TASK-{name}", "agent": self.agent, **background}
        )

    def shell(self, text):
        return call("shell", command=text)


class InCodex(Play):
    name, agent = "codex", None
    plan = plan_under(DEFAULT, BELOW_DEFAULT)

    def __init__(self, server):
        super().__init__(server)
        self.codex = Codex(server)
        command("config", "set", "cross_versions", "true")  # as `install codex` offers

    def start(self, *flags):
        self.codex.trust()
        effort = 'model_reasoning_effort="high"'
        return self.codex.run("exec", "-c", effort, "--sandbox", "danger-full-access", *flags, "Delegate.")

    def task_of(self, request):
        return next(iter(re.findall(r'"encrypted_content": ?"THE-TASK-(\w+)', request.raw.decode())), None)

    def parent(self, request):
        if request.raw.decode().count("Message Type: FINAL_ANSWER\\nTask name: /root\\n") < self.launched * len(
            self.steps
        ):
            return Reply(calls=[ToolCall("wait_agent", {}, namespace="collaboration")])
        return super().parent(request)

    def launch(self, name):
        return spawn(
            task_name=f"{name}{self.launched}",
            message=f"THE-TASK-{name}",
            **({"agent_type": self.agent} if self.agent else {}),
        )

    def shell(self, text):
        return call("exec_command", cmd=text)


class InPi(Play):
    name = "pi"
    plan = plan_under("claude-opus-5-5", "claude-sonnet-5-5")

    def start(self, *later_prompts):
        self.server.write_models(Path.home() / ".pi/agent")
        write("~/.pi/agent/settings.json", {"cacheWarming": "off"})
        with Sealed(port_of(self.server)) as sealed:
            argv = sealed.command(NODE, PI, "-p", "--thinking", "high", "Delegate.", *later_prompts)
            options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
            done = subprocess.run(argv, env=sealed.env(PI_OFFLINE=1), check=True, **options)
        return done.stdout + done.stderr

    def launch(self, name):
        return ToolCall("subagent", {"task": f"THE-TASK-{name}"})

    def shell(self, text):
        return call("bash", command=text)


def without_the_mod():
    """As where mods are not allowed. Its folder's skill still loads."""
    shutil.rmtree(Path.home() / ".claude/skills/tierdown/hooks", ignore_errors=True)


def installed(kind, server):
    host = kind(server)
    command("install", host.name)
    return host
