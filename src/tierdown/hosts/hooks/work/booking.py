"""Writes an ended child to the ledger: an attempt for each of its tries, with what its host says that it spent."""

import math
import os
from contextlib import closing

from tierdown.api.routing import Router
from tierdown.base.spend import Spend
from tierdown.config.credentials import Credentials
from tierdown.decide.decision import Decision
from tierdown.decide.hosts import CHOSEN, read_level
from tierdown.decide.inputs import Parent
from tierdown.decide.models.catalogue import Model
from tierdown.decide.note import with_note
from tierdown.decide.reasons import ModelReason
from tierdown.hosts.history.activity import read_activity, read_calls
from tierdown.hosts.history.calls import Calls
from tierdown.hosts.history.prices import Prices
from tierdown.hosts.hooks.state.records import HostChild, Try
from tierdown.hosts.hooks.state.sessions import SessionTotals
from tierdown.hosts.hooks.work.tools import tools_of
from tierdown.ledger import host_runs
from tierdown.ledger.host_runs import HostAttempt, HostEnding, HostRun
from tierdown.ledger.store import Ledger
from tierdown.tools.secrets import Secrets
from tierdown.workspace.lock import workspace_key


class Books:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._prices = Prices(router)
        secrets = Secrets(Credentials(router.places), os.environ)
        secrets.learn_project(router.places.workspace)
        self.redact = secrets.redact

    def book(self, child: HostChild, ending: HostEnding) -> SessionTotals:
        """Stores the child, and returns what that adds to its session's totals. Raises `LedgerFault`."""
        run = self.run_of(child, ending)
        with closing(Ledger(self._router.places.state)) as ledger:
            before = _totals(ledger, run.id)
            host_runs.store(ledger, run)
            after = _totals(ledger, run.id)
        return SessionTotals._make(now - then for now, then in zip(after, before, strict=True))

    def run_of(self, child: HostChild, ending: HostEnding) -> HostRun:
        activity = read_activity(child.host, child.transcript, child.id)
        parts = [child.launch and child.launch.description, activity and activity.task]
        tools = tools_of(self._router.places, child)
        return HostRun(
            id=child.task.run_id,
            host=child.host,
            session=child.session,
            child=child.id,
            task=self.redact("\n\n".join(str(part) for part in parts if part)),
            workspace=child.stint.folder,
            project=workspace_key(child.workspace),
            created_at=child.task.began,
            attempts=[each._replace(decision=each.decision._replace(tools=tools)) for each in self.attempts(child)],
            ending=ending,
        )

    def attempts(self, child: HostChild) -> list[HostAttempt]:
        """Its tries so far. A call is the try's in whose time it was made. A fork's older calls are its parent's."""
        calls = read_calls(child.host, child.transcript, child.id)
        attempts: list[HostAttempt] = []
        since = child.began
        for each in (*child.earlier, child.current._replace(option=child.option, until=math.inf)):
            parts = _made_between(calls, since, each.until)
            if not attempts and child.launch and child.launch.finishing_since:
                attempts.append(self._led_attempt(child, each, parts, child.launch.finishing_since))
            else:
                decision = _decision(child, each, attempts[-1] if attempts else None, parts)
                goes_on = any(earlier.turns for earlier in attempts) or any(part.source.way == "fork" for part in parts)
                # Without tierdown, the conversation that it goes on from would have been in the model's cache.
                otherwise = _with_the_first_prompt_cached(parts) if goes_on else parts
                attempts.append(self._attempt(child, each, decision, parts, otherwise))
            since = each.until
        return attempts

    def _led_attempt(self, child: HostChild, tried: Try, calls: list[Calls], handed_at: float) -> HostAttempt:
        """An attempt in which a finisher took over. The parent would have read its first prompt from the cache."""
        leading = _made_between(calls, 0, handed_at)
        finishing = _made_between(calls, handed_at, math.inf)
        decision = _decision(child, tried, None, leading)
        if decision.finisher and finishing:
            model = f"{decision.finisher.model.partition('/')[0]}/{finishing[0].source.model}"
            decision = decision._replace(finisher=decision.finisher._replace(model=model))
        attempt = self._attempt(child, tried, decision, calls, [*leading, *_with_the_first_prompt_cached(finishing)])
        return attempt._replace(
            lead_turns=sum(len(each.ids) for each in leading),
            lead_cost=self._spend(leading).whole_cost,
        )

    def _spend(self, calls: list[Calls], model: Model | None = None) -> Spend:
        return Spend.total(self._prices.spend(each, model) for each in calls)

    def _attempt(
        self, child: HostChild, tried: Try, decision: Decision, calls: list[Calls], otherwise: list[Calls]
    ) -> HostAttempt:
        """`otherwise` are the calls as they would have been without tierdown."""
        spend = self._spend(calls)
        cost = spend.whole_cost
        if not calls and tried.failure != "unavailable":  # its host has kept no record of it
            cost = None
        return HostAttempt(
            decision=decision,
            usage=spend.usage,
            turns=spend.parts,
            cost=cost,
            cost_at_parent=None if cost is None else self._without_tierdown(child, otherwise, cost),
            failure=tried.failure,
            error=tried.error,
            sent_back_for=tried.sent_back_for,
        )

    def _without_tierdown(self, child: HostChild, calls: list[Calls], cost: float) -> float | None:
        """The same tokens on the model that the child would have had. One that someone else chose saves nothing."""
        launch = child.launch
        if not (launch and launch.parent and launch.decision):
            return cost
        if not (launch.otherwise or launch.finishing_since or launch.decision["model_reason"] in CHOSEN):
            return cost
        parent = self._prices.likely(launch.otherwise or launch.parent)
        return self._spend(calls, parent).whole_cost if parent else None


