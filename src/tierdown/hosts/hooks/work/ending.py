"""Ends a host's child: its changes go into its run's record, the child into the ledger, and a note to its parent."""

import time
from contextlib import suppress
from typing import NamedTuple

from tierdown.base.git import GitFailed
from tierdown.checking.verdict import Verdict
from tierdown.errors import TierdownError
from tierdown.hosts.hooks import wording
from tierdown.hosts.hooks.state import roster, sessions
from tierdown.hosts.hooks.state.launches import name_of
from tierdown.hosts.hooks.state.records import HostChild, Move, Stint, StopReply
from tierdown.hosts.hooks.state.sessions import Note, Retry, Session, SessionTotals
from tierdown.hosts.hooks.work import edits
from tierdown.hosts.hooks.work.booking import Books
from tierdown.hosts.hooks.work.inspecting import ChildsWork
from tierdown.ledger.host_runs import HostEnding
from tierdown.ledger.lifecycle import Status
from tierdown.workspace import pins
from tierdown.workspace.losses import losses

_MOST_NOTES = 200  # that wait in a session. A parent that has itself ended never takes its own


class End(NamedTuple):
    move: Move
    status: Status
    note: str = ""  # for the parent
    error: str | None = None
    error_code: str | None = None
    verified: bool | None = None
    relaunch_at: int | None = None  # the rung on which its task is to be launched again


def end(work: ChildsWork, verdict: Verdict, how: End) -> StopReply:
    now = time.time()
    ending = HostEnding(
        status=how.status,
        ended_at=now,
        text=verdict.answer or work.answer,
        error=how.error and work.books.redact(how.error),
        error_code=how.error_code,
        verified=how.verified,
        verdict=verdict.summary or None,
        warnings=verdict.notes,
    )
    child, ending = _with_changes_recorded(work, verdict, ending)
    if news := ending.warnings[len(verdict.notes) :]:
        how = how._replace(note="\n".join([how.note, *news]) if how.note else wording.ended(child, "", news))
    current = child.current._replace(asked=(), answers=())
    if how.status == "completed":
        current = current._replace(failure=None, error=None)  # it may have been woken after a failure
    # A host may wake the child with no word of it, and that stint then starts from the files as they are now.
    stint = Stint(child.stint.folder, now, work.edits.state or child.stint.files, child.stint.unknown)
    child = child._replace(current=current, unbooked=ending._asdict(), stint=stint)
    with sessions.editing(child.host, child.session) as session:
        if not (session.child(child.id) or child).can(how.move):
            return StopReply()
        child = session.keep(child.after(how.move, now))
        _leave_word(session, work, child, how)
    book(work.books, child)
    _unpin(work, how)
    return StopReply()


def book(books: Books, child: HostChild) -> None:
    """Writes an ended child to the ledger. If that fails, its ending stays with it, and a later command tries again."""
    if child.unbooked:
        with suppress(TierdownError):
            added = books.book(child, HostEnding(**child.unbooked))
            with sessions.editing(child.host, child.session) as session:
                session.totals = SessionTotals._make(map(sum, zip(session.totals, added, strict=True)))
                session.keep((session.child(child.id) or child)._replace(unbooked=None))
    roster.clear_up(child)


def _leave_word(session: Session, work: ChildsWork, child: HostChild, how: End) -> None:
    session.retries = [each for each in session.retries if each.child != child.id]
    if how.relaunch_at and child.launch:
        launch = child.launch._replace(time=child.moved_at, rung=how.relaunch_at, decision=None)
        session.retries.append(Retry(child.id, launch))
    if how.note:
        for_the_user = "" if how.status == "completed" else how.note.partition("\n")[0]
        session.notes.append(Note(child.id, child.launcher, how.note, for_the_user, how.status != "completed"))
    session.notes = session.notes[-_MOST_NOTES:]
    if _kept_the_parents_model(work) and session.is_news("not stepped down"):
        note = wording.not_stepped_down(child)
        session.notes.append(Note(child.id, child.launcher, note, note))


def _kept_the_parents_model(work: ChildsWork) -> bool:
    """Whether the host ran the child on its parent's model alone, although it was launched on a lower one."""
    launch = work.child.launch
    if not (launch and launch.decision and launch.decision["model_reason"] == "stepped_down"):
        return False
    used = {calls.source.model for calls in work.calls}
    return not work.child.earlier and used == {(launch.parent or "").partition("/")[2]}


def _with_changes_recorded(work: ChildsWork, verdict: Verdict, ending: HostEnding) -> tuple[HostChild, HostEnding]:
    task = work.child.task
    unknown = work.edits.unknown
    if work.edits.task or work.edits.history or work.edits.remade or task.has_changes:
        try:
            record = edits.record(work.store, work.child, work.edits, verdict.put_back)
        except (GitFailed, OSError, TierdownError) as error:
            unknown = str(error).rstrip(".")
            ending = ending._replace(warnings=[*ending.warnings, wording.not_compared(unknown)])
        else:
            task = task._replace(has_changes=True)
            warnings = [*ending.warnings, *losses(work.store, record)]
            if work.edits.has_lost_repository:
                warnings += work.edits.history
            ending = ending._replace(changes=record.changes, files_changed=record.files, warnings=warnings)
    if unknown and not ending.files_changed:
        ending = ending._replace(changes=None)
    return work.child._replace(task=task._replace(unknown=unknown)), ending


def _unpin(work: ChildsWork, how: End) -> None:
    """A task that is to be launched again keeps the pin that holds its record."""
    child = work.child
    names = {child.own_run_id, child.task.run_id, *(name_of(child.own_run_id, each) for each in child.stint.elsewhere)}
    if how.relaunch_at:
        names.discard(child.task.run_id)
    for name in names:
        pins.unpin(work.store, name)
