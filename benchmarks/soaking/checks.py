"""What must hold after the soak. Each check yields a line for each thing that is wrong."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.soaking import plan
from benchmarks.soaking.model import Model
from tierdown.ledger.records import Run

_ONE_ENDING = re.compile(r"(queued (running )?interrupted )*queued running (completed|failed|limit)")


def endings(tasks: list[plan.Task], runs: list[Run], histories: dict[str, list[str]]) -> Iterator[str]:
    stored = Counter(plan.number_in(run.task) for run in runs)
    for task in tasks:
        if stored[task.number] != 1:
            yield f"child {task.number} has {stored[task.number]} runs"
    for run in runs:
        if not _ONE_ENDING.fullmatch(history := " ".join(histories[run.id])) or not history.endswith(run.status):
            yield f"run {run.id} reads {run.status} after: {history}"


def truthfulness(tasks: list[plan.Task], runs: list[Run], model: Model) -> Iterator[str]:
    for run in runs:
        task = tasks[plan.number_in(run.task)]
        fault, who = model.last_fault.get(task.number), f"run {run.id} ({task.kind}, {task.api})"
        if run.status == "completed" and (fault or run.text != task.answer):
            yield f"{who} completed with {run.text!r}; the fault in its last call: {fault}"
        if run.status in ("failed", "limit") and not fault:
            yield f"{who} ended as {run.status} though its last call was sound: {run.error}"
        if run.done and (run.status == "limit") != (fault == "quota"):
            yield f"{who} ended as {run.status}; the fault in its last call: {fault}"


def writes(tasks: list[plan.Task], runs: list[Run], model: Model, workspace: Path) -> Iterator[str]:
    lines = {name: Counter((workspace / name).read_text().split()) for name in plan.FILES}
    completed = {plan.number_in(run.task) for run in runs if run.status == "completed"}
    for task in tasks:
        count = lines[task.file][task.line]
        was_written = task.number in model.written or (task.writes and task.number in completed)
        if task.number in model.vanished or (was_written and not count):
            yield f"the line of child {task.number} ({task.kind}) was lost from {task.file}"
        if count > task.writes:
            yield f"the line of child {task.number} ({task.kind}) is in {task.file} {count} times"
