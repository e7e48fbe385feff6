"""What install, uninstall, doctor and the MCP server ask of a host. Each folder's `host.py` answers, as `HOST`."""

import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, cast

from tierdown.api.routing import Router
from tierdown.base.types import Json
from tierdown.config.agents.host_agents import HostAgent
from tierdown.config.attendance import hosts_of_shell
from tierdown.config.instructions import HostRules
from tierdown.config.places import Places, locate
from tierdown.decide.hosts import Offer
from tierdown.decide.inputs import Parent
from tierdown.errors import Refused
from tierdown.hosts.events import text_of
from tierdown.hosts.table import HOSTS, import_part

Severity = Literal["ok", "note", "warning", "broken"]


class Finding(NamedTuple):
    area: str
    level: Severity
    message: str
    fix: str = ""


class Change(NamedTuple):
    action: Literal["create", "update", "remove"]
    path: Path


class InstallOutcome(NamedTuple):
    """What was changed or, in a dry run, would be."""

    changes: list[Change]
    steps: list[str]  # what is left for the user to do
    command: str | None = None  # what the host runs as its hook


class Reach(NamedTuple):
    """What tierdown does for a host's children, as it is installed here."""

    routes: bool
    climbs: str | None  # completes "climbs ..."; None if nothing sees a child end, so that none is checked either


class Host(Protocol):
    routes_by_alias: bool = False  # its own children's models have no version, so `cross_versions` misses them

    @abstractmethod
    def install(self, places: Places, *, project: bool, mcp: bool, dry_run: bool) -> InstallOutcome: ...

    @abstractmethod
    def uninstall(self, places: Places, *, project: bool, dry_run: bool) -> InstallOutcome: ...

    @abstractmethod
    def check(self, places: Places) -> Iterator[Finding]:
        """Whether the host has tierdown, and what in its own setup would defeat it."""

    @abstractmethod
    def reach(self, places: Places) -> Reach: ...

    @abstractmethod
    def usual_model(self, router: Router) -> str | None:
        """The `provider/modelId` that the host starts on. It may raise if a file is broken."""

    def acting_scope(self, places: Places, event: str, tool: str | None = None) -> str | None:
        """The first of `user` and `project` whose files have a hook that the host will run for this event."""
        return None

    def update_command(self, places: Places) -> str | None:
        """If what is installed here is an earlier release's, the command that brings it up to date."""
        return None

    def rules(self, places: Places) -> HostRules:
        """The instructions and path rules that its own agent has here."""
        return HostRules()

    def agent_file(self, places: Places, agent: str, transcript: str) -> HostAgent | None:
        """The file that defines the agent of the child with that transcript. It may raise if a file is broken."""
        return None

    def offer(self, router: Router, parent: str) -> Offer | None:
        """What its children can run on under that model id, if it has a list of its own."""
        return None

    def mcp_parent(self, router: Router, meta: Mapping[str, Any]) -> Parent | None:
        """The parent, if this host has named it in an MCP call's metadata."""
        return None

    def mcp_model(self, router: Router, model: str) -> str:
        """An MCP call's `parent` as the catalogue names it, if this host's hook may have written it."""
        return model


def load_host(name: str) -> Host:
    return cast(Host, import_part(name, "host").HOST)


def is_spare(host: str, scope: str, event: Json) -> bool:
    """Whether a hook of `scope` must leave the event to another copy.

    The user's acts before a project's, and both before the marketplace's plugin.
    """
    places = locate(os.environ.get("CLAUDE_PROJECT_DIR") or text_of(event, "cwd") or ".")
    name = text_of(event, "hook_event_name") or "PreToolUse"
    return load_host(host).acting_scope(places, name, text_of(event, "tool_name")) not in (None, scope)


def rules_of_caller(places: Places, mcp_client: str | None = None) -> HostRules:
    """The rules of the host that calls, known by its MCP client's name or else by a variable that it sets."""
    first_word = re.split(r"[^a-z]", (mcp_client or "").lower())[0]
    callers = [first_word] if first_word in HOSTS else hosts_of_shell()
    # One host can run inside another, and an unknown MCP client could be any: then all their denials hold.
    possible = [load_host(name).rules(places) for name in callers or (HOSTS if mcp_client is not None else ())]
    return (possible[0] if callers else HostRules())._replace(
        deny_read=tuple(glob for rules in possible for glob in rules.deny_read),
        protect=tuple(glob for rules in possible for glob in rules.protect),
        deny_commands=tuple(pattern for rules in possible for pattern in rules.deny_commands),
    )


def parent_of_call(router: Router, meta: Mapping[str, Any], model: str | None, thinking: str | None) -> Parent | None:
    """An MCP call's parent: from a host's metadata, else the arguments that a hook adds, else the settings."""
    for host in map(load_host, HOSTS):
        if parent := host.mcp_parent(router, meta):
            return parent
    for host in map(load_host, HOSTS):
        model = model and host.mcp_model(router, model)
    return router.parent(model, thinking)


def found_at(host: str, program: object) -> Finding:
    where = f"at {program}" if program else "not on PATH"
    return Finding(host, "ok" if program else "note", f"{HOSTS[host].title} is {where}.")


def from_error(area: str, level: Severity, error: Refused) -> Finding:
    return Finding(area, level, error.cause, error.fix or "Correct what it names.")
