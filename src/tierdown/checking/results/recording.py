"""Makes a command's test runners report, without changing what the command means, and reads their reports."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from tierdown.checking.results.cases import WHOLE_COMMAND, Outcome, ReportedTest, Results
from tierdown.checking.results.commands.reporting import reporting_script
from tierdown.checking.results.readers import cargo, go, jest, node_spec, pytest, tap, unittest
from tierdown.checking.results.readers.output import Output, RunnerReport, without_colour
from tierdown.decide.verdicts.checking import excerpt

_MESSAGE_CHARACTERS = 4000
_BROKEN_PIPE_MARK = "broken-pipe"

# These read the text that is left when pytest's and Jest's parts, which quote what tests printed, are taken out.
_TEXT_READERS = (unittest.read, tap.read, node_spec.read, go.read, cargo.read)


class Recording:
    """One run of `command` in `cwd`. Run `script` with bash in its place, and then call `read`.

    `root` is the top of the workspace. `scratch` is an empty folder that the command can write at that same path.
    If `root` is a copy, a runner may name its files by the path of the `original`.
    """

    def __init__(self, command: str, *, cwd: Path, root: Path, scratch: Path, original: Path | None = None) -> None:
        self._original = original
        self._cwd = cwd
        self._root = root
        self._scratch = scratch
        self.script = reporting_script(command, cwd, scratch, scratch / _BROKEN_PIPE_MARK)

    def read(self, status: int | None, output: str, redact: Callable[[str], str] = str) -> Results:
        """The results, given the script's exit status and all that it printed. Call it while `root` is still there."""
        text = without_colour(output)
        reports = self._reports(Output(text, self._cwd, self._root, self._scratch, self._original))
        outcome = self._outcome(status)
        cases = [_cleaned(case, redact) for report in reports for case in report.cases]
        is_explained = any(case.outcome is Outcome.FAILED for case in cases)
        has_crashed = any(report.has_crashed for report in reports)
        if outcome is Outcome.FAILED and (has_crashed or not is_explained):
            cases.append(ReportedTest(WHOLE_COMMAND, Outcome.FAILED, stands_for_group=not reports or has_crashed))
        named_skips = sum(case.outcome is Outcome.SKIPPED for case in cases)
        return Results(
            outcome=outcome,
            status=status,
            output=redact(go.as_prose(text)),
            tests=_by_name(cases),
            skipped=named_skips + sum(report.unnamed_skips for report in reports),
            ran_to_end=status is not None and all(report.ran_to_end for report in reports) and not has_crashed,
            lists_passes=bool(reports) and all(report.lists_passes for report in reports),
        )

    def _outcome(self, status: int | None) -> Outcome:
        if status == 0:
            return Outcome.PASSED
        if status is None or (self._scratch / _BROKEN_PIPE_MARK).exists():
            return Outcome.UNKNOWN
        return Outcome.FAILED

    def _reports(self, output: Output) -> list[RunnerReport]:
        reports = [*pytest.read(output), *jest.read(output)]
        rest = replace(output, text=jest.without_console(pytest.without_failures(output.text)))
        for read in _TEXT_READERS:
            reports.extend(read(rest))
        return reports


def _cleaned(case: ReportedTest, redact: Callable[[str], str]) -> ReportedTest:
    """`case` with no key or colour in it. Reports are files, so the shell has not redacted them."""
    message = case.message
    if message:
        message = excerpt(redact(without_colour(message)), _MESSAGE_CHARACTERS)
    return replace(case, name=redact(case.name), message=message)


def _by_name(cases: Iterable[ReportedTest]) -> dict[str, ReportedTest]:
    """The cases by name. Those that share a name are told apart by their order."""
    seen: Counter[str] = Counter()
    named = {}
    for case in cases:
        seen[case.name] += 1
        if seen[case.name] > 1:
            case = replace(case, name=f"{case.name} [{seen[case.name]}]")
        named[case.name] = case
    return named
