"""Hides Pi's keys, should a tool come across one, without being told them."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

_MARKER = "[redacted key]"


class Fingerprint(NamedTuple):
    start: str  # the first four characters, which say where to look
    length: int
    sha256: str


def hide(text: str, keys: Iterable[Fingerprint]) -> str:
    for key in sorted(keys, key=lambda key: -key.length):
        at = text.find(key.start)
        while at >= 0:
            candidate = text[at : at + key.length]
            if hashlib.sha256(candidate.encode(errors="replace")).hexdigest() == key.sha256:
                text = text.replace(candidate, _MARKER)
                break
            at = text.find(key.start, at + 1)
    return text
