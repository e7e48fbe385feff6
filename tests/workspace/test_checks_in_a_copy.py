"""A check in a copy must test the copy, whatever leads it back to the user's folder."""

import os
import sys
from pathlib import Path

import pytest

import tierdown
from tests.checking.project import excusing
from tests.serving import worked_out
from tests.workspace.trees import overfull_past
from tests.writers import once, put, read, sh, tree

pytestmark = pytest.mark.usefixtures("busy_repo")


def test_an_editable_install_in_an_outside_environment_on_the_path_tests_the_childs_code(tmp_path, monkeypatch):
    put({"src/lib.py": "N = 1\n"})
    sh(f"{sys.executable} -m venv --without-pip {tmp_path}")
    sh(f"echo $PWD/src > $(echo {tmp_path}/lib/*/site-packages)/lib.pth")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
    assert once(
        "$ echo 'N = 2' > src/lib.py", isolate=True, verify="python -c 'import lib; assert lib.N == 2'"
    ).verified


BY_A_FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(self, name, path, target=None):
        return importlib.util.spec_from_file_location(name, "{}/src/lib.py") if name == "lib" else None
sys.meta_path.append(Finder())
"""


@pytest.mark.parametrize("work", ["echo 'N = 2' > src/lib.py", "mv src/lib.py src/moved.py"])
@pytest.mark.parametrize("install", ["{}/src", "import __editable___finder"])
def test_so_does_one_in_an_environment_that_only_a_script_names(install, work, tmp_path):
    put({"src/lib.py": "N = 1\n", "run.sh": f"{tmp_path}/bin/python -B -c 'import lib; assert lib.N == 1'"})
    sh(f"{sys.executable} -m venv --without-pip {tmp_path}")
    [packages] = tmp_path.glob("lib/*/site-packages")
    (packages / "lib.pth").write_text(install.format(os.getcwd()))
    (packages / "__editable___finder.py").write_text(BY_A_FINDER.format(os.getcwd()))
    run = once(f"$ {work}", isolate=True, verify="sh run.sh")
    assert (run.error_code, read("src/lib.py")) == ("check_failed", "N = 1\n")


BY_A_MAPPING = """
import importlib.util, os, sys
MAPPING = {{"lib": "{}/src/lib"}}
class Finder:
    def find_spec(self, name, path, target=None):
        if name in MAPPING and os.path.exists(file := MAPPING[name] + ".py"):
            return importlib.util.spec_from_file_location(name, file)
