"""List prices for the models that hosts name, which may be a subscription's, a gateway's or a release too new."""

import tomllib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from operator import add
from typing import NamedTuple

from tierdown.api.routing import Router
from tierdown.base.spend import Spend
from tierdown.base.tokens import Usage
from tierdown.config.files import DATA
from tierdown.decide.models.catalogue import Model
from tierdown.decide.models.naming import Placement, place
from tierdown.decide.models.pricing import cost_of
from tierdown.decide.runnable import MAKERS
from tierdown.hosts.history.calls import Calls

_HOUR_WRITE = 2  # what a cache entry that lasts an hour costs, in input prices
_PAST_EVERY_VERSION = "-999"


class _Found(NamedTuple):
    model: Model | None
    is_estimate: bool = False


class Prices:
    def __init__(self, router: Router) -> None:
        self._catalogue = router.catalogue
        self._ladders = router.settings.ladders
        self._found = cache(self._find)

    def model(self, provider: str, model_id: str) -> Model | None:
        """The model whose price applies: the provider's own, the same release elsewhere, or else `stand_in`."""
        return self._found(provider, model_id).model

    def likely(self, ref: str) -> Model | None:
        """As `model`, for a `provider/modelId` that may be a host's alias for the latest release of a tier."""
        provider, _, model_id = ref.partition("/")
        return self.model(provider, model_id.replace("-latest", _PAST_EVERY_VERSION))

    def stand_in(self, provider: str, model_id: str) -> Model | None:
        """For a release newer than the catalogue, the latest known one of its tier. Its price is an estimate."""
        found = self._found(provider, model_id)
        return found.model if found.is_estimate else None

    def _find(self, provider: str, model_id: str) -> _Found:
        model_id = model_id.removesuffix("[1m]")
        placed = place(model_id, self._ladders)
        if placed and not placed.version.numbers:
            placed = None
        searches = ([provider, *MAKERS], list(self._catalogue.providers))
        for providers in searches:
            for model in self._priced(providers):
                if model.id == model_id:
                    return _Found(model)
            if placed and (
                alike := [model for model, at in self._kin(providers, placed) if at.version == placed.version]
            ):
                return _Found(alike[0])
        for providers in searches:
            if placed and (kin := self._kin(providers, placed)):
                latest, at = max(kin, key=lambda pair: pair[1].version)
                return _Found(latest, is_estimate=True) if at.version < placed.version else _Found(None)
        return _Found(None)

    def _priced(self, providers: Iterable[str]) -> Iterator[Model]:
        for name in providers:
            yield from (model for model in self._catalogue.providers.get(name, {}).values() if model.list_price)

    def _kin(self, providers: Iterable[str], placed: Placement) -> list[tuple[Model, Placement]]:
        """The priced releases of the same tier, plainest id first, since a region's prefix may add to the price."""
        models = [model for model in self._priced(providers) if placed.family in model.id.lower()]
        pairs = ((model, place(model.id, self._ladders)) for model in sorted(models, key=lambda model: len(model.id)))
        return [(model, at) for model, at in pairs if at and at.version.numbers and _tier(at) == _tier(placed)]

    def spend(self, calls: Calls, model: Model | None = None) -> Spend:
        """As `cost`, with the tokens and the number of calls."""
        spend = Spend.of(calls.usage, self.cost(calls, model), parts=len(calls.ids))
        if model is None and not all(calls.billed) and self.stand_in(calls.source.provider, calls.source.model):
            return spend._replace(estimated=spend.parts)
        return spend

    def cost(self, calls: Calls, model: Model | None = None) -> float | None:
        """US dollars on their own model, or had their agent run on `model`. None without a price."""
        if calls.source.purpose == "advisor":  # which is the same model whoever asks it
            model = None
        if model is None and all(calls.billed):
            return sum(calls.billed) / 1e9
        model = model or self.model(calls.source.provider, calls.source.model)
        if not (model and model.list_price):
            return None
        total = 0.0
        for prompt, band in _bands(calls, (tier["inputTokensAbove"] for tier in model.cost.get("tiers") or ())):
            for_an_hour = sum(band.hour_write)
            usage = Usage(
                input=sum(band.input) + _HOUR_WRITE * for_an_hour,
                output=sum(band.output),
                cache_read=sum(band.cache_read),
                cache_write=max(0, sum(band.cache_write) - for_an_hour),
            )
            total += cost_of(model, usage, prompt) or 0
        return total * _speed_factor(calls.source.speed, model.id)


def _tier(placed: Placement) -> tuple[object, ...]:
    return placed.family, placed.rung, placed.scope.series, placed.scope.qualifiers, placed.premium


@cache
def _speed_factor(speed: str, model_id: str) -> float:
    if not speed:
        return 1.0
    factors = tomllib.loads((DATA / "speeds.toml").read_text()).get(speed, {})
    return next((factor for glob, factor in factors.items() if fnmatchcase(model_id, glob)), 1.0)


def _bands(calls: Calls, thresholds: Iterable[int]) -> Iterator[tuple[int, Calls]]:
    """The calls by price tier, each part with a size of prompt that is in its tier. A meter has no one prompt."""
    if calls.source.role != "meter":
        for threshold in sorted(thresholds, reverse=True):
            prompts = list(map(add, calls.input, map(add, calls.cache_read, calls.cache_write)))
            if max(prompts, default=0) > threshold:
                yield threshold + 1, calls.where(prompt > threshold for prompt in prompts)
                calls = calls.where(prompt <= threshold for prompt in prompts)
    yield 0, calls
