"""`tierdown agents`: every agent with its source and warnings, or the file that set each field of one."""

import argparse
from pathlib import Path

from tierdown.base.terminal import columns, one_line, print_json, print_result, short_path
from tierdown.config.agents.layers import MergedAgent
from tierdown.config.agents.lookup import describe_agent, list_agents
from tierdown.config.files import DATA
from tierdown.config.places import locate
from tierdown.config.settings import load_settings

EXAMPLE = """\
tierdown agents
tierdown agents explore"""

_FIELDS = (
    *("description", "tools", "tier", "model", "plan", "thinking", "context", "max_turns", "max_cost"),
    *("verify", "review", "isolation", "protect", "may_change", "deny_read", "skills", "mcp_servers"),
)
_WIDE = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="show which file set each of this agent's fields")


def run(args: argparse.Namespace) -> int:
    places = locate()
    settings = load_settings(places)
    if args.name is None:
        agents = list_agents(places, settings)
    else:
        agents = [describe_agent(places, args.name, settings)]
        if agents[0].error and agents[0].enabled:
            raise agents[0].error
    for agent in agents:
        if args.json:
            print_json(agent.to_json())
            continue
        print_result(f"{one_line(agent.definition.name, 100)}  {_place(agent.source)}")
        if args.name is not None:
            _details(agent)
        elif agent.error is None:
            _summary(agent)
        problems = [("refused", str(agent.error))] if agent.error else []
        for label, message in problems + [("warning", warning) for warning in agent.warnings]:
            print_result(f"  {label}: {one_line(message.removeprefix(f'{agent.source}: '), _WIDE)}")
    return 0


def _summary(agent: MergedAgent) -> None:
    definition = agent.definition
    if definition.description:
        print_result(f"  {one_line(definition.description, 116)}")
    target = f"model {definition.model}" if definition.model else f"tier {definition.tier}"
    if definition.plan:
        target = f"plan {', '.join(definition.plan)}"
    thinking = f", thinking {definition.thinking}" if definition.thinking else ""
    print_result(f"  {one_line(target + thinking, 200)}; tools: {_text(agent.to_json()['tools'], _WIDE)}")


def _details(agent: MergedAgent) -> None:
    data = agent.to_json()
    values = {field: data[field] for field in (*_FIELDS, "enabled")} | {"prompt": agent.definition.prompt or None}
    rows = []
    for field, value in values.items():
        text = _text(value, 48 if field in ("description", "prompt") else _WIDE)
        rows.append((field, text, _place(agent.origins[field]) if field in agent.origins else "default"))
    print_result(columns(rows, "  ", widest=48))


def _text(value: object, width: int) -> str:
    if isinstance(value, list):
        value = ", ".join(value) or "(none)"
    elif isinstance(value, bool):
        value = str(value).lower()
    return "(unset)" if value is None else one_line(str(value), width)


def _place(path: str) -> str:
    return "shipped" if Path(path).is_relative_to(DATA) else one_line(short_path(path), _WIDE)
