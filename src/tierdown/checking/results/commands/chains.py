"""Takes apart a line such as `ruff check && pytest && npm test`, in which one red step would hide all after it."""

import re

from tierdown.checking.results.commands.runners import runner_of
from tierdown.checking.results.commands.syntax import Pipe, decoded, encoded, parse

# Linters and type checkers, which make nothing that a later step needs.
_CHECKER = re.compile(
    r"(?:^|[ /])(?:ruff|mypy|pyright|flake8|pylint|black|isort|eslint|prettier|biome|shellcheck|staticcheck"
    r"|golangci-lint|go vet|cargo (?:clippy|fmt)|tsc --noEmit|(?:make|just|run|yarn|pnpm) (?:lint|type-?check))(?: |$)"
)
_PREPARES = re.compile(r"test[:_-]\S*(?:setup|build|prep|install|start|seed|db|up\b)")  # such as `npm run test:setup`


def independent_steps(command: str) -> list[str]:
    """The steps of an `&&` chain of test runners and linters. Any other command stays whole."""
    if "&&" not in command:
        return [command]
    pipes = parse(command)
    if len(pipes) < 2 or any(pipe.after != "&&" for pipe in pipes[1:]) or not all(map(_only_checks, pipes)):
        return [command]
    source = encoded(command)
    steps = [decoded(source[pipe.steps[0].start : pipe.steps[-1].end]) for pipe in pipes]
    is_all_of_it = " && ".join(steps).split() == command.split()  # not so with a `!`, for example
    return steps if is_all_of_it else [command]


def calls_a_runner(command: str) -> bool:
    return any(runner_of(pipe.steps[0].argv) for pipe in parse(command))


def _only_checks(pipe: Pipe) -> bool:
    argv = pipe.steps[0].argv
    line = " ".join(argv)
    if _PREPARES.search(line) or {"cd", "install", "add", "sync"}.intersection(argv):
        return False
    return runner_of(argv) is not None or _CHECKER.search(line) is not None
