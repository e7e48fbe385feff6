"""Whether a command that names no tests still fails in the same way."""

import pytest

from tierdown.decide.verdicts.outputs import difference

MOCHA = """\
  slug
    ✔ lowers
    ✔ trims (41ms)
    1) joins
    2) splits

  2 passing (9ms)
  2 failing

  1) slug joins:
     AssertionError: 'a b' == 'a-b'
      at slug (lib/slug.js:12:5)
      at Context.<anonymous> (test/slug.js:8:3)
  2) slug splits:
     TypeError: no such function
"""
RSPEC = "Randomized with seed 41\n..F.\n\nFinished in 0.01 seconds\n4 examples, 1 failure\n\nrspec ./spec/a_spec.rb:7\n"
MAVEN = "[ERROR] SlugTest.joins:9 expected 1\n[ERROR] Tests run: 4, Failures: 1, Errors: 0, Skipped: 0\n"
SCRIPT = "a ... ok\ncase 3 failed\n1 test failed\n"


def edited(output, *pairs):
    for old, new in pairs:
        assert old in output
        output = output.replace(old, new)
    return output


@pytest.mark.parametrize(
    ("output", "edits"),
    [
        (MOCHA, [(" (41ms)", ""), ("9ms", "1s"), ("slug.js:12", "slug.js:15")]),
        (MOCHA, [("✔ lowers", "✔ lowers\n    ✔ throws an error"), ("2 passing", "3 passing")]),
        (
            MOCHA,
            [
                ("1) joins\n    2)", "✔ joins\n    1)"),
                ("2 passing", "3 passing"),
                ("2 failing", "1 failing"),
                (MOCHA[MOCHA.index("slug joins") : MOCHA.index("slug splits")], ""),
            ],
        ),
        (RSPEC, [("41", "7"), ("..F.", "F...."), ("4 examples", "5 examples")]),
        (MAVEN, [("run: 4", "run: 6")]),
        (SCRIPT, [("a ... ok", "b ... ok\na ... ok")]),
    ],
)
def test_timings_new_passes_and_mended_failures_are_no_difference(output, edits):
    assert difference(output, edited(output, *edits), ["lib/slug.js"]) == []


@pytest.mark.parametrize(
    ("output", "edits", "line"),
    [
        (MOCHA, [("✔ lowers", "3) lowers"), ("2 failing", "3 failing")], "+ 3 failing"),
        (MOCHA, [("✔ lowers", "1) lowers"), ("1) joins", "✔ joins")], "- ✔ lowers"),
        (MOCHA, [("    ✔ lowers\n", ""), ("2 failing", "1 failing")], "- ✔ lowers"),
        (RSPEC, [("..F.", "..F"), ("4 examples", "3 examples")], "+ 3 examples, 1 failure"),
        (RSPEC, [("..F.", ".FF.")], "+ .FF."),
        (RSPEC, [("rb:7", "rb:3")], "+ rspec ./spec/a_spec.rb:3"),
        (MAVEN, [("Skipped: 0", "Skipped: 1")], "+ [ERROR] Tests run: 4, Failures: 1, Errors: 0, Skipped: 1"),
        (SCRIPT, [("case 3", "case 2")], "+ case 2 failed"),
        (SCRIPT, [("1 test failed", "2 tests failed")], "+ 2 tests failed"),
        (SCRIPT, [("case 3 failed\n", "")], "- case 3 failed"),
        (SCRIPT, [("a ... ok\n", "a ... ok\nb did not pass\n")], "+ b did not pass"),
    ],
)
def test_any_other_change_may_be_a_regression(output, edits, line):
    assert line in difference(output, edited(output, *edits), ["lib/slug.js"])
