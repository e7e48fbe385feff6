"""What `tierdown batch --dry-run` prints: the steps in order, and the expected bill."""

from collections.abc import Sequence

from tierdown.api.batches.batch import Batch
from tierdown.api.batches.estimate import GUESS_TEXT, Estimate, estimates
from tierdown.api.batches.steps import BatchStep, in_waves
from tierdown.base.terminal import counted, one_line, print_json, print_prose
from tierdown.cli.runs.batch_text import routing
from tierdown.ledger.cost import dollars
from tierdown.ledger.job import Job

_ITEMS_SHOWN = 3  # of a fan-out, whose steps are all alike


def show(batch: Batch, *, as_json: bool) -> None:
    jobs = {step: step.prepared.job for step in batch.steps if step.prepared}
    expected = dict(zip(jobs, estimates(list(jobs.values()), batch.runtime.runs.ledger), strict=True))
    ordered = [(order, step) for order, wave in enumerate(in_waves(batch.steps), 1) for step in wave]
    if as_json:
        for order, step in ordered:
            _print_json(order, step, jobs.get(step), expected.get(step))
        return
    shown = ordered if batch.plan.template is None else ordered[:_ITEMS_SHOWN]
    for number, (_, step) in enumerate(shown, 1):
        print_prose(_step_text(number, step, jobs.get(step)))
    if len(shown) < len(ordered):
        print_prose(f"And {len(ordered) - len(shown):,} more like these. --json lists all.")
    print_prose("\n".join(["", *routing(list(jobs.values())), _bill(list(expected.values()))]))
    _print_dearer_case(batch, list(jobs.values()), list(expected.values()))


def _print_dearer_case(batch: Batch, jobs: Sequence[Job], expected: Sequence[Estimate]) -> None:
    """A step whose check passes before any work follows another plan, which only a real run finds out."""
    if not any(job.decision.unchecked for job in jobs):
        return
    unchecked = [job._replace(decision=job.decision.unchecked or job.decision) for job in jobs]
    total = _total(estimates(unchecked, batch.runtime.runs.ledger))
    if total > _total(expected):
        print_prose(f"If the checks pass before the work too, dearer models start: about {dollars(total)}.")


def _total(expected: Sequence[Estimate]) -> float:
    return sum(each.cost or 0.0 for each in expected)


def _print_json(order: int, step: BatchStep, job: Job | None, estimate: Estimate | None) -> None:
    print_json(
        {
            "line": step.line,
            "step": step.id,
            "order": order,
            "needs": [needed.name for needed in step.needs],
            "decision": job and job.decision.to_json(),
            "warnings": job.warnings if job else [],
            "expected_cost": estimate.cost if estimate else 0.0,
        }
    )


def _step_text(number: int, step: BatchStep, job: Job | None) -> str:
    heading = f"{number}. {step.name}"
    if step.needs:
        heading += f", after {' and '.join(needed.name for needed in step.needs)}"
    if job is None:
        return f"{heading}\n   It has completed."
    facts = [f"{job.decision.agent}: {one_line(job.task, 64)}"]
    if job.verify:
        facts.append(f"Checked by: {job.verify}")
    if job.review:
        facts.append("Reviewed.")
    if job.isolate:
        facts.append("Isolated.")
    return "\n   ".join([heading, *facts])


def _bill(expected: Sequence[Estimate]) -> str:
    to_run = f"{counted(len(expected), 'task')} to run."
    priced = [each for each in expected if each.cost is not None]
    if not priced:
        return f"{to_run} No price is known." if expected else to_run
    bases = []
    if any(each.runs_seen for each in priced):
        bases.append("this project's recent runs")
    if not all(each.runs_seen for each in priced):
        bases.append(f"{GUESS_TEXT}, with no climb")
    total = dollars(_total(priced))
    text = f"{to_run} Expected bill: about {total}, from {' and '.join(bases)}."
    if len(priced) < len(expected):
        text += f" That leaves out {len(expected) - len(priced):,} with no price."
    return text
