"""Spend, saving, pass rate and climbs over the ledger's runs."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tierdown.analysis.spend.advice import Advice, Adviser
from tierdown.analysis.spend.new_releases import PriceEstimates
from tierdown.analysis.spend.routed import RoutedChildren
from tierdown.analysis.spend.tally import Line, Tally
from tierdown.api.runs import Runs
from tierdown.base.types import Json, StrPath
from tierdown.config.places import locate
from tierdown.hosts.hooks import hook_log
from tierdown.ledger import batches
from tierdown.ledger.records import timestamp
from tierdown.ledger.rows import Selection

_COSTLIEST = 10
_EVERY_RUN = Selection()


class HookCount(NamedTuple):
    host: str
    agent: str | None
    model: str | None
    outcome: str
    decisions: int


@dataclass(frozen=True)
class Report:
    selection: Selection
    grouping: str | None  # "project" or "tag:KEY"
    total: Tally
    by_agent: dict[str, Tally]  # dearest first
    by_model: dict[str, Tally]  # likewise; a run counts, whole, under the model that it started on
    by_day: dict[str, Tally]  # oldest first
    by_group: dict[str, Tally]  # dearest first; runs without the tag are under the empty name
    billed: dict[str, float]  # what the attempts on each priced model cost, wherever their runs started
    costliest: list[Line]
    advice: list[Advice]
    hooks: list[HookCount]  # launches and faults
    host_children: list[Json]  # those that tierdown moved down
    routed: Tally  # their sums
    estimated_prices: dict[str, str]  # as `PriceEstimates.stand_ins`

    def to_json(self) -> Json:
        return {
            "since": timestamp(self.selection.since),
            "until": timestamp(self.selection.until),
            "batch": self.selection.batch,
            "saving_basis": "estimate at equal tokens",
            "total": self.total.to_json(),
            "by_agent": [{"agent": name, **tally.to_json()} for name, tally in self.by_agent.items()],
            "by_model": [
                {"model": name, **tally.to_json(), "billed": self.billed.get(name)}
                for name, tally in self.by_model.items()
            ],
            "by_day": [{"day": name, **tally.to_json()} for name, tally in self.by_day.items()],
            **self._groups_json(),
            "costliest": [line.to_json() for line in self.costliest],
            "advice": [each._asdict() for each in self.advice],
            "hooks": [each._asdict() for each in self.hooks],
            "host_children": self.host_children,
            "estimated_prices": self.estimated_prices,
        }

    def _groups_json(self) -> Json:
        if not self.grouping:
            return {}
        kind = self.grouping.partition(":")[0]
        rows = [{kind: name or None, **tally.to_json()} for name, tally in self.by_group.items()]
        return {"by": self.grouping, f"by_{kind}": rows}


def lines(
    selection: Selection = _EVERY_RUN, home: StrPath | None = None, estimates: PriceEstimates | None = None
) -> Iterator[Line]:
    """The selected runs, oldest first, one in memory at a time."""
    estimates = estimates or PriceEstimates(home)
    with Runs(home) as runs:
        batch = None if selection.batch is None else batches.full_id(runs.ledger, selection.batch)
        for run in runs.ledger.bills(selection._replace(batch=batch)):
            yield Line.of(estimates.priced(run))


def build(selection: Selection = _EVERY_RUN, grouping: str | None = None, home: StrPath | None = None) -> Report:
    total = Tally()
    adviser = Adviser(home)
    estimates = PriceEstimates(home)
    by_agent, by_model, by_day, by_group = (defaultdict[str, Tally](Tally) for _ in range(4))
    alike = defaultdict[tuple[str, str, str], Tally](Tally)  # so that a run is added once, and not to four tallies
    billed: dict[str, float] = {}
    routed = RoutedChildren(locate(home=home).state)
    costliest: list[tuple[float, int, Line]] = []
    for number, line in enumerate(lines(selection, home, estimates)):
        started = line.first.decision
        alike[started.agent, started.model, line.day].add(line)
        if grouping:
            by_group[_group_of(line, grouping)].add(line)
        adviser.add(line)
        routed.add(line)
        for attempt in line.run.attempts:
            if attempt.failure != "unavailable":
                for model, cost in attempt.costs_by_model:
                    billed[model] = billed.get(model, 0.0) + cost
        if line.cost:
            heapq.heappush(costliest, (line.cost, number, line))
        if len(costliest) > _COSTLIEST:
            heapq.heappop(costliest)
    for (agent, model, day), runs in alike.items():
        for tally in (total, by_agent[agent], by_model[model], by_day[day]):
            tally.include(runs)
    since, until, batch = selection
    entries = () if batch else hook_log.read(locate(home=home), since)
    launches = [each for each in entries if until is None or each.time < until]
    hooks = Counter((each.host, each.agent, each.model, each.outcome) for each in launches)
    return Report(
        selection=selection,
        grouping=grouping,
        total=total,
        by_agent=_dearest_first(by_agent),
        by_model=_dearest_first({model: Tally() for model in billed} | by_model),
        by_day=dict(sorted(by_day.items())),
        by_group=_dearest_first(by_group),
        billed=billed,
        costliest=[line for _, _, line in sorted(costliest, reverse=True)],
        advice=adviser.advice(),
        hooks=[HookCount(*key, decisions=count) for key, count in hooks.most_common()],
        host_children=routed.to_json(),
        routed=routed.total,
        estimated_prices=estimates.stand_ins,
    )


def _group_of(line: Line, grouping: str) -> str:
    return line.project if grouping == "project" else line.run.tags.get(grouping.removeprefix("tag:"), "")


def _dearest_first(tallies: dict[str, Tally]) -> dict[str, Tally]:
    return dict(sorted(tallies.items(), key=lambda pair: (-(pair[1].cost or 0), -pair[1].runs, pair[0])))
