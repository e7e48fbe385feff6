"""What every host's hook does at a launch: put it to `decide`, in the light of the session's earlier children.

A task that has failed starts one rung higher, and a model that was lately refused is passed over.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from tierdown.api.routing import Router
from tierdown.base.terminal import one_line
from tierdown.base.types import Json
from tierdown.decide.decision import Decision
from tierdown.decide.hosts import HostCall, Named, Offer, Rewrite, rewrite, unpin
from tierdown.decide.note import with_note
from tierdown.errors import Refused
from tierdown.hosts.events import text_of
from tierdown.hosts.hooks import budget, folders, hook_log
from tierdown.hosts.hooks.hook_log import LogLine
from tierdown.hosts.hooks.state import sessions
from tierdown.hosts.hooks.state.launches import HostLaunch, name_of
from tierdown.hosts.hooks.state.sessions import MEMORY_SECONDS, Retry, Session
from tierdown.hosts.table import HOSTS

ReadLaunch = Callable[[Router], tuple[HostCall, Offer]]

_DESCRIPTION_WIDTH = 60
# What holds for every launch of a session, whichever agent it is for.
_SAID_ONCE = ("missing_rung", "skipped", "other_version", "crossed_version", "host_version", "host_window")


class LeftAlone(Exception):
    """The call is one that no hook should touch. The argument completes "AGENT is left as it is, since ..."."""


class Deferred(Exception):
    """The child is routed once it runs and shows its own model. The arguments are the parent's model and effort."""


class Call(NamedTuple):
    """A call of the host's tool, by the host's ids."""

    host: str
    workspace: str
    agent: str
    session: str | None = None
    id: str | None = None
    launcher: str | None = None
    description: str = ""
    prompt: str = ""
    name: str | None = None
    named: tuple[str | None, ...] = ()  # its own model and effort
    is_reviewed: bool = False  # the host has the parent issue a call again once a hook has rewritten it
    has_mod: bool | None = None
    retries: str | None = None  # the failed child whose task it takes up, where the host's plugin has launched it


class Routed(NamedTuple):
    """What to add to the call, and what to show to the user."""

    note: str = ""
    model: str | None = None
    effort: str | None = None
    refusal: str | None = None  # why the call must not go ahead, in words for the parent
    launch: HostLaunch | None = None


def call_of(host: str, workspace: str, agent: str, event: Json) -> Call:
    session = text_of(event, "session_id")
    return Call(host, workspace, agent, session, id=text_of(event, "tool_use_id"), launcher=text_of(event, "agent_id"))


def first_named(*choices: tuple[str | None, str] | None) -> Named | None:
    """The first (value, source) whose value is not blank."""
    for value, source in filter(None, choices):
        if value and value.strip():
            return Named(value.strip(), source)
    return None


def step_down(call: Call, read_launch: ReadLaunch) -> Routed:
    """Routes the call, and keeps its launch for the child that follows. After any fault it must stay as it is."""
    router = Router(call.workspace)
    launch = launch_of(call)
    routed = Routed()
    with _session_of(call) as session:
        if call.is_reviewed and (first := _repeated_launch(session, launch, call.named)):
            # The parent only repeats the hook's choice, so the child may still climb.
            session.remove_launch(first)
            launch = first._replace(call=call.id, as_rewritten=None)
        elif refusal := admit(router, session, call):
            return Routed(refusal if session.is_news("budget") else "", refusal=refusal)
        else:
            launch, routed = route(router, session, call, launch, read_launch)
        if call.has_mod:
            launch = launch._replace(held={"model": routed.model, "note": routed.note, "named": call.named})
            routed = Routed()
        if call.session:
            if session.is_news("install"):
                routed = routed._replace(note=f"{routed.note} {_about_the_install(router, call.host)}".strip())
            with suppress(OSError):
                session.add_launch(launch)
    return routed._replace(launch=launch)


def launch_of(call: Call) -> HostLaunch:
    """The launch before it is routed."""
    texts = (text.strip().casefold() for text in (call.description, call.prompt))
    return HostLaunch(
        call.agent,
        time.time(),
        call=call.id,
        launcher=call.launcher,
        description=one_line(call.description, _DESCRIPTION_WIDTH),
        digests=[name_of(text) for text in texts if text],
        name=call.name,
        retries=call.retries,
        names_checkout=next(map(str, folders.named_in(call.prompt, call.workspace)), None),
    )


def admit(router: Router, session: Session, call: Call) -> str | None:
    """Counts a launch towards its session's budgets. If it is past one, the refusal."""
    if call.retries:  # a climb, which the parent has not asked for
        return None
    if refusal := past_a_budget(router, session, call):
        return refusal
    session.launches += 1
    return None


def past_a_budget(router: Router, session: Session, call: Call) -> str | None:
    """The refusal of the call, if its session may launch no more."""
    refusal = budget.refusal(router.settings, session)
    if refusal:
        _log(router, LogLine(call.host, "refused", refusal, call.agent, workspace=str(router.places.workspace)))
    return refusal


