"""Runs a batch. Each step waits for those that it needs, as any launch does, and then joins the one queue."""

import asyncio
import os
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from tierdown.api.batches import fan_out
from tierdown.api.batches.final_checks import Broken, broken_steps
from tierdown.api.batches.plan import SETTINGS, BatchPlan
from tierdown.api.batches.steps import BatchStep, Skipped, steps_of
from tierdown.api.jobs import Prepared
from tierdown.api.runs import Runs
from tierdown.api.runtime import Runtime
from tierdown.config import task_files
from tierdown.config.instructions import HostRules
from tierdown.decide.admission import conflict
from tierdown.errors import Refused
from tierdown.ledger import batches
from tierdown.ledger.records import Run
from tierdown.runtime.queue import needs
from tierdown.workspace.isolation.branch import Target, target_for


@asynccontextmanager
async def opened(plan: BatchPlan, batch_id: str | None, rules_in: Callable[[str], HostRules]) -> AsyncIterator["Batch"]:
    """A new batch, or the stored one of `batch_id`. `rules_in` gives the rules of the caller's host for a folder."""
    settings = {name: plan.flags.get(name) for name in SETTINGS}
    catalogue = plan.flags.get("catalogue") and os.path.join(plan.folder, plan.flags["catalogue"])
    async with Runtime(None, plan.folder, catalogue=catalogue, settings=settings) as runtime:
        earlier = _earlier_runs(runtime.runs, batch_id) if batch_id else []
        yield Batch(runtime, batch_id or os.urandom(6).hex(), plan, earlier, rules_in)


def _earlier_runs(runs: Runs, batch_id: str) -> list[Run]:
    found = runs.of_batch(batch_id)  # which also settles what a crash cut short
    if not any(run.commit and run.status != "completed" for run in found):
        return found
    batches.complete_committed(runs.ledger, batch_id)
    return runs.of_batch(batch_id)


