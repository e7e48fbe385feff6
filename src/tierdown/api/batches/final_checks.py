"""The whole must pass, and not only the parts: at its end, a batch runs its completed steps' checks again."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tierdown.api.batches.steps import BatchStep
from tierdown.base.types import Json
from tierdown.checking.running.runner import CheckCommand
from tierdown.checking.whole import Breakage, FinalFiles, Passed
from tierdown.ledger.database import LedgerFault
from tierdown.ledger.job import Job
from tierdown.ledger.records import Run
from tierdown.runtime.attempt.judging import checks_of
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


class _Landed(NamedTuple):
    """A step that has completed, and whose work is not held."""

    step: BatchStep
    run: Run
    job: Job

    @property
    def was_merged(self) -> bool:
        """Its checks passed before its work was in the user's folder, which one may test all the same.

        `docker compose exec` does, and so does a request to the user's server.
        """
        return self.job.isolate and not self.job.branch and self.run.changes == "applied"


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
    groups: defaultdict[Hashable, list[_Landed]] = defaultdict(list)
    for landed in _landed_steps(steps, services):
        job = landed.job
        confinement = (job.sandbox, job.deny_read, job.also_read)
        groups[job.workspace, landed.run.branch, job.isolate, job.setup, confinement].append(landed)
    by_id = {run.id: run for run in runs}
    broken = []
    for group in groups.values():
        for landed, command, breakage in await _examine(group, landings[_place_of(group[0].run)], services):
            broken.append(Broken(landed.step, landed.run, command, breakage, by_id.get(breakage.run_id or "")))
            _record(broken[-1], services)
    return broken


def _landed_steps(steps: Sequence[BatchStep], services: Services) -> list[_Landed]:
    """In the order that they ended. Held work is not in the final files, so its checks are left out."""
    ended = sorted(((step, step.run) for step in steps if step.run), key=lambda pair: _ended(pair[1]))
    checked = ((step, run) for step, run in ended if not run.hindrance)
    landed = (_Landed(step, run, services.ledger.job_of(run.id)) for step, run in checked)
    return [each for each in landed if each.job.verify or each.was_merged]


async def _examine(
    group: Sequence[_Landed], landings: _Landings, services: Services
) -> list[tuple[_Landed, str, Breakage]]:
    """Run checks that share their place. Each runs where it ran for its step: in a copy, or in the user's folder."""
    job = group[0].job
    own = _own_checks(group, landings)
    if not own and not job.isolate:
        return []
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
        tests = await _project_tests(group, files)
        checks = own | {command: each for command, each in tests.items() if command._replace(kind="task") not in own}
        for command, landed in checks.items():
            breakage = await files.examine(Passed(command, _answer(landed.run), landings.after(landed.run)))
            # A later step is held to the project's tests itself, and may have been allowed to add one that fails.
            if breakage and (command.kind == "task" or not breakage.run_id):
                found.append((landed, command.text, breakage))
    return found


def _own_checks(group: Sequence[_Landed], landings: _Landings) -> dict[CheckCommand, _Landed]:
    """Each `verify` that is not known to pass on the final files, with the last step that passed it."""
    last = {CheckCommand(each.job.verify, Path(each.job.workspace), "task"): each for each in group if each.job.verify}
    return {
        command: each
        for command, each in last.items()
        if each.was_merged or each.step.child is None or landings.may_follow(each.run)
    }


async def _project_tests(group: Sequence[_Landed], files: FinalFiles) -> dict[CheckCommand, _Landed]:
    """Each setting that has verified merged work, with the last step that it verified."""
    return {
        command: each
        for each in group
        if each.was_merged and each.run.verified
        for command in await files.project_tests_of(each.run.id, checks_of(each.job))
    }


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
