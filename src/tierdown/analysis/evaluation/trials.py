"""Runs the tasks: one at a time, under all three policies at once, so that a budget cuts at most one short."""

import asyncio
import math
import os
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tierdown.analysis.evaluation import sample
from tierdown.analysis.evaluation.copies import Stopped, copy_project, relocate
from tierdown.analysis.evaluation.scores import POLICIES, Approach, Results, Trial
from tierdown.api.jobs import Prepared
from tierdown.api.routing import Router
from tierdown.api.runtime import Runtime
from tierdown.config import task_files
from tierdown.errors import Refused, TierdownError
from tierdown.ledger.cost import dollars, is_priced
from tierdown.ledger.job import Job
from tierdown.ledger.store import Ledger
from tierdown.runtime.limits import Budget, LimitReached

DEFAULT_MAX_COST = 5.0
MAX_TASKS = 1000
FAULTS_IN_A_ROW = 3

_FIELDS = ("task", "verify", "agent", "conversation", "attach", "schema", "max_turns", "max_time")
_GIT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


class EvalRequest(NamedTuple):
    file: str | None  # None for the shipped sample
    defaults: Mapping[str, Any]  # for the fields that a line leaves out
    parent: str | None = None
    parent_thinking: str | None = None
    catalogue: str | None = None
    engine: str | None = None
    max_cost: float | None = None


