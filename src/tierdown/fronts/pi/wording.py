"""What the parent model and the user read."""

import json
from collections.abc import Sequence

from tierdown.api.pi import Definition, shipped_names
from tierdown.api.runs import Entry, Run
from tierdown.fronts.terminal import one_line, plain

_MENU_LINE = 100
_LISTING_LINE = 240
_LISTING_ROOM = 8000
_LOOK_ENTRIES = 12
_LOOK_LINE = 160


def menu(agents: Sequence[Definition], room: int) -> str:
    """The agents for the tool's description, in at most `room` characters as JSON, however many they are."""
    shipped = shipped_names()
    ordered = sorted(agents, key=lambda agent: agent.name not in shipped)
    lines = [_line(agent, _MENU_LINE) for agent in ordered]
    if _size("\n".join(lines)) <= room:
        return "\n".join(lines)
    more = 'Action "agents" describes all, or those that match `task`.'
    names = _fitting([one_line(agent.name, _MENU_LINE) for agent in ordered], room - _size(more) - 20)
    rest = f" and {len(agents) - len(names)} more" if len(names) < len(agents) else ""
    return f"{', '.join(names)}{rest}. {more}"


def listing(agents: Sequence[Definition], query: str) -> str:
    """The agents whose name or description has most of the words in `query` come first."""
    words = query.lower().split()[:50]
    lines = sorted(
        (_line(agent, _LISTING_LINE) for agent in agents), key=lambda line: -sum(word in line.lower() for word in words)
    )
    shown = _fitting(lines, _LISTING_ROOM)
    rest = [f"And {len(lines) - len(shown)} more. Put key words in `task`."] if len(shown) < len(lines) else []
    return "\n".join([*shown, *rest])


def started(run: Run) -> str:
    lines = [
        f"Run {run.id} started on {run.decision.model}. {run.decision.note}",
        *(f"Warning: {warning}" for warning in run.warnings),
        "Its result will arrive as a message.",
    ]
    return plain("\n".join(lines))


def look(run: Run, transcript: Sequence[Entry]) -> str:
    steps = (f"{entry.name or entry.role}: {entry.text}" for entry in transcript[-_LOOK_ENTRIES:])
    lines = (f"  {one_line(step, _LOOK_LINE)}" for step in steps)
    return "\n".join([plain(run.summary()), "", f"Latest steps (`tierdown show {run.id}` has all):", *lines])


def _line(agent: Definition, width: int) -> str:
    return one_line(f"{agent.name}: {agent.description}", width)


def _size(text: str) -> int:
    return len(json.dumps(text))


def _fitting(items: Sequence[str], room: int) -> Sequence[str]:
    """As many of the first items as fit. The quotes that `_size` counts pay for a separator."""
    for count, item in enumerate(items):
        if (room := room - _size(item)) < 0:
            return items[:count]
    return items
