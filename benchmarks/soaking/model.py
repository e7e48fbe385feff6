"""The soak's model: it plays every child, faults a share of the calls, and notes what it was told."""

import random
import re
from collections import Counter
from dataclasses import replace

from benchmarks.soaking.plan import Task, number_in
from tierdown.testing import HttpError, Reply, Request, call, error

_CUT_SHORT = "An answer that must never count as a whole one."
# name -> (weight, the reply, or what to change in the one that was due)
_FAULTS: dict[str, tuple[int, Reply | dict[str, object]]] = {
    "408": (2, error(408)),
    "429": (4, error(429, "Slow down", headers={"Retry-After": "0.1"})),
    "500": (3, error(500)),
    "503": (3, error(503)),
    "error in the stream": (4, {"fault": "error", "error": HttpError(529, "Overloaded")}),
    "dropped": (4, {"fault": "drop"}),
    "ended early": (4, Reply(_CUT_SHORT, deltas=6, fault="end")),
    "silent": (1, Reply(silent=True)),
    "silent in the stream": (1, Reply(_CUT_SHORT, deltas=6, fault="silence")),
    "malformed stream": (1, Reply(raw=[b"data: {\n\n"])),
    "overflow": (1, error(400, "The prompt is too long for the context window")),
    "quota": (1, error(429, "You exceeded your current quota", code="insufficient_quota")),
    "no such model": (1, error(404, "The model does not exist", code="model_not_found")),
    "400": (1, error(400, "The request is malformed")),
    "token limit": (1, Reply(_CUT_SHORT, finish="length")),
    "refusal": (1, Reply(_CUT_SHORT, finish="refusal")),
    "empty": (1, Reply()),
}
FAULT_KINDS = tuple(_FAULTS)

# The pause between reading and writing is when a second writer's line would be lost.
_APPEND = """old=$(sed '$d' {file}); sleep 0.05
printf '%s\\n{line}\\nEND\\n' "$old" > {file}.$$ && mv {file}.$$ {file} && echo Appended"""
# It keeps putting an old copy back, so if it outlives its run it destroys the next writer's line. It ends by itself
# in the end, as do the two sleepers, of which one is orphaned in a process group of its own.
_LEAVE = """(for _ in $(seq 3000); do cp {file} {file}.$$; sleep 0.2; mv {file}.$$ {file}; done) &
sleep 900 &
set -m; (nohup sleep 900 > /dev/null 2>&1 &)
echo Left"""


class Model:
    def __init__(self, tasks: list[Task], seed: int, fault_share: float) -> None:
        self._tasks, self._seed, self._fault_share = tasks, seed, fault_share
        self.calls: Counter[int] = Counter()
        self.faults: Counter[str] = Counter()
        self.last_fault: dict[int, str | None] = {}  # of each child's latest call
        self.written: set[int] = set()  # children that were told of their write, or read it back
        self.vanished: set[int] = set()  # children that later read the file without it
        self.left_commands: set[int] = set()
        self.stale_refusals = self.unknown_outcomes = 0

    def __call__(self, request: Request) -> Reply:
        task = self._tasks[number_in("".join(request.user_texts))]
        due = self._step(task, request.tool_results[-1] if request.tool_results else "")
        self.calls[task.number] += 1
        # By child and call, so that the order in which requests arrive does not move the faults.
        rng = random.Random(f"{self._seed}/{task.number}/{self.calls[task.number]}")
        if rng.random() >= self._fault_share:
            self.last_fault[task.number] = None
            return due
        (name,) = rng.choices(FAULT_KINDS, [weight for weight, _ in _FAULTS.values()])
        self.faults[name] += 1
        self.last_fault[task.number] = name
        fault = _FAULTS[name][1]
        return fault if isinstance(fault, Reply) else replace(due, **fault)

    def _step(self, task: Task, result: str) -> Reply:
        """The next move, from the last tool result alone. After anything unexpected the child reads again."""
        self.stale_refusals += "Read it" in result
        self.unknown_outcomes += "outcome unknown" in result
        seen = re.fullmatch(r"BEGIN\n(child-\d+\.\n)*END\n?", result)
        answer = Reply(task.answer, deltas=6)
        if result.startswith("Left"):
            self.left_commands.add(task.number)
            return answer
        if result.startswith(("Edited", "Wrote", "Appended")) or (seen and task.line in result):
            self.written.add(task.number)
            return call("bash", command=_LEAVE.format(file=task.file)) if task.kind == "leave" else answer
        if not seen:
            return call("read", path=task.file)
        if task.number in self.written:
            self.vanished.add(task.number)
        return _write(task, result) if task.writes else answer


def _write(task: Task, content: str) -> Reply:
    if task.kind == "edit":
        return call("edit", path=task.file, edits=[{"oldText": "END", "newText": f"{task.line}\nEND"}])
    if task.kind == "write":
        return call("write", path=task.file, content=f"{content.rpartition('END')[0]}{task.line}\nEND\n")
    return call("bash", command=_APPEND.format(file=task.file, line=task.line))
