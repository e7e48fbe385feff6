"""`tierdown hook`: one event in, at most one answer out. Whatever goes wrong, the status is 0 and nothing changes."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from tierdown.base.parsing import parse_json
from tierdown.base.terminal import print_json, print_note
from tierdown.errors import Refused, TierdownError
from tierdown.hosts import table

if TYPE_CHECKING:  # a hook parses its own arguments
    import argparse

EXAMPLE = """\
echo '{"tool_name": "Agent", "model": "claude-opus-5-5", "tool_input": {}}' |
    tierdown hook claude"""
HOSTS = [name for name, row in table.HOSTS.items() if row.has_hook]
MAX_EVENT = 32 * 1024 * 1024


def configure(parser: "argparse.ArgumentParser") -> None:
    parser.add_argument("host", choices=HOSTS, help="the host whose event is on standard input")
    parser.add_argument("--project", action="store_true", help="do nothing if your own settings have the hook too")
    parser.add_argument("--plugin", action="store_true", help="do nothing if yours or the project's have it")


def run(args: "argparse.Namespace") -> int:
    return serve([args.host])


def serve(arguments: Sequence[str]) -> int:
    host = arguments[0] if arguments and arguments[0] in HOSTS else "unknown"
    try:
        if list(arguments[1:]) not in ([], ["--project"], ["--plugin"]) or host not in HOSTS:
            raise Refused("usage", f"The command is `tierdown hook HOST`, where HOST is {' or '.join(HOSTS)}.")
        event = _read_event()
        if arguments[1:] and _is_spare(host, arguments[1].lstrip("-"), event):
            return 0
        if answer := table.load_hook(host).answer(event):
            print_json(answer)
    except BrokenPipeError:  # the host has gone, and the flush at exit must not fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Exception, KeyboardInterrupt) as error:
        _report(host, error)
    return 0


def _is_spare(host: str, scope: str, event: dict[str, object]) -> bool:
    from tierdown.hosts.protocol import is_spare  # here, so that a broken installation is a fault like any other

    return is_spare(host, scope, event)


def _read_event() -> dict[str, object]:
    content = sys.stdin.buffer.read(MAX_EVENT + 1)
    if len(content) > MAX_EVENT:
        raise Refused("bad_event", f"The event is over the limit of {MAX_EVENT >> 20} MB.")
    try:
        event = parse_json(content)
    except ValueError:
        event = None
    if not isinstance(event, dict):
        raise Refused("bad_event", "Standard input is not a JSON object. The host sends its event there.")
    return event


def _report(host: str, error: BaseException) -> None:
    message = str(error) if isinstance(error, TierdownError) else f"{type(error).__name__}: {error}"
    with suppress(Exception):
        from tierdown.config.places import locate
        from tierdown.hosts.hooks import hook_log

        hook_log.append(locate("/"), hook_log.LogLine(host, "fault", message))
    with suppress(Exception):
        print_note(f"tierdown: the hook changed nothing. {message}")
