"""The text that tells the next attempt what failed."""

from collections.abc import Sequence
from pathlib import Path

from tierdown.checking.results.cases import ReportedTest, Results
from tierdown.decide.verdicts.checking import excerpt, with_status

_MOST_NAMES = 50
_MOST_MESSAGES = 8
_NAME_CHARACTERS = 200
_MESSAGE_CHARACTERS = 700
_OUTPUT_CHARACTERS = 3000


def failure_text(results: Results, first: Sequence[ReportedTest] | None = None, output_path: Path | None = None) -> str:
    """The names of the failing tests, then their messages, then where the whole output is.

    `first` are the failures that matter to the attempt, and the others are only counted. A failure that no test
    explains is shown by the start and the end of the output.
    """
    if first is None:
        first = results.failures
    tests = [case for case in first if not case.is_whole_command]
    parts = []
    if tests:
        parts.append(_names(tests))
        parts.extend(_messages(tests))
    shown = {case.name for case in first}
    others = [case for case in results.failures if case.name not in shown]
    if others:
        parts.append(f"Other failures, not listed here: {len(others):,}.")
    if len(tests) < len(first) or not any(case.message for case in tests):
        parts.append(excerpt(results.output, _OUTPUT_CHARACTERS))
    ending = with_status("", results.status)
    parts.append(f"{ending}\nThe whole output is in {output_path}" if output_path else ending)
    return "\n\n".join(part for part in parts if part)


def _names(tests: Sequence[ReportedTest]) -> str:
    lines = [f"Failing tests ({len(tests):,}):"]
    for case in tests[:_MOST_NAMES]:
        line = f"- {case.name[:_NAME_CHARACTERS]}"
        if case.file and case.file not in case.name:
            line += f" ({case.file})"
        lines.append(line)
    if len(tests) > _MOST_NAMES:
        lines.append(f"- and {len(tests) - _MOST_NAMES:,} more")
    return "\n".join(lines)


def _messages(tests: Sequence[ReportedTest]) -> list[str]:
    """The first few messages that differ, since one cause often fails many tests alike."""
    first_with: dict[str, ReportedTest] = {}
    for case in tests:
        if case.message:
            first_with.setdefault(case.message, case)
    cases = list(first_with.values())[:_MOST_MESSAGES]
    room = max(_MESSAGE_CHARACTERS, _OUTPUT_CHARACTERS // max(len(cases), 1))
    return [f"{case.name[:_NAME_CHARACTERS]}\n{excerpt(case.message, room)}" for case in cases]
