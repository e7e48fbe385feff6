"""Pipes, and finding a child's own test command."""

from pathlib import Path

import pytest

from tests.toolchains import results_of, write
from tierdown.checking.results import Outcome, OwnTests, Ran, ReportedTest, holds_tests, own_test_command
from tierdown.checking.results.commands.chains import independent_steps


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("sh fails.sh | tail -20", 3),
        ("sh fails.sh 2>&1 | cat | tail -n 1", 3),
        ("sh fails.sh |& tee log", 3),
        ("sh fails.sh | head -5", 3),
        ("true && sh fails.sh 2>&1 | tail -1 > log && true", 3),
        ("(sh fails.sh | tee log)", 3),
        ("echo é; { sh fails.sh; } | /usr/bin/tail # comment", 3),
        ("set -e; sh fails.sh | tee log; true", 3),
        ("if sh fails.sh | tail; then exit 4; fi", 0),
        ("! sh fails.sh | tee log", 0),
        ("sh fails.sh | tail || true", 0),
        ("sh fails.sh | grep -q two", 0),
        ("sh fails.sh | grep two | tail", 0),
        ("sh fails.sh | grep none | tail", 1),
        ('test "$(sh fails.sh | tail -1)" = two', 0),
        ("(sh fails.sh | tail -1) | grep one", 1),
        ("echo 'false | tail'", 0),
        ("if then | tail", 2),
    ],
)
def test_a_pipe_that_only_shows_or_stores_has_the_status_of_its_feeder(command, status):
    write({"fails.sh": "printf 'one\\ntwo\\n'; exit 3"})
    assert results_of(command).status == status
    if " log" in command:
        assert Path("log").read_text() == ("two\n" if "tail" in command else "one\ntwo\n")


def test_a_machine_without_bash_gets_the_same_status():
    results = results_of("{ echo one; exit 3; } | tee log", shell="sh")
    assert (results.status, results.output) == (3, "one\n")


@pytest.mark.parametrize("feeder", ["yes", "python -c 'while True: print(1)'"])
def test_a_feeder_that_dies_of_a_broken_pipe_could_not_tell(feeder):
    results = results_of(f"{feeder} | head -1")
    assert (results.outcome, results.failures) == (Outcome.UNKNOWN, [])


@pytest.fixture
def own(workspace):
    write({"tests/test_a.py": "", "api/tests/test_b.py": ""})
    return lambda *commands: own_test_command([Ran(command, workspace) for command in commands], workspace)


@pytest.mark.parametrize(
    "command",
    [
        "pytest -q tests/test_a.py::test_one",
        "PYTHONPATH=src .venv/bin/python3.12 -W error -m pytest -k 'a or b'",
        "timeout 60 uv run --with pytest --no-sync pytest",
        "uv run -m pytest",
        "coverage run -m unittest discover -s tests",
        "source .venv/bin/activate && pytest",
        "export CI=1 && npm run build && npm test -- --runInBand",
        "npm -w api run test:unit",
        "pnpm --filter api test",
        "yarn jest src/a.test.ts",
        "npx vitest run",
        "node --experimental-vm-modules node_modules/jest/bin/jest.js",
        "node --import tsx --test",
        "go test -race -run TestUpdate ./...",
        "cargo +nightly test --workspace",
        "make -j2 test",
    ],
)
def test_a_plain_call_of_a_runner_is_kept_as_it_is(own, command):
    assert own(command, "git status") == OwnTests(command, Path())


