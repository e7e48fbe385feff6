"""`tierdown route`: the decision alone."""

import argparse

from tierdown.api.routing import Router
from tierdown.cli import options
from tierdown.decide.decision import Decision
from tierdown.terminal import print_json, print_note, print_result

EXAMPLE = "tierdown route --agent explore --parent anthropic/claude-opus-5-5 --parent-thinking high"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_routing(parser)


def run(args: argparse.Namespace) -> int:
    router = Router(catalogue=args.catalogue, base_url=args.base_url)
    for warning in router.settings.warnings:
        print_note(f"warning: {warning}")
    parent = router.parent(args.parent, args.parent_thinking)
    decision = router.route(parent=parent, agent=args.agent, model=args.model, thinking=args.thinking)
    if args.json:
        print_json(decision.to_json())
    else:
        climbs = ", then ".join(map(_step, decision.climbs))
        print_result(f"{decision.note}\nIf it fails its check or gives up: {climbs or 'there is no climb'}.")
    return 0


def _step(step: Decision) -> str:
    return f"{step.model} at {step.thinking}" if step.thinking else step.model
