"""Each family's ladder laid over the catalogue: which models sit on which rung, their prices, and which can run."""

import os
from collections.abc import Callable
from typing import NamedTuple

from tierdown.base.types import Json
from tierdown.config.catalogue.models import load_catalogue
from tierdown.config.credentials import Credentials
from tierdown.config.places import Places, locate
from tierdown.config.profiles import profile_data, profile_text
from tierdown.config.settings import Settings, load_settings
from tierdown.decide.inputs import LaunchRequest, Obstacle, Policy
from tierdown.decide.models.catalogue import Catalogue, ListPrice, Model
from tierdown.decide.models.ladders import Ladder
from tierdown.decide.models.naming import Placement, reader
from tierdown.decide.models.wire import APIS
from tierdown.decide.runnable import obstacle
from tierdown.errors import Refused, did_you_mean


class LadderPlace(NamedTuple):
    """One model's place on a ladder."""

    provider: str
    id: str
    version: str
    scope: str  # empty for a provider's plain ids
    rung: int  # an index into the ladder's rungs
    price: ListPrice | None
    obstacle: Obstacle | None

    def to_json(self) -> Json:
        return {
            "model": f"{self.provider}/{self.id}",
            "version": self.version,
            "scope": self.scope,
            "rung": self.rung,
            "price": self.price._asdict() if self.price else None,
            "runnable": self.obstacle is None,
            "obstacle": self.obstacle._asdict() if self.obstacle else None,
        }


class Drawing(NamedTuple):
    ladder: Ladder
    source: str
    # By provider and scope, newest version first, then down the rungs in order of preference.
    seats: tuple[LadderPlace, ...]
    absent: tuple[str, ...]  # ids that the profile lists and no provider has

    @property
    def profile(self) -> str:
        return profile_text(self.ladder)

    def to_json(self) -> Json:
        models = [seat.to_json() for seat in self.seats]
        about = {"family": self.ladder.family, "source": self.source, **profile_data(self.ladder)}
        return about | {"models": models, "absent": self.absent}


def draw(
    family: str | None = None, *, provider: str | None = None, catalogue: str | os.PathLike[str] | None = None
) -> tuple[list[Drawing], tuple[str, ...]]:
    """The ladders, or one of them, and the settings' warnings."""
    places = locate()
    settings = load_settings(places)
    models = load_catalogue(places, catalogue)
    families = [_known("family", family.strip().lower(), list(settings.ladders))] if family else list(settings.ladders)
    providers = [_known("provider", provider, list(models.providers))] if provider else list(models.providers)
    names = reader(settings.ladders)
    policy = Policy(allow_lists=settings.allow_lists, obstacle=_engine_obstacle(places, settings))
    seats: dict[str, list[LadderPlace]] = {name: [] for name in families}
    for name in providers:
        placed = [(place, model) for model in models.providers[name].values() if (place := names.place(model.known_as))]
        placed.sort(key=lambda each: (each[0].rung, each[0].preference, each[1].id))
        placed.sort(key=lambda each: each[0].version, reverse=True)
        placed.sort(key=lambda each: each[0].scope)
        for place, model in placed:
            if place.family in seats:
                seats[place.family].append(_seat(model, place, policy))
    drawings = [
        Drawing(ladder, settings.sources[f"families.{name}"], seats=tuple(seats[name]), absent=_absent(ladder, models))
        for name, ladder in settings.ladders.items()
        if name in seats
    ]
    return drawings, settings.warnings


def _known(kind: str, name: str, known: list[str]) -> str:
    if name not in known:
        hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
        raise Refused(f"unknown_{kind}", f"There is no {kind} {name!r}.{hint}")
    return name


def _engine_obstacle(places: Places, settings: Settings) -> Callable[[Model], Obstacle | None] | None:
    if settings.engine != "native":  # another engine has APIs and logins that are not seen from here
        return None
    credentials = Credentials(places)

    def check(model: Model) -> Obstacle | None:
        if model.api not in APIS:
            return Obstacle("unsupported_api", "is on an API that the native engine lacks", "Use --engine pi.")
        return access if isinstance(access := credentials.access(model), Obstacle) else None

    return check


def _seat(model: Model, place: Placement, policy: Policy) -> LadderPlace:
    scope = " ".join(filter(None, (place.scope.prefix, *place.scope.qualifiers)))
    version = place.scope.series + str(place.version)
    found = obstacle(model, LaunchRequest(), policy)
    return LadderPlace(
        model.provider, model.id, version=version, scope=scope, rung=place.rung, price=model.list_price, obstacle=found
    )


def _absent(ladder: Ladder, catalogue: Catalogue) -> tuple[str, ...]:
    listed = [model_id for rung in ladder.rungs for ids in rung.models.values() for model_id in ids]
    present = {model.id.lower() for model in catalogue} if listed else set()
    return tuple(model_id for model_id in listed if model_id.lower() not in present)
