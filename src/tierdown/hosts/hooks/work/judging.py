"""Puts the work of a host's child to the judge, which is loaded only if there is something to judge."""

import re
import time
from pathlib import Path
from typing import cast

from tierdown.checking.case import Case, Checks, Site, Topic, site_for
from tierdown.checking.results import Ran
from tierdown.checking.verdict import Verdict
from tierdown.decide.grants import writes
from tierdown.hosts.hooks import wording
from tierdown.hosts.hooks.work import worktrees
from tierdown.hosts.hooks.work.inspecting import ChildsWork
from tierdown.hosts.hooks.work.tools import tools_of
from tierdown.hosts.protocol import load_host
from tierdown.hosts.table import HOSTS

PATIENCE = 1800  # seconds that a host is told to wait for a hook that may run the check
_MARGIN = 30  # seconds of the host's patience that are kept for answering
# A call by which a look-up may have read files that are not in the workspace now.
_LOOKS_ELSEWHERE = re.compile(r"(?i)^(?:web|mcp)|\b(?:git|gh|curl|wget)\s")


def verdict_on(work: ChildsWork) -> Verdict:
    case = _case(work)
    if not (case.can_write or case.changes or case.unknown or case.doubts):
        return Verdict("passed")
    import asyncio

    from tierdown.checking.judge import judge

    return _with_notes(work, asyncio.run(judge(case, _site(work))))


def unjudged(work: ChildsWork) -> Verdict:
    """For work that nobody claims is done, which is not checked. Its protected files are still put back."""
    case = _case(work)
    if not (case.changes and case.checks.protect):
        return _with_notes(work, Verdict("failed", notes=work.doubts))
    import asyncio

    from tierdown.checking.protection import put_back

    restored = asyncio.run(put_back(case, _site(work)))
    return _with_notes(work, Verdict("failed", notes=(*restored.notes, *work.doubts), put_back=restored.edits))


def of_citations(work: ChildsWork) -> Verdict | None:
    """The failure of a look-up that cites what the workspace lacks."""
    child = work.child
    actions = work.activity.actions
    if HOSTS[child.host].tier(child.agent) != "small" or work.edits.task:
        return None
    if any(_LOOKS_ELSEWHERE.search(f"{each.tool} {each.arguments}") for each in actions):
        return None
    from tierdown.checking.citations import ask_for_real_places, invented_places
    from tierdown.tools.files.paths import Workspace

    folder = child.stint.folder
    if any(each.arguments.startswith("/") and not each.arguments.startswith(folder) for each in actions):
        return None
    has_looked = bool(actions) or not work.calls  # with no record of its calls, there is no telling
    places = invented_places(work.answer, Workspace(Path(folder)), given=work.activity.task, has_looked=has_looked)
    if not places:
        return None
    return Verdict("failed", f"cites what does not exist: {places}.", evidence=ask_for_real_places(places))


def _with_notes(work: ChildsWork, verdict: Verdict) -> Verdict:
    if not work.edits.unknown:
        return verdict
    return verdict._replace(notes=(*verdict.notes, wording.not_compared(work.edits.unknown)))


def _case(work: ChildsWork) -> Case:
    child = work.child
    commands = (each for each in work.activity.actions if each.command)
    return Case(
        checks=Checks(**child.task.checks),
        task=work.activity.task,
        answer=work.answer,
        changes=work.edits.task,
        unknown=work.edits.unknown,
        began=child.task.began,
        can_write=writes(tools_of(work.router.places, child)),
        ran=[Ran(str(each.command), Path(child.stint.folder, each.folder)) for each in commands],
        others=work.edits.others,
        others_at_work=work.edits.others_at_work,
        asked=cast(list[Topic], child.current.asked),
        earlier_answers=child.current.answers,
        doubts=work.doubts,
        owner=child.task.run_id,
    )


def _site(work: ChildsWork) -> Site:
    site = site_for(work.router.places, work.router.settings, Path(work.child.stint.folder))
    rules = load_host(work.child.host).rules(work.router.places)  # a check gets no more than the child had
    return worktrees.prepared(site)._replace(
        deadline=time.monotonic() + PATIENCE - _MARGIN,
        network=work.activity.had_network and rules.gives_network,
        deny_read=rules.deny_read,
        deny_commands=rules.deny_commands,
    )