class Evaluation:
    """Its runs go to a ledger of their own, which is removed with the copies: they are in no `report`."""

    def __init__(
        self, request: EvalRequest, tell: Callable[[str], None], on_task: Callable[[list[Trial]], None]
    ) -> None:
        """`tell` gets warnings and the plan, and `on_task` each task's trials as they end."""
        if request.max_cost is not None and not 0 < request.max_cost < math.inf:
            raise Refused("usage", f"--max-cost must be a number above 0, not {request.max_cost!r}.")
        self._request, self._tell, self._on_task = request, tell, on_task
        self._tasks = _read(request.file) if request.file is not None else sample.tasks()
        router = Router()
        parent, settings = router.parent(request.parent, request.parent_thinking), router.settings
        if parent is None:
            raise Refused("no_parent", "eval compares children with their parent. Pass --parent provider/modelId.")
        self._parent = parent
        self._workspace = router.places.workspace
        self._root = (router.project_folders or (self._workspace,))[-1]
        cap = request.max_cost or settings.budget_cost or DEFAULT_MAX_COST
        self._budget = Budget(settings.budget_launches, settings.budget_tokens, cap)
        self._running: set[Runtime] = set()
        self._stop = threading.Event()

    async def stop(self) -> None:
        """Makes `run` clean up and return what it has."""
        self._stop.set()
        await asyncio.gather(*(runtime.cancel_all() for runtime in self._running))

    async def run(self) -> Results:
        """Every line is checked before any model is called."""
        done: list[list[Trial]] = []
        if self._request.file is not None:
            _require_project(self._root)
        with (
            tempfile.TemporaryDirectory(prefix="tierdown-eval-") as folder,
            closing(Ledger(Path(folder).resolve() / "ledger")) as self._ledger,
        ):
            self._scratch = Path(folder).resolve()
            if self._request.file is None:
                self._root = self._workspace = sample.stage(self._scratch / "sample")
            try:
                await self._check_lines()
                # Trials start from one snapshot, so that the user can go on working meanwhile.
                snapshot = self._scratch / "snapshot" / self._root.name
                answers = [Path(self._request.file).resolve()] if self._request.file else []
                for warning in await asyncio.to_thread(copy_project, self._root, snapshot, self._stop, answers):
                    self._tell(f"warning: {warning}")
                for line in self._tasks:
                    if self._why_stop(done):
                        break
                    done.append(await self._task(line, snapshot))
                    self._on_task(done[-1])
            except Stopped:
                pass
            except (TierdownError, OSError) as error:
                if not done:
                    raise
                self._tell(str(error))  # what has been paid for is still worth having
                return Results(len(self._tasks), done, "error")
        results = Results(len(self._tasks), done, None)
        is_whole = len(done) == len(self._tasks) and not results.lines("cut_off")
        return results if is_whole else results._replace(stopped=self._why_stop(done) or "budget")

    def _why_stop(self, done: list[list[Trial]]) -> Literal["budget", "faults", "interrupt"] | None:
        if self._stop.is_set():
            return "interrupt"
        try:
            self._budget.check()
        except LimitReached:
            return "budget"
        outcomes = [{trial.outcome for trial in task} for task in done[-FAULTS_IN_A_ROW:]]
        if any("cut_off" in task for task in outcomes):
            return "budget"
        return "faults" if sum("fault" in task for task in outcomes) == FAULTS_IN_A_ROW else None

    async def _check_lines(self) -> None:
        warnings: dict[str, None] = {}
        async with self._runtime(self._root, "climbing") as runtime:
            warnings |= dict.fromkeys(runtime.warnings)
            for line in self._tasks:
                if self._stop.is_set():
                    raise Stopped
                with task_files.on_line(self._request.file or "the sample", line):
                    jobs = [
                        (await self._prepare(runtime, self._root, line, each)).job for each in ("parent", "climbing")
                    ]
                warnings |= dict.fromkeys(self._cautions(*jobs))
        for warning in warnings:
            self._tell(f"warning: {warning}")
        cap = dollars(self._budget.cost or 0)
        self._tell(f"Running each task under {len(POLICIES)} policies, until {cap} is spent (--max-cost).")

    def _cautions(self, parents: Job, childs: Job) -> Iterator[str]:
        yield from childs.warnings
        for ref in (ref for ref, model in childs.models.items() if not is_priced(model)):
            if self._request.max_cost:
                fix = "Leave it out, or give the model a `cost` in models.json."
                raise Refused("no_price", f"--max-cost cannot hold, since {ref} has no price. {fix}")
            yield f"{ref} has no price, so its runs count towards no limit on cost."
        if self._parent.thinking is None and (level := parents.decision.thinking):
            yield f"The parent's effort is unknown, so its policy runs at {level}. Give it with --parent-thinking."

    async def _task(self, line: int, snapshot: Path) -> list[Trial]:
        """No policy starts until all can, so that none has the first claim on the budget."""
        folder = tempfile.TemporaryDirectory(dir=self._scratch)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(asyncio.to_thread, folder.cleanup)
            ready = []
            for number, policy in enumerate(POLICIES):
                copy = Path(folder.name, str(number), snapshot.name)  # a child sees this path, so it names no policy
                await asyncio.to_thread(copy_project, snapshot, copy, self._stop)
                runtime = await stack.enter_async_context(self._runtime(copy, policy))
                ready.append((runtime, await self._prepare(runtime, copy, line, policy)))
            if self._stop.is_set():
                raise Stopped
            children = [runtime.start(prepared) for runtime, prepared in ready]
            return [Trial(line, policy, await child.wait()) for policy, child in zip(POLICIES, children, strict=True)]

    @asynccontextmanager
    async def _runtime(self, root: Path, policy: Approach) -> AsyncIterator[Runtime]:
        """The user's settings and keys, with the eval's own ledger and its one budget."""
        environment = {
            name: relocate(value, self._root, root) for name, value in os.environ.items() if name not in _GIT_VARIABLES
        }
        async with Runtime(
            self._parent,
            root / self._workspace.relative_to(self._root),
            catalogue=self._request.catalogue,
            engine=self._request.engine,
            settings={"escalate": policy == "climbing"},
            ledger=self._ledger,
            budget=self._budget,
            environment=environment,
        ) as runtime:
            self._running.add(runtime)
            try:
                yield runtime
            finally:
                self._running.remove(runtime)

    async def _prepare(self, runtime: Runtime, root: Path, line: int, policy: Approach) -> Prepared:
        fields = {**self._request.defaults, **self._tasks[line]}
        task, check = (relocate(fields.pop(name), self._root, root) for name in ("task", "verify"))
        if policy == "parent":
            fields |= {"model": self._parent.model, "thinking": self._parent.thinking}
        return await runtime.prepare(task, verify=check, hide_verify=True, **fields)


def _read(file: str) -> dict[int, dict[str, Any]]:
    tasks = task_files.read_tasks(file, {name: task_files.BATCH_FIELDS[name] for name in _FIELDS})
    if len(tasks) > MAX_TASKS:
        raise Refused("too_large", f"{file} is over eval's limit of {MAX_TASKS:,} tasks. Split it.")
    for line, fields in tasks.items():
        if not fields.get("verify", "").strip() or "\0" in fields["verify"]:
            with task_files.on_line(file, line):
                raise Refused("bad_line", 'there is no check. Add "verify": a command that exits 0 on success.')
    return tasks


def _require_project(root: Path) -> None:
    if Path.home().resolve() == root or root == root.parent:
        raise Refused("no_workspace", f"eval copies its workspace, and {root} is no project. Run it in one's folder.")
    if Path(os.path.realpath(tempfile.gettempdir())).is_relative_to(root):
        raise Refused("no_workspace", f"The copies of {root} would be inside it. Set TMPDIR to a folder elsewhere.")
