"""A real Pi with one contender installed, whose scripted parent launches children in the foreground."""

import json
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.overhead import environments, work
from benchmarks.overhead.rig import PATIENCE_SECONDS, TIERDOWN, Broken, Outcome, Rig
from tests.sealed import Sealed
from tests.support import NODE, PI_MODULES

_CLI = PI_MODULES / "@earendil-works/pi-coding-agent/dist/bundle/cli.js"


def _launching(contender: str, tasks: list[str]) -> tuple[str, list[tuple[str, dict]]]:
    """The text and the tool calls of a parent's reply that runs `tasks` at once and waits for them."""
    if contender == TIERDOWN:
        return "", [("subagent", {"agent": work.AGENT, "task": task, "background": False}) for task in tasks]
    if contender == "@tintinweb/pi-subagents":
        fixed = {"subagent_type": work.AGENT, "description": "Read the note", "run_in_background": False}
        return "", [("Agent", {"prompt": task, **fixed}) for task in tasks]
    if len(tasks) == 1:
        return "", [("subagent", {"agent": work.AGENT, "task": tasks[0], "async": False})]
    # pi-subagents takes one foreground call at a time. Its way to run several is a script in the reply.
    runs = [
        {"key": f"child{index}", "agent": work.AGENT, "task": task, "async": False} for index, task in enumerate(tasks)
    ]
    script = f"```js workflow\nreturn (await runs.all({json.dumps(runs)})).map((result) => result.output);\n```"
    return script, [("subagent", {"workflow": True, "async": False})]


def _folder(contender: str, rig: Rig) -> Path:
    """Pi's folder, kept from round to round, and with it what Pi has compiled."""
    folder = rig.scratch / f"pi-{contender.replace('/', '-')}"
    if folder.exists():
        return folder
    shutil.move(rig.home(), folder)
    settings = {"cacheWarming": "off", "quietStartup": True}
    if contender == TIERDOWN:
        shutil.rmtree(folder / "agents")  # it has the agent in its own home
        rig.process(rig.command, "install", "pi", env=rig.env(rig.home()) | {"PI_CODING_AGENT_DIR": str(folder)})
    else:
        settings["packages"] = [str(environments.package_of(contender))]
    if contender == "pi-subagents":
        size = rig.options.children
        config = {"toolActivation": "eager", "globalConcurrencyLimit": size, "maxSubagentSpawnsPerRun": size}
        (folder / "extensions/subagent").mkdir(parents=True)
        (folder / "extensions/subagent/config.json").write_text(json.dumps(config))
    (folder / "settings.json").write_text(json.dumps(settings))
    return folder


class Pi:
    def __init__(self, contender: str, rig: Rig, process: subprocess.Popen[bytes]) -> None:
        self._contender, self._rig, self._process = contender, rig, process

    def launch(self, batch: work.Batch) -> Outcome:
        """The CPU is that of the whole prompt, so it includes the parent's two turns."""
        text, calls = _launching(self._contender, batch.tasks())
        prompt = {"type": "prompt", "message": json.dumps({"batch": batch, "text": text, "calls": calls})}
        before = self._cpu()
        self._process.stdin.write(json.dumps(prompt).encode() + b"\n")
        self._process.stdin.flush()
        if not any(line.startswith(b'{"type":"agent_settled"') for line in self._process.stdout):
            raise Broken(f"Pi with {self._contender} ended, or was stopped after {PATIENCE_SECONDS} s")
        return self._rig.outcome(self._contender, batch, {"cpu": self._cpu() - before})

    def _cpu(self) -> float:
        """Of Pi and all its descendants, living or ended."""
        root, total = psutil.Process(self._process.pid), 0.0
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total


@contextmanager
def pi_with(contender: str, rig: Rig, sealed: Sealed) -> Iterator[Pi]:
    (temporary := rig.scratch / "tmp").mkdir(exist_ok=True)
    homes = {"HOME": rig.scratch / "user", "TIERDOWN_HOME": rig.home(), "TMPDIR": temporary}
    env = sealed.env(**homes, PI_CODING_AGENT_DIR=_folder(contender, rig), PI_OFFLINE=1)
    command = sealed.command(NODE, _CLI, "--mode", "rpc", "--model", work.PARENT, "--thinking", "high")
    with subprocess.Popen(
        command, cwd=rig.workspace, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.start()
        try:
            yield Pi(contender, rig, process)
            process.communicate()
        finally:
            watchdog.cancel()
            process.kill()
