"""Tries several options on the tasks, side by side, and stores each trial as evidence the moment that it ends.

A trial that the source already has is not run again, so the same command continues after an interruption.
"""

import hashlib
import json
import os
import re
from collections import Counter, defaultdict
from statistics import fmean
from typing import NamedTuple

from tierdown.analysis.evaluation.bench import Approach, Bench
from tierdown.analysis.evaluation.runner import FAULTS_IN_A_ROW, Due, Reserve, TrialRunner
from tierdown.analysis.evaluation.scores import outcome_of
from tierdown.api.batches.estimate import GUESS, GUESS_TEXT
from tierdown.api.routing import DEFAULT_AGENT
from tierdown.base.terminal import one_line
from tierdown.base.tokens import Usage
from tierdown.config.evidence import store
from tierdown.config.evidence.trials import StoredTrial
from tierdown.decide.measured.strategy import models_in_reach, spread
from tierdown.decide.models.catalogue import Model
from tierdown.decide.models.levels import LEVELS
from tierdown.decide.models.pricing import cost_of, is_priced
from tierdown.decide.rules import parent_as_run
from tierdown.errors import Refused
from tierdown.ledger.cost import dollars
from tierdown.ledger.records import Run

MAX_TRIALS = 20


class _Name(NamedTuple):
    """What a task is called in the source."""

    task: str
    agent: str


