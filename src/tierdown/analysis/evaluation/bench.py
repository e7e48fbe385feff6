"""Where an eval's trials run: its tasks, its copies of the project, its own ledger and its one budget."""

import asyncio
import math
import os
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import Any, NamedTuple

from tierdown.analysis.evaluation import commits, sample, task_file
from tierdown.api.jobs import Prepared
from tierdown.api.routing import Router
from tierdown.api.runtime import Runtime
from tierdown.base.git import GitFailed
from tierdown.base.temporary import TemporaryFolder
from tierdown.base.types import Json
from tierdown.checking.case import site_for
from tierdown.checking.results import Outcome, Results
from tierdown.checking.running.shell import run_tests
from tierdown.checking.running.spot import CommandSpot
from tierdown.checking.verdict import CannotRun
from tierdown.config import task_files
from tierdown.decide.inputs import Parent
from tierdown.errors import Refused
from tierdown.ledger.store import Ledger
from tierdown.runtime.limits import Budget
from tierdown.workspace.copies import Stopped, copy_project, environment_for, relocate

DEFAULT_MAX_COST = 5.0


class EvalRequest(NamedTuple):
    file: str | None  # None for the shipped sample, or with `from_git`
    defaults: Mapping[str, Any]  # for the fields that a line leaves out
    parent: str | None = None
    parent_thinking: str | None = None
    catalogue: str | None = None
    engine: str | None = None
    max_cost: float | None = None
    from_git: int | None = None  # how many tasks to make from commits
    test: str = ""  # the command that runs their tests


class Approach(NamedTuple):
    """A way to do a task: on exactly one model and level, or with no model wherever tierdown routes it."""

    model: str | None = None
    thinking: str | None = None
    climbs: bool = False
    strategy: str | None = None  # for a task that tierdown routes, in place of the eval's own

    @property
    def keywords(self) -> Json:
        if self.model is None:
            return {"strategy": self.strategy} if self.strategy else {}
        return {"model": self.model, "thinking": self.thinking, "strategy": "ladder"}  # so that no evidence has a say


def passes(results: Results, failing_anyway: Collection[str]) -> bool:
    """Whether a commit's tests pass, apart from those that fail with the commit's own code too."""
    if results.outcome is not Outcome.FAILED:
        return results.outcome is Outcome.PASSED
    return results.ran_to_end and all(test.name in failing_anyway for test in results.failures)


