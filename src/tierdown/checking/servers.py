"""Tells whether a check asks one of the user's servers, by running it with all of them out of its reach."""

from contextlib import suppress
from pathlib import Path

from tierdown.checking.results import Outcome, Results
from tierdown.checking.running.files import CannotCompare
from tierdown.checking.running.runner import CheckCommand, CommandRunner
from tierdown.checking.verdict import CannotRun
from tierdown.decide.verdicts.checking import failure_signature, refused_connections


async def needs_a_server(runner: CommandRunner, command: CheckCommand, first: Results, *, but_in: Path | None) -> bool:
    """`first` is its result so far. A server that works in the folder `but_in` does not count.

    Raises `CannotRun` if that cannot be tried.
    """
    kept = await runner.kept_from_servers(but_in=but_in)
    if kept is None:
        return False
    try:
        second = await kept.as_it_is(command, again=True)
        if second.status is not None and _has_missed_a_server(second, first):
            with suppress(CannotCompare):  # it may be flaky, or have tripped over what its first run made
                second = await kept.without(command, {}, again=True)
    except CannotRun as fault:
        if fault.command:  # it ran, and the guard stopped it
            return True
        raise
    if _has_missed_a_server(second, first):
        return True
    if have_ended_alike(second, first):
        return False
    # Only its words differ. They may do so in every run, as with a seed or a temporary path.
    return have_ended_alike(await runner.as_it_is(command, again=True), first)


def have_ended_alike(one: Results, other: Results) -> bool:
    if _outline(one) != _outline(other):
        return False
    return one.outcome is Outcome.PASSED or failure_signature(one.output) == failure_signature(other.output)


def _has_missed_a_server(second: Results, first: Results) -> bool:
    """A check may pass all the same, if it ignores an error or leaves out the tests that need the server."""
    if _outline(second) != _outline(first) or len(second.tests) < len(first.tests):
        return True
    return refused_connections(second.output) > refused_connections(first.output)


def _outline(results: Results) -> object:
    return results.outcome, results.skipped, len(results.failures)
