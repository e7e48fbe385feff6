"""The engines of one Runtime, each made when a launch first needs it."""

import pkgutil

from tierdown.config.credentials import Credentials
from tierdown.config.places import Places
from tierdown.engines.contract import Engine, Surroundings
from tierdown.engines.table import ENGINES


class Engines:
    def __init__(self, places: Places, credentials: Credentials, given: Engine | None) -> None:
        """`given` is the caller's own, and stays the caller's to close."""
        self.given = given
        self._surroundings = Surroundings(places.workspace, bool(places.projects), credentials.access)
        self._made: dict[str, Engine] = {}

    def get(self, name: str) -> Engine:
        if self.given and self.given.name == name:
            return self.given
        if name not in self._made:
            self._made[name] = pkgutil.resolve_name(ENGINES[name]).create(self._surroundings)
        return self._made[name]

    async def aclose(self) -> None:
        while self._made:
            await self._made.popitem()[1].aclose()
