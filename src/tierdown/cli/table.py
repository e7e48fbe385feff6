"""The subcommands. Only the module of the one that was asked for is loaded."""

import argparse
import importlib
import sys
from collections.abc import Collection, Sequence
from typing import Any, NoReturn, cast

from tierdown.base.terminal import print_json, terminal_width
from tierdown.cli.options import Command
from tierdown.errors import Refused, did_you_mean

# job -> name -> (where its `options.Command` is under tierdown.cli, summary)
GROUPS = {
    "Every day": {
        "usage": ("spend.usage", "show what parents and children have spent in your hosts"),
        "run": ("runs.run:RUN", "delegate a task to a child"),
        "batch": ("runs.batch", "run many tasks: a file's lines, or one for each file"),
        "report": ("spend.report", "show spend, saving and climbs"),
    },
    "Review a child's work": {
        "ls": ("runs.ls", "list runs"),
        "show": ("runs.manage:SHOW", "show a run with its transcript and the files it changed"),
        "diff": ("runs.changes:DIFF", "print a run's changes as a patch"),
        "undo": ("runs.changes:UNDO", "take a run's changes out of the workspace"),
        "apply": ("runs.changes:APPLY", "put a run's held changes into the workspace"),
    },
    "Direct a run": {
        "wait": ("runs.manage:WAIT", "wait for runs to end"),
        "steer": ("runs.manage:STEER", "send a message to a running child"),
        "cancel": ("runs.manage:CANCEL", "stop runs"),
        "resume": ("runs.run:RESUME", "continue a run that has ended"),
    },
    "Set up": {
        "init": ("setup.init", "find and trust this project's tests, and install into hosts"),
        "install": ("setup.install", "add tierdown to a host, such as Claude Code"),
        "uninstall": ("setup.install:UNINSTALL", "remove tierdown from a host"),
        "doctor": ("setup.doctor", "check hosts, credentials, settings and routing"),
        "config": ("setup.config", "show settings and where each comes from, or set one"),
        "trust": ("setup.trust", "allow the check and set-up commands that settings files name"),
        "agents": ("setup.agents", "list agents, or show where one's fields come from"),
        "demo": ("runs.demo", "run a child on a sample project against a scripted model"),
    },
    "Choose models": {
        "route": ("models.route:ROUTE", "show what a child would get, with no model call"),
        "eval": ("models.eval", "measure pass rate and cost on your own tasks"),
        "evidence": ("models.evidence", "show, add and replay measured results"),
        "ladders": ("models.ladders", "draw each family's ladder over the catalogue"),
        "matrix": ("models.route:MATRIX", "route every catalogue model as parent for every shipped agent"),
        "catalogue": ("models.catalogue", "show the catalogue in use, or update it from the installed Pi"),
    },
    "Upkeep": {
        "prune": ("runs.manage:PRUNE", "remove old runs"),
        "completion": ("table:COMPLETION", "print a shell completion script"),
        "mcp": ("serve.mcp", "serve subagents to an MCP client over stdio"),
    },
}
USERS_COMMANDS = {name: row for group in GROUPS.values() for name, row in group.items()}
COMMANDS = USERS_COMMANDS | {  # these two are in no list that a user is shown
    "hook": ("serve.hook", "step a host's own subagents down (the host calls this)"),
    "bridge": ("serve.bridge", "serve the Pi extension over stdio (Pi calls this)"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refused("usage", f"{message}. See `{self.prog} --help`.")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version

        print(f"tierdown {version('tierdown')}")
        parser.exit()


def _formatter(prog: str) -> argparse.HelpFormatter:
    """argparse makes one for each flag, and its own way to the width loads shutil with three compressors."""
    width = terminal_width(sys.stdout)
    return argparse.RawDescriptionHelpFormatter(prog, width=(width or 100) - 2)


def _load(path: str) -> Command:
    module_name, _, name = path.partition(":")
    module = importlib.import_module(f"tierdown.cli.{module_name}")
    return cast(Command, getattr(module, name) if name else module)


def build_parser(names: Collection[str] = COMMANDS, *, kind: type[_Parser] = _Parser) -> argparse.ArgumentParser:
    """The parser for the subcommands in `names`."""
    parser = kind(prog="tierdown", usage="tierdown COMMAND ...", formatter_class=_formatter)
    parser.description = "Run a delegated task on a cheaper model, check the work, and show what it cost."
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    if not names:
        parser.epilog = _overview()
        return parser
    subparsers = parser.add_subparsers(metavar="COMMAND", prog="tierdown")
    for name in names:
        path, summary = COMMANDS[name]
        found = _load(path)
        command = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog="example:\n" + "\n".join(f"  {line}" for line in found.EXAMPLE.splitlines()),
            formatter_class=_formatter,
            allow_abbrev=False,  # so that a new flag never breaks a script
        )
        found.configure(command)
        if name != "hook":  # its answer is JSON, in the host's own form
            command.add_argument("--json", action="store_true", help="print JSON alone on standard output")
        command.set_defaults(run=found.run)
    return parser


def _overview() -> str:
    sections = [
        "\n".join([f"{job}:", *(f"  {name:<12}{summary}" for name, (_, summary) in group.items())])
        for job, group in GROUPS.items()
    ]
    return "\n\n".join([*sections, "Start with `tierdown usage`. `tierdown COMMAND --help` has flags and an example."])


def dispatch(argv: Sequence[str]) -> int:
    if argv and argv[0] in COMMANDS:
        args = build_parser(argv[:1]).parse_args(argv)
        status: int = args.run(args)
        sys.stdout.flush()
        return status
    if argv and not argv[0].startswith("-"):
        raise Refused("usage", f"There is no command {argv[0]!r}.{did_you_mean(argv[0], USERS_COMMANDS)}")
    parser = build_parser(())
    parser.parse_args(argv[:1])
    parser.print_help()
    return 0


def _configure_completion(parser: argparse.ArgumentParser) -> None:
    import shtab

    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def _completion(args: argparse.Namespace) -> int:
    import shtab

    class CompletesFiles(_Parser):
        def add_argument(self, *names: Any, **details: Any) -> argparse.Action:
            action = super().add_argument(*names, **details)
            if action.metavar == "FILE":
                action.complete = shtab.FILE  # type: ignore[attr-defined]
            return action

    script = shtab.complete(build_parser(USERS_COMMANDS, kind=CompletesFiles), args.shell)
    if args.json:
        print_json({"shell": args.shell, "script": script})
    else:
        print(script)
    return 0


COMPLETION = Command('eval "$(tierdown completion bash)"', _configure_completion, _completion)
