"""The hosts that tierdown installs into. A row names a folder, whose modules are loaded only when they are needed."""

from importlib import import_module
from types import ModuleType
from typing import Literal, NamedTuple


class Row(NamedTuple):
    title: str
    folder: str
    has_hook: bool  # the folder has a `hook.py`, whose `answer(event)` serves `tierdown hook NAME`
    variable: str = ""  # one that it sets for the commands that its agent runs
    small: tuple[str, ...] = ()  # its built-in agents whose tier is `small`
    same: tuple[str, ...] = ()
    hides_task: bool = False  # a hook gets a task encrypted, and the parent knows a child by the name of its call

    def tier(self, agent: str) -> Literal["down", "small", "same"]:
        return "small" if agent.lower() in self.small else "same" if agent.lower() in self.same else "down"


HOSTS = {
    "claude": Row(
        "Claude Code", "claude_code", has_hook=True, variable="CLAUDECODE", small=("explore",), same=("plan",)
    ),
    "codex": Row("Codex", "codex", has_hook=True, variable="CODEX_THREAD_ID", small=("explorer",), hides_task=True),
    "opencode": Row("OpenCode", "opencode", has_hook=True, variable="OPENCODE", small=("explore", "scout")),
    "pi": Row("Pi", "pi", has_hook=False, variable="PI_MODEL", small=("explore", "researcher"), same=("reviewer",)),
}


def load(name: str, module: str) -> ModuleType:
    return import_module(f"tierdown.hosts.{HOSTS[name].folder}.{module}")
