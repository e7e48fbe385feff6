"""Launching children. Foreground is launch, then wait: there is one path."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self, Unpack

from tierdown.api import jobs
from tierdown.api.jobs import Prepared
from tierdown.api.keywords import CallerOptions, Options, TaskOptions
from tierdown.api.routing import Router
from tierdown.api.runs import CANCEL_SECONDS, Runs, require_text
from tierdown.base.types import StrPath
from tierdown.config.credentials import Credentials
from tierdown.config.launch.options import RESUME_OPTIONS, LaunchOptions, parse
from tierdown.decide.decision import Decision
from tierdown.decide.inputs import Parent
from tierdown.decide.models.catalogue import Catalogue
from tierdown.decide.models.evidence import Evidence
from tierdown.engines.contract import Engine, is_in_a_host
from tierdown.errors import Refused
from tierdown.ledger.lifecycle import POLL_SECONDS
from tierdown.ledger.owners import OwnerLock
from tierdown.ledger.records import Event, Run
from tierdown.ledger.store import Ledger
from tierdown.runtime.context import CallerCode
from tierdown.runtime.engines import Engines
from tierdown.runtime.events import Events, Listener
from tierdown.runtime.jobs import extras
from tierdown.runtime.limits import Budget, LimitReached, Meter
from tierdown.runtime.queue.background import hand_over
from tierdown.runtime.queue.supervisor import Supervisor
from tierdown.runtime.services import Services
from tierdown.tools.secrets import Secrets
from tierdown.workspace.changes import Diff
from tierdown.workspace.lock import refuse_recursion


class Child:
    """A handle on one run, whichever process owns it. `decision` is the one made at its launch."""

    def __init__(self, runtime: "Runtime", run_id: str, decision: Decision) -> None:
        self.id = run_id
        self.decision = decision
        self._runs = runtime.runs
        self._supervisor = runtime.supervisor
        self._parsers = runtime.parsers

    def __repr__(self) -> str:
        return f"Child({self.id!r})"

    def snapshot(self) -> Run:
        found = self._runs.ledger.get(self.id)
        parser = self._parsers.get(self.id)
        if parser and found.status == "completed":
            with suppress(ValueError):  # another process has resumed it, without the type
                return replace(found, output=parser(json.dumps(found.output)))
        return found

    async def wait(self, timeout: float | None = None) -> Run:
        """The run once it has ended, or as it stands after `timeout` seconds. Giving up the wait stops nothing."""
        if ending := self._supervisor.ending(self.id):
            with suppress(TimeoutError):
                await asyncio.wait_for(ending, timeout)
        elif not self.snapshot().done:
            started = time.monotonic()
            while self._runs.is_active(self.id) and (timeout is None or time.monotonic() - started < timeout):
                await asyncio.sleep(POLL_SECONDS)
        return self.snapshot()

    def events(self) -> AsyncIterator[Event]:
        """Its events from now on, up to `ended`. A run that has ended, or that another process owns, has only that."""
        if self._supervisor.ending(self.id):
            return self._supervisor.services.events.follow(self.id)

        async def only_the_end() -> AsyncIterator[Event]:
            run = await self.wait()
            yield Event(self.id, "ended", run.status, run.usage, run.cost)

        return only_the_end()

    async def steer(self, text: str) -> None:
        """The child gets `text` before its next model call. Raises `Refused` with the code `too_late` otherwise."""
        text = self._supervisor.services.redact(text)
        await self._runs.ledger.when_free(lambda: self._runs.steer(self.id, text))

    async def diff(self) -> Diff:
        """What the run changed, as `Runs.diff` gives it."""
        return await self._runs.in_thread(lambda runs: runs.diff(self.id))

    async def apply(self, *, partial: bool = False) -> Run:
        """Put the run's held changes into the workspace. Unless `partial`, it is whole or raises `Refused`."""
        return await self._runs.in_thread(lambda runs: runs.apply(self.id, partial=partial))

    async def undo(self, *, partial: bool = False) -> Run:
        """Take the run's changes out of the workspace. Unless `partial`, it is whole or raises `Refused`."""
        return await self._runs.in_thread(lambda runs: runs.undo(self.id, partial=partial))

    async def cancel(self) -> Run:
        """Stop the child and its commands. A run that has ended stays as it is."""
        if self._supervisor.ending(self.id):
            self._supervisor.cancel(self.id)
        elif not self.snapshot().done:
            await self._runs.ledger.when_free(lambda: self._runs.ledger.ask_to_cancel(self.id))
        return await self.wait(CANCEL_SECONDS)


