"""The test runners that tierdown knows by their command lines."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class KnownRunner(NamedTuple):
    name: str
    calls: str  # a pattern for the start of its command line, once any launcher such as `uv run` is taken off
    # Options with which it updates files, depends on an earlier run, waits for a person, or runs no test.
    unrepeatable: str = ""
    stops_early: str = ""  # options that end the run at a failure, which would hide the failures after it


_JEST_UNREPEATABLE = (
    r"-u|-o|-f|--update\S*|--watch(All)?(=true)?|-w|--ui|--only(Changed|Failures)|--only-(changed|failures)"
    r"|--lastCommit|--changed\S*|--listTests|--showConfig|--clearCache|--init|--inspect\S*|--fix"
)
_VALUE = r"[^-\s][^\s=]*"  # of an option. It looks like no other word, or a match could take exponential time
_SCRIPT = r"test(s|[:_-](?!\S*(watch|update|fix|debug|ui|snap|bless|clean|deploy|publish|release))\S+)?"

RUNNERS = (
    KnownRunner(
        "pytest",
        r"py\.?test(-3)?|python -m pytest",
        r"--lf|--last-failed|--sw\S*|--stepwise\S*|--testmon\S*|--picked\S*|-f|--looponfail|--pdb|--trace|--co"
        r"|--collect-?only|--fixtures\S*|--markers|--setup-(only|plan)|--cache-show\S*|--snapshot-update"
        r"|--inline-snapshot\S*|--force-regen|--regen\S*|--update\S*|--accept|--record-mode\S*|-V",
        r"-x|--exitfirst|--maxfail=\d+",
    ),
    KnownRunner("unittest", r"python -m unittest", stops_early=r"-f|--failfast"),
    KnownRunner("django", r"python (\S*/)?manage\.py test|manage\.py test", stops_early=r"--failfast"),
    KnownRunner("tox", r"tox|nox|python -m (tox|nox)|hatch test", r"-l|-a|--list\S*|list|--notest|-r|--recreate"),
    KnownRunner("jest", r"jest|react-scripts test", _JEST_UNREPEATABLE, r"-b|--bail(=\d+)?"),
    KnownRunner("vitest", r"vitest(?! (watch|dev|bench|list|init)\b)", _JEST_UNREPEATABLE, r"--bail=\d+"),
    KnownRunner("node", r"(node|tsx)( \S+)* --test", r"--watch|--test-update-snapshots|--test-rerun-failures\S*"),
    KnownRunner("tap", r"tape?|prove|bats", r"--snapshot|--watch|--changed|--state\S*"),
    KnownRunner("mocha", r"_?mocha|ava|jasmine|(bun|deno) test", _JEST_UNREPEATABLE, r"-b|--bail|--fail-fast"),
    KnownRunner("go", r"go( -C \S+)? test", r"--?(update|golden|fuzz|list|regen|write)\S*|-c|-o|-n", r"--?failfast"),
    KnownRunner("cargo", r"cargo( \+\S+)? (test|t)", r"--no-run|--list|--bless"),
    KnownRunner("nextest", r"cargo( \+\S+)? nextest run", r"--no-run"),
    KnownRunner("rspec", r"rspec|rake (test|spec)|rails test", r"--only-failures|--next-failure|-n", r"--fail-fast"),
    KnownRunner(
        "other", r"(mvnw?|gradlew?)( -\S+)* test|(dotnet|swift|mix) test|ctest|phpunit", r"--(rerun-)?failed|--stale"
    ),
    KnownRunner(
        "script",
        rf"(npm|pnpm|yarn|bun)( (--prefix|-C|--dir|--cwd|-w|--workspace|--filter|-F|workspace) {_VALUE}| -\S+)*"
        rf"( run(-script)?( -\S+)*)? (t|{_SCRIPT})",
        _JEST_UNREPEATABLE.replace("|-w|", "|"),  # npm's -w names a workspace
    ),
    KnownRunner(
        "make",
        rf"(make|just)( -[Cf] {_VALUE}| -\S+| \w+=\S*)* ({_SCRIPT}|check)(?=( -\S+| \w+=.*)*$)",
        r"-n|--dry-run",
    ),
)

# What only starts another program, perhaps in an environment of its own.
_LAUNCHER = re.compile(
    r"(?:time|nice(?: -n \d+)?|command|exec|env(?: -u \S+)*|cross-env|\w+=\S*|xvfb-run(?: -a)?"
    r"|timeout(?: -[sk] [^-\s]\S*| -\S+)* [\d.]+[smh]?"
    r"|(?:uv|poetry|pdm|pipenv|hatch|rye|pixi) run"
    r"(?: (?:--with\S*|--extra|--group|--python|-p|--project|--directory|--package|--env-file) [^-\s]\S*| -(?!m )\S+)*"
    r"|uvx(?: --with \S+)*|(?:npx|bunx|pnpx|c8|nyc)(?: -\S+)*|(?:npm|pnpm|yarn|bundle) exec(?: --)?"
    r"|(?:pnpm|yarn)(?= (?:jest|vitest|mocha|tape?|ava)\b)|node(?: -\S+)*(?= \S*node_modules/))"
    r" "
)
_PYTHON = re.compile(
    r"(?:(?:python|pypy)[\d.]*(?: -[WX] [^-\s]\S*| -(?!m )\S+)*(?: -m coverage run(?: -(?!m )\S+)*)?"
    r"|coverage run(?: -(?!m )\S+)*|(?=-m )) ?"
)
_ASKS_FOR_HELP = r"-h|--help|--version"
_MOST_WORDS = 40  # a runner's name comes early, and the rest may be thousands of files


def runner_of(argv: Sequence[str]) -> KnownRunner | None:
    """The runner that a command line calls, behind any launchers."""
    line = " ".join(re.sub(r"\s", "_", word) for word in argv[:_MOST_WORDS])
    while True:
        line = re.sub(r"^[^\s=]*/", "", line)  # `.venv/bin/pytest` is `pytest`
        launcher = _LAUNCHER.match(line)
        if not launcher:
            break
        line = line[launcher.end() :]
    line = re.sub(r"^(jest|vitest)\.m?js\b", r"\1", line)
    if python := _PYTHON.match(line):
        line = f"python {line[python.end() :]}"
    for runner in RUNNERS:
        if re.match(rf"(?:{runner.calls})(?: |$)", line):
            return runner
    return None


def is_repeatable(runner: KnownRunner, argv: Sequence[str]) -> bool:
    """Whether running it again tests the files as they are then, and leaves them so."""
    return not any(re.fullmatch(f"{_ASKS_FOR_HELP}|{runner.unrepeatable}", word) for word in argv if word)