sys.meta_path.append(Finder())
"""


@pytest.mark.parametrize("finder", [BY_A_FINDER, BY_A_MAPPING])
def test_an_editable_installs_finder_is_not_taken_for_a_way_to_the_users_code(finder, landlock, tmp_path):
    put({"src/lib.py": "N = 1\n"})
    sh(f"{sys.executable} -m venv --without-pip {tmp_path}")
    [packages] = tmp_path.glob("lib/*/site-packages")
    (packages / "lib.pth").write_text("import __editable___finder")
    (packages / "__editable___finder.py").write_text(finder.format(os.getcwd()))
    check = f"{tmp_path}/bin/python -c 'import lib; assert lib.N == 2'"
    assert once("$ echo 'N = 2' > src/lib.py", hold=True, verify=check).verified


@pytest.fixture
def installed_outside(tmp_path):
    """A package that an environment outside the project has as an editable install, and has compiled."""
    put(
        {
            ".gitignore": "__pycache__",
            "src/shop/__init__.py": "",
            "src/shop/cart.py": "N = 1\n",
            "src/lib.py": "N = 1\n",
        }
    )
    sh(f"{sys.executable} -m venv --without-pip {tmp_path}")
    sh(f"echo $PWD/src > $(echo {tmp_path}/lib/*/site-packages)/lib.pth")
    sh(f"{tmp_path}/bin/python -I -c 'import lib, shop.cart'")
    return f"{tmp_path}/bin/python"


@pytest.mark.parametrize(
    ("work", "check", "holds"),
    [
        (
            "echo 'N = 2' > src/shop/cart.py",
            "env -u PYTHONPATH {} -c 'import shop.cart; assert shop.cart.N == 1'",
            False,
        ),
        ("echo 'N = 2' > src/lib.py", "{} -I -c 'import lib; assert lib.N == 1'", False),
        ("touch src/shop/new.py", "{} -I -c 'import shop.new'", True),
    ],
)
def test_an_editable_install_that_cannot_be_overruled_never_tests_the_users_code(
    work, check, holds, installed_outside, backend
):
    start = once if backend == "bubblewrap" else tierdown.run
    run = start(f"$ {work}", isolate=True, verify=check.format(installed_outside))
    if backend == "bubblewrap":
        assert (run.verified, run.error_code) == (holds, None if holds else "check_failed")
    else:
        assert (run.error_code, len(run.attempts), run.changes) == ("cannot_isolate", 1, "held")
        assert "and not the copy that it is to test" in run.error


@pytest.mark.parametrize(
    ("work", "script"),
    [
        ("echo TODO > docs/a.md", "! grep -r TODO {}/docs 2>/dev/null"),
        ("echo TODO > docs/NEW", "! grep -r TODO {}/docs"),
        ("touch junk", "test ! -e {}/junk"),
        ("rm docs/a.md", "cd {} && test -e docs/a.md"),
    ],
)
def test_a_script_that_names_the_users_folder_passes_no_wrong_work(work, script, backend, workspace):
    put({"docs/a.md": "", "s.sh": script.format(workspace)})
    before = tree()
    run = once(f"$ {work}", isolate=True, verify="sh s.sh")
    assert (run.error_code, tree()) == ("check_failed" if backend == "bubblewrap" else "cannot_isolate", before)


def test_it_passes_right_work_and_what_it_writes_stays_in_the_copy(backend, workspace):
    script = f"cd {workspace} && grep new a && git log -1 && touch report"
    put({"s.sh": script})
    run = once("$ echo new > a; echo '# seen' >> s.sh", isolate=True, verify="sh s.sh")
    assert (run.verified, run.files_changed, Path("report").exists()) == (True, ("a", "s.sh"), False)
    assert read("s.sh") == f"{script}# seen\n"


@pytest.mark.parametrize("spelling", ["~/{}", '"$HOME"/{}', "$PWD_LINK"])
def test_so_does_one_that_starts_at_home_or_goes_through_a_link(spelling, landlock, workspace, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(workspace)
    monkeypatch.setenv("PWD", str(tmp_path / "link"))
    monkeypatch.setenv("HOME", str(workspace.parent))
    folder = spelling.format(workspace.name).replace("$PWD_LINK", str(tmp_path / "link"))
    put({"s.sh": f"test -e {folder}/new\n"})
    run = once("$ touch new; echo : >> s.sh", isolate=True, verify=f"sh -e s.sh && test -e {folder}/new")
    assert (run.verified, read("s.sh")) == (True, f"test -e {folder}/new\n:\n")


def test_a_failure_that_comes_from_the_led_path_itself_does_not_climb(landlock, workspace):
    put({"paths": f"{workspace}\n"})
    run = tierdown.run("$ echo x > a", isolate=True, verify=f"test $(wc -c < paths) -le {len(str(workspace)) + 1}")
    assert (run.error_code, len(run.attempts), "Your folder is named in paths" in run.error) == (
        "cannot_isolate",
        1,
        True,
    )


def test_a_failure_that_has_nothing_to_do_with_that_path_is_the_childs(landlock, workspace):
    put({"paths": f"{workspace}\n"})
    assert once("$ echo x > a", isolate=True, verify="grep y a").error_code == "check_failed"


def test_under_bubblewrap_a_way_from_outside_the_project_leads_to_the_copy_too(bubblewrap, workspace, tmp_path):
    (tmp_path / "check.sh").write_text(f"! grep -rs TODO {workspace}")
    assert once("$ echo TODO > NEW", isolate=True, verify=f"sh {tmp_path}/check.sh").error_code == "check_failed"
    assert once("$ echo x > NEW", hold=True, verify=f"sh {tmp_path}/check.sh").verified


def test_without_it_such_a_way_is_noticed_even_if_the_work_is_one_new_file(landlock, workspace, tmp_path):
    put({"docs/a.md": ""})
    (tmp_path / "check.sh").write_text(f"! grep -r TODO {workspace}/docs")
    assert once("$ echo TODO > docs/NEW", isolate=True, verify=f"sh {tmp_path}/check.sh").error_code == "cannot_isolate"


SILENT_CHECKS = [
    ("echo TODO > a", "! grep -s TODO $d/a"),
    ("echo TODO > a", "cd $d/docs && ! grep -s TODO ../a"),
    ("echo TODO > a", "ln -s $d/a $TMPDIR/other && ! grep -s TODO $TMPDIR/other"),
    ("echo TODO > new", "! grep -s TODO $d/new"),
    ("echo TODO > docs/new", "! grep -rs TODO $d/docs"),
    ("mkdir -p new/deep; touch new/deep/x", "test ! -e $d/new/deep/x"),
    ("touch junk", "! ls $d | grep junk"),
    ("rm docs/a.md", "test -e $d/docs/a.md"),
    ("chmod +x a", "test ! -x $d/a"),
    (": > a", "test -s $d/a"),
    ("ln -sfn gone link", "test -e $d/link/a.md"),
]


@pytest.mark.parametrize(("work", "check"), SILENT_CHECKS)
def test_such_a_way_verifies_no_held_work_even_if_it_is_silent(work, check, landlock, workspace):
    put({"docs/a.md": ""})
    Path("link").symlink_to("docs")
    run = once(f"$ {work}", hold=True, verify=f"d={worked_out(workspace)}; {check}")
    assert (run.status, run.verified, "in your folder, and not the child's" in str(run.warnings)) == (
        "completed",
        None,
        True,
    )


def test_a_file_whose_name_is_no_text_is_named(landlock, workspace):
    run = once("$ touch $'caf\\xe9'", hold=True, verify=f"test ! -e {worked_out(workspace)}/$'caf\\xe9'")
    assert (run.verified, "/caf\\xe9 in your folder" in run.warnings[-1]) == (None, True)


def test_a_check_that_outlasts_its_time_while_it_is_watched_is_run_without(landlock):
    busy_if_watched = 'case "$GRADLE_OPTS" in *daemon*) while :; do test -e a; done;; esac'
    run = once("$ echo x > a", hold=True, verify=busy_if_watched, settings={"command_timeout": 2})
    assert (run.status, run.verified, "otherwise while it is watched" in str(run.warnings)) == ("completed", None, True)


def test_nor_does_it_excuse_a_regression_in_place(landlock, workspace, scripted):
    scripted.script(excusing)
    check = f"grep -qsx a {worked_out(workspace)}/a || ! echo wrong"
    run = once("$ echo bad > a", settings={"verify": check})
    assert (run.status, "cannot test a copy" in run.error) == ("failed", True)


def test_a_way_to_files_that_are_the_same_in_the_copy_does_no_harm(landlock, workspace):
    put({"docs/a.md": ""})
    check = f"cd {worked_out(workspace)} && ls . docs && cat b docs/a.md && test ! -e docs/a"
    assert once("$ echo x > a", hold=True, verify=check).verified


@pytest.mark.parametrize("work", ["sed -i s/good/bad/ data/*/*", "rm -r data"])
def test_after_a_large_change_no_file_of_the_users_is_left_to_stray_into(work, backend, workspace, tmp_path):
    put({f"data/{number % 3}/{number}": "good" for number in range(250)})
    (tmp_path / "any.sh").write_text(f"grep good {workspace}/data/0/102")
    run = once(f"$ {work}", isolate=True, verify=f"sh {tmp_path}/any.sh")
    assert (run.status, run.changes, read("data/0/0")) == ("failed", "held", "good")


def test_a_check_that_needs_an_ignored_file_of_an_editors_does_not_climb():
    put({".gitignore": ".vscode", ".vscode/settings.json": "{}"})
    run = tierdown.run("$ echo x > a", isolate=True, verify="test -e .vscode/settings.json")
    assert (run.error_code, len(run.attempts)) == ("cannot_isolate", 1)


def test_a_set_up_still_finds_the_users_ignored_files(backend, workspace):
    put({".gitignore": "local.cfg", "local.cfg": "mine", "set_up.sh": f"cp {workspace}/local.cfg ."})
    assert once("$ echo x > a", isolate=True, setup="sh set_up.sh", verify="grep mine local.cfg").verified


def test_a_check_that_needs_one_by_its_path_does_not_climb(backend, workspace):
    put({".gitignore": "local.cfg", "local.cfg": "mine", "s.sh": f"grep mine {workspace}/local.cfg"})
    run = tierdown.run("$ echo x > a", isolate=True, verify="sh s.sh")
    assert (run.error_code, len(run.attempts)) == ("cannot_isolate", 1)


def test_the_copy_shows_no_denied_file_in_the_users_place(bubblewrap, workspace):
    put({"app/key.pem": "K", "look.sh": f"cd {workspace}; grep new a && ! cat app/key.pem 2>/dev/null"})
    settings = {"sandbox": True, "deny_read": ["**/key.pem"]}
    assert once("$ echo new > a", isolate=True, verify="sh look.sh", settings=settings).verified


@pytest.mark.parametrize(
    ("work", "place"), [("echo x > libs/nested/a", "libs/nested"), ("mv libs/nested here", "here")]
)
def test_nor_does_it_cover_a_nested_repositorys_commits(work, place, bubblewrap):
    sh("git clone -q . libs/nested")
    run = once(f"$ {work}", hold=True, verify=f"git -C {place} log | grep start")
    assert run.verified, run.error


def test_a_folder_of_the_users_that_checks_may_write_stays_theirs(bubblewrap, workspace):
    put({".gitignore": "out", "out/old": ""})
    settings = {"sandbox_allow": [str(workspace / "out")]}
    put({"look.sh": f"grep new {workspace}/a"})
    assert once("$ echo new > a", isolate=True, verify="sh look.sh", settings=settings).verified


def test_more_than_bubblewrap_can_hide_is_no_pass(bubblewrap, monkeypatch):
    monkeypatch.setattr("tierdown.tools.shell.guard.bubblewrap._MOST_MOUNTS", 60)
    settings = {"sandbox": True, "deny_read": ["**/*.pem"]}
    run = once("$ touch {0..60}.pem", isolate=True, verify="true", settings=settings)
    assert (run.error_code, run.changes, "cannot hide more than 60" in run.error) == ("check_cannot_run", "held", True)


def test_a_large_change_passes_with_an_editable_install(installed_outside, backend):
    put({f"src/shop/m{number}.py": "N = 1\n" for number in range(250)})
    check = f"{installed_outside} -c 'import shop.m7; assert shop.m7.N == 2'"
    assert once("$ sed -i s/1/2/ src/shop/*.py", isolate=True, verify=check).verified


@pytest.mark.parametrize("start", ["PYTHONPATH=.", "export PYTHONPATH='a b':~/c;", "env PYTHONPATH=."])
def test_a_check_that_sets_pythonpath_still_tests_the_childs_code(start, installed_outside):
    check = f"{start} {installed_outside} -c 'import lib; assert lib.N == 2'"
    assert once("$ echo 'N = 2' > src/lib.py", isolate=True, verify=check).verified


def test_a_check_may_read_the_users_files_that_the_child_has_not_changed(installed_outside):
    assert once("$ echo x > a", isolate=True, verify=f"{installed_outside} -I -c 'import shop.cart'").verified


def test_a_regression_is_no_old_failure_where_the_comparison_strays_into_the_users_files(installed_outside, backend):
    settings = {"verify": f"{installed_outside} -I -c 'import lib; assert lib.N == 1'"}
    run = once("$ echo 'N = 22' > src/lib.py", settings=settings)
    expected = ("check_failed", False) if backend == "bubblewrap" else ("unverified", True)
    assert (run.error_code, "cannot test a copy" in run.error) == expected


def test_an_environments_own_sitecustomize_still_runs(tmp_path):
    sh(f"{sys.executable} -m venv --without-pip {tmp_path}")
    [packages] = tmp_path.glob("lib/*/site-packages")
    (packages / "sitecustomize.py").write_text("print('its own')")
    assert once(f"$ {tmp_path}/bin/python -c pass", isolate=True).text == "Done.\nits own"


# A pass that rests on what the worktree lacks

OVER_THE_DATA = 'for each in data/*; do [ ! -e "$each" ] || cmp "$each" a || exit; done'


def test_work_for_a_branch_that_passes_only_for_want_of_an_ignored_file_has_failed():
    put({".gitignore": "data", "data/expected": "right\n"})
    assert once("$ echo wrong > a", branch="work", verify=OVER_THE_DATA).error_code == "check_failed"
    run = once("$ echo right > a", branch="work", verify=OVER_THE_DATA)
    assert (run.verified, run.files_changed) == (True, ("a",))


def test_a_check_that_passes_only_for_want_of_an_ignored_file_has_failed():
    put({".gitignore": "data", "data/expected": "right\n"})
    before = tree()
    run = once("$ echo wrong > a", isolate=True, verify=OVER_THE_DATA)
    assert (run.error_code, "among data/expected" in run.error, tree()) == ("check_failed", True, before)
    run = once("$ echo right > a", isolate=True, verify=OVER_THE_DATA)
    assert (run.verified, run.files_changed, read("data/expected")) == (True, ("a",), "right\n")


@pytest.mark.parametrize(("expected", "status"), [("a\n", "failed"), ("never\n", "completed")])
def test_a_skipped_test_of_the_project_is_compared_with_the_ignored_files_there(expected, status):
    put({".gitignore": "data", "data/expected": expected})
    run = once("$ echo other > a", isolate=True, settings={"verify": f"({OVER_THE_DATA}) >/dev/null || ! echo differs"})
    assert (run.status, bool(run.verified)) == (status, False)


@pytest.mark.parametrize(("ignored", "runs"), [(".vscode/settings.json", 1), ("app.log", 1), ("made", 1), ("db", 2)])
def test_the_check_runs_again_only_for_a_file_that_could_matter(ignored, runs, tmp_path):
    put({".gitignore": f"{ignored}\nmade", ignored: ""})
    check = f"echo >> {tmp_path}/runs"
    assert once("$ echo x > a", hold=True, setup="touch made", verify=check, sandbox=False).verified
    assert (tmp_path / "runs").read_text() == "\n" * runs


@pytest.mark.parametrize(("test", "verified"), [("ok 1 - sums # SKIP no data", None), ("ok 1 - sums", True)])
def test_a_skip_beside_a_data_set_that_is_too_large_to_copy_verifies_nothing(test, verified, monkeypatch):
    overfull_past(5, monkeypatch)
    put({".gitignore": "data", **{f"data/{number}": "" for number in range(20)}})
    run = once("$ echo x > a", isolate=True, verify=f"printf 'TAP version 13\\n{test}\\n1..1\\n'")
    assert (run.status, run.verified) == ("completed", verified)


def test_an_ignored_file_that_is_too_large_to_store_is_not_copied():
    put({".gitignore": "disk.img"})
    sh("truncate -s 30G disk.img")
    assert once("$ echo x > a", isolate=True, verify="test ! -e disk.img").verified
