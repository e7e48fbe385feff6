"""Follows a host's child from its start to its end, by the moves in `TRANSITIONS`.

Most events only read or mark the session. What takes a snapshot, runs a check or opens the ledger is in `work/`,
which is loaded when it is needed.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tierdown.api.routing import Router
from tierdown.decide.hosts import CHOSEN
from tierdown.decide.verdicts.host_children import after_refusal
from tierdown.hosts.hooks import folders, wording
from tierdown.hosts.hooks.state import sessions
from tierdown.hosts.hooks.state.launches import HostLaunch
from tierdown.hosts.hooks.state.records import Cause, HostChild, Sighting, Stint, StopReply, Task, Try
from tierdown.hosts.hooks.state.sessions import Note, Session


def start(seen: Sighting, *, in_place: bool = False) -> str:
    """Notes the files as they are, and returns what the child is to be told."""
    from tierdown.hosts.hooks.state import roster
    from tierdown.hosts.hooks.work import first_snapshot

    router = folders.router_for(seen.workspace)
    with sessions.editing(seen.host, seen.session) as session:
        known = session.child(seen.id)
        child = _as_seen(session, known or _new_child(router, seen), seen, guess=False)
        child = child._replace(in_place=in_place or child.in_place).after("start", time.time())
        is_new_stint = not (known and known.is_active)
        if is_new_stint:
            child = child._replace(stint=Stint(child.stint.folder, time.time()))
        roster.join(session.keep(child))
        launches = _possible_launches(session, child)
        if not (known or child.launch or session.waiting_launches() or seen.can_lead):
            session.launches += 1  # no call has launched it, and there is no mod that would count it
        failed = None if known else _failed_before(session, launches)
    if is_new_stint:
        named = {launch.names_checkout for launch in launches if launch.names_checkout}
        stint = first_snapshot.take(router.places, child, sorted(named))
        with sessions.editing(seen.host, seen.session) as session:
            child = session.keep((session.child(seen.id) or child)._replace(stint=stint))
    return wording.brief(child, failed, leads=seen.can_lead and _will_lead(router, launches))


def _will_lead(router: Router, launches: list[HostLaunch]) -> bool:
    """A child that is routed only at its first request is briefed before that, so the setting must tell."""
    decided = [launch for launch in launches if launch.decision]
    if decided:
        return any(launch.is_leading for launch in decided)
    return router.settings.strategy == "lead"


def stop(seen: Sighting, answer: str) -> StopReply:
    """Has the child's work judged, and says whether it goes on."""
    from tierdown.hosts.hooks.state import roster
    from tierdown.hosts.hooks.work import stopping

    router = folders.router_for(seen.workspace)
    with sessions.editing(seen.host, seen.session) as session:
        child = session.child(seen.id) or _new_child(router, seen)._replace(began=0.0)
        child = _as_seen(session, child, seen, guess=True)
        if not child.can("stop") and _has_worked_since_its_end(child):
            child = child.after("start", time.time())
        if not child.can("stop"):
            return StopReply()
        child = child.after("stop", time.time())._replace(process=os.getpid())
        roster.join(session.keep(child))
    return stopping.settle(router, child, answer, seen)


def _has_worked_since_its_end(child: HostChild) -> bool:
    from tierdown.hosts.history.activity import read_activity

    activity = read_activity(child.host, child.transcript, child.id)
    return activity is not None and any(each.can_write and each.start > child.moved_at for each in activity.actions)


def close(host: str, session_id: str, child_id: str, cause: Cause, *, call: str | None = None) -> None:
    """The host says that the child has ended. Unless it stopped and was judged, that is news."""
    child = Session(host, session_id).child(child_id)
    if not (child and child.is_active) or (cause.kind == "answered" and child.phase == "working"):
        return
    from tierdown.hosts.hooks.work import stopping

    seen = Sighting(host, session_id, child_id, child.agent, child.workspace, call=call)
    with sessions.editing(host, session_id) as session:
        child = session.keep(_as_seen(session, session.child(child_id) or child, seen, guess=True))
    stopping.end_unanswered(child, cause)


@contextmanager
def changing(seen: Sighting) -> Iterator[tuple[Session, HostChild]]:
    """A child that a hook has seen start, matched with its launch, and its session, in which to keep it."""
    with sessions.editing(seen.host, seen.session) as session:
        child = session.child(seen.id)
        assert child, "no hook saw the child start"
        yield session, _as_seen(session, child, seen, guess=False)


def news_of_a_climb(child: HostChild) -> str | None:
    """What the user is to be told of the child's latest climb, if they have not been."""
    if not child.earlier or child.earlier[-1].failure == "unavailable" or child.current.is_announced:
        return None
    with sessions.editing(child.host, child.session) as session:
        session.keep(child._replace(current=child.current._replace(is_announced=True)))
    return wording.climbed(child)