class Runtime:
    """One parent's session. Leaving its `async with` block cancels the children that it still owns."""

    def __init__(
        self,
        parent: Parent | str | None = None,
        workspace: StrPath = ".",
        *,
        home: StrPath | None = None,
        catalogue: StrPath | Catalogue | None = None,
        base_url: str | None = None,
        trust_project: bool = True,
        settings: Mapping[str, object] | None = None,
        engine: str | Engine | None = None,
        on_event: Listener | None = None,
        ledger: Ledger | None = None,
        budget: Budget | None = None,
        environment: Mapping[str, str] | None = None,
        evidence: Evidence | None = None,
    ) -> None:
        """`settings` are over those of the files. `environment` is that of children's commands, less any key in it.

        Runtimes that are given one `ledger` and `budget` share them. A ledger or `Engine` stays the caller's to close.
        `evidence` is for a workspace that is a copy of a repository, and takes the place of the copy's own.
        """
        self._overrides = {**(settings or {}), **({"engine": engine} if isinstance(engine, str) else {})}
        self._home = home
        self._parent = parent
        self._trust_project = trust_project
        self._router = Router(
            workspace,
            home=home,
            catalogue=catalogue,
            base_url=base_url,
            trust_project=trust_project,
            settings=self._overrides,
            evidence=evidence,
        )
        self.runs = Runs(home, ledger=ledger)
        self._owns_ledger = ledger is None
        credentials = Credentials(self._router.places)
        self._secrets = Secrets(credentials, os.environ if environment is None else environment)
        self._secrets.learn_project(self._router.places.workspace)
        self._redact = self._secrets.redact
        self._engines = Engines(self._router.places, credentials, None if isinstance(engine, str) else engine)
        chosen = self._router.settings
        self._services = Services(
            ledger=self.runs.ledger,
            engine=self._engines.get,
            env=self._secrets.shell_env,
            redact=self._redact,
            learn_secrets=self._secrets.learn_project,
            budget=budget or Budget(chosen.budget_launches, chosen.budget_tokens, chosen.budget_cost),
            settings=chosen,
            places=self._router.places,
            events=Events(on_event),
        )
        self.supervisor = Supervisor(self._services)
        self.parsers: dict[str, Callable[[str], object]] = {}  # of the runs whose schema is a type
        self._closed = False

    @property
    def warnings(self) -> tuple[str, ...]:
        """What was ignored in the settings files."""
        return self._router.settings.warnings

    def parent(self, model: str | None = None, thinking: str | None = None) -> Parent | None:
        """The arguments' parent, else Pi's, else the settings'."""
        return self._router.parent(model, thinking)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._closed = True
        try:
            await self.supervisor.aclose()
            await self._services.events.aclose()
        finally:
            await self._engines.aclose()
        if self._owns_ledger:
            self.runs.close()

    async def launch(self, task: str, *, background: bool = False, **options: Unpack[Options]) -> Child:
        """Decide, store and queue a child. With `background`, a detached process owns it and outlives this one."""
        return await self.start_when_free(await self.prepare(task, **options), background=background)

    async def run(self, task: str, **options: Unpack[Options]) -> Run:
        """Launch, then wait. Cancelling this call cancels the child."""
        child = await self.launch(task, **options)
        try:
            return await child.wait()
        except asyncio.CancelledError:
            await child.cancel()
            raise

    async def prepare(self, task: str, **options: Unpack[Options]) -> Prepared:
        """The first half of `launch`: everything that can refuse it, with nothing stored."""
        return await self._prepare(task, parse(options))

    async def _prepare(self, task: str, options: LaunchOptions) -> Prepared:
        router = self._router.in_folder(options.workspace)
        refuse_recursion(router.places.state, router.places.workspace)
        self._secrets.learn_project(router.places.workspace)
        needs = [self.runs.ledger.full_id(each) for each in options.needs]
        name = self._engines.given.name if self._engines.given else router.settings.engine
        engine, offered = await self._ready(name)
        catalogue = options.catalogue or offered
        if catalogue is None:
            catalogue = router.catalogue_for(options.model, options.base_url, options.plan)
        elif options.base_url or router.base_url:
            raise Refused("usage", "--base-url needs the native engine. Add --engine native.")
        unavailable = frozenset(self._services.budget.unavailable)
        prepared = jobs.prepare(
            task,
            self._with_parent(options),
            router=router,
            engine=engine,
            catalogue=catalogue,
            redact=self._redact,
            unavailable=unavailable,
        )
        return self._within_the_days_budget(prepared.having(needs=tuple(needs)))

    def _with_parent(self, options: LaunchOptions) -> LaunchOptions:
        return options._replace(parent=options.parent or self._parent)

    def _within_the_days_budget(self, prepared: Prepared) -> Prepared:
        meter = Meter(prepared.job.limits, Budget(), self.runs.ledger.spent_today)
        try:
            meter.check()
        except LimitReached as reached:
            message = f"{reached.ending().error} Raise that setting, or wait until tomorrow."
            raise Refused("budget_daily_cost", message) from None
        warning = meter.daily_warning()
        return prepared.having(warnings=(*prepared.job.warnings, warning)) if warning else prepared

    def start(self, prepared: Prepared, *, background: bool = False) -> Child:
        """The second half of `launch`."""
        job = prepared.job
        caps = self._services.caps(job.models[job.decision.model])
        return self._own(prepared, background, lambda owner: self.runs.ledger.enqueue(job, owner, caps))

    async def start_when_free(self, prepared: Prepared, *, background: bool = False) -> Child:
        """As `start`, but the event loop goes on while another process has the ledger locked."""
        return await self.runs.ledger.when_free(lambda: self.start(prepared, background=background))

    async def cancel_all(self) -> None:
        """Stop every child that this Runtime owns."""
        await self.supervisor.cancel_all()

    def child(self, run_id: str) -> Child:
        """A handle on any run in the ledger, by a unique prefix of its id."""
        found = self.runs.get(run_id)
        return Child(self, found.id, found.attempts[0].decision)

    async def resume(
        self, run_id: str, text: str, *, background: bool = False, **options: Unpack[CallerOptions]
    ) -> Child:
        """Continue a run's last attempt with `text`: the same model, level, history, workspace and tools."""
        asked = self._with_parent(parse(options, RESUME_OPTIONS))
        text = require_text(text, "message")
        found = self.runs.get(run_id)
        ledger = self.runs.ledger
        job = ledger.job_of(found.id)
        self._secrets.learn_project(Path(job.workspace))
        text = self._redact(text)
        refuse_recursion(ledger.state, job.workspace_key)
        engine, _ = await self._ready(job.engine)
        router = self._router.in_folder(job.workspace if os.path.isdir(job.workspace) else None)
        prepared = jobs.prepare_resume(job, asked, router=router, engine=engine, model=found.decision.model)
        prepared = self._within_the_days_budget(prepared)
        prepared = prepared._replace(code=prepared.code._replace(parse=self.parsers.get(found.id)))
        caps = self._services.caps(job.models[found.decision.model])

        def requeue(owner: str) -> str:
            ledger.requeue(found.id, prepared.job, text=text, owner=owner, caps=caps)
            return found.id

        return await ledger.when_free(lambda: self._own(prepared, background, requeue))

    def _own(self, prepared: Prepared, background: bool, store: Callable[[str], str]) -> Child:
        """Store the run under its owner's id, and hand it to that owner."""
        job, code = prepared
        if self._closed:
            raise Refused("closed", "This Runtime has been closed. Launch inside its `async with` block.")
        if background:
            run_id = self._detach(prepared, store)
        else:
            run_id = store(self.supervisor.owner_id())
            self.supervisor.take(run_id, job, code)
        if code.parse:
            self.parsers[run_id] = code.parse
        return Child(self, run_id, job.decision)

    def _detach(self, prepared: Prepared, store: Callable[[str], str]) -> str:
        if any(prepared.code._replace(agents_servers=())) or self._engines.given:
            raise Refused(
                "cannot_detach",
                "A run with the caller's own tools, servers, type or engine cannot be detached. "
                "Leave `background` out, or give the check as a command and the schema as JSON.",
            )
        arguments = {
            "workspace": str(self._router.places.workspace),
            "home": self._home and os.path.abspath(os.path.expanduser(self._home)),
            "trust_project": self._trust_project,
            "settings": self._overrides,
        }
        return hand_over(self._services, store, arguments)

    async def adopt(self, owner: OwnerLock, run_id: str) -> Child:
        """In a detached process: take on the run that `hand_over` stored."""
        job = self.runs.ledger.job_of(run_id)
        self._secrets.learn_project(Path(job.workspace))
        await self._ready(job.engine)
        self.supervisor.owner = owner
        router = self._router.in_folder(job.workspace if job.servers else None)
        servers = extras.servers_again(job, router.definition)
        self.supervisor.take(run_id, job, CallerCode(agents_servers=servers))
        return Child(self, run_id, job.decision)

    async def _ready(self, name: str) -> tuple[Engine, Catalogue | None]:
        """The engine, and its own list of models if it has one."""
        engine = self._engines.get(name)
        if not is_in_a_host(engine):
            return engine, None
        offered = await engine.catalogue()
        self._secrets.learn_from(engine)
        return engine, offered


def run(
    task: str,
    *,
    workspace: StrPath = ".",
    home: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    engine: str | None = None,
    on_event: Listener | None = None,
    **options: Unpack[TaskOptions],
) -> Run:
    """The blocking form: run one child to its end. Raises `Refused` if it cannot be launched."""
    with suppress(RuntimeError):  # which says that no loop is running
        asyncio.get_running_loop()
        raise Refused("usage", "tierdown.run blocks, and a loop is running here. Use `await Runtime.run(...)`.")
    catalogue = options.pop("catalogue", None)

    async def until_done() -> Run:
        async with Runtime(
            None, workspace, home=home, catalogue=catalogue, settings=settings, engine=engine, on_event=on_event
        ) as runtime:
            return await runtime.run(task, **options)

    return asyncio.run(until_done())
