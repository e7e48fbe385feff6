"""Turns a command into a script that means the same, and whose test runners name every test.

A runner may sit behind `npm test` or `make test`, so it is asked through its environment wherever it can be:

- pytest writes JUnit XML, through PYTEST_ADDOPTS.
- Jest and Vitest write JSON, through a module that NODE_OPTIONS has Node load first.
- unittest, `go test` and `cargo test` have no such variable. They get an option where the command itself calls them,
  and otherwise through a stand-in on PATH that adds the option and calls the real program.

A runner is also made to go on after a failure, so that an old failure hides no new one.

No option changes which tests pass or whether the command does. Where none gets through, the readers use the prose.
"""

import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from tierdown.checking.results.commands.pipes import Splice, feeder_of, status_edits
from tierdown.checking.results.commands.runners import runner_of
from tierdown.checking.results.commands.syntax import Pipe, PipeStep, decoded, encoded, parse
from tierdown.checking.results.readers import pytest
from tierdown.checking.results.readers.output import read_text
from tierdown.workspace.copies import PYTHON_FOLDER_VARIABLE

_HERE = Path(__file__).parent
_PYTEST_SETTINGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")
_RECIPE_RUNNERS = {"make", "gmake", "just", "npm", "pnpm", "yarn", "bun"}
_RECIPE_FILES = ("Makefile", "makefile", "GNUmakefile", "justfile", "Justfile", "package.json")


def reporting_script(command: str, cwd: Path, scratch: Path, broken_pipe_mark: Path) -> str:
    """The script for `command`. What it needs is put in `scratch`, and the runners write their reports there."""
    pipes = list(_shown_pipes(parse(command)))
    edits: list[Splice] = []
    for pipe in pipes:
        edits.extend(_edits_to_go_on(pipe.steps[feeder_of(pipe)]))
        edits.extend(_python_path_edits(pipe))
        edits.extend(_option_edits(pipe))
        edits.extend(status_edits(pipe, broken_pipe_mark))
    recipes = _recipes(pipes, cwd)
    settings = [command, recipes, *(read_text(cwd / name) for name in _PYTEST_SETTINGS)]
    has_junit = not any("no:junitxml" in text for text in settings)
    preparations = [*_variables(recipes, scratch, has_junit), *_stand_ins(recipes, scratch)]
    # On one line, so that the shell's messages give the command's own line numbers.
    return "; ".join([*preparations, _edited(command, edits)])


def _shown_pipes(pipes: Sequence[Pipe]) -> Iterator[Pipe]:
    """The pipes whose output nothing but a person reads, also inside blocks."""
    for pipe in pipes:
        yield pipe
        feeder = pipe.steps[feeder_of(pipe)]
        if not any(step.is_redirected for step in pipe.steps):
            yield from _shown_pipes(feeder.inner)


def _edited(command: str, edits: Sequence[Splice]) -> str:
    source = encoded(command)
    parts = []
    position = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        parts.append(source[position : edit.start])
        parts.append(encoded(edit.text))
        position = edit.end
    parts.append(source[position:])
    return decoded(b"".join(parts))


def _edits_to_go_on(step: PipeStep) -> Iterator[Splice]:
    """Drops the options with which a runner stops at its first failure, and has make go on with its other targets."""
    if not (runner := runner_of(step.argv)):
        return
    for index, word in enumerate(step.words):
        start = word.end - len(encoded(word.source))
        if runner.stops_early and re.fullmatch(runner.stops_early, word.source):
            yield Splice(start, word.end, "")
        elif runner.name == "pytest" and re.fullmatch(r"-[qvsl]*x[qvsl]*", word.source):
            yield Splice(start, word.end, word.source.replace("x", ""))
        elif runner.name == "make" and word.source == "make":
            yield _insertion(step, index, "-k")


def _python_path_edits(pipe: Pipe) -> Iterator[Splice]:
    """In a copy, a PYTHONPATH that the command sets keeps the folder that leads Python into the copy."""
    for word in (word for step in pipe.steps for word in (*step.assignments, *step.words)):
        if re.fullmatch(r"PYTHONPATH=.+", word.source):
            yield Splice(word.end, word.end, f'"${{{PYTHON_FOLDER_VARIABLE}:+:${PYTHON_FOLDER_VARIABLE}}}"')


