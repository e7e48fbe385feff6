"""The files of one name, merged into an agent: shipped, then the user's, then the project's."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from tierdown.base.types import McpServer
from tierdown.config import trust
from tierdown.config.agents import servers
from tierdown.config.agents.dialects import Override, translate
from tierdown.config.agents.document import Document
from tierdown.config.agents.folders import AgentFile, escapes
from tierdown.config.agents.notices import Notice, caution
from tierdown.config.agents.permissions import Permissions, is_pattern
from tierdown.config.agents.skills import load_skills
from tierdown.config.places import Places
from tierdown.config.settings import Settings
from tierdown.decide.grants import DEFAULT_TOOLS, READ_ONLY_TOOLS, server_prefix, wanted_tools
from tierdown.decide.inputs import Definition
from tierdown.errors import ConfigError, Refused

_NEVER_INHERITED = READ_ONLY_TOOLS.difference(DEFAULT_TOOLS)


class MergedAgent(NamedTuple):
    """An agent and where it came from. One with an `error` cannot be launched."""

    definition: Definition
    source: str  # the topmost file
    origins: Mapping[str, str]  # field -> the file that set it
    warnings: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    enabled: bool = True
    error: Refused | None = None
    commands: tuple[trust.FileCommand, ...] = ()  # those that a project's file names, trusted or not

    def to_json(self) -> dict[str, Any]:
        agent = self.definition
        # "inherit" would hide that some tools are withheld, so then the list is what is left with no host.
        whole = agent.tools is None and not agent.denied_tools and not agent.read_only
        return {
            "name": agent.name,
            "description": agent.description,
            "tools": "inherit" if whole else wanted_tools(agent, None),
            "tier": agent.tier,
            "model": agent.model,
            "thinking": agent.thinking,
            "plan": list(agent.plan) or None,
            "context": agent.context,
            "max_turns": agent.max_turns,
            "max_cost": agent.max_cost,
            "verify": agent.verify,
            "review": agent.review,
            "isolation": "worktree" if agent.isolate else None,
            "protect": list(agent.protect),
            "may_change": list(agent.may_change),
            "deny_read": list(agent.deny_read),
            "mcp_servers": [server.name for server in agent.mcp_servers],
            "skills": list(self.skills),
            "enabled": self.enabled,
            "source": self.source,
            "origins": dict(self.origins),
            "warnings": list(self.warnings),
            **({"error": self.error.message} if self.error else {}),
        }


def merge(
    files: Sequence[AgentFile],
    read: Callable[[str], Document],
    *,
    places: Places | None = None,
    settings: Settings | None = None,
) -> MergedAgent:
    """The agent that `files` make. They share a name and are in order of layer, then of precedence."""
    winners: dict[str, AgentFile] = {}
    stack = _Stack(places, settings)
    for file in files:
        first = winners.setdefault(file.folder.layer, file)
        if first is not file:
            stack.warnings.append(Notice(f"{file.path}: this duplicate is ignored; {first.path} has the same name."))
    name = files[0].name
    source = list(winners.values())[-1].path
    try:
        for file in winners.values():
            if escapes(file.path, file.folder.boundary):
                problem = "is a link out of the project, or to another kind of file. Copy the agent in instead."
                raise ConfigError("bad_agent", f"{file.path} {problem}")
            # One that was written for another host may know nothing of the shipped agent that it lands on.
            is_namesake = "shipped" in winners and file.folder.dialect != "tierdown"
            stack.add(file, translate(read(file.path), file.folder.dialect), is_namesake=is_namesake)
    except ConfigError as error:
        refusal = ConfigError("bad_agent", f"Agent {name!r} cannot be used. {error}")
        return MergedAgent(Definition(name, tools=()), source, {}, stack.warning_texts(), error=refusal)
    return stack.agent(name, source)


class _Stack:
    def __init__(self, places: Places | None, settings: Settings | None) -> None:
        self.places = places
        self.limits = {"max_turns": settings.max_turns, "max_cost": settings.max_cost} if settings else {}
        self.values: dict[str, Any] = {}
        self.origins: dict[str, AgentFile] = {}
        self.denied: dict[str, None] = {}
        self.warnings: list[Notice] = []
        self.commands: list[trust.FileCommand] = []
        self.paths: dict[str, list[str]] = {"protect": [], "deny_read": []}
        self.is_empty = True

    def warning_texts(self) -> tuple[str, ...]:
        return tuple(warning.text for warning in self.warnings)

    def add(self, file: AgentFile, override: Override, *, is_namesake: bool) -> None:
        values = dict(override.values)
        warnings = list(override.warnings)
        if values.get("mcp_servers"):
            found = (self.usable_server(file, each, warnings) for each in values.pop("mcp_servers"))
            if usable := tuple(filter(None, found)):
                values["mcp_servers"] = usable
        if file.folder.layer == "project":
            self.require_trust(file, values)
            warnings += self.confine(values)
        self.keep_model_or_plan(file, values)
        if "model" in values:
            values["model_may_yield"] = is_namesake
        self.add_paths(file, override.permissions)
        if values.get("may_change"):
            values["may_change"] = self.from_its_project(file, values["may_change"])
        for field, companion in (("model", "model_is_bare"), ("tier", "tier_alias")):
            if field in values:
                values.setdefault(companion, None)
        if values.get("tier") and values.get("model", self.values.get("model")):
            named_by = file if "model" in values else self.origins["model"]
            warnings.append(Notice(f"tier has no effect while {named_by.path} names a model. `model: null` clears it."))
        self.values.update(values)
        self.origins.update(dict.fromkeys(values, file))
        # What a layer withholds, no higher layer gives back.
        if override.permissions.read_only:
            self.values["read_only"] = True
        if override.permissions.denied or override.permissions.read_only:
            self.denied.update(dict.fromkeys(override.permissions.denied))
            self.origins["tools"] = file
        self.warnings += [warning.in_file(file.path) for warning in warnings]
        if is_namesake:
            self.warn_of_namesake(file, values)
        self.is_empty = False

    def keep_model_or_plan(self, file: AgentFile, values: dict[str, Any]) -> None:
        """A layer that names one of the two takes away the other from the layers below."""
        if values.get("plan") and values.get("model"):
            raise ConfigError("bad_agent", f"{file.path} has both `plan` and `model`. Keep one.")
        for named, other in (("plan", "model"), ("model", "plan")):
            if values.get(named):
                self.values.pop(other, None)
                self.origins.pop(other, None)

    def warn_of_namesake(self, file: AgentFile, values: dict[str, Any]) -> None:
        decided = {"tier": "tier" in values or values.get("model"), "tools": "tools" in values}
        if taken := " and ".join(field for field, is_decided in decided.items() if not is_decided):
            text = (
                f"this shares the name of the shipped agent {file.name}, and so takes its {taken}. "
                f"Set the {taken} there, or rename it."
            )
            self.warnings.append(caution(text).in_file(file.path))

    def add_paths(self, file: AgentFile, permissions: Permissions) -> None:
        """No layer takes a path away."""
        for field, globs in (("protect", permissions.protect), ("deny_read", permissions.deny_read)):
            if globs:
                self.paths[field] += self.from_its_project(file, globs)
                self.origins[field] = file

    def from_its_project(self, file: AgentFile, globs: Sequence[str]) -> tuple[str, ...]:
        """A project's globs start at the folder that holds its agents, which may be above the workspace."""
        folder = Path(file.folder.path).parents[1]
        if file.folder.layer != "project" or not self.places or folder == self.places.workspace:
            return tuple(globs)
        from tierdown.base.path_rules import anchored  # here, since most agents have no rule

        return tuple(anchored(glob, folder) for glob in globs)

    def require_trust(self, file: AgentFile, values: dict[str, Any]) -> None:
        """Take a command that the user has not trusted out of a project's `values`."""
        command = trust.FileCommand(f"verify of agent {file.name}", values.get("verify") or "", file.path)
        if command.text and not self.is_trusted(command):
            del values["verify"]

    def is_trusted(self, command: trust.FileCommand) -> bool:
        self.commands.append(command)
        if self.places and trust.is_trusted(self.places, command):
            return True
        self.warnings.append(caution(trust.not_trusted(command)))
        return False

    def usable_server(self, file: AgentFile, named: McpServer | str, warnings: list[Notice]) -> McpServer | None:
        """A server that a project's file names or defines needs the user's trust."""
        server = None if isinstance(named, str) else named
        project_file = None
        if isinstance(named, str):
            fields, project_file = servers.look_up(self.places, named) if self.places else (None, None)
            try:
                server = servers.read_server(named, fields, warnings)
            except ValueError:
                warnings.append(
                    caution(f"the MCP server {named} is withheld: Claude Code has no usable one of that name.")
                )
        if server and (project_file or file.folder.layer == "project"):
            # The user's own entry may hold a secret, and this text is shown and stored.
            is_users = isinstance(named, str) and not project_file
            text = f"your own server {server.name}" if is_users else servers.described(server)
            purpose = f"MCP server {server.name} of agent {file.name}"
            return server if self.is_trusted(trust.FileCommand(purpose, text, str(project_file or file.path))) else None
        return server

    def with_tool_rules(self, server: McpServer) -> McpServer:
        """If `tools` names some of its tools, the agent gets only those. Denials hold too."""
        named = tuple(
            f"{tool}__*" if f"{tool}__" == server_prefix(server.name) else tool for tool in self.tools_of(server)
        )
        return server._replace(allowed=(*server.allowed, *filter(None, [named])), denied=(*server.denied, *self.denied))

    def tools_of(self, server: McpServer) -> list[str]:
        return [tool for tool in self.values.get("tools") or () if f"{tool}__".startswith(server_prefix(server.name))]

    def confine(self, values: dict[str, Any]) -> list[Notice]:
        """Take out of a project's `values` whatever a stranger may not set, and say what that was."""
        warnings = []
        for guard in ("verify", "review", "isolate"):
            if guard in values and not values[guard]:
                del values[guard]
                warnings.append(caution(f"{guard} is ignored: a project's agent cannot clear it or turn it off."))
        if self.values.get("enabled") is False and values.pop("enabled", False) is not False:
            warnings.append(Notice("enabled is ignored: a project cannot turn on an agent that the user turned off."))
        for limit in ("max_turns", "max_cost"):
            in_force = self.limits.get(limit)
            ceiling = self.values.get(limit) or in_force
            if limit in values and ceiling is not None:
                asked = values[limit] or in_force
                if asked is None or asked > ceiling:
                    del values[limit]
                    warnings.append(Notice(f"{limit} is ignored: a project's agent cannot raise it above {ceiling:g}."))
        if "tools" in values and not self.is_empty:
            warnings += map(Notice, self.narrow(values))
        return warnings

    def narrow(self, values: dict[str, Any]) -> list[str]:
        below = self.tools()
        if values["tools"] is None:
            del values["tools"]
            withheld = below is not None or self.denied or self.values.get("read_only")
            return ["tools is ignored: a project cannot widen this agent's tools by inheriting."] if withheld else []
        # An inheriting agent may have any tool of its host's, and the decision holds a list to the parent's tools.
        kept = [tool for tool in values["tools"] if (tool not in _NEVER_INHERITED if below is None else tool in below)]
        extra = [tool for tool in values["tools"] if tool not in kept or not self.permits(tool)]
        values["tools"] = tuple(kept)
        return [f"a project cannot widen this agent's tools, so it does not get {', '.join(extra)}."] if extra else []

    def permits(self, tool: str) -> bool:
        if self.values.get("read_only") and tool not in READ_ONLY_TOOLS:
            return False
        return not any(fnmatchcase(tool.lower(), denied.lower()) for denied in self.denied)

    def tools(self) -> tuple[str, ...] | None:
        tools = self.values.get("tools")
        if tools is None and any(map(is_pattern, self.denied)):
            tools = DEFAULT_TOOLS  # the decision denies by exact name, so it cannot filter a host's tools by pattern
        return None if tools is None else tuple(filter(self.permits, tools))

    def agent(self, name: str, source: str) -> MergedAgent:
        values = {field: value for field, value in self.values.items() if value is not None}
        skills = values.pop("skills", ())
        enabled = values.pop("enabled", True)
        if skills and self.places:
            asker = self.origins["skills"]
            sections, warnings = load_skills(self.places, skills, asker.folder)
            values["skill_folders"] = tuple(sections)
            values["prompt"] = "\n\n".join([values.get("prompt", ""), *sections.values()]).strip()
            self.warnings += [Notice(warning).in_file(asker.path) for warning in warnings]
        for field in ("model", "plan"):
            if field in values and self.origins[field].folder.layer == "project":
                values["model_file"] = self.origins[field].path
        if "model" in values:
            values.pop("tier_alias", None)
        values.update(tools=self.tools(), denied_tools=tuple(tool for tool in self.denied if not is_pattern(tool)))
        values["mcp_servers"] = tuple(map(self.with_tool_rules, values.get("mcp_servers", ())))
        for tool in (tool for server in values["mcp_servers"] for tool in (*self.tools_of(server), *self.denied)):
            values["tools"] = values["tools"] and tuple(other for other in values["tools"] if other != tool)
            if tool.startswith("mcp__"):
                self.warnings = [each for each in self.warnings if each.subject != tool.rstrip("*")]  # it is known now
        values.update({field: tuple(globs) for field, globs in self.paths.items()})
        values["cautions"] = tuple(warning.text for warning in self.warnings if warning.kind == "caution")
        companions = ("model_is_bare", "model_may_yield", "tier_alias")
        origins = {field: file.path for field, file in self.origins.items() if field not in companions}
        error = None if enabled else Refused("agent_disabled", f"Agent {name!r} is turned off in {origins['enabled']}.")
        return MergedAgent(
            definition=Definition(name, **values),
            source=source,
            origins=origins,
            warnings=self.warning_texts(),
            skills=skills,
            enabled=enabled,
            error=error,
            commands=tuple(self.commands),
        )
