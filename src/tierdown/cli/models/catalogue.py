"""`tierdown catalogue`: what the catalogue in use is made of; `update` takes a newer one from the installed Pi."""

import argparse

from tierdown.base.terminal import print_json, print_prose, short_path
from tierdown.config.catalogue import update as catalogue

EXAMPLE = "tierdown catalogue"

_NAMED = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("update",), help="take a newer catalogue from the installed Pi")


def run(args: argparse.Namespace) -> int:
    if args.action:
        _update(args)
    else:
        _show(args)
    return 0


def _show(args: argparse.Namespace) -> None:
    status = catalogue.status()
    if args.json:
        print_json(status._asdict() | {"snapshots": [source._asdict() for source in status.snapshots]})
        return
    print_prose(f"{status.models:,} models of {len(status.providers)} providers")
    for source in status.snapshots:
        use = f"used for {source.providers} of them" if source.providers else "not used, as the other is newer"
        print_prose(f"  {'shipped' if source.shipped else source.file}: Pi {source.pi}, {source.date[:10]}, {use}")
    if status.models_json:
        print_prose(f"  {short_path(str(status.models_json))}: your additions and changes")
    providers = ", ".join(f"{name}({count})" for name, count in status.providers.items())
    print_prose(f"\n{providers}")


def _update(args: argparse.Namespace) -> None:
    update = catalogue.update()
    if args.json:
        print_json(update._asdict())
    elif update.file is None:
        print_prose(f"Pi {update.pi} has nothing newer: its catalogue is from {update.date[:10]}. Update Pi first.")
    else:
        print_prose(f"Took the catalogue of Pi {update.pi} ({update.date[:10]}) into {update.file}")
        for label, refs in (("added", update.added), ("removed", update.removed), ("changed", update.changed)):
            if refs:
                print_prose(f"  {len(refs)} {label}: {', '.join(refs[:_NAMED])}{', …' if len(refs) > _NAMED else ''}")
