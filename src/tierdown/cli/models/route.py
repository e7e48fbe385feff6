"""Decisions with no model call: `tierdown route` for one parent, `tierdown matrix` for every catalogue model."""

import argparse

from tierdown.api.routing import Router
from tierdown.base.terminal import fitted, print_json, print_prose, print_warnings
from tierdown.cli import launch_flags, options
from tierdown.cli.options import Command
from tierdown.decide.decision import Decision
from tierdown.decide.note import why_held_back
from tierdown.errors import Refused, did_you_mean

_LESSER_AGENTS = ("researcher", "reviewer", "debug", "explore")  # columns of the matrix


def _configure_route(parser: argparse.ArgumentParser) -> None:
    launch_flags.add(parser, launch_flags.ROUTE)
    options.add_catalogue(parser)
    parser.add_argument("--checked", action="store_true", help="the plan for a launch that has a check")


def _route(args: argparse.Namespace) -> int:
    router = Router(catalogue=args.catalogue, base_url=args.base_url)
    print_warnings(router.settings.warnings)
    asked = {name: getattr(args, name) for name in ("agent", "model", "thinking", "plan", "strategy", "checked")}
    decision = router.route(parent=router.parent(args.parent, args.parent_thinking), **asked)
    if args.json:
        print_json(decision.to_json())
        return 0
    climbs = ", then ".join(step.option for step in decision.climbs)
    print_prose(f"{decision.note}\nIf it fails its check or gives up: {climbs or 'there is no climb'}.")
    if decision.unchecked and decision.strategy == "ladder":
        print_prose(
            f"From a terminal or a script, with no check, it starts on {decision.unchecked.option}, "
            f"since {why_held_back(decision.unchecked)}."
        )
    return 0


ROUTE = Command(
    "tierdown route --agent explore \\\n    --parent anthropic/claude-opus-5-5 --parent-thinking high\n"
    "tierdown route --strategy measured --checked \\\n    --parent openai/gpt-5.6-sol --parent-thinking high",
    _configure_route,
    _route,
)


def _configure_matrix(parser: argparse.ArgumentParser) -> None:
    launch_flags.add(parser, ["parent_thinking"])
    options.add_catalogue(parser)
    parser.add_argument("--provider", metavar="NAME", help="only this provider's models")


def _matrix(args: argparse.Namespace) -> int:
    router = Router(catalogue=args.catalogue)
    print_warnings(router.settings.warnings)
    providers = router.catalogue.providers
    if args.provider is not None and args.provider not in providers:
        hint = did_you_mean(args.provider, providers)
        raise Refused("unknown_provider", f"The catalogue has no provider {args.provider!r}.{hint}")
    rows = router.matrix(args.parent_thinking, args.provider)
    if args.json:
        for row in rows:
            for decision in row:
                print_json(decision.to_json())
        return 0
    table: list[list[str]] = []
    for row in rows:
        table = table or [["parent", *(decision.agent for decision in row)]]
        table.append([row[0].parent.model if row[0].parent else "", *map(cell, row)])
    if table:
        print_prose(f"{fitted(table, _LESSER_AGENTS)}\n\n= keeps the parent's model")
    else:
        print_prose("The catalogue is empty.")
    return 0


def cell(decision: Decision) -> str:
    is_kept = decision.parent is not None and decision.parent.model == decision.model
    model = "=" if is_kept else decision.model.rpartition("/")[2]
    return f"{model} {decision.thinking or ''}".strip()


MATRIX = Command("tierdown matrix --provider anthropic --parent-thinking high", _configure_matrix, _matrix)
