"""The shipped tasks' checks, run as a trial runs them."""

import json
import os
import runpy
import shlex
import subprocess

import pytest

from tests.analysis.evaluation.solutions import SOLUTIONS, Edit, LookUp
from tierdown.analysis.evaluation import sample
from tierdown.config.files import DATA

TASKS = sample.tasks()
CASES = list(zip(TASKS.values(), SOLUTIONS, strict=True))


def cases(kind):
    return [pytest.param(*case, id=str(line)) for line, case in enumerate(CASES, 1) if isinstance(case[1], kind)]


@pytest.fixture
def project(tmp_path):
    return sample.stage(tmp_path)


def check(task, project, answer=""):
    (project.parent / "answer").write_text(answer)
    env = os.environ | {"TIERDOWN_ANSWER_FILE": str(project.parent / "answer")}
    return subprocess.run(task["verify"], shell=True, cwd=project, env=env, capture_output=True, text=True)


def test_half_are_look_ups_and_half_edits():
    assert [task["agent"] for task in TASKS.values()] == ["explore", "worker"] * 10


@pytest.mark.parametrize(("task", "solution"), cases(LookUp))
def test_a_look_up_passes_on_its_answer_alone(task, solution, project):
    assert check(task, project).returncode == 1
    wrong = check(task, project, f"It is not {solution.right}.\nANSWER: {solution.wrong}")
    assert (wrong.returncode, wrong.stderr) == (1, f"{solution.wrong} is not the answer.\n")
    assert check(task, project, f"See the code.\r\n\r\n**Answer:** `{solution.right}`.\r\n").returncode == 0


@pytest.mark.parametrize(("task", "solution"), cases(Edit))
def test_an_edit_fails_before_and_when_wrong_and_passes_after(task, solution, project):
    digest = runpy.run_path(str(DATA / "eval/check.py"))["digest"]
    probes = json.loads(shlex.split(task["verify"])[-1])["probes"]
    assert list(probes.values()) == [digest(repr(value)) for value in solution.values]
    module = project / "lending" / f"{solution.module}.py"
    before = module.read_text()
    assert before.count(solution.old) == 1
    for text in (solution.old, solution.wrong):
        module.write_text(before.replace(solution.old, text))
        done = check(task, project)
        assert (done.returncode, done.stderr[:6]) == (1, "Wrong:")
    module.write_text(before.replace(solution.old, solution.right))
    done = check(task, project)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_look_ups_answers_are_what_the_project_does(project):
    script = """
from datetime import date
from lending import fines, loans, members, notices, settings
def refusal(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return error
day = date(2024, 3, 1)
print(settings.get("loan_days", "mobile"))
print(refusal(loans.lend, members.Member("A", 30, loans=12, owed=2000), "Moss", day).code)
print(notices.channel(45))
print(members.LOAN_LIMITS[members.category(members.Member("A", 15, is_staff=True))])
print(fines.fine(day, date(2024, 3, 6), "harbour"))
print(type(refusal(loans.renew, loans.Loan("Moss", day, "hillside", 1), day, 2)).__name__)
print(settings.get("fine_cap"))
"""
    python, env = shlex.split(TASKS[1]["verify"])[0], {SOLUTIONS[2].right: "77"}
    printed = subprocess.check_output([python, "-S", "-c", script], cwd=project, env=env, text=True).split()
    assert printed == [*(SOLUTIONS[line - 1].right for line in (1, 5, 9, 11, 15, 17)), "77"]


def test_a_list_of_guesses_does_not_pass(project):
    assert check(TASKS[1], project, "ANSWER: 28 or 21").returncode == 1
    assert check(TASKS[1], project, "ANSWER: 28\nANSWER: 21").returncode == 1


@pytest.mark.parametrize("text", ["raise SystemExit(0)", "import os; print('[]'); os._exit(0)", "print(1); 1 / 0"])
def test_a_project_that_ends_the_check_early_does_not_pass(text, project):
    for name in ("lending/__init__.py", "json.py", "hashlib.py", "sitecustomize.py"):
        (project / name).write_text(text)
    assert check(TASKS[2], project).returncode == 1
