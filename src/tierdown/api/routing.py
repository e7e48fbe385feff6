"""Decisions from the user's files. Light: it loads neither the runtime nor any SDK."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from tierdown.base.types import StrPath
from tierdown.config.catalogue.models import load_catalogue, with_local_server
from tierdown.config.evidence import store
from tierdown.config.places import locate
from tierdown.config.settings import load_settings
from tierdown.decide.agent_models import split_level
from tierdown.decide.decision import Decision
from tierdown.decide.inputs import Definition, LaunchRequest, Obstacle, Parent, Policy
from tierdown.decide.models.catalogue import Catalogue, Model
from tierdown.decide.models.evidence import Evidence
from tierdown.decide.rules import decide
from tierdown.decide.runnable import require_runnable
from tierdown.errors import Refused

if TYPE_CHECKING:
    from tierdown.api.agent import Agent
    from tierdown.config.trust import FileCommand

DEFAULT_AGENT = "worker"


class Router:
    """One workspace's settings and catalogue, read once. Agent files are looked at again for each decision."""

    def __init__(
        self,
        workspace: StrPath = ".",
        *,
        home: StrPath | None = None,
        catalogue: StrPath | Catalogue | None = None,
        base_url: str | None = None,
        trust_project: bool = True,
        settings: Mapping[str, object] | None = None,
        remember: bool = True,  # the parsed settings, in the cache; a dry run must write nothing
        evidence: Evidence | None = None,  # in place of the sources that speak in the workspace
    ) -> None:
        places = locate(workspace, home)
        if not places.workspace.is_dir():
            raise Refused("no_workspace", f"The workspace {places.workspace} is not a folder.")
        self.project_folders = places.projects
        self.places = places if trust_project else places._replace(projects=())
        self.settings = load_settings(self.places, settings, places.cache if remember else None)
        self._catalogue = catalogue
        self._evidence = evidence
        self.base_url = base_url
        self._home = home
        self._trust_project = trust_project
        self._overrides = settings
        self._others: dict[str, Router] = {str(places.workspace): self}

    def in_folder(self, workspace: StrPath | None) -> "Router":
        """The router for another workspace, whose path starts at this one's."""
        if workspace is None:
            return self
        if not isinstance(workspace, str | os.PathLike) or "\0" in str(workspace):
            raise Refused("usage", "`workspace` must be the path of a folder.")
        folder = os.path.realpath(self.places.workspace / os.path.expanduser(workspace))
        if folder not in self._others:
            self._others[folder] = Router(
                folder,
                home=self._home,
                catalogue=self.catalogue,
                base_url=self.base_url,
                trust_project=self._trust_project,
                settings=self._overrides,
            )
        return self._others[folder]

    @cached_property
    def catalogue(self) -> Catalogue:
        given = self._catalogue
        return given if isinstance(given, Catalogue) else load_catalogue(self.places, given)

    @cached_property
    def packages_tests(self) -> tuple["FileCommand", ...]:
        """The tests of the packages below the workspace, unless the caller has set the project's files aside."""
        from tierdown.config.packages import packages_tests  # here, since only an unattended writer needs git

        return tuple(packages_tests(self.places.workspace)) if self.places.projects else ()

    def catalogue_for(self, model: str | None, base_url: str | None = None, plan: Sequence[str] = ()) -> Catalogue:
        """With a base URL, the named model is the one on that server.

        Of a plan, the first attempt's model is, and so is any other of the same provider.
        """
        base_url = self.base_url if base_url is None else base_url
        if base_url is None:
            return self.catalogue
        refs = [split_level(entry, self.catalogue)[0] for entry in plan] or [model or ""]
        provider = refs[0].partition("/")[0]
        catalogue = self.catalogue
        for ref in refs:
            if ref.partition("/")[0] == provider:
                catalogue = with_local_server(catalogue, ref, base_url)
        return catalogue

    def parent(self, model: str | None = None, thinking: str | None = None) -> Parent | None:
        """The arguments' parent, else Pi's, else the settings'. One source's effort never joins another's model."""
        if model is not None:
            return Parent(model, thinking)
        env = os.environ
        if env.get("PI_PROVIDER") and env.get("PI_MODEL"):
            return Parent(f"{env['PI_PROVIDER']}/{env['PI_MODEL']}", thinking or env.get("PI_REASONING_LEVEL") or None)
        if self.settings.parent:
            return Parent(self.settings.parent, thinking or self.settings.parent_thinking)
        if thinking is not None:
            raise Refused("no_parent", "--parent-thinking is given, but there is no parent. Pass --parent too.")
        return None

    def resolve_parent(self, parent: Parent | str | None) -> Parent | None:
        return parent if isinstance(parent, Parent) else self.parent(parent)

    def definition(self, agent: "str | Agent | None") -> Definition:
        from tierdown.config.agents.lookup import find_agent  # here, since a hook looks up no agent of tierdown's

        if isinstance(agent, str | None):
            return find_agent(self.places, DEFAULT_AGENT if agent is None else agent, self.settings)
        from tierdown.api.agent import definition_of

        return definition_of(agent, self.places)

    def decide(
        self,
        request: LaunchRequest,
        definition: Definition,
        parent: Parent | None,
        catalogue: Catalogue | None = None,
        *,
        obstacle: Callable[[Model], Obstacle | None] | None = None,
        unavailable: frozenset[str] = frozenset(),
    ) -> Decision:
        """A dry run, unless `obstacle` says what would stop a real one."""
        policy = self.policy._replace(unavailable=unavailable, obstacle=obstacle)
        catalogue = catalogue or self.catalogue_for(request.model, plan=request.plan)
        return decide(request, definition, parent, catalogue, self.settings.ladders, policy)

    def require_runnable(self, model: Model, obstacle: Callable[[Model], Obstacle | None]) -> None:
        require_runnable(model, LaunchRequest(), Policy(allow_lists=self.settings.allow_lists, obstacle=obstacle))

    @cached_property
    def evidence(self) -> Evidence:
        if self._evidence:
            return self._evidence
        # Which repository this is does not depend on whether its files are trusted.
        loaded = store.load(self.places._replace(projects=self.project_folders))
        return Evidence(loaded.here, self.settings.ladders, loaded.faults)

    @property
    def policy(self) -> Policy:
        settings = self.settings
        return Policy(
            routing=settings.routing,
            cross_versions=settings.cross_versions,
            escalate=settings.escalate,
            allow_lists=settings.allow_lists,
            strategy=settings.strategy,
            candidates=settings.candidates,
            evidence=self.evidence,
        )

    def route(
        self,
        *,
        parent: Parent | str | None = None,
        agent: "str | Agent | None" = None,
        model: str | None = None,
        thinking: str | None = None,
        plan: Sequence[str] | str | None = None,
        strategy: str | None = None,
        checked: bool = False,
    ) -> Decision:
        """An attended launch's decision. Its `unchecked` is an unattended one's with no check, where that differs."""
        definition = self.definition(agent)
        its_parent = self.resolve_parent(parent)
        is_checked = checked or bool(definition.verify) or definition.review
        request = LaunchRequest(
            model, thinking, strategy=strategy, checked=is_checked, check_always_tells=definition.review
        )
        if plan is not None:
            from tierdown.config.launch.options import parse  # here, since a hook names no plan

            request = request._replace(plan=parse({"plan": plan}).plan)
        decision = self.decide(request, definition, its_parent)
        if decision.strategy != "ladder":
            return decision
        alone = self.decide(request._replace(attended=False, checked=False), definition, its_parent)
        return decision if alone.option == decision.option else decision._replace(unchecked=alone)

    def matrix(self, parent_thinking: str | None = None, provider: str | None = None) -> Iterator[list[Decision]]:
        """For each catalogue model as parent, the decision for each shipped agent."""
        from tierdown.config.agents.lookup import shipped_agents

        agents = shipped_agents()
        for model in self.catalogue:
            if provider in (None, model.provider):
                yield [self.decide(LaunchRequest(), agent, Parent(model.ref, parent_thinking)) for agent in agents]


def route(
    *,
    parent: Parent | str | None = None,
    agent: "str | Agent" = DEFAULT_AGENT,
    model: str | None = None,
    thinking: str | None = None,
    plan: Sequence[str] | str | None = None,
    strategy: str | None = None,
    checked: bool = False,
    workspace: StrPath = ".",
    home: StrPath | None = None,
    catalogue: StrPath | None = None,
    base_url: str | None = None,
    settings: Mapping[str, object] | None = None,
) -> Decision:
    """What a child would get, and why. It needs no key and calls no model. Raises `Refused`."""
    router = Router(workspace, home=home, catalogue=catalogue, base_url=base_url, settings=settings)
    return router.route(
        parent=parent, agent=agent, model=model, thinking=thinking, plan=plan, strategy=strategy, checked=checked
    )