def _made_between(calls: list[Calls], since: float, until: float) -> list[Calls]:
    parts = [group.where(since <= when / 1000 < until for when in group.times) for group in calls]
    return [part for part in parts if part.ids]


def _with_the_first_prompt_cached(calls: list[Calls]) -> list[Calls]:
    if not calls:
        return []
    earliest, *others = sorted(calls, key=lambda group: group.times[0])
    return [earliest.with_first_cached(), *others]


def _decision(child: HostChild, tried: Try, before: HostAttempt | None, calls: list[Calls]) -> Decision:
    """The try's decision, with the model that its host really called: a launch may know only an alias."""
    decision = _first_decision(child, calls)
    if before and tried.option:
        model, level = tried.option
        reason: ModelReason = "fallback" if before.failure == "unavailable" else "climbed"
        decision = Decision(
            agent=decision.agent,
            parent=decision.parent,
            model=f"{decision.model.partition('/')[0]}/{model}",
            model_reason=reason,
            thinking=read_level(level) or before.decision.thinking,
            thinking_reason=before.decision.thinking_reason,
        )
        if decision.thinking != before.decision.thinking:
            decision = decision._replace(thinking_reason="climbed")
        decision = with_note(decision)
    if own := [each for each in calls if each.source.purpose != "advisor"]:
        busiest = max(own, key=lambda each: len(each.ids)).source
        decision = decision._replace(model=f"{decision.model.partition('/')[0] or busiest.provider}/{busiest.model}")
    return decision


def _first_decision(child: HostChild, calls: list[Calls]) -> Decision:
    launch = child.launch
    if launch and launch.decision:
        decision = Decision.from_json(launch.decision)
        if launch.otherwise or {decision.model_reason, decision.thinking_reason} & {"request", "definition"}:
            return decision._replace(parent_cost_factor=None)  # a source would credit a step that others made
        return decision
    parent = Parent(launch.parent, read_level(launch.parent_effort)) if launch and launch.parent else None
    level = read_level(calls[0].source.effort) if calls else None
    note = f"{child.agent} ran on the model and effort that its host gave it."
    return Decision(child.agent, parent, "/unknown", "definition", level, "definition", note=note)


def _totals(ledger: Ledger, run_id: str) -> SessionTotals:
    if not ledger.known_ids([run_id]):
        return SessionTotals()
    run = ledger.get(run_id)
    return SessionTotals(
        children=1,
        cost=run.spend.known,
        saving=run.best_saving or 0.0,
        climbs=sum(attempt.failure != "unavailable" for attempt in run.attempts[:-1]),
        failed=int(run.status == "failed"),
    )
