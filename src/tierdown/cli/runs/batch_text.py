"""What a batch prints: the routing once, a line for each step as it ends, and a closing table."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from tierdown.api.batches.batch import Batch
from tierdown.api.batches.steps import BatchStep, Skipped
from tierdown.base.terminal import (
    columns,
    counted,
    listed,
    one_line,
    print_json,
    print_note,
    print_result,
    print_warnings,
)
from tierdown.ledger.cost import dollars
from tierdown.ledger.job import Job
from tierdown.ledger.records import FAILURE_TEXT, Run
from tierdown.ledger.wording import basis_of_sum

_STEP_WIDTH = 24
_REMARK_WIDTH = 160


class JsonLines:
    """The output under --json: an object for each step as it ends, and then one for each broken check."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def begin(self) -> None:
        pass

    def step_ended(self, step: BatchStep) -> None:
        assert step.outcome
        print_json(step.outcome.to_json())

    def end(self) -> None:
        for broken in self._batch.broken:
            print_json(broken.to_json())


class Text:
    """The table goes to standard output, and all else to standard error."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._told: set[str] = set()  # launch notes and warnings

    def begin(self) -> None:
        steps = self._batch.steps
        jobs = [step.prepared.job for step in steps if step.prepared]
        opening = f"Batch {self._batch.id}: {counted(len(steps), 'step')}"
        if len(jobs) < len(steps):
            opening += f", of which {len(steps) - len(jobs):,} had completed"
        print_note("\n".join([f"{opening}.", *routing(jobs)]))
        self._told = {text for job in jobs for text in (job.decision.note, *job.warnings)}

    def step_ended(self, step: BatchStep) -> None:
        if isinstance(step.outcome, Skipped):
            print_note(f"{step.name}: skipped. {one_line(step.outcome.error, _REMARK_WIDTH)}")
        elif step.child and step.run:
            print_note(f"{step.name}: {_outcome(step.run)}. {_remark(step.run)}".rstrip())
            note = step.run.attempts[0].decision.note
            if note not in self._told:  # its check passed before the work, which changed the plan
                self._told.add(note)
                print_note(f"{step.name}, and any like it: {note}")
            new = [warning for warning in step.run.warnings if warning not in self._told]
            self._told.update(new)
            print_warnings(f"{step.name}: {warning}" for warning in new)

    def end(self) -> None:
        batch = self._batch
        broken = {each.step for each in batch.broken}
        failures_first = sorted(batch.steps, key=lambda step: 0 if step in broken else _rank(step))
        rows = [_row(step, is_broken=step in broken) for step in failures_first]
        print_note("")
        print_result(columns([["step", "outcome", "model", "files", "cost", "run"], *rows]))
        for each in batch.broken:
            print_note(f"\n{each.sentence}\n{textwrap.indent(each.breakage.evidence, '    ')}")
        statuses = Counter(step.outcome.status for step in batch.steps if step.outcome)
        print_note("\n".join(["", _totals(statuses, batch.runs), *self._next_commands()]))

    def _next_commands(self) -> list[str]:
        batch = self._batch
        completed = [step.run for step in batch.steps if step.run and step.run.status == "completed"]
        lines = []
        if any(not run.files_changed for run in completed):
            lines.append(f"To read the answers: tierdown wait --batch {batch.id}")
        landed = [run for run in completed if run.changes == "applied"]
        for branch, commits in Counter(run.branch for run in landed if run.branch).items():
            lines.append(f"The branch {branch} has {counted(commits, 'commit')} of this batch.")
        if any(run.files_changed for run in completed):
            lines.append(f"To read the changes: tierdown diff --batch {batch.id}")
        if any(run.changes == "held" for run in completed):
            lines.append(f"To put the held changes in: tierdown apply --batch {batch.id}")
        for run_id in dict.fromkeys(each.breaker.id for each in batch.broken if each.breaker):
            lines.append(f"To take out the step that broke a check: tierdown undo {run_id}")
        if batch.is_stopped:
            lines.append("It was stopped, so the checks were not run on the final files.")
        if batch.is_stopped or len(completed) < len(batch.steps):
            lines.append("To see why a run ended as it did: tierdown show RUN")
            lines.append(f"To go on: tierdown batch --resume {batch.id}")
        return lines


def routing(jobs: Sequence[Job]) -> list[str]:
    """The launch note once for each kind of step, and each warning of a launch once."""
    notes = Counter(job.decision.note for job in jobs)
    warnings = dict.fromkeys(warning for job in jobs for warning in job.warnings)
    lines = [f"{counted(steps, 'step')}: {note}" for note, steps in notes.items()]
    return lines + [f"warning: {warning}" for warning in warnings]


def _outcome(run: Run) -> str:
    """The outcome in a word."""
    if run.status != "completed":
        return run.status
    if run.changes == "held":
        return "held"
    return "verified" if run.verified else "completed"


def _remark(run: Run) -> str:
    """The one thing worth knowing at once: why it failed, what it changed, or how its answer starts."""
    if run.status != "completed":
        return one_line(run.error or "", _REMARK_WIDTH)
    climbs = [
        f"{attempt.at_work.model.partition('/')[2]} {FAILURE_TEXT[attempt.failure]}."
        for attempt in run.attempts[:-1]
        if attempt.failure
    ]
    result = f"Changed {listed(run.files_changed, 3)}." if run.files_changed else one_line(run.text, _REMARK_WIDTH)
    if climbs:
        return f"{result} Before that, {climbs[-1]}"
    return result


def _rank(step: BatchStep) -> int:
    """Failures come first, then the steps that they kept from running."""
    if step.run is None:
        return 1
    return 2 if step.run.status == "completed" else 0


def _row(step: BatchStep, *, is_broken: bool) -> list[str]:
    if step.run is None:
        return [step_cell(step), "skipped", "", "", "", ""]
    run = step.run
    outcome = "broken" if is_broken else _outcome(run)
    return [step_cell(step), outcome, model_cell(run), str(len(run.files_changed)), cost_cell(run), run.id[:8]]


def step_cell(step: BatchStep) -> str:
    """The end of a long name, since paths and tests' names differ there."""
    name = one_line(step.name, 200)
    return name if len(name) <= _STEP_WIDTH else "…" + name[1 - _STEP_WIDTH :]


def model_cell(run: Run) -> str:
    return one_line(run.decision.model.rpartition("/")[2], 20)


def cost_cell(run: Run) -> str:
    return "" if run.cost is None else dollars(run.cost)


def _totals(statuses: Counter[str], runs: Sequence[Run]) -> str:
    line = ", ".join(f"{count} {status}" for status, count in statuses.most_common()) + "."
    savings = [run.best_saving for run in runs]
    measured = sum(run.best_saving_is_measured for run in runs)
    basis = basis_of_sum(measured, len(savings) - savings.count(None))
    return f"{line} Cost: {_sum([run.cost for run in runs])}. Saving: {_sum(savings, f' ({basis})')}."


def _sum(amounts: Sequence[float | None], basis: str = "") -> str:
    known = [amount for amount in amounts if amount is not None]
    if not known:
        return "no price is known"
    left_out = f", leaving out {len(amounts) - len(known)} with no price" if len(known) < len(amounts) else ""
    return f"{dollars(sum(known))}{basis}{left_out}"
