"""In the user's own folder: whatever a child's command destroys, undo brings back, or it says why it cannot."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import tierdown
from tests.in_process import command, command_json
from tests.support import soon
from tests.workspace.trees import git, overfull_past, picture
from tests.writers import after, obey, once, put, read, sh
from tierdown.testing import by_turn, call
from tierdown.workspace import placing, snapshots, store
from tierdown.workspace.folder import walk
from tierdown.workspace.stored import listings

pytestmark = pytest.mark.usefixtures("busy_repo")


def undone_exactly(task, **options):
    """Run the task, see that undo and apply each give exactly the other picture, and leave it undone."""
    before = picture()
    run = once(task, **options)
    changed = picture()
    assert changed != before
    command("undo", run.id)
    assert picture() == before
    command("apply", run.id)
    assert picture() == changed
    command("undo", run.id)
    assert picture() == before
    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [("git clean -fdxq", (".env", "data/dev.db", "untracked")), ("cp .env.example .env", (".env",))],
)
def test_ignored_files_come_back(line, expected):
    put({".gitignore": ".env\ndata/\n", ".env.example": "KEY=\n", ".env": "KEY=mine\n", "data/dev.db": b"\0rows"})
    sh("git add .gitignore .env.example")
    run = undone_exactly(f"$ {line}")
    assert run.files_changed == expected
    assert not any("changed no file" in each for each in run.warnings)


def test_an_ignored_file_is_named_and_in_no_diff():
    put({".env": "KEY=mine\n"})
    printed, notes = command("diff", once("$ echo KEY=childs > .env; echo x > a").id, "--stat")
    assert (".env" in printed, "1 file changed" in printed) == (False, True)
    assert "not shown, being ignored, large or a folder: .env" in notes


def test_a_folder_that_is_moved_out_of_a_rules_reach_comes_back_with_all_that_was_in_it():
    put({".gitignore": "/app/.env\nnode_modules\n", "app/main": "m", "app/.env": "KEY=mine", "app/node_modules/x": "x"})
    sh("git add -A")
    run = undone_exactly("$ git mv app service")
    assert "KEY" not in tierdown.Runs().diff(run.id).patch


def test_a_large_file_comes_back():
    put({"data.csv": os.urandom(1024**2) * 21})
    run = undone_exactly("$ rm data.csv")
    assert (run.files_changed, run.warnings) == (("data.csv",), ())


@pytest.fixture
def unstored(monkeypatch, busy_repo):
    monkeypatch.setattr(store, "FILE_BYTES", 1000)
    put({"huge": "x" * 2000})


@pytest.mark.usefixtures("unstored")
@pytest.mark.parametrize("line", ["rm huge", "echo y >> huge"])
def test_undo_refuses_where_it_cannot_be_whole_and_then_does_part_on_request(line):
    run = once(f"$ {line}; echo x > a")
    assert run.files_changed == ("a", "huge")
    assert any("huge cannot be undone" in each for each in run.warnings)
    changed = picture()
    [refusal] = command_json("undo", run.id, status=2)
    assert (refusal["error"]["code"], "--partial" in refusal["error"]["message"]) == ("not_stored", True)
    assert picture() == changed
    printed, notes = command("undo", run.id, "--partial")
    assert (printed.startswith("Undid a."), "Left huge, which no snapshot holds" in notes) == (True, True)
    assert picture() == changed | {"a": (b"a\n", "0o644")}


@pytest.mark.usefixtures("unstored")
@pytest.mark.parametrize("line", ["mv huge sub/moved", "cp huge new; echo y >> new"])
def test_the_only_copy_of_a_file_in_no_snapshot_survives_undo_and_apply(line):
    assert undone_exactly(f"$ {line}").warnings == ()


def test_a_file_past_one_snapshots_room_is_known_and_the_small_ones_are_stored(monkeypatch):
    monkeypatch.setattr(snapshots, "SNAPSHOT_BYTES", 3000)
    put({"one": "1" * 2000, "two": "2" * 2500})
    undone_exactly("$ rm a one; mv two moved")


@pytest.mark.parametrize("line", ["chmod 700 sub; touch sub/new", "chmod 755 keys; rm keys/old"])
def test_a_folders_permissions_are_undone_with_a_file_in_it(line):
    put({"keys/old": "", "keys/kept": "", "sub/kept": ""})
    sh("chmod 700 keys")
    run = undone_exactly(f"$ {line}")
    command("apply", run.id)
    assert sh("stat -c %a sub") == sh("stat -c %a keys")


@pytest.mark.parametrize("more", ["", "touch keys/childs"])
def test_a_private_folder_stays_private_around_a_file_that_the_user_has_put_in_it(more):
    run = once(f"$ mkdir -m 700 keys; {more}")
    put({"keys/mine": ""})
    command("undo", run.id)
    assert (os.listdir("keys"), Path("keys").stat().st_mode & 0o777) == (["mine"], 0o700)


def test_an_ignored_folder_with_very_many_files_comes_back(monkeypatch):
    monkeypatch.setattr(walk, "FILES_ALWAYS_RECORDED", 3)
    put({".gitignore": "images\n"} | {f"images/{number}": str(number) for number in range(30)})
    undone_exactly("$ echo x > images/1; git clean -fdxq images/2 images/3")


def test_ignored_folders_share_one_snapshots_room_and_leave_the_source_its_own(monkeypatch):
    monkeypatch.setattr(walk, "FILES_ALWAYS_RECORDED", 3)
    monkeypatch.setattr(snapshots, "FILES_IN_A_REPOSITORY", 20)
    monkeypatch.setattr(snapshots, "FILES_IN_IGNORED_FOLDERS", 20)
    put({".gitignore": "set*\n"} | {f"set{number % 2}/{number}": "" for number in range(38)})
    run = once("$ echo x > a; rm set0/0 set1/1")
    assert run.files_changed == ("a", "set0/0", "set1/1")
    assert len(command_json("undo", run.id, "--partial")[0]["moved"]) == 2


def test_an_ignored_folder_that_is_too_large_is_known_by_its_fingerprint(monkeypatch):
    monkeypatch.setattr(walk, "FILES_ALWAYS_RECORDED", 3)
    monkeypatch.setattr(snapshots, "SNAPSHOT_BYTES", 1000)
    put({".gitignore": "images\n"} | {f"images/{number}": "x" * 300 for number in range(5)})
    assert once("$ echo x > a").files_changed == ("a",)
    undone_exactly("$ mv images sub/")
    run = once("$ rm images/1")
    assert any("images/1 cannot be undone" in each for each in run.warnings)
    assert command_json("undo", run.id, status=2)[0]["error"]["code"] == "not_stored"


@pytest.fixture
def data_set(monkeypatch, busy_repo):
    overfull_past(20, monkeypatch)
    monkeypatch.setattr(listings, "_MOST_PATHS", 20)
    put({".gitignore": "data\n"} | {f"data/z/{name}/x": name for name in ("one", "two")})
    sh("mkdir data/empty; cd data; touch $(seq 30)")


@pytest.mark.usefixtures("data_set")
@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("rm data/z/one/x", "data/z/one/x"),
        ("rm -r data/z/one; touch data/new", "data/z/one/"),
        ("cp -p data/z/two/x data/z/one/x", "data/z/one/x"),
        ("cd data/z; mv one x; mv two one; mv x two", "data/z/one/, data/z/two/"),
        ("mv data sub/; rm sub/data/z/one/x", "sub/data/z/one/x"),
        ("rm data/[0-9]*", "data/"),
        ("chmod 700 data", "data/"),
        ("cd data; touch $(seq 100 130)", "data/"),
    ],
)
def test_every_loss_in_an_overfull_folder_is_named_and_undo_refuses(line, named):
    run = once(f"$ echo x > a; {line}")
    assert any(each.startswith(f"The changes to {named} cannot be undone") for each in run.warnings), run.warnings
    assert command_json("undo", run.id, status=2)[0]["error"]["code"] == "not_stored"


@pytest.mark.usefixtures("data_set")
def test_new_files_in_an_overfull_folder_are_undone():
    run = undone_exactly("$ mkdir -p data/z/new/empty; echo x | tee data/z/new/x data/empty/x")
    assert run.files_changed == ("data/empty/x", "data/z/new/empty/", "data/z/new/x")


@pytest.mark.usefixtures("data_set")
def test_a_file_that_the_user_adds_to_an_overfull_folder_between_commands_is_not_the_childs(scripted):
    def with_the_user(request):
        if request.turn:
            put({"data/mine": "mine"})
        return obey(request)

    scripted.script(with_the_user)
    assert once("$ touch data/new").files_changed == ("data/new",)


@pytest.mark.usefixtures("data_set")
def test_a_loss_is_named_where_there_was_no_time_to_list_the_folder(monkeypatch):
    monkeypatch.setattr(listings, "SECONDS", 0)
    assert once("$ rm data/z/one/x").files_changed == ("data/z/one/",)


@pytest.mark.parametrize("was_recorded", [False, True])
def test_a_data_folder_with_a_placeholder_does_not_end_all_snapshots(monkeypatch, was_recorded):
    put({".gitignore": "data/*\n!data/.gitkeep\n", "data/.gitkeep": ""})
    sh("git add data")
    if was_recorded:
        once("$ echo x > b")
    overfull_past(20, monkeypatch)
    monkeypatch.setattr(snapshots, "FILES_IN_A_REPOSITORY", 20)
    put({f"data/{number // 2}/{number}": "" for number in range(30)})
    assert undone_exactly("$ echo x > a").files_changed == ("a",)
    assert once("$ rm -r data/1").files_changed == ("data/1/",)


def test_source_under_rules_that_ignore_all_else_is_never_overfull(monkeypatch):
    overfull_past(3, monkeypatch)
    put({".gitignore": "*\n!*/\n!*.py\n"} | {f"src/{number}.py": "" for number in range(5)})
    assert undone_exactly("$ rm src/1.py").files_changed == ("src/1.py",)


@pytest.mark.parametrize("line", ["rm -rf .git", "rm -rf .git; git init -q"])
def test_a_repository_that_the_child_removed_can_be_put_back(line):
    once("$ true")
    sh("git commit -qam unpushed")
    run = once(f"$ echo x > a; {line}")
    [warning] = (each for each in run.warnings if "The repository's .git was" in each)
    command("prune")
    assert warning in command("undo", run.id)[1]
    sh(warning.partition("To reverse that: ")[2])
    assert sh("git fsck 2>/dev/null >&2; git log --format=%s; git status -suno") == "unpushed\nstart\n"


def test_a_run_that_was_not_recorded_is_not_said_to_be_undone(monkeypatch):
    monkeypatch.setattr(snapshots, "FILES_IN_A_REPOSITORY", 3)
    run = once("$ echo y > a")
    assert run.status == "completed"
    assert any("cannot be undone" in each and "over 3 files" in each for each in run.warnings)
    assert command_json("undo", run.id, status=2)[0]["error"]["code"] == "not_recorded"


@pytest.mark.parametrize(
    ("folder", "files", "is_recorded"),
    [
        ("node_modules", {}, False),
        ("env", {"env/pyvenv.cfg": ""}, False),
        ("env", {"env/pyvenv.cfg": "", ".gitignore": "", "env/.gitignore": "*"}, False),
        ("app", {"app/pyvenv.cfg": "", ".gitignore": ""}, True),
        ("dist", {"package.json": "{}", ".gitignore": "dist/*"}, False),
        ("target", {"Cargo.toml": ""}, False),
        ("target", {}, True),
        ("dist", {"package.json": "{}"}, False),
        ("sub/build", {"package.json": "{}"}, True),
        ("docs/dist", {"docs/package.json": "{}", ".gitignore": ""}, True),
    ],
)
def test_only_ignored_folders_that_a_tool_makes_again_stay_out(folder, files, is_recorded):
    put({".gitignore": f"{folder}\n", f"{folder}/x": "mine"} | files)
    assert once(f"$ echo y > {folder}/x").files_changed == ((f"{folder}/x",) if is_recorded else ())


def test_a_remade_folder_with_a_tracked_file_is_recorded_and_one_that_goes_is_named():
    put({".gitignore": "dist\nnode_modules\n", "package.json": "{}", "dist/x": "x", "node_modules/m/x": "x"})
    sh("git add -f dist/x")
    run = once("$ rm -r dist node_modules")
    assert run.files_changed == ("dist/x",)
    assert any(each.startswith("node_modules/ went during the run. No snapshot holds") for each in run.warnings)


@pytest.mark.parametrize(
    ("line", "warned", "left"),
    [
        ("rm -r dist; mkdir dist; echo new > dist/app.js", "dist/CNAME went", "dist/CNAME, dist/app.js"),
        ("echo new > dist/app.js", None, "dist/app.js"),
        ("echo new > node_modules/m/dist/x", "node_modules/m/dist/x changed", "node_modules/m/dist/x"),
        ("mkdir node_modules/n; touch node_modules/n/x", None, "node_modules/n/x"),
        (
            "mkdir node_modules/.cache; touch node_modules/.cache/x; ln node_modules/m/dist/x node_modules/.cache/link",
            None,
            None,
        ),
    ],
)
def test_a_commands_work_in_a_remade_folder_is_named_and_a_checks_is_not(line, warned, left):
    put({".gitignore": "dist\nnode_modules\n", "package.json": "{}", "node_modules/m/dist/x": "patched"})
    put({"dist/app.js": "built", "dist/CNAME": "mine"})
    run = once(f"$ echo x > a; {line}", verify="touch dist/checked")
    assert [each.partition(" during the run")[0] for each in run.warnings] == ([warned] if warned else [])
    notes = [each for each in command("undo", run.id)[1].splitlines() if each.startswith("Left")]
    assert notes == ([f"Left the changes to {left}, in a folder that a tool makes again."] if left else [])


def test_a_folder_that_is_ignored_later_leaves_the_snapshots():
    put({"package.json": "{}", "dist/x": "x"})
    assert once("$ echo y > dist/x").files_changed == ("dist/x",)
    put({".gitignore": "dist\n"})
    assert once("$ echo z > dist/x").files_changed == ()


def test_another_checkout_of_the_repository_inside_it_is_nobodys_work():
    sh("git worktree add -q .claude/worktrees/other")
    assert once("$ echo x | tee a .claude/worktrees/other/a").files_changed == ("a",)


@pytest.mark.parametrize(
    "line",
    [
        "rm -r key keys",
        "chmod 644 key; chmod 755 keys",
        "echo x > logs/new",
        "rmdir logs",
        "mkdir -p new/empty logs/new",
    ],
)
def test_private_files_and_empty_folders_stay_what_they_were(line):
    put({"key": "secret", "keys/other": "secret"})
    sh("chmod 600 key; chmod 700 keys; mkdir logs")
    undone_exactly(f"$ {line}")


@pytest.mark.parametrize("line", ["echo x > keys/other", "chmod u+w fixed; mv fixed moved", "chmod 700 sub"])
def test_a_folders_own_permissions_outlast_an_isolated_run_and_its_undo(line):
    put({"keys/other": "secret", "fixed/x": "x"})
    sh("chmod 700 keys; chmod 555 fixed")
    undone_exactly(f"$ {line}", isolate=True)


def test_an_empty_folder_that_a_file_tool_wrote_in_stays(scripted):
    sh("mkdir logs")
    scripted.script(by_turn(call("write", path="logs/deeper/new", content="x"), "Done."))
    assert undone_exactly("Write.").files_changed == ("logs/deeper/new",)


@pytest.mark.parametrize("line", ["mv vendored moved", "rm -rf vendored", "rm -rf vendored; git init -q vendored"])
def test_a_nested_repository_comes_back_in_one_place_with_its_commits(line):
    sh("git clone -q . vendored")
    git("vendored", "commit -q --allow-empty -m unpushed")
    undone_exactly(f"$ {line}")
    assert sh("git -C vendored log --format=%s; git -C vendored status -s") == "unpushed\nstart\n"
    assert not Path("moved").exists()


def test_a_repository_that_the_child_cloned_goes_and_comes_whole():
    run = undone_exactly("$ git clone -q . clone")
    command("apply", run.id)
    assert sh("git -C clone rev-parse --show-toplevel; git -C clone status -s").strip() == str(Path("clone").resolve())


def test_a_rename_that_changes_only_letter_case():
    put({"button.js": "b"})
    sh("git add -A; git config core.ignorecase true")
    for options in ({}, {"isolate": True}):
        assert undone_exactly("$ mv button.js Button.js", **options).files_changed == ("Button.js", "button.js")


def test_undo_leaves_a_database_and_a_log_that_are_being_written():
    put({".gitignore": "*.log\ndev.db*\n", "server.log": "started\n"})
    with closing(sqlite3.connect("dev.db")) as database, open("server.log", "a"):
        database.executescript("PRAGMA journal_mode = wal; CREATE TABLE rows (x)")
        insert = "import sqlite3; sqlite3.connect('dev.db').executescript('INSERT INTO rows VALUES (1)')"
        run = once(f'$ echo x > a; echo request >> server.log; {sys.executable} -c "{insert}"')
        notes = subprocess.run(
            [sys.executable, "-m", "tierdown", "undo", run.id], capture_output=True, text=True
        ).stderr
        assert "dev.db-wal, server.log, which another process is writing" in notes
        assert database.execute("SELECT x FROM rows").fetchall() == [(1,)]
    assert (read("a"), read("server.log")) == ("a\n", "started\nrequest\n")


def test_a_leftover_that_has_been_written_again_holds_up_no_undo():
    put({".gitignore": ".coverage\n"})
    run = once("$ echo x > a; echo 1 > .coverage")
    put({".coverage": "2"})
    assert "Left .coverage" in command("undo", run.id)[1]
    assert (read("a"), read(".coverage")) == ("a\n", "2")


@pytest.mark.parametrize("isolate", [False, True])
def test_a_protected_ignored_file_is_put_back(isolate):
    put({".env": "KEY=mine", ".venv/pyvenv.cfg": ""})
    run = once("$ echo x | tee a .env", protect=[".env"], verify="grep mine .env", isolate=isolate)
    assert (run.verified, run.files_changed, read(".env")) == (True, ("a",), "KEY=mine")


def test_a_rule_that_names_a_remade_folder_protects_it():
    put({".gitignore": "dist\n", "package.json": "{}", "dist/x": "mine"})
    once("$ echo x | tee a dist/x", protect=["dist/**"])
    assert read("dist/x") == "mine"


@pytest.mark.usefixtures("unstored")
def test_protected_files_go_back_together_or_the_run_is_not_verified():
    run = once("$ echo x | tee a b huge", protect=["huge", "b"], verify="true")
    assert (run.error_code, read("b")) == ("unverified", "x\n")
    assert "no snapshot holds huge" in run.error


def test_what_a_large_protected_file_held_is_kept(monkeypatch):
    monkeypatch.setattr(store, "GIT_FILE_BYTES", 10)
    put({"large": "as it was before"})
    [warning] = (each for each in once("$ echo as it was saved > large", protect=["large"]).warnings if "kept" in each)
    kept = read(warning.rpartition(" ")[2]).split()[-1]
    assert (read("large"), read(kept)) == ("as it was before", "as it was saved\n")


async def test_a_save_during_a_command_outlasts_a_failure_and_undo_names_it(tmp_path):
    async with tierdown.Runtime(settings={"escalate": False}) as runtime:
        failing = await runtime.launch(after(tmp_path / "gate", "echo bad > a"), verify="! grep bad a")
        waiting = await runtime.launch("$ echo x > b")
        await soon((tmp_path / "gate.waits").exists)
        put({"notes.md": "mine"})
        (tmp_path / "gate").touch()
        run, _ = await failing.wait(), await waiting.wait()
        assert (run.status, run.changes, read("notes.md")) == ("failed", "applied", "mine")
        assert (await failing.undo()).warnings[-1].startswith("If you edited any of these while the child ran")


def test_undo_tells_a_commands_files_from_a_file_tools(scripted):
    scripted.script(by_turn(call("write", path="new", content="x"), call("bash", command="echo x > a"), "Done."))
    assert command("undo", once("Write.").id)[1].startswith("If you edited a while the child ran a command")


def test_a_save_beside_a_command_in_the_background_is_not_the_childs(scripted):
    def with_the_user(request):
        if request.turn:
            put({"b": f"user {request.turn}"})
        return obey(request)

    scripted.script(with_the_user)
    run = once("$ sleep 60 > /dev/null 2>&1 &\n$ echo x > a")
    assert run.files_changed == ("a",)
    assert any(each.startswith("b changed while the child had a command in the background") for each in run.warnings)
    command("undo", run.id)
    assert (read("a"), read("b")) == ("a\n", "user 2")


def test_a_check_that_formats_the_childs_line_does_not_stand_in_the_way_of_undo():
    undone_exactly("$ sed -i s/^1$/one/ lines", verify="sed -i s/one/ONE/ lines")


@pytest.mark.parametrize(("step", "expected"), [("_write", "applied"), ("_put", "held")])
def test_ctrl_c_leaves_all_or_nothing_and_says_which(step, expected, monkeypatch, capsys):
    put({f"many/{number}": "old" for number in range(40)})
    before = picture()
    run = once("$ for each in many/*; do echo new > $each; done")
    changed, calls, original = picture(), [], getattr(placing._Placing, step)

    def interrupted(*given):
        original(*given)
        calls.append(given)
        if len(calls) in (20, 21):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(placing._Placing, step, interrupted)
    notes = command("undo", run.id, status=1)[1]
    assert picture() == (changed if expected == "applied" else before)
    assert command_json("ls")[0]["changes"] == expected
    assert f"are {'in' if expected == 'applied' else 'out of'} the workspace" in notes


def test_an_edit_that_fails_half_way_is_taken_back(monkeypatch):
    run = once("$ echo x | tee a b; rm dirty; touch new")
    changed, original = picture(), placing._Placing._put

    def failing(self, source, path):
        if len(self.done) == 3 and not failures:
            failures.append(path)
            raise PermissionError("not allowed")
        original(self, source, path)

    failures = []
    monkeypatch.setattr(placing._Placing, "_put", failing)
    assert "No file was changed" in command("undo", run.id, status=2)[1]
    assert (picture(), command_json("ls")[0]["changes"]) == (changed, "applied")


@pytest.mark.parametrize(
    "line",
    [
        "git commit -qam work",
        "git checkout -qb work; git commit -qam one; git tag v1",
        "git stash -q; echo y > b; git stash -q",
        "git stash drop -q; git branch -qD old; git commit -qa --amend -m other",
    ],
)
def test_undo_names_what_happened_in_git_with_the_commands_that_reverse_it(line):
    sh("git branch old; echo kept > b; git stash -q -- b")
    look = "git status -sb; git for-each-ref; git stash list --format=%H"
    before = sh(look)
    notes = command("undo", once(f"$ echo x > a; {line}").id)[1]
    assert sh(look) != before
    for each in notes.splitlines():
        sh(each.partition("To reverse that: ")[2])
    assert sh(look) == before


@pytest.mark.parametrize("line", ["git add -A", "git reset -q --hard", "git commit -qam all"])
def test_undo_names_a_version_that_was_only_staged(line):
    sh("echo staged > b; git add b; echo later >> b")
    for each in command("undo", once(f"$ echo x > a; {line}").id)[1].splitlines():
        sh(each.partition("To reverse that: ")[2])
    assert (sh("git show :b").strip(), read("b")) == ("staged", "staged\nlater\n")


def test_apply_says_that_it_wrote_what_the_user_had_taken_out():
    run = once("$ echo x > a")
    assert "already" in command("apply", run.id)[0]
    sh("git checkout -q a")
    assert (command("apply", run.id)[0].startswith("Applied a."), read("a")) == (True, "x\n")
