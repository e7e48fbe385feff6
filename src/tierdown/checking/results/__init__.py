"""What a test command did, test by test.

A `Recording` turns a command into a script that means the same and makes the known runners report. The judge runs
that script, and `Recording.read` gives `Results`. `commands/` understands shell lines, and `readers/` has a reader
for each runner. Nothing here starts a process.
"""

from tierdown.checking.results.cases import Outcome, ReportedTest, Results
from tierdown.checking.results.commands.chains import calls_a_runner, independent_steps
from tierdown.checking.results.commands.own_tests import OwnTests, Ran, mentions_tests, own_test_command
from tierdown.checking.results.feedback import failure_text
from tierdown.checking.results.files import holds_tests
from tierdown.checking.results.readers.output import MOST_OUTPUT_BYTES
from tierdown.checking.results.recording import Recording

__all__ = [
    "MOST_OUTPUT_BYTES",
    "Outcome",
    "OwnTests",
    "Ran",
    "Recording",
    "ReportedTest",
    "Results",
    "calls_a_runner",
    "failure_text",
    "holds_tests",
    "independent_steps",
    "mentions_tests",
    "own_test_command",
]
