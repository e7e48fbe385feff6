"""Follows a host's child: its start, each time that it stops, and what its parent is told.

Each event is a new process, so all that is known of a child is its latest line in the hook log. The launch's line gives
the plan. A stop gets a verdict, and `decide/host_children.py` says what follows. A line that ends a child may hold a
note, which waits there until the host gives a chance to tell the parent.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tierdown.api.routing import Router
from tierdown.config.places import locate
from tierdown.config.trust import standing
from tierdown.decide.hosts import CHOSEN, Offer
from tierdown.hosts import hook_log, table
from tierdown.hosts.children import wording
from tierdown.hosts.hook_log import ENDED, Entry

PATIENCE = 1800  # seconds that a host is told to wait for a hook that may run the check
_MEMORY_SECONDS = 3600  # for which a failed child or a refused model bears on new launches


class Child(NamedTuple):
    """A child as an event names it."""

    host: str
    session: str
    id: str
    agent: str
    workspace: str
    transcript: str | None = None
    call: str | None = None  # the launch, where the host says which
    model: str | None = None
    folder: str | None = None  # a worktree of its own
    keeps_level: bool = False  # the host would go on with it at its present level, whatever is asked


class Verdict(NamedTuple):
    """What a stop has shown. With no `failure`, `note` is for the parent; with one, it is the check's output."""

    note: str = ""
    passed: bool = False
    failure: str | None = None
    signature: str | None = None
    failed_before: bool = False


class Reply(NamedTuple):
    to_child: str | None = None  # with this it goes on
    to_user: str | None = None


def lines_of(host: str, session: str) -> list[Entry]:
    return [
        line for line in hook_log.read(locate("/"), holding=session) if (line.host, line.session) == (host, session)
    ]


def record(state: Entry, outcome: hook_log.Outcome, note: str = "", **changes: Any) -> Entry:
    """Logs the child's next line, which keeps all of `state` but what was true of one moment."""
    moment: dict[str, Any] = {"time": 0.0, "failure": None, "signature": None, "process": 0}
    line = state._replace(outcome=outcome, note=note, **moment | changes)
    if line.plan and line.parent and {"rung", "plan"} & changes.keys():
        model, level = line.plan[line.rung]
        line = line._replace(model=f"{line.parent.partition('/')[0]}/{model}", thinking=level or line.thinking)
    return hook_log.append(locate("/"), line)


def state_of(child: Child, *, guess: bool = True) -> Entry:
    """The child's latest line, with its launch's plan. Where the host does not name the launch, `guess` takes the
    oldest of that agent that no child has."""
    lines = lines_of(child.host, child.session)
    new = Entry(child.host, "started", "", agent=child.agent, workspace=child.workspace, session=child.session)
    state = next((line for line in reversed(lines) if line.child == child.id), new._replace(child=child.id))
    state = state._replace(transcript=child.transcript or state.transcript, folder=child.folder or state.folder)
    if state.plan:
        return state
    launches = [line for line in lines if not line.child and (line.plan or line.outcome == "deferred")]
    if child.call:
        found = [line for line in reversed(launches) if line.call == child.call]
    else:
        taken = {line.call for line in lines if line.child}
        found = [line for line in launches if guess and line.agent == child.agent and line.call not in taken - {None}]
        found.sort(key=lambda line: not (line.plan and line.plan[line.rung][0] == child.model))
    if not found:
        return state
    inherited = ("known", "owes_check") if found[0].rung else ()
    return state._replace(**{name: getattr(found[0], name) for name in (*hook_log.OF_THE_LAUNCH, *inherited)})


def start(child: Child, *, in_place: bool = False) -> str:
    """Notes the files as they are, and returns what the child is to be told."""
    router, state = Router(child.workspace), state_of(child, guess=False)
    command = standing(router.places, router.settings).verify
    state = state._replace(in_place=in_place or state.in_place, files=None)
    if command:
        from tierdown.hosts.children.judging import before_work

        state = before_work(router, state, command)
    record(state, "started", began=hook_log.now())
    return wording.brief(command if table.HOSTS[child.host].tier(child.agent) == "down" else None)


