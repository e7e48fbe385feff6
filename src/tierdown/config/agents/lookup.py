"""Agents by name, each merged from its files."""

import os
from collections import defaultdict
from functools import partial
from typing import cast

from tierdown.base.types import Json
from tierdown.config.agents.document import Document, read_cached, read_document
from tierdown.config.agents.folders import AgentFile, Folder, Index, agent_folders, build_index, shipped_files, stem
from tierdown.config.agents.layers import MergedAgent, merge
from tierdown.config.agents.spelling import Dialect
from tierdown.config.memo import Memo
from tierdown.config.places import Places
from tierdown.config.settings import Settings
from tierdown.decide.grants import wanted_tools
from tierdown.decide.inputs import Definition
from tierdown.errors import Refused, did_you_mean


def find_agent(places: Places, name: str, settings: Settings | None = None) -> Definition:
    """The agent to launch. `settings` has the limits in force, which a project may not raise."""
    agent = describe_agent(places, name, settings)
    if agent.error:
        raise agent.error
    return agent.definition


def define_agent(places: Places, fields: Json) -> Definition:
    """An agent from fields that are given in code, held to the same rules as a file of the user's."""
    name = fields.get("name")
    prompt = fields.pop("prompt", "")
    if not (isinstance(name, str) and name.strip() and isinstance(prompt, str)):
        raise Refused("bad_agent", "An Agent needs a name, and its name and prompt must be strings.")
    source = "tierdown.Agent"
    file = AgentFile(
        name=name.strip().lower(), path=source, folder=Folder(path="/in/code", layer="user", dialect="tierdown")
    )
    agent = merge([file], lambda _: Document(source, fields, {}, prompt.strip()), places=places)
    if agent.error:
        raise Refused("bad_agent", agent.error.message.replace(f"{source}, line 1: ", "Its "))
    return agent.definition._replace(cautions=agent.warnings)  # `tierdown agents` cannot show them


def describe_agent(places: Places, name: str, settings: Settings | None = None) -> MergedAgent:
    """One agent, even a refused one. Only its own files are parsed."""
    index = _index(places)
    wanted = name.strip().lower()
    files = [file for file in index.files if file.name == wanted]
    if files:
        agent = merge(files, partial(read_cached, cache=places.cache), places=places, settings=settings)
        return agent._replace(warnings=(*agent.warnings, *index.skipped))
    hint = did_you_mean(wanted, (file.name for file in index.files))
    if namesake := next((file for file in index.files if stem(file.path) == wanted), None):
        if error := describe_agent(places, namesake.name).error:
            raise error
        hint = f" {namesake.path} calls its agent {namesake.name!r}."
    message = f"There is no agent {name[:100]!r}.{hint} `tierdown agents` lists them."
    raise Refused("unknown_agent", " ".join([message, *index.skipped[:1]]))


def list_agents(places: Places, settings: Settings | None = None) -> list[MergedAgent]:
    """Every agent by name, the refused ones too."""
    index = _index(places)
    by_name: defaultdict[str, list[AgentFile]] = defaultdict(list)
    for file in index.files:
        by_name[file.name].append(file)
    memo = Memo(places.cache, f"all {places.projects[-1:]}")
    read = partial(read_document, memo=memo)
    agents = [merge(by_name[name], read, places=places, settings=settings) for name in sorted(by_name)]
    memo.save()
    return [agent._replace(warnings=(*agent.warnings, *index.skipped[:1])) for agent in agents]


def tools_in(places: Places, path: str, dialect: str) -> tuple[str, ...]:
    """The tools that one file in a host's dialect gives its agent, whatever other files have that name."""
    folder = Folder(os.path.dirname(path), cast(Dialect, dialect), "user")
    agent = merge([AgentFile(stem(path), path, folder)], partial(read_cached, cache=places.cache))
    if agent.error:
        raise agent.error
    return tuple(wanted_tools(agent.definition, None))


def shipped_agents() -> list[Definition]:
    """The agents in the package, whatever the user or a project overrides."""
    return [merge([file], lambda path: read_document(path, Memo())).definition for file in shipped_files()]


def _index(places: Places) -> Index:
    index = build_index(agent_folders(places), places.cache)
    return index._replace(files=[*shipped_files(), *index.files])
