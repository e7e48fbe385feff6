"""The file that a host itself would use for an agent, and what it says of the model and effort."""

from typing import Literal, NamedTuple

from tierdown.config.agents.document import read_cached
from tierdown.config.agents.folders import AgentFile, Folder, agent_folders, build_index
from tierdown.config.agents.spelling import fold
from tierdown.config.places import Places


class HostAgent(NamedTuple):
    """A host's own file for an agent, with its model and effort as written."""

    path: str
    model: str | None
    effort: str | None


def host_agent(places: Places, host: Literal["claude", "codex", "opencode"], name: str) -> HostAgent | None:
    """The file that `host` itself would use for `name`: the project's, else the user's. ConfigError if it is broken."""
    # The host follows links wherever they lead, and nothing here reaches a prompt.
    folders = [folder._replace(boundary=None) for folder in agent_folders(places) if folder.dialect == host]
    folders.sort(key=lambda folder: folder.layer != "project")
    return host_agent_in(places, folders, name)


def host_agent_in(places: Places, folders: list[Folder], name: str) -> HostAgent | None:
    """The first file for `name`. Where no name is exact, Claude Code takes "Code Reviewer" for code-reviewer."""
    files = build_index(folders, places.cache).files
    exact = [file for file in files if file.name == name.strip().lower()]
    alike = (file for file in files if file.folder.dialect == "claude" and fold(file.name) == fold(name))
    return next((read_host_agent(places, file) for file in exact or alike), None)


def read_host_agent(places: Places, file: AgentFile) -> HostAgent:
    fields = {fold(key): value for key, value in read_cached(file.path, places.cache).fields.items()}
    effort = "effort" if file.folder.dialect == "claude" else "modelreasoningeffort"
    written = (fields.get(key) for key in ("model", effort))
    return HostAgent(file.path, *(None if value in (None, "") else str(value) for value in written))
