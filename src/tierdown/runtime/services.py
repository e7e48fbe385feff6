"""What all the runs of one owner share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tierdown.config.places import Places
from tierdown.config.settings import Settings
from tierdown.decide.models.catalogue import Model
from tierdown.decide.verdicts.checking import CheckResults
from tierdown.engines.contract import Engine
from tierdown.ledger.store import Caps, Ledger
from tierdown.runtime.events import Events
from tierdown.runtime.limits import Budget

_IDLE_SECONDS = 300.0
# A local server may load a model, and then read a long prompt on a CPU, before its first token.
_LOCAL_IDLE_SECONDS = 1800.0


@dataclass(kw_only=True)
class Services:
    ledger: Ledger
    engine: Callable[[str], Engine]  # by name
    env: Mapping[str, str]  # for commands, with no key in it
    redact: Callable[[str], str]
    learn_secrets: Callable[[Path], None]  # for `redact`, from the files of the project around a folder as they are now
    budget: Budget
    settings: Settings
    places: Places
    events: Events
    check_results: CheckResults = field(default_factory=CheckResults)
    cannot_isolate: dict[str, str] = field(default_factory=dict)  # workspace -> why no worktree works there

    def pool(self, model: Model) -> tuple[str, int | None]:
        """Whose children `model`'s are counted with, and how many may run at once."""
        if model.data.get("local"):
            return model.base_url, self.settings.concurrency_per_model or 1
        return model.ref, self.settings.concurrency_per_model

    def caps(self, model: Model) -> Caps:
        pool, pool_concurrency = self.pool(model)
        return pool, self.settings.concurrency, pool_concurrency

    def idle_seconds(self, model: Model) -> float:
        return self.settings.idle_timeout or (_LOCAL_IDLE_SECONDS if model.data.get("local") else _IDLE_SECONDS)
