"""Which commands from files may run in a project.

Even the user's own `make test` runs a stranger's Makefile. So a command from the settings, or from a project's agent,
runs only where the user has run `tierdown trust`, and only if it is one of those that they were shown.
"""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tierdown.config.files import read_text, write_atomically
from tierdown.config.places import Places
from tierdown.config.settings import CALLER, Settings
from tierdown.errors import ConfigError


class Command(NamedTuple):
    purpose: str  # "verify", "setup", or a field of an agent: "verify of agent worker"
    text: str
    source: str  # the file that holds it


class Standing(NamedTuple):
    """What applies to every child that can write. A command that may not run is None, and has a warning."""

    verify: str | None
    setup: str | None
    protect: tuple[str, ...]
    warnings: dict[str, str]  # by purpose


def project_of(places: Places) -> Path:
    return places.projects[-1] if places.projects else places.workspace


def settings_commands(settings: Settings) -> Iterator[Command]:
    for purpose, text in (("verify", settings.verify), ("setup", settings.setup)):
        if text:
            yield Command(purpose, text, settings.sources[purpose])


def standing(places: Places, settings: Settings) -> Standing:
    allowed, warnings = {}, {}
    for command in settings_commands(settings):
        if command.source == CALLER or is_trusted(places, command):
            allowed[command.purpose] = command.text
        else:
            warnings[command.purpose] = not_trusted(command)
    return Standing(allowed.get("verify"), allowed.get("setup"), settings.protect, warnings)


def not_trusted(command: Command) -> str:
    outcome = "The work was not checked by" if command.purpose.startswith("verify") else "tierdown did not run"
    return (
        f"{outcome} `{command.text[:200]}` ({command.purpose} in {command.source}): that command is not trusted in "
        "this project. The user can allow it with `tierdown trust`."
    )


def is_trusted(places: Places, command: Command) -> bool:
    return [command.purpose, command.text] in _stored(places).get(str(project_of(places)), [])


def remember(places: Places, commands: Iterable[Command]) -> None:
    """Trust exactly `commands` in this project, in place of any before."""
    stored = _stored(places) | {str(project_of(places)): [[each.purpose, each.text] for each in commands]}
    write_atomically(_file(places), json.dumps({name: each for name, each in stored.items() if each}, indent=1))


def _file(places: Places) -> Path:
    return places.state / "trust.json"


def _stored(places: Places) -> dict[str, list[list[str]]]:
    file = _file(places)
    try:
        stored = json.loads(read_text(file)) if os.path.lexists(file) else {}
    except (ValueError, RecursionError):
        stored = None
    if not isinstance(stored, dict) or not all(isinstance(each, list) for each in stored.values()):
        raise ConfigError("bad_settings", f"{file} is damaged. Remove it, and run `tierdown trust` again.")
    return stored
