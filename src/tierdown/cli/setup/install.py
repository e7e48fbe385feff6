"""`tierdown install` adds tierdown to a host, and `uninstall` takes out what it put in."""

import argparse
import os
import shutil
import sys
from collections.abc import Sequence
from typing import NamedTuple

from tierdown.analysis import seats
from tierdown.base.terminal import print_json, print_note, print_prose, print_result
from tierdown.base.types import Json
from tierdown.cli.options import Command
from tierdown.cli.setup.asking import agrees
from tierdown.config.places import locate
from tierdown.config.settings_overview import change as change_setting
from tierdown.errors import Refused
from tierdown.hosts.protocol import InstallOutcome, load_host
from tierdown.hosts.table import HOSTS

EXAMPLE = """\
tierdown install
tierdown install claude --dry-run
tierdown install codex --mcp
tierdown install pi --project"""


class Installer(NamedTuple):
    """How to install, whatever the host."""

    as_json: bool
    project: bool = False
    mcp: bool = False
    dry_run: bool = False

    def install(self, host: str) -> Json:
        """Install into one host. It prints what changed, unless the caller will print the JSON that it returns."""
        outcome = load_host(host).install(locate(), project=self.project, mcp=self.mcp, dry_run=self.dry_run)
        may_ask = not (self.as_json or self.dry_run) and sys.stdin.isatty()
        if may_ask and (gain := seats.crossing_in(host)):
            print_note(gain)
            if agrees("Turn cross_versions on?"):
                print_result(f"Set cross_versions in {change_setting('cross_versions', 'true').file}")
        outcome.steps.extend(seats.install_steps(host))
        if not self.as_json:
            _show(outcome, self.dry_run, "It is already installed.")
        return _as_json(host, outcome, self.dry_run)

    def offer(self, hosts: Sequence[str], *, yes: bool) -> list[Json]:
        """Ask about each host that lacks tierdown. One that refuses gets an `error`, and does not stop the rest."""
        outcomes = []
        for host in hosts:
            title = HOSTS[host].title
            try:
                planned = load_host(host).install(locate(), project=self.project, mcp=self.mcp, dry_run=True)
            except Refused as refusal:
                print_note(f"\nCannot install into {title}. {refusal.message}")
                outcomes.append({"host": host, "error": {"code": refusal.code, "message": refusal.message}})
                continue
            if not planned.changes:
                print_note(f"\n{title} has tierdown already.")
                outcomes.append(_as_json(host, planned, self.dry_run))
                continue
            where = "this project" if self.project else "all your projects"
            print_note(f"\nFound {title}.")
            if yes or self.dry_run or agrees(f"Install tierdown into it, for {where}?"):
                outcomes.append(self.install(host))
        return outcomes


def found_hosts() -> list[str]:
    """The hosts whose programs are on PATH."""
    return [host for host in HOSTS if shutil.which(host)]


def _add_scope(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", action="store_true", help="in the current folder, not for all your projects")
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")


def configure(parser: argparse.ArgumentParser) -> None:
    about = "the program in which the parent runs; without one, each that is found is offered"
    parser.add_argument("host", nargs="?", choices=list(HOSTS), type=str.lower, help=about)
    _add_scope(parser)
    parser.add_argument("--mcp", action="store_true", help="register `tierdown mcp` too, or show the command that does")
    parser.add_argument("--yes", action="store_true", help="install into each host that is found, without asking")


def run(args: argparse.Namespace) -> int:
    installer = Installer(args.json, args.project, args.mcp, args.dry_run)
    if args.host:
        outcomes = [installer.install(args.host)]
    elif hosts := found_hosts():
        outcomes = installer.offer(hosts, yes=args.yes)
    else:
        raise Refused("usage", f"No host was found on PATH. Name one: tierdown install {{{','.join(HOSTS)}}}")
    if args.json:
        for outcome in outcomes:
            print_json(outcome)
    return 1 if any("error" in outcome for outcome in outcomes) else 0


def _configure_uninstall(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=list(HOSTS), type=str.lower, help="the program in which the parent runs")
    _add_scope(parser)


def _uninstall(args: argparse.Namespace) -> int:
    outcome = load_host(args.host).uninstall(locate(), project=args.project, dry_run=args.dry_run)
    if args.json:
        print_json(_as_json(args.host, outcome, args.dry_run))
    else:
        _show(outcome, args.dry_run, "It is not installed there.")
    return 0


def _as_json(host: str, outcome: InstallOutcome, dry_run: bool) -> Json:
    changes = [{"action": change.action, "path": str(change.path)} for change in outcome.changes]
    return {"host": host, "dry_run": dry_run, **outcome._asdict(), "changes": changes}


def _show(outcome: InstallOutcome, dry_run: bool, if_unchanged: str) -> None:
    for action in dict.fromkeys(change.action for change in outcome.changes):
        paths = [str(change.path) for change in outcome.changes if change.action == action]
        what = " and ".join(paths) if len(paths) < 3 else f"{len(paths)} files in {os.path.commonpath(paths)}"
        print_prose(f"Would {action} {what}" if dry_run else f"{action.title()}d {what}")
    if outcome.command and outcome.changes:
        print_result(f"The hook's command is: {outcome.command}")
    if not outcome.changes:
        print_prose(f"{if_unchanged} Nothing to change.")
    for step in outcome.steps:
        print_prose(f"\n{step}")


UNINSTALL = Command("tierdown uninstall claude", _configure_uninstall, _uninstall)