def stop(child: Child, answer: str) -> Reply:
    router, state = Router(child.workspace), state_of(child)
    if state.outcome in ("failed", "relaunch"):  # one end can be two stops, as when a report follows the last message
        return Reply()
    verdict, state = _verdict(router, state, answer)
    if not verdict.failure:
        if verdict.passed or verdict.note or state.outcome not in ENDED:
            outcome: hook_log.Outcome = "passed" if verdict.passed else "unchecked"
            owes_check = state.owes_check and not verdict.passed
            record(state, outcome, wording.ended(state, verdict.note), owes_check=owes_check, began=hook_log.now())
        return Reply()
    failed_before = verdict.failed_before or bool(verdict.signature and verdict.signature == state.known)
    own_lines = [line for line in lines_of(child.host, child.session) if line.child == child.id]
    from tierdown.decide.host_children import after_failure  # here, since a launch does not need it

    move = after_failure(
        state.plan,
        state.rung,
        movable="nothing" if not state.in_place else "model" if child.keeps_level else "both",
        was_sent_back=any(line.outcome == "sent_back" for line in own_lines),
        failed_before=failed_before,
        escalate=router.settings.escalate,
    )
    facts: dict[str, Any] = {"failure": verdict.failure, "signature": verdict.signature}
    state = state._replace(
        owes_check=state.owes_check or verdict.failure == "check_failed",
        known=verdict.signature if failed_before else state.known,
    )
    if move in ("relaunch", "failed"):
        note = wording.failure(state, verdict.failure, verdict.note, failed_before, relaunch=move == "relaunch")
        record(state, move, note, began=hook_log.now(), **facts)
        return Reply()
    state = record(state, move, rung=state.rung + (move == "climbed"), **facts)
    return Reply(wording.go_on(verdict.failure, verdict.note), wording.going_on(state))


def _verdict(router: Router, state: Entry, answer: str) -> tuple[Verdict, Entry]:
    from tierdown.decide.answers import give_up_reason, question

    if give_up_reason(answer):
        return Verdict(failure="gave_up"), state
    if question(answer):
        return Verdict(), state
    allowed = standing(router.places, router.settings)
    if not (allowed.verify or "verify" in allowed.warnings):
        return Verdict(), state
    from tierdown.hosts.children.judging import judge

    return judge(router, state, allowed, answer)


def fall_back(state: Entry) -> Entry | None:
    """The child's model did not answer. If tierdown chose it, the line with which the child goes on higher up."""
    parent = (state.parent or "").partition("/")[2]
    if not state.plan or state.model_reason not in CHOSEN:
        return None
    refused, level = state.plan[state.rung]
    if refused.partition("[")[0] == parent:
        return None
    from tierdown.decide.host_children import after_refusal

    return record(state, "fell_back", plan=after_refusal(state.plan, state.rung, (parent, level)), refused=refused)


def close(state: Entry) -> None:
    """The child has ended. If that was by an error, an interrupt or a killed hook, no line says so yet."""
    if state.outcome == "checking":
        record(state, "unchecked", wording.ended(state, wording.CUT_OFF))
    elif state.outcome not in ENDED:
        record(state, "unchecked")


def take_notes(
    host: str, session: str, launcher: str | None, *, child: str | None = None, ended: str | None = None
) -> list[Entry]:
    """The lines of which `launcher`, or with None the user's own agent, has not been told. Each is given once.

    The host no longer waits for the check of the child that has `ended`, although its process may linger.
    """
    latest = {line.child: line for line in lines_of(host, session) if line.child}
    waiting = []
    for line in latest.values():
        if line.child == child if child else line.launcher == launcher:
            if line.outcome == "checking" and (line.child == ended or not _is_running(line.process)):
                line = record(line, "unchecked", wording.ended(line, wording.CUT_OFF))
            if line.outcome in ENDED and line.note:
                waiting.append(line)
                record(line, "told")
    return waiting


def _is_running(process: int) -> bool:
    with suppress(OSError, OverflowError):
        os.kill(process, 0)
        return process > 0
    return False


def failed_launch(lines: list[Entry], launch: Entry) -> Entry | None:
    """The failed child whose task `launch` takes up: one of the same agent and parent that is still to be launched
    again. A task is known by its digests. Where the host hides it, the next launch counts."""
    done = {line.retries for line in lines if not line.child and (line.call != launch.call or not line.call)}
    done |= {line.child for line in lines if line.outcome == "passed"}
    told = {line.child for line in lines if line.outcome == "told"}
    waiting = [
        line
        for line in lines
        if line.outcome == "relaunch"
        and (line.agent, line.launcher) == (launch.agent, launch.launcher)
        and line.child in told - done
        and line.time > hook_log.now() - _MEMORY_SECONDS
    ]
    if table.HOSTS[launch.host].hides_task:
        named_alike = (line for line in waiting if line.call and (launch.call or "").startswith(line.call))
        return next(iter([*named_alike, *waiting]), None)
    digests = set((launch.task or "").split())
    return next((line for line in waiting if digests.intersection((line.task or "").split())), None)


def refused_words(lines: list[Entry], offer: Offer) -> Iterator[str]:
    """The host's words for the models that have lately been refused. An alias is part of the id that it stood for."""
    refused = {line.refused for line in lines if line.refused and line.time > hook_log.now() - _MEMORY_SECONDS}
    for word, model in offer.models.items():
        if {word, model.id} & refused or (word in offer.floating and any(word in each for each in refused)):
            yield word
