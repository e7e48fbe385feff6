"""`lead` for a host's child: before each of its requests, whether the finisher is to make it."""

import time

from tierdown.decide.decision import Decision
from tierdown.decide.strategies.lead import why_stay
from tierdown.hosts.history.activity import read_activity
from tierdown.hosts.history.prices import Prices
from tierdown.hosts.hooks import folders, wording
from tierdown.hosts.hooks.state import sessions
from tierdown.hosts.hooks.state.records import HostChild
from tierdown.hosts.hooks.work import edits
from tierdown.workspace.store import Store
from tierdown.workspace.stored.entries import changes_the_project


def before_a_request(child: HostChild, tokens: int) -> tuple[HostChild, str | None]:
    """The child, moved to its finisher if that is due, and what to tell the user. `tokens` is its prompt's size."""
    launch = child.launch
    assert launch and launch.decision
    actions = edits.writing_actions(read_activity(child.host, child.transcript, child.id), child.stint.began)
    if not actions:
        return child, None
    router = folders.router_for(child.workspace)
    with Store(router.places.state) as store:
        if not changes_the_project(edits.find(store, router.places, child, actions).task):
            return child, None
    reason = _why_stay(Prices(router), Decision.from_json(launch.decision), tokens)
    launch = launch._replace(finisher=None) if reason else launch._replace(finishing_since=time.time())
    with sessions.editing(child.host, child.session) as session:
        child = session.keep((session.child(child.id) or child)._replace(launch=launch))
    return child, reason or wording.finishes(child)


def _why_stay(prices: Prices, decision: Decision, tokens: int) -> str | None:
    """An alias, or a release newer than the catalogue, is taken to be like the latest known one of its tier."""
    assert decision.finisher
    leader = prices.likely(decision.model)
    finisher = prices.likely(decision.finisher.model)
    if leader is None or finisher is None:
        return (
            f"{decision.model} goes on, since it is not known whether the conversation fits {decision.finisher.model}."
        )
    return why_stay(leader, finisher, tokens=tokens)
