"""Whatever a child does to whatever project: undo is exact or changes nothing, and a merge takes nothing unseen."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.workspace.trees import LARGE_BYTES, MAKING, UNSTORED_BYTES, WORK, do, git, overfull_past, picture
from tierdown.workspace import merge, store
from tierdown.workspace.stored.entries import reviewable
from tierdown.workspace.work import Work

PROJECTS = st.tuples(st.booleans(), st.lists(MAKING, max_size=6), st.lists(MAKING, max_size=4))
COMMANDS = st.lists(st.lists(WORK, min_size=1, max_size=3), min_size=1, max_size=2)


@pytest.fixture(autouse=True, scope="module")
def small_limits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "GIT_FILE_BYTES", LARGE_BYTES)
        patch.setattr(store, "FILE_BYTES", UNSTORED_BYTES)
        yield


@contextmanager
def working_on(project):
    in_git, committed, uncommitted = project
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "project"
        root.mkdir()
        do(root, committed)
        for words in ("init -q --template=", "add -A", "commit -qm start") if in_git else ():
            git(root, words)
        do(root, uncommitted)
        work = Work(store.Store(root.parent / "state"), "run", root, private=(), protect=())
        try:
            yield work
        finally:
            work.close()


def run(work, commands):
    for steps in commands:
        work.tracker.before_command(others_active=False)
        do(work.tracker.folder, steps)
        work.tracker.after_command(others_active=False)
    work.tracker.settle()
    assert not work.record.incomplete


def files_in(found):
    return {name: each for name, each in found.items() if each[0] is not None}


@settings(max_examples=40)
@given(project=PROJECTS, commands=COMMANDS, users=st.lists(WORK, max_size=2))
def test_in_place(project, commands, users):
    with working_on(project) as work:
        root = work.root
        before = picture(root)
        run(work, commands)
        changed = picture(root)
        try:
            work.opened.take_out()
        except merge.NotWhole as refusal:
            assert picture(root) == changed
            assert all(len(before[path][0]) > UNSTORED_BYTES for path in refusal.paths)
            assert any("cannot be undone" in warning for warning in work.finish())
            return
        assert picture(root) == before
        work.opened.put_in()
        assert picture(root) == changed

        do(root, users)
        edited = picture(root)
        try:
            work.opened.take_out()
        except (merge.Conflict, merge.NotWhole):
            assert picture(root) == edited
            return
        not_the_childs = {
            name: each for name, each in files_in(edited).items() if before.get(name) == changed.get(name)
        }
        assert not_the_childs.items() <= picture(root).items()


@settings(max_examples=15)
@given(project=PROJECTS, commands=COMMANDS)
def test_in_place_beside_overfull_folders(project, commands):
    with pytest.MonkeyPatch.context() as patch, working_on(project) as work:
        overfull_past(1, patch)
        root = work.root
        do(root, [("ignore", ".gitignore", ["d/", "logs", "app/"])])
        do(root, [("write", name, b"mine") for name in ("d/e/f g", "d/other", "logs/1", "logs/2")])
        before = picture(root)
        time.sleep(0.01)
        run(work, commands)
        warnings = work.finish()
        changed = picture(root)
        try:
            work.opened.take_out()
        except merge.NotWhole:
            assert picture(root) == changed
            assert any("cannot be undone" in warning for warning in warnings)
        else:
            assert picture(root) == before


@settings(max_examples=20)
@given(project=PROJECTS, commands=COMMANDS)
@example(project=(False, [], [("write", "a", b"")]), commands=[[("chmod", "a", 0o600)]])
@example(project=(False, [], [("write", "a", b"x" * (UNSTORED_BYTES + 1))]), commands=[[("chmod", "a", 0o600)]])
@example(project=(False, [], [("folder", "app/.env", None)]), commands=[[("write", "app", b"")]])
@example(
    project=(False, [], [("write", "a", b""), ("ignore", ".gitignore", ["a"])]),
    commands=[[("remove", ".gitignore", None), ("write", "a", b"")]],
)
def test_isolated(project, commands):
    with working_on(project) as work:
        root = work.root
        before = picture(root)
        work.isolate(root.parent / "pools")
        work.worktree.reset(work.snapshot(), None)
        work.start_in_worktree({})
        at_first = picture(work.worktree.folder)
        unseen = {name: each for name, each in files_in(before).items() if name not in at_first}
        assert at_first == {name: each for name, each in before.items() if name not in unseen}
        assert unseen.keys() == work.worktree.unseen

        run(work, commands)
        childs = picture(work.worktree.folder)
        assert picture(root) == before
        try:
            work.merge_in("")
        except merge.Conflict:  # with a file that it never had, or one of the user's that it may not remove
            assert picture(root) == before
            assert unseen or work._notes
        else:
            merged = picture(root)
            assert unseen.items() <= merged.items()
            assert all(merged.get(path) == childs[path] for path in reviewable(work.record.applied) if path in childs)
            work.opened.take_out()
            assert picture(root) == before

        work.worktree.reset(work.snapshot(), None)
        assert picture(work.worktree.folder) == at_first