class Batch:
    """Call `prepare`, `claim`, `outcomes` and `check_the_whole` in turn. `earlier` are runs from before a resume."""

    def __init__(
        self,
        runtime: Runtime,
        batch_id: str,
        plan: BatchPlan,
        earlier: Sequence[Run],
        rules_in: Callable[[str], HostRules],
    ) -> None:
        self.runtime = runtime
        self.id = batch_id
        self.plan = plan
        self.earlier = earlier
        self.steps = steps_of(plan)
        self.broken: list[Broken] = []
        self.is_stopped = False
        self._checking: asyncio.Task[list[Broken]] | None = None
        self._services = runtime.supervisor.services
        self._rules_in = rules_in
        self._rules: dict[str, HostRules] = {}  # by folder
        self._branches: dict[tuple[str, str], Target] = {}  # by folder and name, so that all steps start alike
        self._lone_writers: set[BatchStep] = set()  # those that share their workspace with no other writer

    # Before any model is called

    async def prepare(self) -> None:
        """Make every step ready that has not completed. Refuses the whole batch for one bad line."""
        if self.plan.template is not None:
            fan_out.require_usable(self.plan.template, self.plan.flags)
        self._keep_completed()
        await self._prepare_all([step for step in self.steps if step.outcome is None])
        if self.plan.template is None:
            self._lone_writers = self._find_lone_writers()
            await self._prepare_all(list(self._lone_writers))

    async def _prepare_all(self, steps: Sequence[BatchStep]) -> None:
        for step in steps:
            step.prepared = await self._prepare(step, attaches=not step.needs)  # an earlier step may make the file
            await asyncio.sleep(0)  # `prepare` may never yield, and a Ctrl-C must be seen before any line is launched

    async def _prepare(self, step: BatchStep, *, attaches: bool) -> Prepared:
        with task_files.on_line(self.plan.source, step.line):
            task, keywords = self.plan.launch_of(step.line)
            if not attaches:
                keywords.pop("attach", None)
            folder = os.path.join(self.plan.folder, os.path.expanduser(keywords.get("workspace", ".")))
            if folder not in self._rules:
                self._rules[folder] = self._rules_in(folder)
            keywords["host"] = self._rules[folder]
            if (name := keywords.get("branch")) is not None:
                if (folder, name) not in self._branches:
                    self._branches[folder, name] = target_for(Path(folder), name)
                keywords["branch"] = self._branches[folder, name]
            keywords["among_writers"] = step not in self._lone_writers
            prepared = await self.runtime.prepare(task, **keywords)
        return prepared.having(line=step.line, batch=self.id, step=step.id)

    def _find_lone_writers(self) -> set[BatchStep]:
        """The writers that have no sibling to spare, and so no cause to be isolated by default."""
        keys = {step: step.prepared.job.workspace_key for step in self.steps if step.prepared and _writes(step)}
        writers = Counter(keys.values())
        writers.update(step.run.project for step in self.steps if step.run and step.run.project and _writes(step))
        return {
            step
            for step, key in keys.items()
            if writers[key] == 1 and not any(other != key and conflict(key, other) for other in writers)
        }

    def _keep_completed(self) -> None:
        """Take the completed ones of a resumed batch's runs for their steps."""
        by_id = {step.id: step for step in self.steps}
        by_line = {step.line: step for step in self.steps}
        for run in self.earlier:
            if run.status != "completed":
                continue
            step = by_id.get(run.step) if run.step else by_line.get(run.line or 0)
            if step is None or not (run.step or self._has_task_of(step, run)):
                was = f"the step {run.step}" if run.step else f"its task on line {run.line}"
                raise Refused("bad_line", f"Run {run.id} completed, and {self.plan.source} no longer has {was}.")
            step.outcome = run

    def _has_task_of(self, step: BatchStep, run: Run) -> bool:
        task, _ = self.plan.launch_of(step.line)
        return self._services.redact(task) == run.task

    async def claim(self) -> None:
        """Store the batch as this process's to run. Refuses one that another process is running."""
        ledger = self._services.ledger
        owner = self.runtime.supervisor.owner_id()
        stored = self.plan.to_json(self._services.redact)
        self._services.budget.count_earlier(self.earlier)
        await ledger.when_free(lambda: batches.claim(ledger, self.id, owner, stored))

    # Running

    async def stop(self) -> None:
        self.is_stopped = True
        if self._checking:
            self._checking.cancel()
        await self.runtime.cancel_all()

    async def outcomes(self) -> AsyncIterator[BatchStep]:
        """Each step as it gets its outcome, which those that had completed before a resume have at once."""
        ended: asyncio.Queue[asyncio.Task[BatchStep]] = asyncio.Queue()
        tasks = [asyncio.create_task(self._carry_out(step)) for step in self.steps]
        for task in tasks:
            task.add_done_callback(ended.put_nowait)
        try:
            for _ in tasks:
                yield (await ended.get()).result()
        finally:
            for task in tasks:
                task.cancel()

    async def _carry_out(self, step: BatchStep) -> BatchStep:
        try:
            if step.outcome is None:
                step.child = await self.runtime.start_when_free(await self._when_ready(step))
        except Refused as refusal:
            step.outcome = Skipped(step.line, step.id, self.id, refusal.message)
        step.prepared = None
        step.has_left.set()
        if step.child:
            step.outcome = await step.child.wait()
        return step

    async def _when_ready(self, step: BatchStep) -> Prepared:
        """The step's launch, once those that it needs have landed. Raises `Refused` if it is to be skipped."""
        assert step.prepared
        prepared = step.prepared
        if step.needs:
            run_ids = tuple([await _run_id_of(needed) for needed in step.needs])
            await needs.wait_for(run_ids, self._services.ledger, self.runtime.supervisor.ending)
            # Again, since those steps may have changed the files that go into its prompt.
            prepared = (await self._prepare(step, attaches=True)).having(needs=run_ids)
        if self.is_stopped:
            raise Refused("skipped", "The batch was stopped.")
        return prepared

    async def check_the_whole(self) -> None:
        """Fill `broken` with the completed steps whose checks no longer pass. A batch that is stopped skips this."""
        if self.is_stopped:
            return
        self._checking = asyncio.create_task(broken_steps(self.steps, self.runs, self._services))
        try:
            self.broken = await self._checking
        except asyncio.CancelledError:
            if not self.is_stopped:
                raise

    @property
    def runs(self) -> list[Run]:
        """All its runs that have ended, those from before a resume too."""
        latest = [step.run for step in self.steps if step.run]
        return list({run.id: run for run in (*self.earlier, *latest)}.values())

    @property
    def has_passed(self) -> bool:
        is_complete = all(step.run and step.run.status == "completed" for step in self.steps)
        return is_complete and not self.broken and not self.is_stopped


def _writes(step: BatchStep) -> bool:
    if step.prepared:
        return step.prepared.job.is_writer
    return step.run is not None and bool(step.run.files_changed)


async def _run_id_of(step: BatchStep) -> str:
    """The id of a needed step's run, once it has one."""
    await step.has_left.wait()
    if step.child:
        return step.child.id
    if step.run:
        return step.run.id
    raise needs.unmet(step.name, "was skipped")
