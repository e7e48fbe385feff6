"""`tierdown hook`: one event in, at most one answer out. Whatever goes wrong, the status is 0 and nothing changes."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from tierdown.errors import Refused, TierdownError
from tierdown.hosts import table
from tierdown.terminal import print_json, print_note

EXAMPLE = """echo '{"tool_name": "Agent", "model": "claude-opus-5-5", "tool_input": {}}' | tierdown hook claude"""
HOSTS = [name for name, row in table.HOSTS.items() if row.has_hook]
MAX_EVENT = 32 * 1024 * 1024


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=HOSTS, help="the host whose PreToolUse event is on standard input")


def run(args: argparse.Namespace) -> int:
    return serve([args.host])


def serve(arguments: Sequence[str]) -> int:
    host = arguments[0] if arguments and arguments[0] in HOSTS else "unknown"
    try:
        if list(arguments) != [host] or host not in HOSTS:
            raise Refused("usage", f"The command is `tierdown hook HOST`, where HOST is {' or '.join(HOSTS)}.")
        # Loaded here, so that a broken installation is a fault like any other.
        if answer := table.load(host, "hook").answer(_read_event()):
            print_json(answer)
    except BrokenPipeError:  # the host has gone, and the flush at exit must not fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Exception, KeyboardInterrupt) as error:
        _report(host, error)
    return 0


def _read_event() -> dict[str, object]:
    content = sys.stdin.buffer.read(MAX_EVENT + 1)
    if len(content) > MAX_EVENT:
        raise Refused("bad_event", f"The event is over the limit of {MAX_EVENT >> 20} MB.")
    try:
        event = json.loads(content)
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise Refused("bad_event", "Standard input is not a JSON object. The host sends its event there.")
    return event


def _report(host: str, error: BaseException) -> None:
    message = str(error) if isinstance(error, TierdownError) else f"{type(error).__name__}: {error}"
    with suppress(Exception):
        from tierdown.config.places import locate
        from tierdown.hosts import hook_log

        hook_log.append(locate("/"), hook_log.Entry(host, "fault", message))
    with suppress(Exception):
        print_note(f"tierdown: the hook changed nothing. {message}")
