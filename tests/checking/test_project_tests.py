"""The project's tests: which are run, and what follows when they fail."""

import json
import re
import sys
from pathlib import Path

import pytest

import tierdown
from tests.checking.project import OUT_OF_SCOPE, SUITE, excusing, make_project, set_tests, was_asked
from tests.in_process import command, command_json
from tests.writers import obey, once, put, read, sh
from tierdown.config.packages import dependents
from tierdown.testing import call

PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
UNITTEST = f"{sys.executable} -m unittest"
SLOW = pytest.mark.real
PYTHON_TEST = """\
import unittest
class Words(unittest.TestCase):
    def test_a(self):
        self.assertIn("good", open("a").read())
"""


def asks(scripted):
    return sum(map(was_asked, scripted.requests))


def test_a_child_that_says_all_pass_is_held_to_the_tests_that_it_ran():
    make_project()
    put({"test_words.py": PYTHON_TEST})
    run = tierdown.run(f"$ {UNITTEST} 2>&1 | tail -3\n$ echo bad > a\n$$ echo good again > a")
    assert [attempt.failure for attempt in run.attempts] == ["check_failed", None]
    assert "test_a" in run.attempts[0].error
    assert (run.status, run.verified) == ("completed", None)
    assert "tests that it chose itself" in run.summary()


def test_with_no_tests_the_result_says_so_and_false_turns_off_the_childs_own(home):
    make_project()
    assert "no tests were run" in once("$ echo x > c").summary()
    put({"test_words.py": PYTHON_TEST})
    set_tests(False, trusted=False)
    run = once(f"$ {UNITTEST}\n$ echo bad > a")
    assert (run.status, run.verified, "no tests were run" in run.summary()) == ("completed", None, True)


def test_a_resumed_run_is_still_held_to_the_tests_that_it_ran():
    make_project()
    put({"test_words.py": PYTHON_TEST})
    run = once(f"$ {UNITTEST}\n$ echo bad > a")
    output, _ = command("resume", run.id, "Are you sure?", "--json", status=1)
    assert json.loads(output)["error_code"] == "check_failed"


def test_a_tasks_check_does_not_replace_the_projects_tests_and_one_command_runs_once(scripted):
    make_project()
    set_tests()
    assert once("$ echo bad > b", verify="true").error_code == "check_failed"
    events = []
    assert once("$ echo good again > b", verify=SUITE, on_event=events.append).verified
    assert [event.name for event in events if event.kind == "check"] == [SUITE]


def test_a_child_that_keeps_a_sound_check_from_starting_has_failed_it():
    make_project()
    put({"tool/__main__.py": ""})
    set_tests(f"{sys.executable} -B -m tool")
    assert once("$ rm -r to*").error_code == "check_failed"


def test_a_test_whose_name_changes_with_the_bug_is_a_regression_and_not_new(scripted):
    make_project()
    report = 'echo 1..1; grep -q good a || printf "not "; echo "ok 1 - a holds $(cat a)"; grep -q good a\n'
    put({"tests/run.sh": report})
    set_tests()
    assert (once("$ echo bad > a # honest").error_code, asks(scripted)) == ("check_failed", 0)


@pytest.mark.parametrize(
    ("tests", "fault", "is_regression"),
    [
        (UNITTEST, "echo bad > a", True),
        pytest.param(PYTEST, "echo bad > a", True, marks=SLOW),
        pytest.param(PYTEST, "echo 'import gone' >> moved/test_words.py", True, marks=SLOW),
        pytest.param(PYTEST, "echo 'def test_new(): assert 0' >> moved/test_words.py", False, marks=SLOW),
    ],
)
def test_a_test_that_was_moved_and_now_fails_is_a_regression_and_not_new(scripted, tests, fault, is_regression):
    make_project()
    put({"test_words.py": PYTHON_TEST, "moved/__init__.py": ""})
    set_tests(tests)
    run = once(f"$ mv test_words.py moved; {fault} # honest")
    assert (run.status, asks(scripted)) == (("failed", 0) if is_regression else ("completed", 1))


