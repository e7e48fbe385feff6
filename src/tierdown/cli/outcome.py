"""Prints how a run stands. The answer goes to standard output, and all else to standard error."""

from tierdown.ledger.records import Run
from tierdown.terminal import print_json, print_note, print_result


def print_outcome(run: Run, as_json: bool, already_told: frozenset[str] = frozenset()) -> int:
    """Returns the exit status."""
    if as_json:
        print_json(run.to_json())
    else:
        if run.text:
            print_result(run.text)
        for line in remarks(run):
            if line not in already_told:
                print_note(line)
    return 0 if run.status == "completed" else 1


def remarks(run: Run) -> list[str]:
    lines = [
        run.attempts[0].decision.note,
        *run.steps(),
        *(f"warning: {warning}" for warning in run.warnings),
        run.waiting_for and f"Waiting for {run.waiting_for}.",
        run.error,
        run.status == "limit" and f"To continue: tierdown resume {run.id} TEXT",
        run.files_changed and f"Files changed: {', '.join(run.files_changed)}",
        f"Run {run.id}: {run.status}. {run.bill()}",
    ]
    return [str(line) for line in lines if line]
