"""The engines of one Runtime, each made when a launch first needs it."""

from tierdown.config.credentials import Credentials
from tierdown.config.places import Places
from tierdown.engines.contract import Engine


class Engines:
    def __init__(self, places: Places, credentials: Credentials, given: Engine | None) -> None:
        """`given` is the caller's own, and stays the caller's to close."""
        self.given = given
        self._places = places
        self._credentials = credentials
        self._made: dict[str, Engine] = {}

    def get(self, name: str) -> Engine:
        if self.given and self.given.name == name:
            return self.given
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    async def aclose(self) -> None:
        while self._made:
            await self._made.popitem()[1].aclose()

    def _make(self, name: str) -> Engine:
        if name == "pi":
            from tierdown.api.pi import pi_engine

            return pi_engine(self._places)
        from tierdown.engines.native import NativeEngine

        return NativeEngine(self._credentials.access)
