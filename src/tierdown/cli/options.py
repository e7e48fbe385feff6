"""What a command is made of, and the flags that several commands share."""

import argparse
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from tierdown.engines.table import ENGINES
from tierdown.errors import Refused

if TYPE_CHECKING:
    from tierdown.config.instructions import HostRules

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
LIMITS = ("max_turns", "max_time", "max_cost")
_SWITCHES = {
    "review": "have the reviewer agent accept or reject the work",
    "baseline": "run the check before the work, too",
    "isolate": "work in a worktree, and merge what passes",
    "hold": "work in a worktree and merge nothing; see diff and apply",
    "keep_failed": "leave failed work in place even if another writer waits",
    "sandbox": "confine the child's shell and its check with bubblewrap",
}


class Command(NamedTuple):
    """One of a module's several commands. A module with only one has these three names itself."""

    EXAMPLE: str
    configure: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], int]  # returns the exit status


def add_catalogue(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--parent-thinking", metavar="LEVEL", help="the parent's reasoning effort, off to max")
    parser.add_argument("--catalogue", metavar="FILE", help="a JSON Lines file of models, in place of the snapshot")


def add_parent(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--parent", metavar="P/ID", help="the parent's model (default: Pi's, else the setting)")
    add_catalogue(parser)


def add_strategy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--strategy", choices=("ladder", "measured"), type=str.lower, help="what chooses a child (default: the setting)"
    )


def add_routing(parser: argparse.ArgumentParser) -> None:
    add_parent(parser)
    add_strategy(parser)
    parser.add_argument("--agent", metavar="NAME", help="see `tierdown agents` (default: worker)")
    parser.add_argument("--model", metavar="P/ID", help="run on exactly this model")
    parser.add_argument("--thinking", metavar="LEVEL", help="run at this reasoning level")
    parser.add_argument("--base-url", metavar="URL", help="--model is on this OpenAI-compatible server; sends no key")


def add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--max-turns", type=int, metavar="N", help="stop after this many model calls")
    parser.add_argument("--max-time", type=seconds, metavar="TIME", help="stop after this long: 90, 15m, 2h")
    parser.add_argument("--max-cost", type=float, metavar="USD", help="stop once this much is spent")


def add_launching(parser: argparse.ArgumentParser) -> None:
    add_routing(parser)
    add_limits(parser)
    parser.add_argument("--verify", metavar="COMMAND", help="check the work: exit 0 passes, and a failure climbs")
    for name, text in _SWITCHES.items():  # None leaves it to the agent and the settings
        parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", default=None, help=text)
    parser.add_argument("--protect", action="append", metavar="GLOB", help="files that must stay as they are; repeats")
    parser.add_argument("--setup", metavar="COMMAND", help="make a new worktree ready, such as `npm ci`")
    parser.add_argument("--tag", action="append", type=_tag, metavar="KEY=VALUE", help="a label for reports; repeats")
    parser.add_argument("--schema", metavar="FILE", help="ask for a result that fits this JSON Schema")
    parser.add_argument("--attach", action="append", metavar="FILE", help="give the child a text or an image; repeats")
    parser.add_argument("--engine", choices=tuple(ENGINES), help="what runs the child (default: the setting)")


def add_run_id(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a run's id, or a unique start of it")


def launch_options(args: argparse.Namespace) -> dict[str, Any]:
    names = ("agent", "model", "thinking", "strategy", "base_url", "verify", "schema", "attach", *LIMITS)
    given = {name: getattr(args, name) for name in (*names, *_SWITCHES, "protect", "setup")}
    return given | {"tags": dict(args.tag or ())}


def _tag(text: str) -> tuple[str, str]:
    key, is_pair, value = text.partition("=")
    if not is_pair:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as team=search")
    return key.strip(), value.strip()


def host_rules(workspace: str = ".") -> "HostRules":
    """The rules of the host in whose shell this command runs, if there is one."""
    from tierdown.config.places import locate
    from tierdown.hosts.protocol import rules_of_caller

    return rules_of_caller(locate(workspace))


def seconds(text: str, unit: str = "s") -> float:
    """A length of time such as `90`, `15m` or `30d`. A bare number is in `unit`."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?|\.\d+) ?([smhdw]?)", text.strip().lower())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time, such as 90s, 15m, 2h or 30d")
    return float(found[1]) * _UNIT_SECONDS[found[2] or unit]


def add_period(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", type=moment, metavar="WHEN", help="12h, 7d or a date (default: all)")
    parser.add_argument("--until", type=_end, metavar="WHEN", help="likewise; a date counts whole")


def require_one_format(args: argparse.Namespace) -> None:
    if args.csv and args.json:
        raise Refused("usage", "--csv and --json both print to standard output. Choose one.")


def require_period(args: argparse.Namespace) -> None:
    if None not in (args.since, args.until) and args.since >= args.until:
        raise Refused("usage", "--since is not before --until, so no time is left between them.")


def _end(text: str) -> float:
    """A date with no time lasts until its midnight."""
    from datetime import date

    try:
        return time.mktime((*date.fromisoformat(text.strip()).timetuple()[:3], 24, 0, 0, 0, 0, -1))
    except (ValueError, OverflowError):
        return moment(text)


def moment(text: str) -> float:
    """Seconds since the epoch. A date or time that names no zone is local."""
    from datetime import datetime

    try:
        return max(0.0, datetime.fromisoformat(text.strip().upper()).timestamp())
    except (ValueError, OverflowError):
        pass
    try:
        return max(0.0, time.time() - seconds(text, unit="d"))
    except argparse.ArgumentTypeError:
        forms = "a length of time, such as 12h or 7d, nor a date, such as 2026-01-31"
        raise argparse.ArgumentTypeError(f"{text[:80]!r} is neither {forms}") from None


def text_argument(text: str, limit: int = 2**20) -> str:
    """`text`, or for `-` standard input, of which just enough is read to tell that it is too long."""
    if text != "-":
        return text
    try:
        with open(0, encoding="utf-8-sig", closefd=False) as stream:
            return stream.read(limit + 1)
    except UnicodeDecodeError:
        raise Refused("usage", "Standard input is not UTF-8 text.") from None
