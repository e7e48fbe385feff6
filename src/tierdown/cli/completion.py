"""`tierdown completion`: a completion script, made from the parser itself."""

import argparse

from tierdown.terminal import print_json

EXAMPLE = 'eval "$(tierdown completion bash)"'


def configure(parser: argparse.ArgumentParser) -> None:
    import shtab

    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def run(args: argparse.Namespace) -> int:
    import shtab

    parser = args.whole_parser()
    for command in parser._subparsers._group_actions[0].choices.values():
        for action in command._actions:
            if action.metavar == "FILE":
                action.complete = shtab.FILE
    script = shtab.complete(parser, args.shell)
    print_json({"shell": args.shell, "script": script}) if args.json else print(script)
    return 0