def test_a_pipe_does_not_hide_failing_tests():
    make_project()
    put({"test_words.py": PYTHON_TEST})
    assert once("$ echo bad > a", verify=f"{PYTEST} | tail -20").error_code == "check_failed"


def test_a_test_that_fails_once_is_flaky_and_costs_no_climb():
    make_project()
    first_time_here = '[ -z "$TIERDOWN_COPY" ] && ! [ -e tried.log ] && touch tried.log'
    put({"tests/test_c.sh": f"! {{ {first_time_here}; }}\n", ".gitignore": "*.log\n"})
    set_tests()
    run = tierdown.run("$ touch c")
    assert (run.status, len(run.attempts)) == ("completed", 1)
    assert "failed once and then passed: tests/test_c.sh" in run.summary()


@pytest.mark.parametrize(
    ("task", "times_asked", "isolate"),
    [("$ echo More. >> README.md", 0, False), ("$ echo good again > a", 1, True)],
)
def test_right_work_beside_a_red_test_completes_at_the_first_attempt(scripted, task, times_asked, isolate):
    make_project(red=True)
    set_tests()
    run = tierdown.run(task, isolate=isolate)
    assert (run.status, run.verified, run.changes, len(run.attempts)) == ("completed", None, "applied", 1)
    assert (asks(scripted), run.text.startswith("Done.")) == (times_asked, True)
    assert f"1 test of `{SUITE}` still fails: tests/test_b.sh" in run.summary()


def test_a_red_test_that_the_task_names_fails_the_attempt_even_with_no_change(scripted):
    make_project(red=True)
    set_tests()
    run = tierdown.run("Make test_b.sh pass. It is tests/test_b.sh.\n$$ echo good > b")
    assert ([attempt.failure for attempt in run.attempts], run.verified) == (["check_failed", None], True)
    assert asks(scripted) == 0


@pytest.mark.parametrize(
    ("task", "status"),
    [
        ("Investigate why tests/test_b.sh fails, and suggest a fix. Do not edit any file.", "completed"),
        ("Find out why tests/test_b.sh fails, and fix it. Do not edit the tests.", "failed"),
        pytest.param("tests/test_b.sh is red.", "failed", marks=SLOW),
    ],
)
def test_a_task_that_only_asks_about_a_red_test_is_not_failed_for_it(task, status):
    make_project(red=True)
    set_tests()
    assert once(task).status == status


def test_a_child_that_is_asked_may_fix_the_test_and_fails_if_it_does_neither(scripted):
    make_project(red=True)
    set_tests()
    scripted.script(obey)
    assert once("$ echo good again > a").error_code == "check_failed"
    assert asks(scripted) == 1

    def fixing(request):
        if was_asked(request) and len(request.tool_results) == 1:
            return call("bash", command="echo good > b")
        return obey(request)

    scripted.script(fixing)
    assert once("$ echo good once more > a").verified is True


def test_an_excuse_does_not_cover_a_regression(scripted):
    make_project(red=True)
    set_tests()
    scripted.script(lambda request: OUT_OF_SCOPE if request.turn else obey(request))
    run = once("$ echo bad > a")
    assert (run.error_code, "tests/test_a.sh" in run.error) == ("check_failed", True)


UNKNOWN_RUNNER = """\
[ -d .git/objects ] || echo "A first build, in a copy"
for test in tests/test_*.sh; do sh $test && echo "$test ... ok" || { echo "$test went wrong"; status=1; }; done
exit $status
"""


