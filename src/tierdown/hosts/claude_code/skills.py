"""Which of Claude Code's skills run as a child, by their files. Those that are built into it have none."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tierdown.config.agents.document import read_cached
from tierdown.config.places import Places
from tierdown.errors import Refused
from tierdown.hosts.claude_code import files


def is_forked(places: Places, skill: str) -> bool:
    for path in _files_of(places, skill.removeprefix("/")):
        with suppress(Refused):  # there is no such file, or it is broken
            return read_cached(str(path), places.cache).fields.get("context") == "fork"
    return False


def _files_of(places: Places, skill: str) -> Iterator[Path]:
    """Where it may be defined, in the order in which Claude Code looks. A plugin's skill is named `plugin:skill`."""
    plugin, colon, name = skill.rpartition(":")
    roots = [files.home(places), *(project / ".claude" for project in places.projects)]
    if colon:
        roots = list(map(Path, files.plugin_roots(places, plugin)))
    for root in roots:
        yield root / "skills" / name / "SKILL.md"
        yield root / "commands" / f"{name}.md"
