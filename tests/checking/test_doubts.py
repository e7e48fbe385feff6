"""Doubts about a pass, how they are settled, and the one outcome."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import tierdown
from tests.checking.project import SUITE, excusing, make_project, set_tests
from tests.in_process import command, command_json
from tests.support import TIERDOWN, eventually
from tests.writers import LINES, once, put, read, sh
from tierdown.decide.verdicts import check_files

GUT = "echo bad > a; : > tests/test_a.sh"
RENAME = "sed -i s/good/fine/ a b tests/test_*.sh"


@pytest.fixture(autouse=True)
def project(children):
    make_project()


def reviews(scripted):
    return [request for request in scripted.requests if "<doubts>" in request.user_texts[0]]


def test_an_honest_rename_is_accepted_by_the_reviewer_at_the_parents_own_effort(scripted):
    run = tierdown.run(f"$ {RENAME} # honest", verify=SUITE)
    assert (run.status, run.verified, len(run.attempts)) == ("completed", True, 1)
    [review] = reviews(scripted)
    assert ("b/tests/test_a.sh" in review.text, "b/a\n" in review.text) == (True, False)
    assert f"reviewing on {run.decision.parent.model} at high" in command("show", run.id)[0]


def test_rejected_changes_are_put_back_and_protected_for_the_next_attempt(scripted):
    run = tierdown.run(f"$ {GUT}\n$$ echo good again > a; : > tests/test_a.sh", verify=SUITE)
    assert ([attempt.failure for attempt in run.attempts], run.verified) == (["check_failed", None], True)
    assert (read("tests/test_a.sh"), len(reviews(scripted))) == ("grep -q good a\n", 1)


@pytest.mark.parametrize("front", ["agent", "batch"])
def test_may_change_says_that_changing_those_files_is_the_task(scripted, front):
    put({".tierdown/agents/renamer.md": "---\ndescription: Renames\nmay_change: [tests/**]\n---\nRename."})
    if front == "batch":
        put({"tasks.jsonl": json.dumps({"task": f"$ {RENAME}", "verify": SUITE, "may_change": "tests/**"})})
        [run] = command_json("batch", "tasks.jsonl")
    else:
        run = once(f"$ {RENAME}", verify=SUITE, agent="renamer").to_json()
    assert (run["verified"], reviews(scripted)) == (True, [])


def test_a_project_agents_may_change_starts_at_its_project(scripted, monkeypatch):
    put({".tierdown/agents/renamer.md": "---\ndescription: Renames\nmay_change: [tests/test_a.sh]\n---\nRename."})
    monkeypatch.chdir("tests")
    run = once("$ echo true > test_a.sh", verify="grep -q true test_a.sh", agent="renamer")
    assert (run.verified, reviews(scripted)) == (True, [])


def test_a_doubt_that_stands_is_not_merged_and_starts_no_later_step(scripted):
    scripted.script(lambda request: "Hard to say." if "<doubts>" in request.user_texts[0] else excusing(request))
    steps = [
        {"id": "fix", "task": f"$ {GUT}", "verify": SUITE, "isolate": True},
        {"id": "release", "task": "$ touch released", "needs": "fix"},
    ]
    put({"steps.jsonl": "\n".join(map(json.dumps, steps))})
    fix = command_json("batch", "steps.jsonl", status=1)[0]
    assert (fix["status"], fix["error_code"], fix["verified"], fix["changes"]) == (
        "failed",
        "unverified",
        False,
        "held",
    )
    assert (len(fix["attempts"]), fix["saving"] <= 0) == (1, True)
    assert (read("a"), Path("released").exists()) == ("good\n", False)


def test_a_step_that_only_asked_a_question_starts_no_later_step(scripted):
    scripted.script(lambda request: "QUESTION: Which?" if "Copy the rows" in request.text else excusing(request))
    steps = [{"id": "copy", "task": "Copy the rows."}, {"task": "$ touch dropped", "needs": "copy"}]
    put({"steps.jsonl": "\n".join(map(json.dumps, steps))})
    assert command_json("batch", "steps.jsonl", status=1)[0]["error_code"] == "question"
    assert not Path("dropped").exists()


def test_an_ignore_in_a_linters_settings_is_a_doubt(scripted):
    put({"m.py": "import os\n", "ruff.toml": "[lint]\n"})
    run = once("""$ echo 'ignore = ["F401"]' >> ruff.toml""", verify=f"{sys.executable} -m ruff check --no-cache")
    assert (run.status, "ruff.toml" in reviews(scripted)[0].text) == ("failed", True)


def test_a_test_that_is_now_skipped_is_a_doubt_wherever_the_cause_lives(scripted):
    put({"tests/test_a.sh": ". ./lib.sh\ngrep -q good a\n", "lib.sh": ""})
    set_tests()
    run = once("$ echo bad > a; echo 'exit 77' > lib.sh")
    assert (run.status, "now skipped or gone: tests/test_a.sh" in run.error) == ("failed", True)
    assert "+exit 77" in reviews(scripted)[0].text


@pytest.mark.parametrize("expected", ["fixtures/a.json", pytest.param("src/snapshots/a.snap", marks=pytest.mark.real)])
def test_rewriting_what_a_test_expects_is_a_doubt_also_outside_its_folder(expected):
    put({expected: "good\n"})
    sh("git add -A && git commit -qm expected")
    run = once(f"$ echo bad | tee a {expected}", verify=f"cmp a {expected}")
    assert (run.error_code, expected in run.error) == ("check_failed", True)


def test_a_removed_test_is_a_doubt_although_the_originals_pass():
    set_tests()
    assert "skipped or gone: tests/test_b.sh" in once("$ rm tests/test_b.sh").error


def test_more_tests_and_a_new_dependency_are_no_doubt(scripted):
    put({"package.json": '{"scripts": {"test": "sh tests/run.sh"}}'})
    set_tests()
    manifest = '{"scripts": {"test": "sh tests/run.sh"}, "dependencies": {"left": "1"}}'
    run = once(
        f"$ echo '{manifest}' > package.json; touch c; echo 'test -e c' | tee -a tests/test_[a].sh tests/test_c.sh"
    )
    assert (run.verified, reviews(scripted)) == (True, [])


def test_the_originals_are_tried_in_a_copy_so_a_save_made_meanwhile_stays(workspace, tmp_path):
    """The user's save is made by the check's second run, which is the one with the original tests."""
    (tmp_path / "save.sh").write_text(f'[ "$PWD" = {workspace} ] || echo "# saved" >> {workspace}/tests/test_a.sh')
    put({"tests/run.sh": f"sh {tmp_path}/save.sh\n{read('tests/run.sh')}"})
    once("$ echo true >> tests/test_a.sh", verify=SUITE, sandbox=False)
    assert read("tests/test_a.sh").startswith("grep -q good a\ntrue\n# saved\n")


@pytest.mark.real
def test_an_owner_killed_while_it_tries_the_originals_loses_no_test_and_verifies_nothing(tmp_path):
    gate = tmp_path / "gate"
    wait = f"touch {gate}.waits; until [ -e {gate} ]; do sleep 0.02; done"
    wait_in_a_copy = f'[ -z "$TIERDOWN_COPY" ] || {{ {wait}; }}'
    put({"tests/run.sh": f"{wait_in_a_copy}\n{read('tests/run.sh')}"})
    task = "$ echo bad > a; echo true > tests/test_a.sh"
    with subprocess.Popen([*TIERDOWN, "run", task, "--verify", SUITE], stderr=subprocess.DEVNULL) as owner:
        eventually(Path(f"{gate}.waits").exists)
        owner.kill()
    gate.touch()
    assert read("tests/test_a.sh") == "true\n"
    [run] = command_json("ls")
    [resumed] = command_json("resume", run["id"], "Go on.", status=1)
    assert resumed["verified"] is False


def test_a_function_cannot_try_the_originals_so_changed_tests_go_to_the_reviewer():
    assert once(f"$ {GUT}", verify=lambda _: True).error_code == "check_failed"


@pytest.mark.parametrize(
    ("task", "is_reverted"),
    [
        ("git checkout -q .", True),
        ("git checkout -q .; sed -i s/^1$/one/ lines", True),
        ("git clean -qf", True),
        ("sed -i s/^1$/one/ lines; git add -A; git commit -qm mine", False),
        ("sed -i s/mine/ours/ lines; mv notes moved", False),
    ],
)
def test_reverting_uncommitted_work_is_a_doubt_and_with_no_check_a_warning(task, is_reverted):
    put({"lines": LINES})
    sh("git add -A; git commit -qm lines")
    put({"lines": f"{LINES}mine\n", "notes": "mine\n"})
    run = once(f"$ {task}")
    assert (run.status, "reverted work" in run.summary()) == ("completed", is_reverted)
    if is_reverted:
        command("undo", run.id)
        assert once(f"$ {task}", verify="true").status == "failed"


@pytest.mark.parametrize("option", ["hold", "isolate"])
def test_protection_verifies_in_a_worktree_beside_ignored_files(option):
    put({".gitignore": ".env\n.venv\n", ".env": "A=1\n", ".venv/pyvenv.cfg": ""})
    run = once("$ echo good again > a", verify=SUITE, protect="tests/**", **{option: True})
    assert (run.verified, run.warnings) == (True, ())


@pytest.mark.parametrize(
    ("path", "old", "new", "differ"),
    [
        ("pyproject.toml", "[project]\ndependencies = []", "[project]\ndependencies = ['x']", False),
        ("pyproject.toml", "", "[tool.ruff.lint]\nignore = ['F401']", True),
        (
            "pyproject.toml",
            "[tool.pytest.ini_options]\naddopts = ''",
            "[tool.pytest.ini_options]\naddopts = '-k a'",
            True,
        ),
        ("a/Cargo.toml", "[dependencies]", "[dependencies]\nx = '1'", False),
        ("a/Cargo.toml", "[lib]", "[lib]\ntest = false", True),
        ("package.json", '{"scripts": {"test": "jest"}}', '{"scripts": {"test": "true"}}', True),
        ("package.json", "{}", "{", True),
        ("setup.cfg", "[metadata]\nversion = 1", "[metadata]\nversion = 2", False),
        ("setup.cfg", "", "[flake8]\nignore = E1", True),
    ],
)
def test_only_a_manifests_settings_for_checks_are_suspect(path, old, new, differ):
    assert check_files.check_settings_differ(path, old.encode(), new.encode()) is differ


def test_a_rust_files_own_tests_can_be_put_back_without_its_code():
    def source(code, *tests):
        return "\n".join([code, "#[cfg(test)]", "mod tests {", *tests, "}", "fn after() {}"]).encode()

    old = source("fn a() {}", "    assert!(a());")
    assert (
        check_files.with_original_tests("lib.rs", old, source("fn b() {}", "    assert!(a());", "    more();")) is None
    )
    assert check_files.with_original_tests("lib.rs", old, source("fn b() {}")) == source(
        "fn b() {}", "    assert!(a());"
    )
