"""Finds the agents that should start higher, and the setting that does so.

That is an agent whose climbs cost more than its steps down save, or one of a host's that climbs more often than not.
"""

import json
import os
import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tierdown.analysis.spend.routed import was_routed
from tierdown.analysis.spend.tally import Line
from tierdown.api.routing import Router
from tierdown.base.types import StrPath
from tierdown.config.agents.folders import shipped_files
from tierdown.config.agents.lookup import describe_agent
from tierdown.decide.hosts import set_tier
from tierdown.decide.inputs import Definition, LaunchRequest, Parent
from tierdown.decide.models.levels import RANK, Level
from tierdown.errors import Refused, TierdownError
from tierdown.ledger.cost import dollars

_CHANGED = "Its settings have changed since; --since leaves the older runs out."
_FEWEST_RUNS = 3  # from which "more often than not" means something


class Advice(NamedTuple):
    """How to start an agent higher: write `setting` in `file`. Both are None where nothing is left to change."""

    agent: str
    climb_cost: float
    step_saving: float
    message: str
    file: str | None = None
    setting: str | None = None
    host: str | None = None  # whose own agent it is


class _Climb(NamedTuple):
    workspace: str
    parent: Parent | None
    from_model: str
    to_model: str
    to_level: Level | None


@dataclass
class _AgentRecord:
    runs: int = 0
    saving: float = 0.0
    climb_cost: float = 0.0
    runs_that_climbed: int = 0
    passes: Counter[_Climb] = field(default_factory=Counter)  # the climbs that ended in one

    @property
    def loses_money(self) -> bool:
        return bool(self.passes and self.climb_cost and self.saving < -1e-12)

    @property
    def mostly_climbs(self) -> bool:
        return self.runs >= _FEWEST_RUNS and 2 * self.runs_that_climbed > self.runs


class Adviser:
    def __init__(self, home: StrPath | None) -> None:
        self._home = home
        self._records = defaultdict[tuple[str | None, str], _AgentRecord](_AgentRecord)  # by host and agent

    def add(self, line: Line) -> None:
        first = line.first.decision
        last = line.run.decision
        # No setting of the agent's moves a model that the request named or the evidence chose.
        if line.saving is None or first.model_reason in ("request", "measured") or not line.run.done:
            return
        if line.run.host and not was_routed(line.run):
            return
        record = self._records[line.run.host, first.agent]
        record.runs += 1
        record.saving += line.saving
        record.climb_cost += line.climb_cost
        record.runs_that_climbed += line.climbs > 0
        if line.climbs and line.run.status == "completed" and line.run.verified is not False:
            climb = _Climb(
                line.run.workspace, first.parent, from_model=first.model, to_model=last.model, to_level=last.thinking
            )
            record.passes[climb] += 1

    def advice(self) -> list[Advice]:
        """The greatest loss first."""
        return [
            self._advise(host, agent, record)
            for (host, agent), record in sorted(self._records.items(), key=lambda pair: pair[1].saving)
            if record.loses_money or (host and record.mostly_climbs)
        ]

    def _advise(self, host: str | None, agent: str, record: _AgentRecord) -> Advice:
        saved = record.saving + record.climb_cost
        try:
            if host:
                fix, file, setting = self._fix_in_a_host(agent)
            else:
                fix, file, setting = self._fix(agent, record.passes.most_common(1)[0][0])
        except TierdownError as error:  # an agent that is gone, or a broken file, must not cost the user the report
            fix = f"No setting can be given: {error}"
            file = None
            setting = None
        message = (
            f"Agent {agent} climbed in {record.runs_that_climbed:,} of {record.runs:,} priced runs, and then passed in "
            f"{record.passes.total():,}. Its climbs cost {dollars(record.climb_cost)} and its steps down "
            f"{'lost' if saved < 0 else 'saved'} {dollars(abs(saved))}. {fix}"
        )
        return Advice(
            agent,
            climb_cost=record.climb_cost,
            step_saving=saved,
            message=message,
            file=file,
            setting=setting,
            host=host,
        )

    def _fix_in_a_host(self, agent: str) -> tuple[str, str | None, str | None]:
        router = Router(home=self._home)
        if set_tier(agent, router.settings.host_tiers) == "same":
            return _CHANGED, None, None
        command = f"tierdown config set {shlex.quote(f'host_tiers.{agent}')} same"
        file = str(router.places.config / "config.toml")
        return f"To start it on the parent's model, run: {command}", file, f'host_tiers.{json.dumps(agent)} = "same"'

    def _fix(self, name: str, climb: _Climb) -> tuple[str, str | None, str | None]:
        router = Router(climb.workspace if os.path.isdir(climb.workspace) else ".", home=self._home)
        definition = router.definition(name)
        change = _change(router, definition, climb)
        if change is None:
            return _CHANGED, None, None
        key, value = change
        start = f"To start it on {climb.to_model}" if key == "tier" else f"To start it at {value}"
        if value == "same":
            start = "To start it on the parent's model"
        # Its topmost file, whichever host's it is: a new file in the same layer would hide that one, prompt and all.
        file = describe_agent(router.places, name).source
        setting = f"{key} = {json.dumps(value)}" if file.lower().endswith(".toml") else f"{key}: {value}"
        if any(file == shipped.path for shipped in shipped_files()):
            file = str(router.places.config / "agents" / f"{name}.md")
            return f"{start}, create {file} with the three lines `---`, `{setting}` and `---`.", file, setting
        where = "at the top of" if file.lower().endswith(".toml") else "in the front matter of"
        old = "tier" if key == "tier" else "reasoning level"
        return f"{start}, write `{setting}` {where} {file}, in place of any {old} there.", file, setting


def _change(router: Router, definition: Definition, climb: _Climb) -> tuple[str, str] | None:
    """The field and value that start the agent where it most often passed, unless it starts there by now."""
    if climb.from_model == climb.to_model:
        level = climb.to_level or "off"
        return None if definition.thinking and RANK[definition.thinking] >= RANK[level] else ("thinking", level)
    if definition.model or definition.tier == "same":
        return None
    try:
        medium = router.decide(LaunchRequest(), definition._replace(tier="medium"), climb.parent).model
    except Refused:  # the run had a catalogue of its own
        medium = None
    if medium == climb.to_model:
        return None if definition.tier == "medium" else ("tier", "medium")
    return "tier", "same"
