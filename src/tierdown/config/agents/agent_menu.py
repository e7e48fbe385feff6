"""The agents as a parent model is told of them: within a fixed size, however many they are."""

import json
from collections.abc import Sequence

from tierdown.base.terminal import cut
from tierdown.config.agents.folders import shipped_files
from tierdown.config.agents.lookup import list_agents
from tierdown.config.places import Places
from tierdown.decide.inputs import Definition

_MENU_LINES = (100, 80, 60)  # the widest that fits is used
_LISTING_LINE = 240
_LISTING_ROOM = 8000


def menu(places: Places, room: int) -> str:
    """For a tool's description, in at most `room` characters as JSON."""
    shipped = {file.name for file in shipped_files()}
    agents = sorted(launchable(places), key=lambda agent: agent.name not in shipped)
    for width in _MENU_LINES:
        if _size(described := "\n".join(_line(agent, width) for agent in agents)) <= room:
            return described
    more = 'Action "agents" describes all, or those that match `task`.'
    names = _fitting([_cut(agent.name, _MENU_LINES[0]) for agent in agents], room - _size(more) - 20)
    rest = f" and {len(agents) - len(names)} more" if len(names) < len(agents) else ""
    return f"{', '.join(names)}{rest}. {more}"


def listing(places: Places, query: str) -> str:
    """The agents whose name or description has most of the words in `query` come first."""
    words = query.lower().split()[:50]
    lines = [_line(agent, _LISTING_LINE) for agent in launchable(places)]
    lines.sort(key=lambda line: -sum(word in line.lower() for word in words))
    shown = _fitting(lines, _LISTING_ROOM)
    rest = [f"And {len(lines) - len(shown)} more. Put key words in `task`."] if len(shown) < len(lines) else []
    return "\n".join([*shown, *rest])


def launchable(places: Places) -> list[Definition]:
    return [agent.definition for agent in list_agents(places) if not agent.error]


def _line(agent: Definition, width: int) -> str:
    return _cut(f"{agent.name}: {agent.description}", width)


def _cut(text: str, width: int) -> str:
    line = "".join(filter(str.isprintable, " ".join(text[: width * 8].split())))
    return cut(line, width)


def _size(text: str) -> int:
    return len(json.dumps(text))


def _fitting(items: Sequence[str], room: int) -> Sequence[str]:
    """As many of the first items as fit. The quotes that `_size` counts pay for a separator."""
    for count, item in enumerate(items):
        if (room := room - _size(item)) < 0:
            return items[:count]
    return items
