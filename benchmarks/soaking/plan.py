"""What each child of the soak is to do. Every process works the same plan out from the seed."""

import random
import re
from typing import NamedTuple

from tierdown.testing import APIS

OWNERS = 4
FILES = ("shared-a.txt", "shared-b.txt")
EMPTY_FILE = "BEGIN\nEND\n"
# A writer adds its line to a shared file with the tool that it is named after. "leave" uses bash, and then leaves
# commands running.
_KINDS = {"read": 76, "edit": 6, "write": 6, "bash": 6, "leave": 6}


class Task(NamedTuple):
    number: int
    kind: str
    file: str
    api: str

    @property
    def writes(self) -> bool:
        return self.kind != "read"

    @property
    def line(self) -> str:
        return f"child-{self.number}."

    @property
    def prompt(self) -> str:
        return f"Soak task #{self.number}."

    @property
    def answer(self) -> str:
        return f"Child {self.number} has done all that it was asked to do."


def tasks(children: int, seed: int) -> list[Task]:
    rng = random.Random(seed)
    kinds = rng.choices(list(_KINDS), list(_KINDS.values()), k=children)
    return [Task(number, kind, rng.choice(FILES), rng.choice(APIS)) for number, kind in enumerate(kinds)]


def number_in(text: str) -> int:
    return int(re.findall(r"Soak task #(\d+)\.", text)[0])
