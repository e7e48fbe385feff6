"""The files of one name, merged into an agent: shipped, then the user's, then the project's."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from tierdown.config.agents.dialects import Override, translate
from tierdown.config.agents.document import Document
from tierdown.config.agents.folders import AgentFile, escapes
from tierdown.config.agents.permissions import is_pattern
from tierdown.config.agents.skills import load_skills
from tierdown.config.places import Places
from tierdown.config.settings import Settings
from tierdown.decide.grants import DEFAULT_TOOLS, READ_ONLY_TOOLS, wanted_tools
from tierdown.decide.inputs import Definition
from tierdown.errors import ConfigError, Refused

_NEVER_INHERITED = READ_ONLY_TOOLS.difference(DEFAULT_TOOLS)


class Agent(NamedTuple):
    """An agent and where it came from. One with an `error` cannot be launched."""

    definition: Definition
    source: str  # the topmost file
    origins: Mapping[str, str]  # field -> the file that set it
    warnings: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    enabled: bool = True
    error: Refused | None = None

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
            "context": agent.context,
            "max_turns": agent.max_turns,
            "max_cost": agent.max_cost,
            "verify": agent.verify,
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
) -> Agent:
    """The agent that `files` make. They share a name and are in order of layer, then of precedence."""
    winners: dict[str, AgentFile] = {}
    stack = _Stack(settings)
    for file in files:
        first = winners.setdefault(file.folder.layer, file)
        if first is not file:
            stack.warnings.append(f"{file.path}: this duplicate is ignored; {first.path} has the same name.")
    name, source = files[0].name, list(winners.values())[-1].path
    try:
        for file in winners.values():
            if escapes(file.path, file.folder.boundary):
                problem = "is a link out of the project, or to another kind of file. Copy the agent in instead."
                raise ConfigError("bad_agent", f"{file.path} {problem}")
            stack.add(file, translate(read(file.path), file.folder.dialect))
    except ConfigError as error:
        refusal = ConfigError("bad_agent", f"Agent {name!r} cannot be used. {error}")
        return Agent(Definition(name, tools=()), source, {}, tuple(stack.warnings), error=refusal)
    return stack.agent(name, source, places)


class _Stack:
    def __init__(self, settings: Settings | None) -> None:
        self.limits = {"max_turns": settings.max_turns, "max_cost": settings.max_cost} if settings else {}
        self.values: dict[str, Any] = {}
        self.origins: dict[str, AgentFile] = {}
        self.denied: dict[str, None] = {}
        self.warnings: list[str] = []
        self.is_empty = True

    def add(self, file: AgentFile, override: Override) -> None:
        values, warnings = dict(override.values), list(override.warnings)
        if file.folder.layer == "project":
            warnings += self.confine(values)
        for field, companion in (("model", "model_is_bare"), ("tier", "tier_alias")):
            if field in values:
                values.setdefault(companion, None)
        if values.get("tier") and values.get("model", self.values.get("model")):
            named_by = file if "model" in values else self.origins["model"]
            warnings.append(f"tier has no effect while {named_by.path} names a model. `model: null` clears it.")
        self.values.update(values)
        self.origins.update(dict.fromkeys(values, file))
        # What a layer withholds, no higher layer gives back.
        if override.permissions.read_only:
            self.values["read_only"] = True
        if override.permissions.denied or override.permissions.read_only:
            self.denied.update(dict.fromkeys(override.permissions.denied))
            self.origins["tools"] = file
        self.warnings += [f"{file.path}: {warning}" for warning in warnings]
        self.is_empty = False

    def confine(self, values: dict[str, Any]) -> list[str]:
        """Take out of a project's `values` whatever a stranger may not set, and say what that was."""
        warnings = []
        if "verify" in values:
            del values["verify"]
            warnings.append("verify is ignored: a project's agent cannot set or clear a command to run.")
        if self.values.get("enabled") is False and values.pop("enabled", False) is not False:
            warnings.append("enabled is ignored: a project cannot turn on an agent that the user turned off.")
        for limit in ("max_turns", "max_cost"):
            in_force = self.limits.get(limit)
            ceiling = self.values.get(limit) or in_force
            if limit in values and ceiling is not None:
                asked = values[limit] or in_force
                if asked is None or asked > ceiling:
                    del values[limit]
                    warnings.append(f"{limit} is ignored: a project's agent cannot raise it above {ceiling:g}.")
        if "tools" in values and not self.is_empty:
            warnings += self.narrow(values)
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

    def agent(self, name: str, source: str, places: Places | None) -> Agent:
        values = {field: value for field, value in self.values.items() if value is not None}
        skills, enabled = values.pop("skills", ()), values.pop("enabled", True)
        if skills and places:
            asker = self.origins["skills"]
            sections, warnings = load_skills(places, skills, asker.folder)
            values["prompt"] = "\n\n".join([values.get("prompt", ""), *sections]).strip()
            self.warnings += [f"{asker.path}: {warning}" for warning in warnings]
        if "model" in values and self.origins["model"].folder.layer == "project":
            values["model_file"] = self.origins["model"].path
        if "model" in values:
            values.pop("tier_alias", None)
        values.update(tools=self.tools(), denied_tools=tuple(tool for tool in self.denied if not is_pattern(tool)))
        origins = {
            field: file.path for field, file in self.origins.items() if field not in ("model_is_bare", "tier_alias")
        }
        error = None if enabled else Refused("agent_disabled", f"Agent {name!r} is turned off in {origins['enabled']}.")
        return Agent(Definition(name, **values), source, origins, tuple(self.warnings), skills, enabled, error)
