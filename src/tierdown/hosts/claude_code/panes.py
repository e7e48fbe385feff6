"""A teammate in a terminal pane of its own, which is another Claude Code with its own session.

Its events do not say that it is anyone's child. Its command line names it, and its lead's session.
"""

import re
import shutil
import subprocess
from typing import NamedTuple


class Teammate(NamedTuple):
    name: str
    leads_session: str
    id: str  # of the form that a teammate has in its lead's own process


def teammate_of(session: str, process: int | str | None) -> Teammate | None:
    """The teammate that this session is, if it is one. `process` is the id of the Claude Code that runs it."""
    if not (process and shutil.which("ps")):
        return None
    command = ["ps", "-ww", "-o", "args=", "-p", str(process)]
    line = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    found = re.search(r" --agent-name (.+?) --team-name .* --parent-session-id (\S+)", line)
    if not found:
        return None
    name, leads_session = found.groups()
    return Teammate(name, leads_session, f"a{name}-{session}")
