"""What it takes to reach one model. Made for a call and never stored."""

from collections.abc import Mapping
from typing import NamedTuple


class Access(NamedTuple):
    base_url: str  # with its placeholders filled in
    key: str | None  # None sends no key at all
    headers: Mapping[str, str]  # the catalogue's and the user's
    bearer: bool = False  # send the key as `Authorization: Bearer`, whatever the API's own header is

    def __repr__(self) -> str:
        return "Access(...)"
