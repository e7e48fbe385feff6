"""The agents that a workspace has, and where each one's fields come from."""

from tierdown.config import agents
from tierdown.config.agents import Agent
from tierdown.config.places import Places, locate
from tierdown.config.settings import load_settings


def list_agents(places: Places | None = None) -> list[Agent]:
    """Every agent by name. One that cannot be launched has an `error`."""
    places = places or locate()
    settings = load_settings(places)
    return agents.list_agents(places, max_turns=settings.max_turns, max_cost=settings.max_cost)


def describe_agent(name: str, places: Places | None = None) -> Agent:
    places = places or locate()
    settings = load_settings(places)
    return agents.describe_agent(places, name, max_turns=settings.max_turns, max_cost=settings.max_cost)
