"""What `doctor` says of each host: what is set up, what has been seen to work, and whether its release is known."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from tierdown.analysis.spend.usage.reading import read_host
from tierdown.base.terminal import counted
from tierdown.config.places import Places
from tierdown.config.settings import Settings, load_settings
from tierdown.config.trust import standing
from tierdown.errors import Refused
from tierdown.hosts.history.calls import load_history
from tierdown.hosts.hooks import hook_log
from tierdown.hosts.protocol import Finding, Reach, load_host
from tierdown.hosts.table import HOSTS
from tierdown.ledger.database import FILE_NAME, LedgerFault
from tierdown.ledger.rows import Selection
from tierdown.ledger.store import Ledger

DAYS = 7
_VERSION_SECONDS = 20
_FIRST_CALL_SECONDS = 600


def examine_host(name: str, places: Places) -> Iterator[Finding]:
    host = load_host(name)
    yield from host.check(places)
    yield from _release(name)
    reach = host.reach(places)
    try:
        settings = load_settings(places)
    except Refused:  # a finding of its own
        return
    if reach.routes or shutil.which(name) or any(load_history(name).files(places)):  # else the user has no such host
        yield _set_up(name, places, settings, reach)
    if reach.routes and HOSTS[name].has_hook:
        yield _seen(name, places)
        yield from _budgets(name, settings)


def version_of(program: str) -> str | None:
    """The version that a program on PATH prints, such as 2.1.358. None if it is not there or prints none."""
    path = shutil.which(program)
    if not path:
        return None
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            [path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_VERSION_SECONDS, cwd="/"
        )
        if found := re.search(rb"\d{1,9}\.\d{1,9}\.\d{1,9}", done.stdout):
            return found[0].decode()
    return None


def _release(name: str) -> Iterator[Finding]:
    row = HOSTS[name]
    version = version_of(name)
    if version and int(version.partition(".")[0]) not in row.majors:
        known = " and ".join(f"{major}.x" for major in row.majors)
        message = (
            f"tierdown does not know {row.title} {version}, only {known}. It may miss its children or their usage."
        )
        yield Finding(name, "warning", message, "Upgrade tierdown.")


def _set_up(name: str, places: Places, settings: Settings, reach: Reach) -> Finding:
    """Which of routing, usage, checks and climbs the host's files and the settings turn on."""
    allowed = standing(places, settings)
    fix = ""
    if not reach.climbs:
        checks = "off"
    elif "verify" in allowed.warnings:
        checks = "off (the check is not trusted here)"
        fix = "Run: tierdown trust"
    elif settings.verify is False:
        checks = "off (verify is false)"
    elif not allowed.verify:
        checks = "of the child's own tests alone (none is set)"
        fix = "Run: tierdown init"
    else:
        checks = f"on (`{allowed.verify}`)"
    routing = "on" if settings.routing else "of effort alone"
    states = {
        "routing": routing if reach.routes else "off",
        "usage": "on" if any(load_history(name).files(places)) else "on (no history yet)",
        "checks": checks,
        "climbs": f"on ({reach.climbs})" if reach.climbs and settings.escalate else "off",
    }
    message = ", ".join(f"{feature} {state}" for feature, state in states.items())
    return Finding(name, "ok" if allowed.verify and reach.climbs else "note", f"Active: {message}.", fix)


def _seen(name: str, places: Places) -> Finding:
    """A host's files can be in order while it never runs the hook. Only the hook's own records show that it does."""
    since = time.time() - DAYS * 86_400
    lines = [line for line in hook_log.read(places, since) if line.host == name]
    title = HOSTS[name].title
    last_heard = max((line.time for line in lines), default=since)
    if missed := _children_since(name, places, last_heard):
        children = counted(missed, "child", "children")
        message = f"{title} has run {children} that tierdown's hook never saw, although it is installed."
        return Finding(name, "warning", message, f"Run `tierdown install {name}`, then start {title} again.")
    if not lines:
        message = f"Not seen to work: no launch has reached tierdown in the last {DAYS} days."
        return Finding(name, "note", message, f"Ask {title} for a subagent, then run this again.")
    figures = {"launches": len(lines), "stepped down": sum(line.outcome == "rewritten" for line in lines)}
    with suppress(LedgerFault):  # a finding of its own
        verdicts = _verdicts_since(name, places, since)
        figures["followed to their end"] = len(verdicts)
        figures["checked"] = len(verdicts) - verdicts.count(None)
    seen = ", ".join(f"{what} {number:,}" for what, number in figures.items())
    return Finding(name, "ok", f"Seen to work in the last {DAYS} days: {seen}.")


def _verdicts_since(name: str, places: Places, since: float) -> list[bool | None]:
    if not (places.state / FILE_NAME).exists():
        return []
    with closing(Ledger(places.state)) as ledger:
        return [run.verified for run in ledger.bills(Selection(since)) if run.host == name]


def _children_since(name: str, places: Places, moment: float) -> int:
    """How many children the host's history has from after both `moment` and the user's install.

    A project's own install is not judged, since the host's other projects do not have it.
    """
    try:
        installed = load_host(name).uninstall(places, project=False, dry_run=True).changes
        installed_at = max(os.stat(change.path).st_mtime for change in installed)
    except (Refused, OSError, ValueError):
        return 0
    began: dict[str, int] = {}
    for calls in read_host(places, name).groups:
        if calls.source.role == "child" and not calls.source.way:
            began[calls.source.thread] = min(calls.times[0], began.get(calls.source.thread, calls.times[0]))
    # A child's first call is recorded when it has been answered, which may be minutes after its launch.
    after = max(moment + _FIRST_CALL_SECONDS, installed_at) * 1000
    return sum(first > after for first in began.values())


def _budgets(name: str, settings: Settings) -> Iterator[Finding]:
    names = ("budget_launches", "budget_tokens", "budget_cost", "budget_daily_cost")
    if chosen := [each for each in names if getattr(settings, each) is not None]:
        message = f"{HOSTS[name].title}'s own children do not count towards {' or '.join(chosen)}."
        yield Finding(name, "note", message, "To cap a session's, set host_budget_launches or host_budget_cost.")
