"""Invented trials."""

from pathlib import Path

from tests.in_process import command


def rows(model, level, passes, cost, *, tasks=100, trials=1, first=0):
    """The option passes the first `passes` of its tasks."""
    return [
        f"t{first + task},{model},{level},{int(task < passes)},{cost}" for task in range(tasks) for _ in range(trials)
    ]


def write(*options, name="mine", heading="task,model,thinking,passed,cost"):
    Path(f"{name}.csv").write_text("\n".join([heading, *(row for option in options for row in option)]))
    return f"{name}.csv"


def add(*options, **details):
    return command("evidence", "add", write(*options, **details))