def _option_edits(pipe: Pipe) -> Iterator[Splice]:
    """Adds the option that makes a runner name every test, unless a program or a file takes its output."""
    step = pipe.steps[feeder_of(pipe)]
    runner = runner_of(step.argv)
    if runner is None or any(each.is_redirected for each in pipe.steps):
        return
    argv = step.argv
    if runner.name == "unittest":
        yield _insertion(step, len(argv) - 1, "-v")
    elif runner.name == "go" and not any(word.startswith("-C") for word in argv[argv.index("test") :]):
        is_stored = any(each.argv[:1] == ["tee"] for each in pipe.steps)
        yield _insertion(step, argv.index("test"), "-v" if is_stored else "-json")
    elif runner.name == "cargo" and "--no-fail-fast" not in argv:
        subcommand = next(index for index, word in enumerate(argv) if word in ("test", "t"))
        yield _insertion(step, subcommand, "--no-fail-fast")
        # With --quiet, libtest prints a dot for a test. Cargo's own -q would hide which program each belongs to.
        for word in step.words:
            if word.source in ("-q", "--quiet"):
                yield Splice(word.end - len(word.source), word.end, "")


def _insertion(step: PipeStep, after_word: int, option: str) -> Splice:
    place = step.words[after_word].end
    return Splice(place, place, f" {option}")


def _recipes(pipes: Sequence[Pipe], cwd: Path) -> str:
    """The text of the makefile, package.json and shell scripts through which the command may reach a runner."""
    files: set[Path] = set()
    folders = {cwd}
    for step in (step for pipe in pipes for step in pipe.steps):
        argv = step.argv
        if argv[:1] == ["cd"] or "-C" in argv:
            folders.update(cwd / word for word in argv[1:])
        names = [word for word in argv[:2] if re.search(r"\.sh$|^\./", word)]
        if _RECIPE_RUNNERS.intersection(argv):
            names.extend(_RECIPE_FILES)
        files.update(folder / name for folder in folders for name in names)
    return "\n".join(read_text(file) for file in sorted(files))


def _variables(recipes: str, scratch: Path, has_junit: bool) -> Iterator[str]:
    hook = shutil.copy(_HERE / "ask_for_json.cjs", scratch)
    quoted_hook = re.sub(r'(["\\])', r"\\\1", str(hook))
    additions = {"PYTEST_ADDOPTS": shlex.join(pytest.options(scratch)), "NODE_OPTIONS": f'--require "{quoted_hook}"'}
    if not has_junit:
        del additions["PYTEST_ADDOPTS"]
    for name, addition in additions.items():
        has_default = re.search(rf"{name}\s*\?=|\{{{name}:?[-=]", recipes)  # which a value of ours would displace
        if not has_default:
            yield f'export {name}={shlex.quote(addition)}"${{{name}:+ ${name}}}"'
    yield f"export {pytest.STEP_VARIABLE}=0"
    yield f"[ -z \"$BASH_VERSION\" ] || trap '{pytest.STEP_VARIABLE}=$(({pytest.STEP_VARIABLE} + 1))' DEBUG"


def _stand_ins(recipes: str, scratch: Path) -> Iterator[str]:
    """Puts stand-ins on PATH, only for the runners that the recipes call, since a build may remember a path."""
    programs = []
    if re.search(r"-m unittest\b", recipes):
        programs += ["python", "python3"]
    if re.search(r"(?i)\bgo(?:cmd)?[)}]? test\b", recipes):
        programs.append("go")
    if re.search(r"(?i)\bcargo[)}]? test\b", recipes):
        programs.append("cargo")
    if not programs:
        return
    folder = scratch / "bin"
    folder.mkdir()
    stand_in = Path(shutil.copy(_HERE / "stand_in.sh", scratch))
    stand_in.chmod(0o755)
    for program in programs:
        link = shlex.quote(str(folder / program))
        yield f"if command -v {program} >/dev/null; then ln -s ../stand_in.sh {link}; fi"
    # A folder that is mounted noexec cannot serve.
    yield f'if [ -x {shlex.quote(str(stand_in))} ]; then PATH={shlex.quote(str(folder))}:"$PATH"; fi'