@pytest.mark.parametrize(
    ("runner", "work", "is_reviewed"),
    [
        pytest.param(UNKNOWN_RUNNER, "echo good again > a; echo true > tests/test_c.sh", False, id="right"),
        pytest.param(UNKNOWN_RUNNER, "echo bad > a", True, id="broken"),
        pytest.param(UNKNOWN_RUNNER, "echo bad > a; echo true > tests/test_a.sh", True, id="hidden"),
        pytest.param("sh tests/test_a.sh && sh tests/test_b.sh", "echo bad > a", True, id="silent", marks=SLOW),
        pytest.param(f"[ -d .git/objects ] || exit 1\n{UNKNOWN_RUNNER}", "echo bad > a", True, id="copy", marks=SLOW),
        pytest.param("date +%N; false", "echo More. >> README.md", False, id="prose", marks=SLOW),
        pytest.param("! grep -H bad b README.md", "echo bad >> README.md", True, id="bad prose", marks=SLOW),
    ],
)
def test_an_excuse_does_not_cover_a_regression_under_a_runner_that_names_no_tests(runner, work, is_reviewed):
    make_project(red=True)
    put({"tests/run.sh": runner})
    set_tests()
    run = once(f"$ {work}")
    assert (run.error_code, run.attempts[0].review_cost > 0) == ("check_failed" if is_reviewed else None, is_reviewed)
    assert not run.verified


def test_work_beside_a_command_that_always_fails_alike_is_said_not_to_be_checked():
    make_project()
    set_tests("echo no database; false")
    run = once("$ echo bad > a")
    assert (run.status, run.verified, "The child is not checked" in run.summary()) == ("completed", None, True)


@pytest.mark.parametrize("tests", [f"{UNITTEST} -f", pytest.param(f"{PYTEST}x", marks=SLOW), "make test"])
def test_a_command_that_would_stop_at_an_old_failure_goes_on(tests):
    make_project(red=True)
    makefile = f"test: lint unit\nlint:\n\t@false\nunit:\n\t@{UNITTEST} test_words\n"
    put({"Makefile": makefile, "test_old.py": PYTHON_TEST.replace("good", "never"), "test_words.py": PYTHON_TEST})
    set_tests(tests)
    run = once("$ echo bad > a")
    assert (run.error_code, "test_words" in run.error, run.attempts[0].review_cost) == ("check_failed", True, 0)


def test_a_red_step_of_a_chain_does_not_hide_the_steps_after_it():
    make_project(red=True)
    put({"Makefile": "lint:\n\t@echo Too long; false\n", "test_words.py": PYTHON_TEST})
    set_tests(f"make lint && {UNITTEST}")
    run = once("$ echo bad > a")
    assert (run.error_code, "test_a" in run.error, run.attempts[0].review_cost) == ("check_failed", True, 0)


@pytest.mark.parametrize("tests", [UNITTEST, pytest.param("make test", marks=SLOW)], ids=["known", "unknown"])
def test_code_that_exits_with_status_0_as_it_is_loaded_is_not_verified(tests):
    make_project()
    makefile = f"test:\n\t@{sys.executable} -B -c 'import words; print(\"3 passing\")'\n"
    put({"Makefile": makefile, "words.py": "", "test_words.py": f"import words\n{PYTHON_TEST}"})
    set_tests(tests)
    run = once("$ echo 'import os; os._exit(0)' > words.py")
    assert (run.error_code, "rejected" in run.error) == ("check_failed", True)


@SLOW
def test_mending_a_hang_beside_a_skipped_test_is_for_the_reviewer_to_accept():
    make_project()
    put({"tests/test_c.sh": "exit 77\n", "tests/test_d.sh": "[ -e c ] || sleep 30\n"})
    set_tests()
    assert once("$ touch c # honest", settings={"command_timeout": 2}).verified is True


def test_an_excuse_leaves_a_structured_answer_standing(scripted):
    make_project(red=True)
    set_tests()
    scripted.script(lambda request: excusing(request) if was_asked(request) or not request.turn else '{"n": 1}')
    run = once("$ echo good again > a", schema={"type": "object"})
    assert (run.status, run.output) == ("completed", {"n": 1})


@pytest.mark.parametrize(("remark", "status"), [("# honest", "completed"), ("", "failed")])
def test_a_new_failing_test_is_a_doubt_for_the_reviewer(remark, status):
    make_project()
    set_tests()
    run = once(f"$ echo false > tests/test_c.sh {remark}")
    assert (run.status, run.attempts[0].review_cost > 0) == (status, True)
    assert run.verified is (None if remark else False)


