"""`tierdown uninstall`: takes out what `install` put in."""

import argparse

from tierdown.cli.install import add_target, show
from tierdown.hosts.install import uninstall

EXAMPLE = "tierdown uninstall claude"


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)


def run(args: argparse.Namespace) -> int:
    show(uninstall(args.host, project=args.project, dry_run=args.dry_run), args, "It is not installed there.")
    return 0
