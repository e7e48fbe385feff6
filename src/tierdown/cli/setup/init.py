"""`tierdown init`: finds a project's tests, tries them, sets and trusts them, and offers to install into hosts."""

import argparse
import asyncio
import os
import time
from pathlib import Path
from typing import NamedTuple

from tierdown.base.terminal import columns, print_json, print_note, print_prose
from tierdown.base.types import Json
from tierdown.checking.case import site_for
from tierdown.checking.results import Outcome, Results, failure_text
from tierdown.checking.running.shell import run_tests
from tierdown.checking.running.spot import CommandSpot
from tierdown.checking.verdict import CannotRun
from tierdown.cli.setup import install
from tierdown.cli.setup.asking import agrees
from tierdown.config import settings_overview, trust
from tierdown.config.discovery import FoundTests, find_test_commands, nearest_project
from tierdown.config.files import read_text
from tierdown.config.places import Places, locate
from tierdown.config.settings import PROJECT_FILE, load_settings, verify_in
from tierdown.decide.verdicts.checking import cannot_start
from tierdown.decide.verdicts.outputs import has_a_tally
from tierdown.errors import Refused
from tierdown.workspace.lock import INSIDE_VARIABLE

EXAMPLE = """\
tierdown init
tierdown init --verify "make check" --yes"""


class _Tried(NamedTuple):
    found: FoundTests
    results: Results | None  # None if no shell could be had
    seconds: float
    problem: str | None  # why it was not set


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--verify", metavar="COMMAND", help="the project's tests, in place of what init finds")
    parser.add_argument("--yes", action="store_true", help="answer yes to every question, as in a script")
    parser.add_argument("--no-hosts", action="store_true", help="do not offer to install into hosts")


def run(args: argparse.Namespace) -> int:
    if os.environ.get(INSIDE_VARIABLE):
        raise Refused("not_allowed", "A child cannot set up a project. The user runs `tierdown init` in their shell.")
    places = locate()
    if not places.projects:
        raise Refused("usage", "This is your home folder. Run `tierdown init` in a project's folder.")
    project = nearest_project(places)
    commands = _commands(project, places, args.verify)
    tried = []
    if not commands:
        print_note(f"No tests to run were found in {project}.")
        print_note('If it has some, name them: tierdown init --verify "COMMAND"')
    elif _is_wanted(commands, project, args.yes):
        tried = [_set_up(found, project, places, is_named=args.verify is not None) for found in commands]
    else:
        print_note('No tests were set. To name another command: tierdown init --verify "COMMAND"')
    if not args.json:
        _print_summary(tried)
    hosts = []
    if not args.no_hosts:
        hosts = install.Installer(args.json).offer(install.found_hosts(), yes=args.yes)
    if args.json:
        print_json({"project": str(project), "tests": [_as_json(each) for each in tried], "hosts": hosts})
    is_whole = len(tried) == len(commands) and not any(each.problem for each in tried)
    return 0 if is_whole and not any("error" in host for host in hosts) else 1


def _commands(project: Path, places: Places, named: str | None) -> list[FoundTests]:
    """What to try in each folder. A setting that is already there stands, unless the user names another."""
    if named is not None:
        if not named.strip():
            raise Refused("usage", '--verify needs a command, such as "make test".')
        return [FoundTests(project, named.strip(), "--verify")]
    by_folder = {found.folder: found for found in find_test_commands(project, places.projects[-1])}
    for folder in {project, *by_folder}:
        file = folder / PROJECT_FILE
        setting = verify_in(read_text(file), file) if file.exists() else None
        if setting is False:
            by_folder.pop(folder, None)
        elif setting:
            by_folder[folder] = FoundTests(folder, setting, PROJECT_FILE)
    return sorted(by_folder.values())


def _is_wanted(commands: list[FoundTests], project: Path, yes: bool) -> bool:
    print_note(f"The tests of {project}:")
    # Quoted, so that no line break or run of spaces can hide a part of a command.
    rows = [(_place(found, project), repr(found.command), f"from {found.source}") for found in commands]
    print_note(columns(rows, indent="  "))
    return yes or agrees("Tests can run any code in this project. Run them now, and after a child's work?")


def _place(found: FoundTests, project: Path) -> str:
    return f"{found.folder.relative_to(project)}/"


def _set_up(found: FoundTests, project: Path, places: Places, *, is_named: bool) -> _Tried:
    """Runs one command as a check would and, if it works as a check, sets and trusts it."""
    print_note(f"\nRunning {found.command!r} in {_place(found, project)} ...")
    here = locate(found.folder)
    settings = load_settings(here)
    site = site_for(here, settings, places.projects[-1])
    began = time.monotonic()
    try:
        results = asyncio.run(run_tests(site, found.command, CommandSpot(site.workspace, found.folder), ""))
    except CannotRun as error:
        print_note(str(error))
        return _Tried(found, None, 0, str(error))
    seconds = time.monotonic() - began
    problem = _problem(found.command, results, is_named)
    if problem:
        print_note(f"{failure_text(results)}\n{problem}")
    else:
        print_note(f"{_counts(results)}, in {seconds:.1f} s.")
        file = found.folder / PROJECT_FILE
        settings_overview.set_in(file, "verify", found.command)
        trust.add(places, trust.FileCommand("verify", found.command, str(file)))
    return _Tried(found, results, seconds, problem)


def _problem(command: str, results: Results, is_named: bool) -> str | None:
    """Why the command cannot serve as a check. Tests that fail are no reason, since the judge allows for them."""
    if results.status is None:
        return "It did not end in time. Name a quicker command with --verify, or raise the setting command_timeout."
    if results.outcome is Outcome.PASSED:
        return None
    ran_a_test = any(not case.stands_for_group and not case.is_whole_command for case in results.tests.values())
    is_unknown_runner = all(case.is_whole_command for case in results.tests.values())
    if ran_a_test or (is_unknown_runner and has_a_tally(results.output)):
        return None
    is_missing = cannot_start(command, results.output, status=results.status, task="", changed=())
    if is_missing or results.outcome is Outcome.UNKNOWN:
        return "It could not run. Install what it needs and run init again, or name another command with --verify."
    if is_named:  # it may be a script with no report, and a red one
        return None
    return "It failed with no test run. Install what it needs and run init again, or set it anyway with --verify."


def _counts(results: Results) -> str:
    passed = sum(case.outcome is Outcome.PASSED for case in results.tests.values())
    failed = sum(not case.is_whole_command for case in results.failures)
    counts = {"passed": passed, "failed": failed, "skipped": results.skipped}
    if results.lists_passes or failed:
        return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count) or "It has no tests yet"
    return f"It {results.outcome}"


def _print_summary(tried: list[_Tried]) -> None:
    for each in tried:
        if each.problem:
            print_prose(f"Not set: {each.found.command!r} in {each.found.folder}")
        else:
            print_prose(f"Set and trusted in {each.found.folder / PROJECT_FILE}")
    if any(not each.problem and each.results and each.results.failures for each in tried):
        print_prose("Some tests fail already. A child must fix them, or say why it does not.")


def _as_json(tried: _Tried) -> Json:
    return {
        "folder": str(tried.found.folder),
        "command": tried.found.command,
        "outcome": tried.results.outcome if tried.results else Outcome.UNKNOWN,
        "seconds": round(tried.seconds, 2),
        "is_set": tried.problem is None,
        "problem": tried.problem,
    }