class Bench:
    """Its runs go to a ledger of their own, which is removed with the copies: they are in no `report`."""

    def __init__(self, request: EvalRequest, tell: Callable[[str], None]) -> None:
        """`tell` gets warnings and progress."""
        if request.max_cost is not None and not 0 < request.max_cost < math.inf:
            raise Refused("usage", f"--max-cost must be a number above 0, not {request.max_cost!r}.")
        self.request = request
        self.tell = tell
        self.router = Router(catalogue=request.catalogue)
        self.workspace = self.router.places.workspace
        self.root = (self.router.project_folders or (self.workspace,))[-1]
        settings = self.router.settings
        self.max_cost = request.max_cost or settings.budget_cost or DEFAULT_MAX_COST
        self.budget = Budget(settings.budget_launches, settings.budget_tokens, self.max_cost)
        self.stopping = threading.Event()
        self._running: dict[object, Callable[[], Any]] = {}  # each runtime and command, and what stops it
        self._is_sample = request.file is None and not request.from_git
        self.use({}, "the commits")
        if request.file is not None:
            self.use(task_file.read(request.file), request.file)
        elif self._is_sample:
            self.use(sample.tasks(), "the sample")

    def use(self, tasks: Mapping[int, Json], source: str) -> None:
        """Take these as the eval's tasks. `source` is where messages say that they are."""
        self.tasks = tasks
        self.source = source
        self._commits: dict[int, tuple[str, str]] = {}  # by line: the commit and its parent
        for line, fields in tasks.items():
            if "commit" in fields:
                with self.on_line(line):
                    self._commits[line] = task_file.commit_and_parent(self.root, fields["commit"])

    @property
    def is_from_history(self) -> bool:
        return bool(self.request.from_git or self._commits)

    @property
    def parent(self) -> Parent:
        if parent := self.router.parent(self.request.parent, self.request.parent_thinking):
            return parent
        raise Refused("no_parent", "eval compares children with their parent. Pass --parent provider/modelId.")

    @property
    def strategy(self) -> str | None:
        """The strategy that was asked for, by the flag or else by the settings."""
        return self.request.defaults.get("strategy") or self.router.policy.strategy

    async def stop(self) -> None:
        """Makes the eval clean up and return what it has."""
        self.stopping.set()
        await asyncio.gather(*(stop() for stop in self._running.values()))

    def check_not_stopped(self) -> None:
        if self.stopping.is_set():
            raise Stopped

    def on_line(self, line: int) -> AbstractContextManager[None]:
        """Makes a refusal name the task."""
        return task_files.on_line(self.source, line)

    # Copies

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        if not self._is_sample:
            _require_project(self.root)
        with (
            TemporaryFolder() as folder,
            closing(Ledger(folder / "ledger")) as self._ledger,
        ):
            self._scratch = folder
            if self._is_sample:
                self.root = sample.stage(self._scratch / "sample")
                self.workspace = self.root
            self._snapshot = self._scratch / "snapshot" / self.root.name
            try:
                yield
            except GitFailed as error:
                raise Refused("cannot_copy", str(error)) from None
            except CannotRun as error:
                raise Refused("check_cannot_run", str(error)) from None

    async def take_snapshot(self) -> None:
        """Copy the files that trials start from, so that the user can work meanwhile."""
        leave_out = {Path(self.request.file).resolve()} if self.request.file else set()
        if self.is_from_history:
            leave_out = commits.all_but(self.root, commits.dependencies(self.root))
        for warning in await asyncio.to_thread(copy_project, self.root, self._snapshot, self.stopping, leave_out):
            self.tell(f"warning: {warning}")

    @asynccontextmanager
    async def copy(self, commit_id: str | None = None, source: Path | None = None) -> AsyncIterator[Path]:
        """A copy of `source`, or of the snapshot. With `commit_id`, it is a repository that holds that commit."""
        source = source or self._snapshot
        folder = tempfile.TemporaryDirectory(dir=self._scratch)
        try:
            copy = Path(folder.name, source.name)  # a child sees this path, so it names no policy
            await asyncio.to_thread(copy_project, source, copy, self.stopping)
            if commit_id:
                await asyncio.to_thread(commits.check_out, self.root, commit_id, copy)
                self._inside(copy).mkdir(parents=True, exist_ok=True)
            yield copy
        finally:
            await asyncio.to_thread(folder.cleanup)

    def _inside(self, copy: Path) -> Path:
        return copy / self.workspace.relative_to(self.root)

    def _environment(self, copy: Path) -> dict[str, str]:
        return environment_for(os.environ, self.root, copy)

    async def test(self, command: str, commit_id: str, copy: Path, seconds: float = math.inf) -> Results:
        """Run a commit's tests in `copy`, in the judge's shell: with no key, and confined as the settings say."""
        await asyncio.to_thread(commits.lay_tests, self.root, commit_id, copy)
        self.check_not_stopped()
        settings = self.router.settings
        settings = settings._replace(command_timeout=min(seconds, settings.command_timeout))
        site = site_for(self.router.places, settings, self._inside(copy), self._environment(copy))
        spot = CommandSpot(copy, site.workspace)
        testing = asyncio.create_task(run_tests(site, relocate(command, self.root, copy), spot, answer=""))

        async def cancel() -> None:
            testing.cancel()

        self._running[testing] = cancel
        try:
            return await testing
        except asyncio.CancelledError:
            self.check_not_stopped()
            raise
        finally:
            del self._running[testing]

    # Trials

    @asynccontextmanager
    async def runtime(self, root: Path, *, climbs: bool = False) -> AsyncIterator[Runtime]:
        """The user's settings and keys, with the eval's own ledger and its one budget.

        A trial is held to its task's check alone, so the project's tests are turned off.
        """
        async with Runtime(
            self.parent,
            self._inside(root),
            catalogue=self.request.catalogue,
            engine=self.request.engine,
            settings={"escalate": climbs, "verify": False},
            ledger=self._ledger,
            budget=self.budget,
            environment=self._environment(root),
            evidence=self.router.evidence,
        ) as runtime:
            self._running[runtime] = runtime.cancel_all
            try:
                yield runtime
            finally:
                del self._running[runtime]

    async def prepare(self, runtime: Runtime, root: Path, line: int, approach: Approach) -> Prepared:
        """A task's launch in `root`."""
        fields = {**self.request.defaults, **self.tasks[line], **approach.keywords}
        fields["attended"] = True  # eval measures the step down itself, so earlier results must not hold it back
        task = relocate(fields.pop("task"), self.root, root)
        command = fields.pop("verify")
        failing_anyway = fields.pop("failing_anyway", ())

        async def passes_hidden_tests(_: str) -> bool | str:
            async with self.copy(source=root) as copy:  # their output would show them to the next attempt
                results = await self.test(command, self._commits[line][0], copy)
            return passes(results, failing_anyway) or "The tests for this change fail."

        if not fields.pop("commit", None):
            check = relocate(command, self.root, root)
            return await runtime.prepare(task, verify=check, hide_verify=True, isolate=False, **fields)
        prepared = await runtime.prepare(task, verify=passes_hidden_tests, isolate=False, **fields)
        # The commit's tests are laid over the child's, so no change of the child's can weaken them.
        return prepared.having(may_change=("**",))

    async def ready(self, stack: AsyncExitStack, line: int, approach: Approach) -> tuple[Runtime, Prepared]:
        """A trial that is ready to start in a fresh copy, which lasts as long as `stack`."""
        _, start = self._commits.get(line, (None, None))
        copy = await stack.enter_async_context(self.copy(start))
        runtime = await stack.enter_async_context(self.runtime(copy, climbs=approach.climbs))
        return runtime, await self.prepare(runtime, copy, line, approach)


def _require_project(root: Path) -> None:
    if Path.home().resolve() == root or root == root.parent:
        raise Refused("no_workspace", f"eval copies its workspace, and {root} is no project. Run it in one's folder.")
    if Path(os.path.realpath(tempfile.gettempdir())).is_relative_to(root):
        raise Refused("no_workspace", f"The copies of {root} would be inside it. Set TMPDIR to a folder elsewhere.")