@pytest.mark.parametrize(
    ("command", "expected", "folder"),
    [
        ("cd api && pytest -xq 2>&1 | tail -20; echo done", "pytest -xq", "api"),
        ("sed -i s/a/b/ a.py && pip install x && pytest -x > log", "pytest -x", "."),
        ("cat > a.py <<'END'\npytest --no\nEND\npytest | grep passed", "pytest", "."),
        ("(cd api; pytest); git diff", "pytest", "api"),
        ("(cd api; ls); pytest", "pytest", "."),
        (". .venv/bin/activate; cd api; pytest", ". .venv/bin/activate && cd api && pytest", "."),
        ("bash -lc 'cd api && go test -failfast ./...'", "go test -failfast ./...", "api"),
        (
            "cd {root}/api && PYTHONPATH={root}/src pytest {root}/api/tests",
            "PYTHONPATH=../src pytest ../api/tests",
            "api",
        ),
        ("git stash; pytest tests; git stash pop; pytest -q", "pytest -q", "."),
    ],
)
def test_only_the_runners_call_is_kept_with_its_folder(own, workspace, command, expected, folder):
    assert own(command.format(root=workspace)) == OwnTests(expected, Path(folder))


@pytest.mark.parametrize(
    "command",
    [
        "npx jest -u",
        "npm test -- --updateSnapshot",
        "npm run test:watch",
        "vitest --changed",
        "vitest watch",
        "pytest --lf",
        "pytest --collect-only",
        "pytest --version",
        "pytest --snapshot-update",
        "go test ./... -update",
        "UPDATE_EXPECT=1 cargo test",
        "export INSTA_UPDATE=always; cargo test",
        "cargo test --no-run",
        "make test deploy",
        "pytest /tmp/scratch_test.py",
        "pytest test_since_deleted.py",
        "cd /; pytest",
        'cd "$OTHER" && pytest',
        "pytest $(./prepare.sh)",
        "true || pytest",
        "pytest &",
        "if false; then pytest; fi",
        "echo pytest",
        "pip install pytest",
        "grep -r 'npm test' .",
        "python -c 'import pytest'",
        "test -f a.py",
        "pytest 'unclosed",
        "npm" + " -w" * 60 + " # test",
    ],
)
def test_a_call_that_cannot_be_repeated_gives_way_to_the_one_before(own, command):
    assert own(command) is None
    assert own("pytest tests", command) == OwnTests("pytest tests", Path())


@pytest.mark.parametrize(
    ("name", "file", "task", "is_named"),
    [
        ("t/test_a.py::TestB::test_total[1]", "t/test_a.py", "Make test_total pass", True),
        ("t/test_a.py::TestB::test_total[1]", "t/test_a.py", "Fix the failures in test_a.py.", True),
        ("t/test_a.py::TestB::test_total[1]", "t/test_a.py", "Make test_total_price pass", False),
        ("a.test.js::cart > works", "a.test.js", "Explain how the cart works", False),
        ("a.test.js::cart > works", "a.test.js", "Fix the test `works`", True),
        ("a.test.js::cart > adds two items", "a.test.js", "adds two items is red", True),
        ("sums > bad", "test/index.js", "Tidy index.js", False),
    ],
)
def test_whether_a_task_names_a_test(name, file, task, is_named):
    assert ReportedTest(name, Outcome.FAILED, file).is_named_in(task) == is_named


def test_tests_are_found_in_files_that_are_not_named_for_them():
    assert holds_tests("src/lib.rs", b"fn a() {}\n#[tokio::test]\nasync fn b() {}")
    assert holds_tests("lib.py", b'def a():\n    """\n    >>> a()\n    """')
    assert not holds_tests("src/lib.rs", b"fn test() {}")


@pytest.mark.parametrize(
    ("command", "steps"),
    [
        ("uv run ruff check . && A=1 pytest -k 'a && b' 2>&1 | tail && npm test", 3),
        ("npm run lint && go vet ./... && cargo test", 3),
        ("npm run build && npm test", 1),
        ("npm run test:setup && npm test", 1),
        ("pip install ruff && pytest", 1),
        ("cd api && ruff check && pytest", 1),
        ("pytest && npm test || true", 1),
        ("! pytest && npm test", 1),
    ],
)
def test_only_a_chain_of_runners_and_linters_is_taken_apart(command, steps):
    parts = independent_steps(command)
    assert (len(parts), " && ".join(parts)) == (steps, command)
