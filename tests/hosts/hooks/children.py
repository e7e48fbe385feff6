"""A child of Claude Code's, played through the hooks in the test's own process."""

import json
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

from tests.hosts.rig import hook, lines, write
from tests.in_process import command

OPUS, SONNET = "claude-opus-5-5", "claude-sonnet-5-5"
CHECK = "! grep -rH BAD --include=*.txt ."


def settings(verify=CHECK, more="", trusted=True):
    write(Path.home().parent / "tierdown/config.toml", f"verify = {json.dumps(verify)}\n{more}")
    if trusted:
        command("trust", "--yes")


def worktree(path=".claude/worktrees/w"):
    subprocess.run(
        f"git add . && git commit -qm Begin --allow-empty && git worktree add -q {path}", shell=True, check=True
    )
    return Path(path).resolve()


def event(kind, **fields):
    common = {"session_id": "talk", "transcript_path": str(Path.home() / "talk.jsonl"), "cwd": str(Path.cwd())}
    return {"hook_event_name": kind, **common, **fields}


def told():
    answer = hook("claude", event("PostToolUse", tool_name="Agent"))
    return answer["hookSpecificOutput"]["additionalContext"] if answer else ""


class Child:
    """One child as Claude Code reports it."""

    def __init__(self, name="a", task="Mend it.", mod=True, description=None, mode="default", parent=OPUS, **arguments):
        self.name, self.transcript = name, Path.home() / f"talk/subagents/agent-{name}.jsonl"
        given = {"description": description or name, "prompt": task, **arguments}
        launch = event("PreToolUse", tool_name="Agent", tool_use_id=name, model=parent, effort="high", tool_input=given)
        self.answer = hook("claude", launch | {"permission_mode": mode}) or {}
        call = self.answer.get("hookSpecificOutput", {}).get("updatedInput", given)
        self.agent = arguments.get("subagent_type", "general-purpose")
        self.launched = (call.get("model"), call.get("effort"))
        write(self.transcript.with_suffix(".meta.json"), {"toolUseId": name, "modelNotNamed": True})
        self.note("user", task)
        self.brief = self.send("SubagentStart")["hookSpecificOutput"]["additionalContext"]
        if mod:
            self.option()

    def send(self, kind, **fields):
        return hook("claude", event(kind, agent_id=self.name, agent_type=self.agent, **fields))

    def note(self, kind, content, **message):
        entry = {"type": kind, "timestamp": datetime.now(UTC).isoformat(), "message": {"content": content, **message}}
        with self.transcript.open("a") as file:
            file.write(lines(entry))

    def run(self, text):
        call = str(time.monotonic())
        time.sleep(0.002)
        self.note("assistant", [{"type": "tool_use", "id": call, "name": "Bash", "input": {"command": text}}])
        subprocess.run(text, shell=True, check=False)
        self.note("user", [{"type": "tool_result", "tool_use_id": call}])
        return self

    def spend(self, model, tokens):
        """One model call, with that many tokens in and none out."""
        time.sleep(0.002)
        self.note("assistant", [], id=str(time.monotonic()), model=model, usage={"input_tokens": tokens})
        time.sleep(0.002)
        return self

    def option(self, about="step", model=SONNET):
        answer = self.send("Mod", about=about, model=model, effort="medium")
        return answer and tuple(answer["option"].values())

    def stop(self, answer="Done."):
        """What it is sent back with, if anything."""
        return (self.send("SubagentStop", last_assistant_message=answer) or {}).get("reason")