def route(
    router: Router, session: Session, call: Call, launch: HostLaunch, read_launch: ReadLaunch
) -> tuple[HostLaunch, Routed]:
    """`launch` with its plan."""
    line = LogLine(call.host, "unchanged", "", call.agent, workspace=str(router.places.workspace), has_mod=call.has_mod)
    try:
        asked, offer = read_launch(router)
    except Deferred as deferred:
        parent, effort = deferred.args
        return launch._replace(parent=parent, parent_effort=effort), Routed()
    except LeftAlone as cause:
        note = f"{call.agent} is left as it is, since {cause}."
        _log(router, line._replace(note=note))
        return launch, Routed(note if session.is_news(note) else "")
    if retry := _take_retry(session, launch):
        asked = asked._replace(rung=retry.launch.rung)
        launch = launch._replace(retries=retry.child)
    barred = dict.fromkeys(_refused_words(session, offer), "gave no answer a short while ago")
    offer = offer._replace(barred={**offer.barred, **barred})
    chosen, set_aside = choose(router, asked._replace(can_lead=bool(call.has_mod)), offer)
    decision = chosen.decision
    launch = launch._replace(
        parent=offer.parent.ref,
        parent_effort=asked.parent_effort,
        otherwise=set_aside,
        named_effort=asked.effort.value if asked.effort else None,
        decision=decision.to_json(),
        plan=chosen.plan,
        finisher=chosen.finisher,
        rung=min(asked.rung, len(chosen.plan) - 1),
    )
    if call.is_reviewed and (chosen.model or chosen.effort):
        launch = launch._replace(as_rewritten=repr((chosen.model or call.named[0], chosen.effort or call.named[1])))
    line = line._replace(
        outcome="rewritten" if chosen.model or chosen.effort else "unchanged",
        note=decision.note,
        parent=offer.parent.ref,
        parent_thinking=decision.parent.thinking if decision.parent else None,
        model=decision.model,
        model_reason=decision.model_reason,
        thinking=decision.thinking,
        thinking_reason=decision.thinking_reason,
    )
    _log(router, line)
    return launch, Routed(_news_in(decision, session), chosen.model, chosen.effort)


def choose(router: Router, asked: HostCall, offer: Offer) -> tuple[Rewrite, str | None]:
    """What the child gets, and the model of its agent's own if `host_unpin` has set one aside."""
    settings = router.settings

    def routed(launch: HostCall) -> Rewrite:
        return rewrite(launch, offer, router.catalogue, router.policy, settings.host_tiers)

    is_listed = asked.agent.lower() in map(str.lower, settings.host_unpin)
    if is_listed and (unpinned := unpin(asked, offer, settings.ladders, routed)):
        return unpinned[0], unpinned[1].ref
    return routed(asked), None


def _news_in(decision: Decision, session: Session) -> str:
    """The launch note, without what the session has been shown before."""
    if not session.is_news(decision.note):
        return ""
    reasons = [each for each in decision.reasons if each.kind not in _SAID_ONCE or session.is_news(*each)]
    if any(each.kind in ("other_version", "crossed_version") for each in reasons):  # which says all that matters
        reasons = [each for each in reasons if each.kind != "missing_rung"]
    return with_note(decision._replace(reasons=tuple(reasons))).note


@contextmanager
def _session_of(call: Call) -> Iterator[Session]:
    """The call's session, or a blank one if it cannot be kept: a full disk must not put a child on the dear model."""
    session = Session(call.host, "")
    with ExitStack() as stack:
        if call.session:
            with suppress(OSError):
                session = stack.enter_context(sessions.editing(call.host, call.session))
        yield session
        with suppress(OSError):
            stack.close()


def _about_the_install(router: Router, host: str) -> str:
    from tierdown.hosts.protocol import load_host

    with suppress(Refused):  # `doctor` reports a broken file
        if command := load_host(host).update_command(router.places):
            return f"This install is from an earlier tierdown, and misses children or their checks. Run: {command}"
    return ""


def _log(router: Router, line: LogLine) -> None:
    with suppress(OSError):
        hook_log.append(router.places, line)


def _repeated_launch(session: Session, launch: HostLaunch, named: tuple[str | None, ...]) -> HostLaunch | None:
    """The launch whose rewritten call the parent now issues again, with the model and effort that are `named`."""
    if not any(named):
        return None
    for earlier in session.waiting_launches():
        if earlier.digests == launch.digests and earlier.as_rewritten == repr(named):
            return earlier
    return None


def _take_retry(session: Session, launch: HostLaunch) -> Retry | None:
    """The failed child whose task `launch` takes up: one of the same agent, whose parent this is and has been told.

    A task is known by its digests. Where the host hides it, the next launch counts.
    """
    session.retries = [each for each in session.retries if each.launch.time > time.time() - MEMORY_SECONDS]
    waiting = [
        each
        for each in session.retries
        if each.is_told and (each.launch.agent, each.launch.launcher) == (launch.agent, launch.launcher)
    ]
    if launch.retries:
        found = [each for each in session.retries if each.child == launch.retries]
    elif HOSTS[session.host].hides_task:
        named_alike = [
            each for each in waiting if each.launch.call and (launch.call or "").startswith(each.launch.call)
        ]
        found = named_alike or waiting
    else:
        found = [each for each in waiting if set(each.launch.digests).intersection(launch.digests)]
    if not found:
        return None
    session.retries.remove(found[0])
    return found[0]


def _refused_words(session: Session, offer: Offer) -> Iterator[str]:
    """The host's words for the models that have lately been refused. An alias is part of the id that it stood for."""
    refused = {model for model, when in session.refused.items() if when > time.time() - MEMORY_SECONDS}
    for word, model in offer.models.items():
        if {word, model.id} & refused or (word in offer.floating and any(word in each for each in refused)):
            yield word