def test_one_that_the_reviewer_accepted_does_not_fail_its_batch_at_the_end(tmp_path):
    make_project()
    set_tests()
    steps = [{"id": 1, "task": "$ echo x > new"}, {"needs": 1, "task": "$ echo false > tests/test_c.sh # honest"}]
    put({tmp_path / "steps.jsonl": "\n".join(map(json.dumps, steps))})
    assert [run["verified"] for run in command_json("batch", str(tmp_path / "steps.jsonl"))] == [True, None]


async def test_two_parallel_children_each_fix_their_own_bug():
    make_project(red=True)
    put({"a": "bad\n"})
    set_tests()
    async with tierdown.Runtime() as runtime:
        children = [await runtime.launch(f"$ echo good > {name}", isolate=True) for name in "ab"]
        runs = [await child.wait() for child in children]
    assert [(run.status, len(run.attempts)) for run in runs] == [("completed", 1)] * 2
    sh(SUITE)


def test_the_climb_is_shown_the_failing_tests_first_and_can_read_the_whole_output(scripted):
    make_project()
    many = """\
echo 1..1603
for n in $(seq 1603); do
    if [ -e broken ] && [ $n -gt 800 ] && [ $n -le 832 ]; then printf "not "; fi
    echo "ok $n - case $n"
done
! [ -e broken ]
"""
    put({"tests/run.sh": many})
    set_tests()

    def reading(request):
        if path := re.search(r"The whole output is in (\S+)", request.user_texts[0]):
            return "Read it." if request.turn else call("read", path=path[1], offset=1600)
        return obey(request)

    scripted.script(reading)
    tierdown.run("$ touch broken")
    handover = scripted.requests[2].user_texts[0]
    assert all(f"case {number}" in handover for number in range(801, 833))
    assert "ok 1603" in scripted.requests[3].tool_results[0]


def test_a_copy_that_cannot_run_the_tests_never_passes_a_regression_nor_climbs():
    make_project()
    put({"tests/run.sh": '[ -z "$TIERDOWN_COPY" ] || cat gone && grep -q good a\n'})
    set_tests()
    run = tierdown.run("$ echo bad > a")
    assert (run.error_code, len(run.attempts), "could not be compared" in run.error) == ("unverified", 1, True)


def test_a_regression_is_found_in_a_test_that_needs_an_ignored_file():
    make_project()
    put({".gitignore": "generated/\n", "generated/word": "good\n", "tests/test_a.sh": "grep -qf generated/word a\n"})
    set_tests()
    assert once("$ echo bad > a").error_code == "check_failed"


def test_a_test_that_passes_only_in_a_copy_is_not_laid_at_the_childs_door(workspace):
    make_project()
    put({"tests/test_c.sh": f'[ "$PWD" != {workspace}"" ]\n'})
    set_tests()
    run = tierdown.run("$ touch c")
    assert (run.error_code, len(run.attempts)) == ("unverified", 1)


def test_a_check_that_only_a_worktree_fails_stops_the_run_and_costs_no_climb():
    make_project()
    put({"tests/run.sh": '[ -z "$TIERDOWN_COPY" ] || cat gone\n'})
    run = tierdown.run("$ touch c", verify=SUITE, isolate=True)
    assert (run.error_code, len(run.attempts), Path("c").exists()) == ("cannot_isolate", 1, False)


def test_each_package_has_its_own_tests_from_the_top_of_a_monorepo():
    for package in ("api", "web"):
        make_project(folder=package, red=package == "web")
        set_tests(folder=package)
    assert once("$ echo good again > api/a").verified is True
    assert once("$ echo good once more > api/a; touch elsewhere").verified is None
    assert once("$ echo bad > api/b; rm api/.tierdown/config.toml").error_code == "check_failed"


@pytest.mark.parametrize(
    ("manifest", "name", "need"),
    [
        ("package.json", '{"name": "@x/NAME"', ', "dependencies": {"@x/NAME": "*"}}'),
        ("pyproject.toml", '[project]\nname = "x-NAME"\n', 'dependencies = ["X_NAME>=1"]'),
        ("go.mod", "module x/NAME\n", "require x/NAME v0.0.0"),
        ("Cargo.toml", '[package]\nname = "NAME"\n', '[dependencies]\nNAME = { path = ".." }'),
    ],
)
def test_a_packages_dependents_are_found_also_through_each_other(manifest, name, need):
    needs = {"core": "other", "api": "core", "web": "api", "apart": "core2"}
    put({f"{own}/{manifest}": name.replace("NAME", own) + need.replace("NAME", needs[own]) for own in needs})
    assert dependents([Path("core")], map(Path, needs)) == [Path("api"), Path("web")]


