"""The whole must pass, and not only the parts: at its end, a batch runs its completed steps' checks again."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from tierdown.api.batches.steps import BatchStep
from tierdown.base.types import Json
from tierdown.checking.whole import Breakage, FinalFiles, Passed
from tierdown.ledger.database import LedgerFault
from tierdown.ledger.job import Job
from tierdown.ledger.records import Run
from tierdown.runtime.attempt.workplace import site_of
from tierdown.runtime.services import Services
from tierdown.workspace.isolation.branch import Target
from tierdown.workspace.lock import WriterLock


class Broken(NamedTuple):
    """A completed step whose check does not pass on the final files."""

    step: BatchStep
    run: Run
    command: str
    breakage: Breakage
    breaker: Run | None

    @property
    def sentence(self) -> str:
        check = f"The check of {self.step.name}, `{self.command}`,"
        if self.breakage.could_not_run:
            return f"{check} could not be run on the final files."
        if self.breaker is None:
            return f"{check} fails on the final files, and no single later step was found to be the cause."
        name = self.breaker.step or f"line {self.breaker.line}"
        return f"{check} fails on the final files: {name} (run {self.breaker.id}) broke it."

    def to_json(self) -> Json:
        return {
            "line": self.step.line,
            "step": self.step.id,
            "batch": self.run.batch,
            "status": "broken",
            "error": f"{self.sentence}\n{self.breakage.evidence}",
            "run": self.run.id,
            "broken_by": self.breaker and self.breaker.id,
        }


class _Check(NamedTuple):
    """A distinct check, with the last step that passed it."""

    step: BatchStep
    run: Run
    job: Job


class _Landings:
    """The runs whose changes are in one project's files or on one branch, in the order that they ended."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = sorted(runs, key=_ended)
        self._ids = [run.id for run in self._runs]

    def after(self, run: Run) -> Sequence[str]:
        return self._ids[bisect_right(self._runs, _ended(run), key=_ended) :]

    def may_follow(self, run: Run) -> bool:
        """Whether another may have landed after this run's check. Two that end together may have landed either way."""
        return any(other.id != run.id and _ended(other) > (run.started_at or 0) for other in self._runs[-2:])


async def broken_steps(steps: Sequence[BatchStep], runs: Sequence[Run], services: Services) -> list[Broken]:
    """`runs` are all of the batch's. A step that is found broken is no longer called verified, in the ledger too."""
    by_place: defaultdict[Hashable, list[Run]] = defaultdict(list)
    for run in runs:
        if run.changes == "applied":
            by_place[_place_of(run)].append(run)
    landings = defaultdict(lambda: _Landings([]), {place: _Landings(each) for place, each in by_place.items()})
    groups: defaultdict[Hashable, list[_Check]] = defaultdict(list)
    for check in _distinct_checks(steps, services):
        job = check.job
        has_just_run = check.step.child is not None
        if not has_just_run or landings[_place_of(check.run)].may_follow(check.run):
            confinement = (job.sandbox, job.deny_read, job.also_read)
            groups[job.workspace, check.run.branch, job.isolate, job.setup, confinement].append(check)
    by_id = {run.id: run for run in runs}
    broken = []
    for checks in groups.values():
        for check, breakage in await _examine(checks, landings[_place_of(checks[0].run)], services):
            assert check.job.verify
            broken.append(Broken(check.step, check.run, check.job.verify, breakage, by_id.get(breakage.run_id or "")))
            _record(broken[-1], services)
    return broken


def _distinct_checks(steps: Sequence[BatchStep], services: Services) -> list[_Check]:
    """Held work is not in the final files, so its checks are left out."""
    landed = [(step, step.run) for step in steps if step.run and not step.run.hindrance]
    checks = {}
    for step, run in sorted(landed, key=lambda pair: _ended(pair[1])):
        job = services.ledger.job_of(run.id)
        if job.verify:
            checks[job.workspace, run.branch, job.verify] = _Check(step, run, job)
    return list(checks.values())


async def _examine(checks: Sequence[_Check], landings: _Landings, services: Services) -> list[tuple[_Check, Breakage]]:
    """Run checks that share their place. Each runs where it ran for its step: in a copy, or in the user's folder."""
    job = checks[0].job
    found = []
    async with AsyncExitStack() as stack:
        lock = WriterLock()
        stack.callback(lock.release)
        if not job.isolate:
            await lock.take(job.workspace_key)
        site = site_of(job, services)._replace(hold=tuple(lock.descriptors))
        branch = Target(job.branch[0], job.branch[1]) if job.branch else None
        files = FinalFiles(site, job.setup, in_a_copy=job.isolate, branch=branch)
        stack.push_async_callback(files.aclose)
        for check in checks:
            assert check.job.verify
            if breakage := await files.examine(Passed(check.job.verify, _answer(check.run), landings.after(check.run))):
                found.append((check, breakage))
    return found


def _answer(run: Run) -> str:
    if run.result_path:
        with suppress(OSError), open(run.result_path, encoding="utf-8") as whole:
            return whole.read()
    return run.text


def _record(broken: Broken, services: Services) -> None:
    warning = services.redact(broken.sentence)
    broken.step.outcome = replace(broken.run, verified=None, warnings=(*broken.run.warnings, warning))
    with suppress(LedgerFault):  # the caller is told all the same
        journal = services.ledger.journal(broken.run.id)
        journal.set(verified=None)
        journal.warn(warning)
        if broken.breaker:
            services.ledger.journal(broken.breaker.id).warn(warning)


def _place_of(run: Run) -> Hashable:
    return run.project, run.branch


def _ended(run: Run) -> float:
    return run.ended_at or 0.0
