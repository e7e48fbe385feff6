"""Undo and apply on random files: each reverses the other, and a conflict changes nothing."""

import shutil
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.writers import tree
from tierdown.workspace.merge import Conflict
from tierdown.workspace.work import Store, Work

NAMES = st.sampled_from(["a", "a/b", "d/e", "d/f g", 'q"\n', ".gitattributes"])
TEXTS = st.lists(st.sampled_from([b"1\n", b"2\r\n", b"* text\n", b"\0", b"\xff"]), max_size=6).map(b"".join)
EDITS = st.lists(st.tuples(NAMES, st.sampled_from(["file", "program", "link", "gone"]), TEXTS), max_size=4)


def edit(root, edits):
    for name, kind, content in edits:
        path = root / name
        for in_the_way in (path.parent, path):
            if in_the_way.is_symlink() or in_the_way.is_file():
                in_the_way.unlink()
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(exist_ok=True)
        if kind == "link":
            path.symlink_to(f"nowhere{len(content)}")
        elif kind != "gone":
            path.write_bytes(content)
            path.chmod(0o755 if kind == "program" else 0o644)


@settings(max_examples=40)
@given(start=EDITS, childs=EDITS, users=EDITS)
def test_undo_and_apply(start, childs, users):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "project"
        root.mkdir()
        edit(root, start)
        before = tree(root)
        work = Work(Store(root.parent / "state"), "run", root, private=(), protect=())
        try:
            work.tracker.before_command(others_active=False)
            edit(root, childs)
            work.tracker.after_command(others_active=False)
            changed = tree(root)
            work.opened.take_out()
            assert tree(root) == before
            work.opened.put_in()
            assert tree(root) == changed

            edit(root, users)
            edited = tree(root)
            try:
                work.opened.take_out()
            except Conflict:
                assert tree(root) == edited
                return
            untouched = {name for name in edited if before.get(name) == changed.get(name)}
            assert all(tree(root).get(name) == edited[name] for name in untouched)
            if all(edited.get(name) == changed.get(name) for name in {*before, *changed} - untouched):
                work.opened.put_in()
                assert tree(root) == edited
        finally:
            work.close()
