"""`tierdown ladders`: each family's rungs over the catalogue, with prices and what can run."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import groupby

from tierdown.analysis.models.ladders import Drawing, LadderPlace, draw
from tierdown.base.terminal import columns, print_json, print_prose, print_result, print_warnings

EXAMPLE = """\
tierdown ladders
tierdown ladders claude --provider anthropic
tierdown ladders gpt --toml"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("family", nargs="?", metavar="FAMILY", help="one family, model by model")
    parser.add_argument("--provider", metavar="NAME", help="only this provider's models")
    parser.add_argument("--runnable", action="store_true", help="only models that can run now")
    parser.add_argument("--catalogue", metavar="FILE", help="a JSON Lines file of models, in place of the snapshot")
    parser.add_argument("--toml", action="store_true", help="print the profile, to paste into config.toml and change")


def run(args: argparse.Namespace) -> int:
    drawings, warnings = draw(args.family, provider=args.provider, catalogue=args.catalogue)
    if args.runnable:
        drawings = [each._replace(seats=tuple(seat for seat in each.seats if not seat.obstacle)) for each in drawings]
    print_warnings(warnings)
    if args.json:
        for drawing in drawings:
            print_json({"family": drawing.ladder.family, "toml": drawing.profile} if args.toml else drawing.to_json())
    elif args.toml:
        print_result("\n".join(drawing.profile for drawing in drawings).rstrip())
    else:
        detailed = bool(args.family or args.provider or args.runnable)
        shown = [drawing for drawing in drawings if drawing.seats or args.family or not detailed]
        for drawing in shown:
            print_result("\n".join([*_summary(drawing), *(_models(drawing) if detailed else ()), ""]))
        more = "" if detailed else " Name a family to see its models."
        print_prose(
            f"Prices are US dollars for a million tokens, in / out.{more}" if shown else "No ladder has such a model."
        )
    return 0


def _summary(drawing: Drawing) -> Iterator[str]:
    ladder = drawing.ladder
    yield f"{ladder.family}  ({ladder.naming}; {'shipped' if drawing.source == 'default' else drawing.source})"
    rows = []
    for index, rung in enumerate(ladder.rungs):
        seats = [seat for seat in drawing.seats if seat.rung == index]
        runnable = f"{sum(not seat.obstacle for seat in seats)} of {len(seats)} runnable" if seats else "no models"
        tiers = " or ".join(tier or "(unnamed)" for tier in rung.tiers) or "(listed)"
        rows.append((str(index + 1), rung.size, tiers, _prices(seats) if seats else "", runnable))
    yield columns(rows, "  ")
    if drawing.absent:
        yield f"  Listed, but not in the catalogue: {', '.join(drawing.absent)}"


def _models(drawing: Drawing) -> Iterator[str]:
    """A block of lines for each provider and scope, since a child stays within one."""
    for (provider, scope), group in groupby(drawing.seats, lambda seat: (seat.provider, seat.scope)):
        seats = list(group)
        yield f"\n  {provider}{f' ({scope})' if scope else ''}"
        causes = {seat.obstacle.cause if seat.obstacle else "" for seat in seats}
        shared_cause = causes.pop() if len(causes) == 1 else ""  # said once, since it is usually the provider's
        rows = [
            (
                (seat.version or "-") if index == 0 or seat.version != seats[index - 1].version else "",
                f"{seat.rung + 1} {drawing.ladder.rungs[seat.rung].size}",
                seat.id,
                _prices([seat]),
                "" if shared_cause else _state(seat),
            )
            for index, seat in enumerate(seats)
        ]
        yield columns(rows, "    ")
        if shared_cause:
            yield f"    Each {shared_cause}."
        yield from dict.fromkeys(f"    {seat.obstacle.fix}" for seat in seats if seat.obstacle and seat.obstacle.fix)


def _state(seat: LadderPlace) -> str:
    return seat.obstacle.cause if seat.obstacle else "runnable"


def _prices(seats: Sequence[LadderPlace]) -> str:
    sides = zip(*(seat.price for seat in seats if seat.price), strict=True)
    spans = ("-".join(dict.fromkeys(f"{price:.4g}" for price in (min(side), max(side)))) for side in sides)
    return " / ".join(f"${span}" for span in spans) or "no list price"