class Survey:
    """After `run`, `trials` is the whole source, and `counts` says what became of those that were asked for."""

    def __init__(self, bench: Bench, options: str, *, name: str | None, repeats: int, everywhere: bool = False) -> None:
        """What is saved speaks only in this repository, unless `everywhere`."""
        self._bench = bench
        self._listed = options
        self._repeats = repeats
        self._repository = "" if everywhere else store.repository_of(bench.router.places)
        self.name = None if name is None else store.source_name(name)
        self.trials = store.trials(bench.router.places, self.name) if self.name else []
        self.counts = Counter(
            dict.fromkeys(("already_saved", "passed", "failed", "fault", "cut_off", "not_started"), 0)
        )
        self.expected = 0.0
        self.runner = TrialRunner(bench, self._record)
        self._models: dict[Approach, Model] = {}  # the parent's option is the first
        self._names: dict[int, _Name] = {}  # by line
        self._costs: defaultdict[Approach, list[float]] = defaultdict(list)
        self._largest: Usage | None = None  # the tokens of the largest trial so far
        self._warned: set[str] = set()
        for trial in self.trials:
            self._costs[Approach(trial.model, trial.thinking)].append(trial.cost)

    async def run(self, dry_run: bool = False) -> None:
        await self.runner.carry_out(self._check_options, lambda: self._measure(dry_run), dry_run=dry_run)
        if self.name and not self._repository and not dry_run:
            store.speak_everywhere(self._bench.router.places, self.name)

    # The options

    def _asked(self) -> list[Approach]:
        """The parent's option, then those of --options."""
        router = self._bench.router
        parent = self._bench.parent
        model, effort = parent_as_run(parent, router.catalogue)
        asked = [Approach(parent.model, parent.thinking)]
        if self._is_auto:
            reach = models_in_reach(model, router.catalogue, router.settings.ladders, router.policy)
            spread_out = spread(model, effort, reach, router.settings.ladders)
            return asked + [Approach(each.ref, level) for each, level in spread_out]
        for entry in self._listed.replace(",", " ").split():
            with_level = re.fullmatch(f"(.+)[:@]({'|'.join(LEVELS)})", entry, re.IGNORECASE)
            if with_level and not router.catalogue.get(entry):
                asked.append(Approach(with_level[1], with_level[2]))
            else:
                asked.append(Approach(entry, effort))
        return asked

    @property
    def _is_auto(self) -> bool:
        return self._listed.strip().lower() == "auto"

    async def _check_options(self) -> None:
        """Every line is checked on every option. `auto` leaves out what cannot run."""
        warnings = list(self._bench.router.settings.warnings)
        for number, option in enumerate(self._asked()):
            try:
                warnings += await self._add(option)
            except Refused as refusal:
                if number == 0 or not self._is_auto:
                    raise
                warnings.append(f"{option.model} is left out. {refusal}")
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self._bench.tell(f"warning: {warning}")
        if self._bench.tasks and len(self._models) < 2:
            raise Refused("usage", "There is no option but the parent's. List some: --options provider/id:level,...")

    async def _add(self, option: Approach) -> list[str]:
        """Take on an option, at the level that its model really runs at. Returns its launches' warnings."""
        jobs = await self.runner.jobs_for(option)
        for job in jobs:
            model = job.models[job.decision.model]
            if not is_priced(model):
                raise Refused("no_price", f"{model.ref} has no price to measure. Give it a `cost` in models.json.")
            self._models[option._replace(thinking=job.decision.thinking)] = model
        return [warning for job in jobs for warning in job.warnings]

    # The trials

    async def _measure(self, dry_run: bool) -> None:
        bench = self._bench
        self._name_tasks()
        due = self._due()
        asked_for = self._repeats * len(bench.tasks) * len(self._models)
        self.counts.update(already_saved=asked_for - len(due), not_started=len(due))
        usage = None
        if bench.is_from_history and due and not dry_run:
            usage = await self._try_parent_first(due)
            due = self._due()
        if self.runner.stopped:
            return
        self._tell_bill(due, usage)
        if not dry_run:
            await self.runner.run(due, at_once=bench.router.settings.concurrency, reserve=self._reserve)

    def _name_tasks(self) -> None:
        bench = self._bench
        alike = Counter[str]()
        for line, fields in bench.tasks.items():
            checked_by = fields.get("commit") or fields["verify"]
            identity = json.dumps(
                [bench.root.name, checked_by, *map(fields.get, ("task", "attach", "schema", "conversation"))]
            )
            alike[identity] += 1
            digest = hashlib.sha256(f"{identity}{alike[identity]}".encode()).hexdigest()[:12]
            agent = bench.router.definition(fields.get("agent") or bench.request.defaults["agent"]).name.lower()
            if agent == DEFAULT_AGENT:  # its results speak for every agent of its kind
                agent = ""
            self._names[line] = _Name(f"{digest} {one_line(fields['task'], 50)}", agent)

    def _due(self) -> list[Due]:
        """Round by round and task by task, so that whatever gets to run compares the options on the same tasks."""
        had = Counter((_Name(each.task, each.agent), Approach(each.model, each.thinking)) for each in self.trials)
        return [
            Due(line, (option,), series=option)
            for repeat in range(self._repeats)
            for line, name in self._names.items()
            for option in self._models
            if had[name, option] <= repeat
        ]

    async def _try_parent_first(self, due: list[Due]) -> Usage | None:
        parent = next(iter(self._models))
        names = set(self._names.values())
        known = [
            trial.passed
            for trial in self.trials
            if Approach(trial.model, trial.thinking) == parent and _Name(trial.task, trial.agent) in names
        ]
        lines = dict.fromkeys(each.line for each in due if each.series == parent)
        return await self.runner.try_parent_first(parent, lines, known)

    def _tell_bill(self, due: list[Due], parents_usage: Usage | None) -> None:
        by_basis: dict[str, list[str]] = {}
        self.expected = self._bench.budget.spent
        for option, number in Counter(each.approaches[0] for each in due).items():
            cost, basis = self._expected_cost(option, parents_usage)
            self.expected += number * cost
            line = f"  {_words(option)}: {number:,} to run, about {dollars(number * cost)}"
            by_basis.setdefault(basis, []).append(line)
        lines = [line for basis, options in by_basis.items() for line in (f"From {basis}:", *options)]
        cap = dollars(self._bench.max_cost)
        saved = self.counts["already_saved"]
        bill_text = f"Expected bill: about {dollars(self.expected)}, and it stops at {cap} (--max-cost)."
        self._bench.tell("\n".join([f"{bill_text} Trials to run: {len(due):,}; already saved: {saved:,}.", *lines]))

    def _expected_cost(self, option: Approach, parents_usage: Usage | None) -> tuple[float, str]:
        """What one trial is expected to cost, and on what ground."""
        if self._costs[option]:
            return fmean(self._costs[option]), "earlier trials"
        if parents_usage:
            return cost_of(self._models[option], parents_usage) or 0.0, "the tokens of the parent's first trials"
        return cost_of(self._models[option], GUESS) or 0.0, GUESS_TEXT

    def _reserve(self, due: Due) -> Reserve:
        """A trial that the budget cuts short is wasted, so each has room kept for the dearest cost seen."""
        (option,) = due.approaches
        if self._costs[option]:
            return Reserve(max(self._costs[option]))
        cost = cost_of(self._models[option], self._largest or GUESS) or 0.0
        return Reserve(cost, is_a_guess=self._largest is None)

    def _record(self, line: int, option: Approach, run: Run) -> None:
        outcome = outcome_of(run)
        self.counts.update({outcome: 1, "not_started": -1})
        why = f" {one_line(run.error or '', 300)}" if outcome == "fault" else ""
        self._bench.tell(f"Task {line}, {_words(option)}: {outcome.replace('_', ' ')}.{why}")
        if self.runner.faults[option] == FAULTS_IN_A_ROW:
            self._bench.tell(f"{_words(option)} is dropped after {FAULTS_IN_A_ROW} faults in a row.")
        if outcome not in ("passed", "failed") or run.cost is None:
            return
        trial = StoredTrial(
            task=self._names[line].task,
            model=run.decision.model,
            thinking=run.decision.thinking,
            passed=outcome == "passed",
            cost=round(run.cost, 12),
            agent=self._names[line].agent,
            price=self._models[option].list_price,
            id=os.urandom(6).hex(),
            repository=self._repository,
        )
        self._save(trial)
        self._costs[option].append(run.cost)
        self._largest = max(self._largest or Usage(), run.usage, key=lambda usage: usage.total)

    def _save(self, trial: StoredTrial) -> None:
        self.trials.append(trial)
        if self.name is None:
            return
        if self._largest is None:  # the first trial, so the file may be new or of another form
            store.add(self._bench.router.places, self.name, [trial])
        else:
            store.append(self._bench.router.places, self.name, trial)


def _words(option: Approach) -> str:
    return " at ".join(filter(None, [option.model, option.thinking]))
