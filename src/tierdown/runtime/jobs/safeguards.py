"""How a launch's work is checked and confined, from its options, then its agent, then the settings."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tierdown.base.path_rules import PathRules
from tierdown.config import attendance, trust
from tierdown.config.launch.options import LaunchOptions
from tierdown.config.places import Places
from tierdown.config.settings import CALLER, Settings
from tierdown.decide import grants
from tierdown.decide.inputs import Definition, Parent
from tierdown.errors import Refused


class Safeguards(NamedTuple):
    verify: str | Callable[[str], object] | None
    standing: trust.Standing | None  # None if the project's tests are not to be run
    setup: str | None
    protect: tuple[str, ...]
    may_change: tuple[str, ...]
    isolate: bool
    may_work_in_place: bool
    hold: bool
    sandbox: bool | None
    baseline: bool
    review: bool


def choose(
    options: LaunchOptions,
    definition: Definition,
    parent: Parent | None,
    *,
    places: Places,
    settings: Settings,
    warnings: list[str],
) -> Safeguards:
    """It adds to `warnings` whatever was asked for in a file and cannot be had."""
    read_only = options.read_only
    can_write = grants.may_write(definition, parent, read_only)
    has_shell = grants.has_shell(parent, read_only)
    standing = trust.standing(places, settings)

    verify = options.verify
    if isinstance(verify, str):
        _require_usable("verify", verify, has_shell)
    elif verify is None and definition.verify and has_shell:
        verify = definition.verify
    elif verify is None and definition.verify:
        warnings.append(f"The check of agent {definition.name} was not run, since this caller has no shell.")
    if can_write and standing.verify and not has_shell:
        warnings.append("The `verify` command of the settings was not run, since this caller has no shell.")
    if can_write and has_shell and "verify" in standing.warnings:
        if not attendance.is_attended(options.attended):
            raise _not_trusted(str(settings.verify), settings.sources["verify"])
        warnings.append(standing.warnings["verify"])
    isolate = _isolate(options, bool(definition.isolate or settings.isolate), warnings)
    may_work_in_place = not isolate and can_write and _is_isolated_as_a_sibling(options, definition, settings)
    isolate = isolate or may_work_in_place
    setup = options.setup
    if setup is not None:
        _require_usable("setup", setup, has_shell)
    elif can_write and has_shell:
        setup = standing.setup
        if isolate and "setup" in standing.warnings:
            warnings.append(standing.warnings["setup"])
    elif can_write and isolate and standing.setup:
        warnings.append("The `setup` command of the settings was not run, since this caller has no shell.")
    protect = (*standing.protect, *definition.protect, *options.protect)
    may_change = (*definition.may_change, *options.may_change)
    PathRules(places.workspace, (*protect, *may_change))  # which refuses a bad glob
    # The caller's word is above every file's, and so above those of a monorepo's packages.
    caller_wants_no_tests = standing.runs_no_tests and settings.sources["verify"] == CALLER
    return Safeguards(
        verify=verify,
        standing=standing if can_write and has_shell and not caller_wants_no_tests else None,
        setup=setup,
        protect=protect,
        may_change=may_change,
        isolate=isolate,
        may_work_in_place=may_work_in_place,
        hold=options.hold,
        sandbox=settings.sandbox if options.sandbox is None else options.sandbox,
        baseline=_first(options.baseline, settings.baseline),
        review=_first(options.review, definition.review),
    )


def require_answered(packages_tests: Iterable[trust.FileCommand], places: Places) -> None:
    """For an unattended writer, which may come to change any package."""
    for command in packages_tests:
        if not trust.is_trusted(places, command) and not trust.is_declined(places, command):
            raise _not_trusted(command.text, command.source)


def _not_trusted(command: str, source: str) -> Refused:
    """Nobody may read a warning of an unattended launch, so it waits for the user's answer."""
    return Refused(
        "not_trusted",
        f"The tests `{command[:200]}` (verify in {source}) are not trusted in this project. "
        "Run `tierdown trust` to allow them, or `tierdown trust --no` to go without.",
    )


def _first(chosen: bool | None, otherwise: bool) -> bool:
    return otherwise if chosen is None else chosen


def _require_usable(purpose: str, text: str, has_shell: bool) -> None:
    if not text.strip() or "\0" in text:
        raise Refused(
            "usage", f"--{purpose} is empty or holds a NUL character. Give a command that exits 0 on success."
        )
    if not has_shell:
        what = "A check" if purpose == "verify" else "A set-up"
        raise Refused("not_allowed", f"{what} is a shell command, and this caller has no shell. Leave `{purpose}` out.")


def _is_isolated_as_a_sibling(options: LaunchOptions, definition: Definition, settings: Settings) -> bool:
    """Whether a batch's default applies, which spares each writer the failed work of the others."""
    is_turned_off = False in (options.isolate, definition.isolate, settings.isolate)
    return options.among_writers and not options.keep_failed and not is_turned_off


def _isolate(options: LaunchOptions, by_default: bool, warnings: list[str]) -> bool:
    if options.hold and options.isolate is False:
        raise Refused("usage", "`hold` needs a worktree. Leave out `hold`, or the option that turns `isolate` off.")
    is_asked = options.isolate or options.hold
    is_wanted = bool(is_asked) or _first(options.isolate, by_default)
    if is_wanted and (callable(options.verify) or options.tools):
        why = "the caller's own functions see the workspace, not a worktree"
        if is_asked:
            raise Refused("cannot_isolate", f"This run cannot be isolated: {why}. Give the check as a command.")
        warnings.append(f"It ran in place, not isolated, since {why}.")
        return False
    return is_wanted
