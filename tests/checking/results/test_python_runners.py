"""The readers of pytest and unittest, against the real runners."""

import shutil
from pathlib import Path

import pytest

from tests.toolchains import outcomes, require, results_of, write
from tierdown.checking.results import Outcome, Recording, ReportedTest, Results


def slow(command):
    return pytest.param(command, marks=pytest.mark.real)


PYTEST = """
    import pytest

    def test_good():
        pass

    class TestSums:
        @pytest.mark.parametrize("text", ["a - b"])
        def test_bad(self, text):
            print("TAP version 13\\nnot ok 1 printed by a test\\n1..1")
            assert 1 + 1 == 3

    @pytest.mark.skip
    def test_later():
        pass
"""
BAD = "tests/test_a.py::TestSums::test_bad[a - b]"
EXPECTED = {"tests/test_a.py::test_good": "passed", BAD: "failed", "tests/test_a.py::test_later": "skipped"}


@pytest.mark.parametrize(
    "command", ["pytest | tail -1", "make test", slow("uv run --no-project pytest -q"), slow("cd tests; pytest")]
)
def test_pytest_is_read_test_by_test_however_it_is_reached(command):
    require(command.split()[0].replace("cd", "pytest"))
    write({"tests/test_a.py": PYTEST, "Makefile": "test:\n\tPYTHONPATH=. python -m pytest -q\n"})
    results = results_of(command)
    assert outcomes(results) == EXPECTED
    [failure] = results.failures
    assert failure.file == "tests/test_a.py"
    assert "assert (1 + 1) == 3" in failure.message
    assert (results.skipped, results.ran_to_end, results.lists_passes) == (1, True, True)
    assert Results.from_json(results.to_json()) == results


def test_a_copy_at_another_path_has_the_same_names(tmp_path):
    write({"api/tests/test_a.py": PYTEST})
    shutil.copytree(".", tmp_path / "copy")
    assert set(results_of("pytest", "api", root=tmp_path / "copy").tests) == {f"api/{name}" for name in EXPECTED}


def test_a_file_that_does_not_compile_stands_for_its_tests_and_hides_no_others():
    write({"test_a.py": "def test_a(): pass", "test_b.py": "def test_b(): pass"})
    before = results_of("pytest")
    write({"test_a.py": "def test_a(:", "test_new.py": "import not_written_yet"})
    after = results_of("pytest")
    assert outcomes(after) == {"test_a.py": "failed", "test_new.py": "failed", "test_b.py::test_b": "passed"}
    assert "SyntaxError" in after.tests["test_a.py"].message
    assert before.outcome_of(after.tests["test_a.py"]) is Outcome.PASSED
    assert before.outcome_of(after.tests["test_new.py"]) is Outcome.ABSENT
    assert after.outcome_of(before.tests["test_a.py::test_a"]) is Outcome.FAILED


@pytest.mark.parametrize("conftest", ["raise RuntimeError('no database')", "import os; os._exit(3)"])
def test_a_crash_before_any_test_is_one_failure_and_tells_nothing_of_the_tests(conftest):
    write({"tests/test_a.py": PYTEST, "conftest.py": conftest})
    results = results_of("pytest")
    assert [case.is_whole_command for case in results.failures] == [True]
    assert results.outcome_of(ReportedTest(BAD, Outcome.FAILED, group="tests/test_a.py")) is Outcome.UNKNOWN


def test_tests_after_an_early_stop_are_unknown():
    write({"tests/test_a.py": PYTEST})
    results = results_of("sh -c 'pytest -x'")
    assert not results.ran_to_end
    assert results.outcome_of(ReportedTest("tests/test_a.py::test_later", Outcome.SKIPPED)) is Outcome.UNKNOWN


@pytest.mark.real
def test_each_pytest_of_a_command_is_read_and_one_that_a_test_starts_is_not():
    nested = "import subprocess\ndef test_outer():\n    assert subprocess.run(['pytest', 'b.py']).returncode == 1"
    write({"a.py": nested, "b.py": "def test_inner(): assert 0", "c.py": "def test_c(): pass"})
    assert outcomes(results_of("pytest a.py && pytest c.py")) == {
        "a.py::test_outer": "passed",
        "c.py::test_c": "passed",
    }


@pytest.mark.parametrize("command", ["pytest --junitxml=own.xml", slow("pytest -p no:junitxml"), slow("make test")])
def test_pytest_is_read_from_its_prose_where_asking_for_a_report_would_change_the_command(command):
    write({"tests/test_a.py": PYTEST, "Makefile": "export PYTEST_ADDOPTS ?= --junitxml=own.xml\ntest:\n\tpytest\n"})
    results = results_of(command)
    assert outcomes(results) == {BAD: "failed"}
    assert (results.skipped, results.lists_passes) == (1, False)
    assert results.outcome_of(ReportedTest("tests/test_a.py::test_good", Outcome.PASSED)) is Outcome.UNKNOWN
    assert Path("own.xml").exists() == ("no:junitxml" not in command)


@pytest.mark.real
def test_the_users_own_pytest_options_still_apply():
    write({"tests/test_a.py": PYTEST})
    assert outcomes(results_of("pytest", env={"PYTEST_ADDOPTS": "-k good"})) == {"tests/test_a.py::test_good": "passed"}


def test_a_key_in_a_report_is_redacted(workspace, tmp_path):
    report = tmp_path / f"pytest/1{workspace}/report.xml"
    recording = Recording("pytest", cwd=workspace, root=workspace, scratch=tmp_path)
    xml = '<testsuite><testcase classname="a" name="t[sk-1]"><failure message="got sk-1"/></testcase></testsuite>'
    write({report: xml})
    [case] = recording.read(1, "", redact=lambda text: text.replace("sk-1", "***")).failures
    assert (case.name, case.message) == ("a::t[***]", "got ***")


UNITTEST = '''
    import sys, unittest

    class Sums(unittest.TestCase):
        def test_good(self):
            """Has a title of its own."""
            print("noise", file=sys.stderr)

        def test_bad(self):
            for number in (1, 2):
                with self.subTest(number=number):
                    self.assertEqual(number, 1)

        @unittest.skip("later")
        def test_later(self):
            pass
'''


@pytest.mark.parametrize("command", ["python -m unittest 2>&1 | tail -3", "make test", "sh run.sh"])
def test_unittest_is_read_test_by_test_however_it_is_reached(command):
    write({"test_a.py": UNITTEST, "test_b.py": "def (", "Makefile": "test:\n\tpython3 -m unittest discover\n"})
    write({"run.sh": "python -m unittest -q"})
    results = results_of(command)
    assert outcomes(results) == {
        "test_a.Sums::test_bad": "failed",
        "test_a.Sums::test_good": "passed",
        "test_a.Sums::test_later": "skipped",
        "test_b": "failed",
    }
    assert [case.file for case in results.failures] == ["test_a.py", "test_b.py"]
    assert "AssertionError: 2 != 1" in results.failures[0].message
    assert results.failures[1].stands_for_group
    assert results.lists_passes


def test_unittest_that_dies_is_one_failure():
    write({"test_a.py": "import os; os._exit(3)"})
    assert [case.is_whole_command for case in results_of("python -m unittest").failures] == [True]


def test_a_step_that_fails_after_the_tests_is_a_failure_of_its_own():
    write({"test_a.py": "def test_a(): pass"})
    results = results_of("pytest && false")
    [failure] = results.failures
    assert failure.is_whole_command
    assert results_of("true").outcome_of(failure) is Outcome.PASSED
