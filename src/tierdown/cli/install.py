"""`tierdown install`: the hook for Claude Code or Codex, or the extension for Pi."""

import argparse
import os

from tierdown.hosts.install import HOSTS, Outcome, install
from tierdown.terminal import print_json, print_result

EXAMPLE = """\
tierdown install claude --dry-run
tierdown install codex --mcp
tierdown install pi --project"""


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=HOSTS, type=str.lower, help="Claude Code, Codex or Pi")
    parser.add_argument("--project", action="store_true", help="in the current folder, not for all your projects")
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("--mcp", action="store_true", help="register `tierdown mcp` too, or show the command that does")


def run(args: argparse.Namespace) -> int:
    show(install(args.host, project=args.project, mcp=args.mcp, dry_run=args.dry_run), args, "It is already installed.")
    return 0


def _by_action(outcome: Outcome) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for change in outcome.changes:
        grouped.setdefault(change.action, []).append(str(change.path))
    return grouped


def show(outcome: Outcome, args: argparse.Namespace, if_unchanged: str) -> None:
    if args.json:
        changes = [{"action": change.action, "path": str(change.path)} for change in outcome.changes]
        print_json(
            {
                "host": args.host,
                "dry_run": args.dry_run,
                "changes": changes,
                "command": outcome.command,
                "steps": outcome.steps,
            }
        )
        return
    for action, paths in _by_action(outcome).items():
        what = " and ".join(paths) if len(paths) < 3 else f"{len(paths)} files in {os.path.commonpath(paths)}"
        print_result(f"Would {action} {what}" if args.dry_run else f"{action.title()}d {what}")
    if outcome.command and outcome.changes:
        print_result(f"The hook's command is: {outcome.command}")
    if not outcome.changes:
        print_result(f"{if_unchanged} Nothing to change.")
    for step in outcome.steps:
        print_result(f"\n{step}")
