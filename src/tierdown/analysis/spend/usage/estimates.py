"""What tierdown would have made of past children that it did not move.

Each child is put to the rule that the host's hook applies, with the host's files and the settings as they are today.
So an estimate covers only the children that an install would move, and an agent whose file names a model is listed
apart, with what `host_unpin` would make of it.
"""

import json
import os
import shlex
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeVar

from tierdown.analysis.spend.usage.children import PastChild
from tierdown.api.routing import Router
from tierdown.base.spend import Spend
from tierdown.base.types import Json
from tierdown.decide.decision import Decision
from tierdown.decide.hosts import CHOSEN, HostCall, Offer, Rewrite, rewrite, unpin
from tierdown.decide.inputs import Policy
from tierdown.decide.models.catalogue import Model
from tierdown.errors import Refused
from tierdown.hosts.history.past import PastLaunch, load_past
from tierdown.hosts.history.prices import Prices
from tierdown.hosts.hooks.likely_prices import with_likely_prices
from tierdown.hosts.table import HOSTS

Key = TypeVar("Key")

_AT_EQUAL_TOKENS = "the same tokens at the lower model's prices"


@dataclass
class _Sum:
    children: int = 0
    cost: float = 0.0
    estimated_cost: float = 0.0
    bases: set[str] = field(default_factory=set)

    def to_json(self) -> Json:
        figures = {"children": self.children, "cost": self.cost, "estimated_cost": self.estimated_cost}
        return figures | {"basis": " and ".join(sorted(self.bases))}


class _Move(NamedTuple):
    decision: Decision
    model: Model  # with the price that applies
    needs: str | None  # a setting that must be turned on first


class Estimates:
    def __init__(self, router: Router, prices: Prices) -> None:
        self._router = router
        self._prices = prices
        self._launch = cache(self._read_launch)
        self._move = cache(self._find_move)
        self._by_install: defaultdict[tuple[str, str | None], _Sum] = defaultdict(_Sum)  # by host and needed setting
        self._by_unpinning: defaultdict[tuple[str, str, str], _Sum] = defaultdict(_Sum)  # by host, agent and model

    def add(self, child: PastChild, model_reason: str | None) -> None:
        """`model_reason` is None unless tierdown followed the child, and so has already made of it what it would."""
        parent = child.parent
        source = child.source
        if not parent or child.names_model or model_reason in CHOSEN or not HOSTS[child.host].has_hook:
            return
        own_model = None if source.model == parent.model else source.model
        effort = parent.effort or None
        past = PastLaunch(child.host, child.project, source.agent, parent.provider, parent.model, effort, own_model)
        launch = self._launch(past)
        if not launch:
            return
        call = launch[0]
        inherited = child.calls[0].first_prompt if source.way == "fork" else 0
        is_unpinned = source.agent.lower() in map(str.lower, self._router.settings.host_unpin)
        if call.is_pinned and not is_unpinned:
            key = (child.host, source.agent, source.model)
            self._count(child, self._move(past, inherited), self._by_unpinning, key)
            return
        is_free = call.is_pinned or not (call.model or own_model)
        if model_reason is None and is_free and (move := self._move(past, inherited)):
            self._count(child, move, self._by_install, (child.host, move.needs))

    def _router_for(self, project: str) -> Router:
        return self._router.in_folder(project if os.path.isdir(project) else None)

    def _read_launch(self, past: PastLaunch) -> tuple[HostCall, Offer] | None:
        with suppress(Refused):  # a broken file, for which the hook too would change nothing
            return load_past(past.host).complete(self._router_for(past.project), past)
        return None

    def _find_move(self, past: PastLaunch, inherited_tokens: int) -> _Move | None:
        """Where the child would run, with any model of its agent's own set aside. None if it would not move."""
        launch = self._launch(past)
        assert launch
        router = self._router_for(past.project)
        call = launch[0]._replace(inherited_tokens=inherited_tokens)
        offer = with_likely_prices(router, launch[1], self._prices)
        policies: dict[str | None, Policy] = {None: router.policy}
        if not call.is_pinned:  # `install` offers this setting where nothing steps down without it
            policies["cross_versions"] = router.policy._replace(cross_versions=True)
        for needs, policy in policies.items():
            with suppress(Refused):
                chosen = _chosen(router, policy, call, offer)
                if chosen and chosen.model and chosen.model in offer.models:
                    return _Move(chosen.decision, offer.models[chosen.model], needs)
        return None

    def _count(self, child: PastChild, move: _Move | None, sums: defaultdict[Key, _Sum], key: Key) -> None:
        cost = Spend.total(map(self._prices.spend, child.calls)).whole_cost
        if not (move and cost):
            return
        evidence = move.decision.evidence
        estimate: float | None
        is_step_from_parent = child.parent and child.source.model == child.parent.model and child.source.way != "fork"
        if evidence and evidence.cost_ratio and is_step_from_parent:
            estimate = cost * evidence.cost_ratio
            basis = f"the cost per passed task in {evidence.source}"
        else:
            moved = list(child.calls)
            if child.source.way == "fork":  # the other model's cache would not have held the conversation
                moved[0] = moved[0].with_first_uncached()
            estimate = Spend.total(self._prices.spend(calls, move.model) for calls in moved).whole_cost
            basis = _AT_EQUAL_TOKENS
        if estimate is not None:
            total = sums[key]
            total.children += 1
            total.cost += cost
            total.estimated_cost += estimate
            total.bases.add(basis)

    def of_installs(self) -> list[Json]:
        """For each host, the children that an install would move, and apart those that need a setting too."""
        strategy = self._router.settings.strategy
        rows = sorted(self._by_install.items(), key=lambda pair: (pair[0][0], pair[0][1] or ""))
        return [{"host": host, "strategy": strategy, "needs": needs, **each.to_json()} for (host, needs), each in rows]

    def of_pinned_agents(self) -> list[Json]:
        """The agents whose file names a model, and which would cost less if routed. The dearest is first."""
        rows = sorted(self._by_unpinning.items(), key=lambda pair: -pair[1].cost)
        return [
            {"host": host, "agent": agent, "model": model, **each.to_json(), "command": self._unpin_command(agent)}
            for (host, agent, model), each in rows
            if each.estimated_cost < each.cost
        ]

    def _unpin_command(self, agent: str) -> str:
        names = json.dumps([*self._router.settings.host_unpin, agent], ensure_ascii=False)
        return f"tierdown config set host_unpin {shlex.quote(names)}"


def _chosen(router: Router, policy: Policy, call: HostCall, offer: Offer) -> Rewrite | None:
    def routed(launch: HostCall) -> Rewrite:
        return rewrite(launch, offer, router.catalogue, policy, router.settings.host_tiers)

    if not call.is_pinned:
        return routed(call)
    unpinned = unpin(call, offer, router.settings.ladders, routed)
    return unpinned[0] if unpinned else None
