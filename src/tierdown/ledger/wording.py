"""A run in sentences: its attempts, its check, its changes and its bill."""

from tierdown.base.terminal import listed
from tierdown.decide.decision import Decision
from tierdown.ledger.cost import dollars
from tierdown.ledger.records import FAILURE_TEXT, Failure, Run


def steps(run: Run) -> list[str]:
    """A line for each time that one model took over from another, or would have had the run not been stopped."""
    lines = []
    for number, attempt in enumerate(run.attempts, 1):
        if attempt.at_work is not attempt.decision:
            lines.append(finishing_text(attempt.decision, attempt.at_work))
        if attempt.failure and number < len(run.attempts):
            lines.append(step_text(number, attempt.at_work, attempt.failure, run.attempts[number].decision))
    last = run.attempts[-1]
    if last.failure and run.done and run.status != "failed":
        lines.append(f"Attempt {len(run.attempts)}: {last.at_work.model} {FAILURE_TEXT[last.failure]}:\n{last.error}")
    return lines


def check_text(run: Run) -> str | None:
    """What was checked, and what that showed, in a few words."""
    if run.error_code == "check_failed" and run.verdict:
        return f"The child {run.verdict}"
    if run.status != "completed" or run.changes is None:
        return None
    if run.verified and run.check_before == "passed":
        return "Its check passed, but it did before the work too: that shows only that nothing broke."
    if run.verified:
        return f"Verified: the child {run.verdict or 'passed its check.'}"
    if run.verified is False:  # as 0.1 could store it
        return "Not verified: see the warning."
    return f"The child {run.verdict}" if run.verdict else "Not checked."


def claim_text(run: Run) -> str | None:
    """The words to put before the answer of a run that failed, which may say that all is well."""
    if run.status != "failed" or not run.text or run.error_code in ("question", "gave_up"):
        return None
    return "The run failed, so this is only the child's claim:"


def changes_text(run: Run) -> str | None:
    """The files that it changed, and what the caller can do about them."""
    if not run.files_changed:
        return None
    files = f"Files changed: {listed(run.files_changed, 30)}"
    if run.done and run.branch and run.changes == "held":
        return f"{files}\nThese changes are held. `tierdown apply {run.id}` commits them to {run.branch}."
    if run.done and run.branch:
        return f"{files}\nThey are on the branch {run.branch}, in commit {(run.commit or '')[:12]}."
    if run.done and run.changes == "held":
        return f"{files}\nThese changes are held, not in the workspace. `tierdown apply {run.id}` puts them in."
    if run.done and run.changes == "applied" and (run.status != "completed" or run.verified is False):
        return f"{files}\nThese changes are in the workspace. `tierdown undo {run.id}` takes them out."
    return files


def bill(run: Run) -> str:
    """A sentence on what it cost and saved."""
    usage = run.usage
    tokens = f"{usage.prompt:,} tokens in and {usage.output:,} out"
    if run.cost is None:
        return f"Used {tokens}; no price is known."
    spent = f"Cost {dollars(run.cost)} for {tokens}"
    if run.best_saving is None:
        return f"{spent}."
    return f"{spent}; {_saved(run.best_saving)} against the parent ({_saving_basis(run)})."


def summary(run: Run) -> str:
    """The text that a parent model is given."""
    lines = [
        f"Run {run.id}: {run.status}. {run.attempts[0].decision.note}",
        *steps(run),
        *(f"Warning: {warning}" for warning in run.warnings),
        run.waiting_for and f"Waiting for {run.waiting_for}.",
        run.error and f"Error: {run.error}",
        check_text(run),
        changes_text(run),
        bill(run),
        run.text and "\n".join(["", *filter(None, [claim_text(run)]), run.text]),
    ]
    return "\n".join(str(line) for line in lines if line)


def _saving_basis(run: Run) -> str:
    """What `best_saving` rests on, in a few words."""
    expected = run.first_attempt.decision.evidence
    if expected and run.best_saving_is_measured:
        return f"by cost per passed task on {expected.source}"
    return "an estimate at equal tokens"


def step_text(number: int, failed: Decision, failure: Failure, following: Decision) -> str:
    return f"Attempt {number}: {failed.model} {FAILURE_TEXT[failure]}. Attempt {number + 1}: {following.note}"


def finishing_text(leader: Decision, finisher: Decision) -> str:
    return f"{leader.model} made the first change, and {finisher.option} goes on from there."


def basis_of_sum(measured: int, runs: int) -> str:
    """What a sum of `best_saving` over `runs` rests on, where `measured` of them have a measured saving."""
    if not measured:
        return "an estimate at equal tokens"
    if measured == runs:
        return "by measured cost per passed task"
    return f"by measured cost per passed task for {measured:,} of {runs:,} runs, else at equal tokens"


def _saved(amount: float) -> str:
    if round(amount, 6) == 0:
        return "nothing saved"
    return f"{'saved' if amount > 0 else 'lost'} {dollars(abs(amount))}"