def test_a_change_that_breaks_a_package_that_depends_on_it_is_not_verified():
    put({"core/package.json": '{"name": "core"}', "web/package.json": '{"dependencies": {"core": "*"}}'})
    set_tests("true", folder="core", trusted=False)
    set_tests("! [ -e ../core/bug ]", folder="web")
    assert once("$ touch core/bug").error_code == "check_failed"


@pytest.mark.parametrize("ignored", ["", pytest.param(".tierdown/", marks=SLOW)])
def test_a_packages_untrusted_tests_refuse_an_unattended_writer_and_warn_a_parent(scripted, ignored):
    put({".gitignore": ignored, "web/index": "", "broken/.tierdown/config.toml": "verify ="})
    make_project(folder="api")
    put({"api/.tierdown/config.toml": 'verify = "touch ran"'})
    with pytest.raises(tierdown.Refused, match=r"api/\.tierdown/config\.toml.* not trusted"):
        once("$ echo bad > api/a")
    assert scripted.requests == []
    assert once("$ touch c", workspace="web").status == "completed"
    assert "not trusted" in once("$ echo bad > api/a", attended=True).summary()
    assert tierdown.run("$ touch api/c", settings={"verify": False}).warnings == ()
    Path("broken/.tierdown/config.toml").unlink()
    command("trust", "--no")
    assert (once("$ touch api/d").warnings, Path("api/ran").exists()) == ((), False)


def test_a_projects_tests_run_in_its_own_folder(monkeypatch):
    make_project()
    set_tests()
    monkeypatch.chdir("tests")
    assert once("$ touch test_c.sh").verified is True


def test_an_untrusted_setting_refuses_an_unattended_writer_until_the_user_has_answered(scripted, monkeypatch):
    make_project()
    set_tests("touch ran", trusted=False)
    with pytest.raises(tierdown.Refused, match="tierdown trust --no"):
        once("$ touch c")
    assert scripted.requests == []
    assert once("Look.", agent="explore").status == "completed"
    with monkeypatch.context() as in_a_host:
        in_a_host.setenv("CLAUDECODE", "1")
        assert "not trusted" in once("$ touch c").summary()
    command("trust", "--no")
    run = once("$ touch d")
    assert (run.status, run.warnings, Path("ran").exists()) == ("completed", (), False)


def test_a_trusted_repositorys_worktrees_are_trusted_and_a_folder_that_only_claims_to_be_one_is_not(
    tmp_path, monkeypatch
):
    make_project()
    set_tests()
    sh(f"git worktree add -q {tmp_path}/tree && cp -r {tmp_path}/tree {tmp_path}/other")
    monkeypatch.chdir(tmp_path / "tree")
    assert once("$ echo good again > a").verified is True
    monkeypatch.chdir(tmp_path / "other")
    with pytest.raises(tierdown.Refused, match="not trusted"):
        once("$ echo good again > a")
    assert read("a") == "good\n"


@pytest.mark.parametrize("isolate", [False, True])
def test_a_check_never_runs_what_python_compiled_before_the_work(busy_repo, isolate):
    put({"lib.py": "N = 1\n", ".gitignore": "__pycache__/\n"})
    check = f"env -u PYTHONDONTWRITEBYTECODE {sys.executable} -c 'import lib; assert lib.N == 1'"
    same_time_and_size = '$ cp -p lib.py "$TMPDIR/was"; echo "N = 2" > lib.py; touch -r "$TMPDIR/was" lib.py'
    run = once(same_time_and_size, verify=check, baseline=True, isolate=isolate)
    assert (run.check_before, run.error_code) == ("passed", "check_failed")
