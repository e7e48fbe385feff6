"""The hosts that tierdown installs into. A row names a folder, whose modules are loaded only when they are needed."""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Row(NamedTuple):
    title: str
    folder: str
    has_hook: bool  # the folder has a `hook.py`, whose `answer(event)` serves `tierdown hook NAME`
    variable: str = ""  # one that it sets for the commands that its agent runs


HOSTS = {
    "claude": Row("Claude Code", "claude_code", has_hook=True, variable="CLAUDECODE"),
    "codex": Row("Codex", "codex", has_hook=True, variable="CODEX_THREAD_ID"),
    "pi": Row("Pi", "pi", has_hook=False, variable="PI_MODEL"),
}


def load(name: str, module: str) -> ModuleType:
    return import_module(f"tierdown.hosts.{HOSTS[name].folder}.{module}")
