"""The work that every contender is given. The peers import this, so it needs only the standard library."""

import re
from typing import NamedTuple

AGENT = "reader"
DESCRIPTION = "Reads one file and reports on it."
INSTRUCTIONS = "Read the file that the task names, and report what it says."
AGENT_FILE = f"---\nname: {AGENT}\ndescription: {DESCRIPTION}\ntools: read\n---\n{INSTRUCTIONS}\n"
FILE, CONTENT = "note.txt", "The key is under the third flowerpot."
PARENT, CHILD_ID = "scripted-completions/claude-opus-5-5", "claude-sonnet-5-5"
API_KEY = "scripted-dummy-key"
DELTAS = 50


class Batch(NamedTuple):
    """Children that run at once. Each makes a tool call in every turn but its last."""

    name: str
    size: int = 1
    turns: int = 2

    def task(self, index: int) -> str:
        return f"Job {self.name}/{self.size}/{self.turns}/{index}: read {FILE}."

    def tasks(self) -> list[str]:
        return [self.task(index) for index in range(self.size)]

    def answer(self, index: int) -> str:
        return f"Answer {self.name}/{index}: {FILE} holds a single line, and this is all of it. {CONTENT}"

    def answered_in(self, results: list[str]) -> int:
        """How many children's whole answers reached the caller."""
        text = "\n".join(results)
        return sum(self.answer(index) in text for index in range(self.size))


def job_in(text: str) -> tuple[Batch, int]:
    name, size, turns, index = re.findall(r"Job (\w+)/(\d+)/(\d+)/(\d+):", text)[0]
    return Batch(name, int(size), int(turns)), int(index)
