"""`tierdown config`: the settings in force and where each comes from; `set` and `unset` edit a file."""

import argparse
import json

from tierdown.base.terminal import columns, print_json, print_note, print_prose, print_warnings, short_path
from tierdown.config import settings_overview as settings
from tierdown.errors import Refused

EXAMPLE = """\
tierdown config
tierdown config set cross_versions true
tierdown config set --project protect "tests/**"
tierdown config unset cross_versions"""

_OPERANDS = {None: (), "set": ("KEY", "VALUE"), "unset": ("KEY",)}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(key=None, value=None)
    actions = parser.add_subparsers(dest="action", metavar="[set | unset]", prog=parser.prog)
    for action, summary in (("set", "set KEY to VALUE"), ("unset", "remove KEY")):
        change = actions.add_parser(
            action, help=f"{summary} in your own config.toml, or with --project in the project's"
        )
        change.add_argument("key", nargs="?", metavar="KEY", help="a setting, or an entry such as host_tiers.plan")
        change.add_argument("value", nargs="?", metavar="VALUE", help="for models, globs with commas between")
        change.add_argument("--project", action="store_true", help="change the project's .tierdown/config.toml")
        change.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON alone")


def run(args: argparse.Namespace) -> int:
    operands = _OPERANDS[args.action]
    if len([word for word in (args.key, args.value) if word is not None]) != len(operands):
        raise Refused("usage", f"Write it as: tierdown config {args.action} {' '.join(operands)}")
    if args.action:
        _change(args)
    else:
        _show(args)
    return 0


def _change(args: argparse.Namespace) -> None:
    change = settings.change(args.key, args.value, project=args.project)
    if args.json:
        print_json(change._asdict() | {"file": str(change.file)})
        return
    if args.action == "set":
        print_prose(f"Set {change.key} in {change.file}")
        _say_what_is_left(change.key, args)
    else:
        print_prose(
            f"Removed {change.key} from {change.file}" if change.changed else f"{change.file} has no {change.key}"
        )
    print_warnings(change.warnings)


def _say_what_is_left(key: str, args: argparse.Namespace) -> None:
    if key not in ("verify", "setup") or args.value.strip().lower() == "false":
        return
    if not args.project:
        print_note("That is for all your projects. For this one alone, add --project, or run `tierdown init`.")
    print_note("To let it run here: tierdown trust")


def _show(args: argparse.Namespace) -> None:
    found = settings.overview()
    if args.json:
        rows = [setting._asdict() for setting in found.settings]
        print_json({"file": str(found.file), "settings": rows, "warnings": found.warnings})
        return
    places = {str(found.file): "your settings"}
    lines = [
        (setting.key, _text(setting.value), places.get(setting.source) or short_path(setting.source))
        for setting in found.settings
    ]
    print_prose(columns(lines, widest=32))
    print_prose(f"\nYour settings: {found.file}")
    print_warnings(found.warnings)


def _text(value: object) -> str:
    if isinstance(value, dict):  # a profile, which `tierdown ladders` draws
        return f"{value['naming']}, {len(value['rungs'])} rung{'s' if len(value['rungs']) > 1 else ''}"
    return "(unset)" if value is None else json.dumps(value, ensure_ascii=False)
