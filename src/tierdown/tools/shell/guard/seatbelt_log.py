"""Finds out which files and addresses a command has reached, on macOS.

A Seatbelt rule can write each of its decisions to the system's log, with a mark that tells one shell from another.
Lines arrive late. So a last command reads a file of its own, and the log counts as whole once it shows that.
"""

import hashlib
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tierdown.base.confinement import Reach, Watch
from tierdown.tools.shell.guard.bounds import Bounds, outermost

PROGRAM = "/usr/bin/log"
_PATIENCE = 15.0  # seconds
_PAUSE = 0.3
_NEAR = " near"  # follows the mark if the address is this machine's
_DECISION = re.compile(r"(?s)\(\d+\) (?:allow|deny\(\d+\)) (?P<operation>[\w-]+) (?P<target>.+)\n(?P<mark>.+)")


def reporting_rules(bounds: Bounds, parameter: Callable[[Path], str]) -> list[str]:
    """Rules that decide as those before them do. `parameter` spells a path for the profile."""
    if not bounds.watch:
        return []
    mark = _mark(bounds)
    connecting = "allow network-outbound {} (with report)" if bounds.network else "deny network-outbound {}"
    rules = [
        f'({connecting.format("")} (with message "{mark}"))',
        "(" + connecting.format('(remote ip "localhost:*")') + f' (with message "{mark}{_NEAR}"))',
    ]
    places = [f"(literal {parameter(_last_file(bounds))})"]
    if folders := outermost(path.parent for path in bounds.watch.paths):
        unreported = (bounds.project, *bounds.paths_with("none"))
        exceptions = " ".join(f"(require-not (subpath {parameter(path)}))" for path in unreported)
        inside = " ".join(f"(subpath {parameter(folder)})" for folder in folders)
        places.append(f"(require-all (require-any {inside}) {exceptions})")
    reading = f"allow file-read-data file-read-metadata {' '.join(places)}"
    return [*rules, f'({reading} (with report) (with message "{mark}"))']


def reach(bounds: Bounds, wrapper: Sequence[str], since: float) -> Reach:
    """What the commands behind `wrapper` have reached since that time."""
    last_file = _last_file(bounds)
    try:
        last_file.touch()
        subprocess.run([*wrapper, "/bin/cat", last_file], capture_output=True, timeout=_PATIENCE, check=True)
    except (OSError, subprocess.SubprocessError):
        return Reach(unseen="Seatbelt cannot watch it", is_disturbed=True)
    ends = time.monotonic() + _PATIENCE
    while time.monotonic() < ends:
        try:
            decisions = _decisions(_mark(bounds), since)
        except (OSError, ValueError, subprocess.SubprocessError):
            return Reach(unseen="the system's log cannot be read")
        if any(decision["target"] == str(last_file) for decision in decisions):
            return _reach_in(decisions, bounds.watch or Watch())
        time.sleep(_PAUSE)
    return Reach(unseen="the system's log does not show what it did")


def _decisions(mark: str, since: float) -> list[re.Match[str]]:
    start = time.strftime("%Y-%m-%d %H:%M:%S%z", time.localtime(since - 1))
    predicate = f'sender == "Sandbox" AND eventMessage CONTAINS "{mark}"'
    command = [PROGRAM, "show", "--style", "json", "--start", start, "--predicate", predicate]
    events = json.loads(subprocess.run(command, capture_output=True, timeout=_PATIENCE, check=True).stdout)
    return [found for event in events if (found := _DECISION.search(event.get("eventMessage") or ""))]


def _reach_in(decisions: Iterable[re.Match[str]], watch: Watch) -> Reach:
    watched = set(watch.paths)
    listed = watched.union(watch.folders)
    paths, addresses, sockets = set(), set(), set()
    for operation, target, mark in (decision.groups() for decision in decisions):
        if operation != "network-outbound":
            if Path(target) in (listed if operation == "file-read-data" else watched):
                paths.add(target)
        elif target.startswith("/"):
            sockets.add(target)
        elif port := re.search(r":(\d+)$", target):  # the log leaves the host out
            addresses.add(("127.0.0.1" if mark.endswith(_NEAR) else "", int(port[1])))
    return Reach(sorted(paths), sorted(addresses), sorted(sockets))


def _mark(bounds: Bounds) -> str:
    return f"tierdown-{hashlib.sha256(os.fsencode(bounds.temporary)).hexdigest()[:16]}"


def _last_file(bounds: Bounds) -> Path:
    return bounds.temporary / ".watched"
