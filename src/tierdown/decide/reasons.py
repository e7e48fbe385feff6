"""Why a child got what it got, as data. `note.py` turns these into text."""

from typing import Literal, NamedTuple

Kind = Literal[
    "skipped",  # subject: a model; detail: why
]


class Reason(NamedTuple):
    kind: Kind
    subject: str = ""
    detail: str = ""