def fall_back(host: str, session_id: str, child_id: str) -> HostChild | None:
    """The child's model did not answer. If tierdown chose it, the child as it goes on higher up."""
    with sessions.editing(host, session_id) as session:
        child = session.child(child_id)
        if not (child and child.can("fall_back") and child.launch and child.launch.decision):
            return None
        launch = child.launch
        if launch.is_finishing and launch.finisher:
            session.refused[launch.finisher[0]] = time.time()
            return session.keep(child._replace(launch=launch._replace(finisher=None, finishing_since=None)))
        refused, level = launch.plan[launch.rung]
        parent = (launch.parent or "").partition("/")[2]
        if child.launch.decision["model_reason"] not in CHOSEN or refused.partition("[")[0] == parent:
            return None
        now = time.time()
        session.refused[refused] = now
        child = child._replace(
            launch=launch._replace(plan=after_refusal(launch.plan, launch.rung, (parent, level))),
            earlier=[*child.earlier, child.current._replace(option=launch.option, until=now, failure="unavailable")],
            current=Try(),
        )
        return session.keep(child.after("fall_back", now))


def notes_for(host: str, session_id: str, launcher: str | None) -> list[Note]:
    """What `launcher`, or with None the user's own agent, has not been told of its children. Each is given once."""
    for child in Session(host, session_id).load().active_children():
        if child.launcher == launcher and child.phase == "checking" and not _is_running(child.process):
            close(host, session_id, child.id, Cause())
    return _take_notes(host, session_id, lambda note: note.launcher == launcher)


def notes_about(host: str, session_id: str, child_id: str) -> list[Note]:
    return _take_notes(host, session_id, lambda note: note.child == child_id)


def _take_notes(host: str, session_id: str, is_wanted: Callable[[Note], bool]) -> list[Note]:
    if not Session(host, session_id).load().notes:
        return []
    with sessions.editing(host, session_id) as session:
        taken = [note for note in session.notes if is_wanted(note)]
        told = {note.child for note in taken}
        session.notes = [note for note in session.notes if not is_wanted(note)]
        session.retries = [each._replace(is_told=each.is_told or each.child in told) for each in session.retries]
    return taken


def _new_child(router: Router, seen: Sighting) -> HostChild:
    from tierdown.checking.case import checks_for
    from tierdown.hosts.hooks.work import worktrees

    now = time.time()
    folder = folders.work_folder(seen.workspace, seen.folder)
    checks = worktrees.checks_in(folder, checks_for(router.places, router.settings), router.places.workspace)
    return HostChild(
        host=seen.host,
        session=seen.session,
        id=seen.id,
        agent=seen.agent,
        workspace=seen.workspace,
        transcript=seen.transcript,
        began=now,
        task=Task("", now, checks._asdict()),
        stint=Stint(folder, 0.0),
    ).with_own_task()


def _as_seen(session: Session, child: HostChild, seen: Sighting, *, guess: bool) -> HostChild:
    """The child with what this event shows."""
    child = child._replace(transcript=seen.transcript or child.transcript)
    launch = None if child.launch else _launch_of(session, seen, guess=guess)
    if launch is None:
        return child
    session.remove_launch(launch)
    if _is_named_by(launch, seen):
        child = child._replace(agent=launch.agent)
    return with_launch(session, child, launch)


def with_launch(session: Session, child: HostChild, launch: HostLaunch) -> HostChild:
    """A relaunch takes over the task of the child that failed, unless it starts from other files."""
    failed = session.child(launch.retries) if launch.retries else None
    if failed and failed.stint.folder == child.stint.folder:
        child = child._replace(task=failed.task)
    return child._replace(launch=launch)


def _launch_of(session: Session, seen: Sighting, *, guess: bool) -> HostLaunch | None:
    """Where the host does not name the launch, `guess` takes that agent's oldest, on the child's model if any is."""
    if seen.call:
        return session.launch(seen.call)
    waiting = session.waiting_launches()
    if by_name := [launch for launch in waiting if _is_named_by(launch, seen)]:
        return by_name[0]
    if not guess:
        return None
    waiting = [launch for launch in waiting if launch.agent == seen.agent]
    on_its_model = [launch for launch in waiting if launch.option and launch.option[0] == seen.model]
    return next(iter(on_its_model or waiting), None)


def _is_named_by(launch: HostLaunch, seen: Sighting) -> bool:
    """A teammate's events give its name in place of its agent, with a number if the name was taken."""
    return bool(launch.name) and launch.name in (seen.agent, seen.agent.rpartition("-")[0])


def _possible_launches(session: Session, child: HostChild) -> list[HostLaunch]:
    """The child's launch or, while its host has not shown which that is, each that it may be."""
    if child.launch:
        return [child.launch]
    return [launch for launch in session.waiting_launches() if launch.agent == child.agent]


def _failed_before(session: Session, launches: list[HostLaunch]) -> HostChild | None:
    """The child whose task a new one takes up, if there is no doubt which that is."""
    if len(launches) == 1 and launches[0].retries:
        return session.child(launches[0].retries)
    return None


def _is_running(process: int) -> bool:
    with suppress(OSError, OverflowError):
        os.kill(process, 0)
        return process > 0
    return False
