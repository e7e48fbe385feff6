"""Agent files to definitions."""

from pathlib import Path

from tierdown.config.places import Places
from tierdown.decide.inputs import Definition
from tierdown.errors import Refused, did_you_mean


def shipped_agents() -> list[Definition]:
    """The agents in the package, whatever the user or a project overrides."""
    from ruamel.yaml import YAML

    agents = []
    for path in sorted((Path(__file__).parents[2] / "data" / "agents").glob("*.md")):
        _, head, body = path.read_text(encoding="utf-8").split("---\n", 2)
        fields = YAML(typ="safe", pure=True).load(head)
        fields["tools"] = None if fields["tools"] == "inherit" else tuple(fields["tools"].split(", "))
        agents.append(Definition(path.stem, prompt=body.strip(), **fields))
    return agents


def find_agent(places: Places, name: str, *, max_turns: int | None = None, max_cost: float | None = None) -> Definition:
    """The agent called `name`. Only shipped agents are read so far."""
    agents = {agent.name: agent for agent in shipped_agents()}
    if name.lower() not in agents:
        raise Refused("unknown_agent", f"There is no agent {name!r}.{did_you_mean(name, agents)}")
    return agents[name.lower()]
