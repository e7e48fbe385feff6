"""Finds another hook that may rewrite the same call. Of two rewrites a host keeps one, and drops the other whole."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tierdown.base.types import Json
from tierdown.config.files import read_text
from tierdown.config.places import Places
from tierdown.errors import Refused
from tierdown.hosts.events import matches
from tierdown.hosts.hooks.launching import LeftAlone

_SIGN = "updatedInput"  # the field by which a hook rewrites a call


def leave_to_another_hook(files: Mapping[Path, Json], tool: str, places: Places) -> None:
    """Raises `LeftAlone` if one of these files has a hook for `tool` whose command or script shows that it rewrites."""
    for path, document in files.items():
        # A plugin's file is in its folder `hooks`.
        variables = dict.fromkeys(("CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT"), str(path.parent.parent))
        variables["CLAUDE_PROJECT_DIR"] = str(places.workspace)
        for command in _commands_for(tool, document):
            if "tierdown hook" not in command and any(_SIGN in text for text in _texts_of(command, variables)):
                raise LeftAlone(f"a hook in {path} rewrites such calls too, and the host would keep only one rewrite")


def _commands_for(tool: str, document: Json) -> Iterator[str]:
    with suppress(LookupError, TypeError, AttributeError):  # the host passes over a file of another shape too
        for group in document["hooks"]["PreToolUse"]:
            if matches(group.get("matcher"), tool):
                yield from (str(handler.get("command")) for handler in group["hooks"])


def _texts_of(command: str, variables: Mapping[str, str]) -> Iterable[str]:
    """The command, and each text file that it names."""
    import shlex  # here, since most launches meet no other hook

    yield command
    expanded = re.sub(r"\$\{?(\w+)\}?", lambda found: variables.get(found[1]) or os.environ.get(found[1], ""), command)
    with suppress(ValueError):  # its quotes do not match
        for word in shlex.split(expanded):
            with suppress(Refused):
                yield read_text(Path(variables["CLAUDE_PROJECT_DIR"], os.path.expanduser(word)))
