"""Finds the test command that a child ran, so that the judge can run it again on the final files.

A child's line often does more than test: `sed -i ... && cd api && pytest -x 2>&1 | tail`. Only the runner's call is
kept, with its folder and the steps that set up its environment or build what it tests.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tierdown.checking.results.commands.runners import KnownRunner, is_repeatable, runner_of
from tierdown.checking.results.commands.syntax import Pipe, PipeStep, parse

_HINT = re.compile(r"test|jest|spec|check|[tn]ox\b|mocha|jasmine|\b(?:tape?|prove|bats|ava|t)\b|phpunit")
# A variable that tells a runner to rewrite its expected output.
_UPDATES = re.compile(r"(?i)\w*(?:UPDATE|BLESS|REGEN|OVERWRITE|GOLDEN|TAP_SNAPSHOT)\w*=|\w+=overwrite")
_ACTIVATES = re.compile(r"(?:source|\.) \S*(?:activate|env|nvm\.sh)|(?:conda|micromamba|nvm) (?:activate|use)(?: \S+)?")
_BUILDS = re.compile(
    r"(?:npm|pnpm|yarn|bun)(?: run)? (?:build|compile)|(?:npx )?tsc(?: -b| --build)?|make(?: build| all)?"
)
_SHELLS = re.compile(r"(?:\S*/)?(?:ba|z)?sh -l?c")


class Ran(NamedTuple):
    command: str
    folder: Path  # where it started


class OwnTests(NamedTuple):
    command: str
    folder: Path  # from the top of the workspace


@dataclass(frozen=True)
class _Shell:
    """What the steps so far have done to the shell."""

    folder: Path | None  # None if it cannot be told
    preparations: tuple[tuple[Path, str], ...] = ()  # each with the folder that it ran in


def mentions_tests(command: str) -> bool:
    """Whether `command` could call a test runner. It parses nothing, so a hook can afford it."""
    return _HINT.search(command) is not None


def own_test_command(ran: Iterable[Ran], root: Path) -> OwnTests | None:
    """The last call of a known runner among `ran`, oldest first, that can be repeated inside `root`."""
    root = root.resolve()
    for each in reversed(list(ran)):
        if not mentions_tests(each.command):
            continue
        found = list(_calls(parse(each.command), _Shell((root / each.folder).resolve()), root))
        if found:
            return found[-1]
    return None


def _calls(pipes: Sequence[Pipe], shell: _Shell, root: Path) -> Iterator[OwnTests]:
    for pipe in pipes:
        step = pipe.steps[0]
        argv = step.argv
        if pipe.after == "||" or pipe.is_background:  # it may never have run, or never have ended
            continue
        if argv[:1] in (["exit"], ["return"]):
            return
        if step.kind in ("subshell", "compound_statement"):
            yield from _calls(step.inner, shell, root)
        elif len(argv) == 3 and _SHELLS.fullmatch(" ".join(argv[:2])):
            yield from _calls(parse(argv[2]), shell, root)
        elif runner := runner_of(argv):
            if call := _repeatable_call(step, runner, shell, root):
                yield call
        elif len(pipe.steps) == 1 or _BUILDS.fullmatch(" ".join(argv)):
            shell = _after(step, shell)


def _after(step: PipeStep, shell: _Shell) -> _Shell:
    """The shell after a step that runs no tests."""
    argv = step.argv
    if argv[:1] in (["cd"], ["pushd"], ["popd"]):
        return replace(shell, folder=_folder_after(argv, shell.folder))
    line = " ".join(argv)
    sets_variables = argv[:1] in (["export"], ["unset"]) or (bool(step.assignments) and not argv)
    if shell.folder and (sets_variables or _ACTIVATES.fullmatch(line) or _BUILDS.fullmatch(line)):
        if _has_side_effects(step):
            return _Shell(None)
        typed = " ".join(word.source for word in (*step.assignments, *step.words))
        return replace(shell, preparations=(*shell.preparations, (shell.folder, typed)))
    return shell


def _folder_after(argv: Sequence[str], folder: Path | None) -> Path | None:
    if folder is None or len(argv) != 2 or re.search(r"^[-~]|[$`*?]", argv[1]):
        return None
    return (folder / argv[1]).resolve()


def _has_side_effects(step: PipeStep) -> bool:
    """Whether a word of the step runs a command of its own, other than to ask for the folder or the cores."""
    if not step.has_substitution:
        return False
    typed = " ".join(word.source for word in (*step.assignments, *step.words))
    return re.search(r"[$<>]\((?!(?:pwd|nproc)\))|`", typed) is not None


def _repeatable_call(step: PipeStep, runner: KnownRunner, shell: _Shell, root: Path) -> OwnTests | None:
    folder = shell.folder
    if folder is None or not folder.is_relative_to(root) or step.has_heredoc or _has_side_effects(step):
        return None
    if not is_repeatable(runner, step.argv) or _names_a_missing_test(step.argv, folder, root):
        return None
    words = [word.source for word in (*step.assignments, *step.words)]
    lines = [*shell.preparations, (folder, " ".join(words))]
    if not all(place.is_relative_to(root) for place, _ in lines):
        return None
    if any(_UPDATES.match(word) for _, line in lines for word in line.split()):
        return None
    return OwnTests(_joined(lines, root), lines[0][0].relative_to(root))


def _names_a_missing_test(argv: Sequence[str], folder: Path, root: Path) -> bool:
    """Whether it runs a test file that is not the project's: a scratch test, elsewhere or since deleted."""
    for word in argv[1:]:
        path = word.partition("::")[0]
        if not re.fullmatch(r"[\w./][\w./-]*\.(?:py|[cm]?[jt]sx?|go|rb)", path):
            continue
        file = (folder / path).resolve()
        if not file.is_relative_to(root):
            return True
        if path.endswith(".py") and not file.exists():  # JavaScript's runners take a name as a pattern
            return True
    return False


def _joined(lines: Sequence[tuple[Path, str]], root: Path) -> str:
    """One command for `lines`. It names the workspace by no absolute path, so that it tests a copy when run in one."""
    steps = []
    here = lines[0][0]
    for folder, line in lines:
        if folder != here:
            steps.append(f"cd {shlex.quote(os.path.relpath(folder, here))}")
            here = folder
        way_up = os.path.relpath(root, folder)
        steps.append(re.sub(rf"(?<![\w./-]){re.escape(str(root))}(?![\w.-])", way_up, line))
    return " && ".join(steps)
