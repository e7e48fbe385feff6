"""Generated projects and generated work on them, and an exact picture of a folder to compare before and after."""

import os
import shutil
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

from hypothesis import strategies as st

from tierdown.workspace import snapshots
from tierdown.workspace.folder import walk

LARGE_BYTES, UNSTORED_BYTES = 100, 200  # what the tests set the store's two limits on a file to

PATHS = st.sampled_from(
    ["a", "A", "a/b", ".env", "app", "app/.env", "app/main", "d/e/f g", "d/e", 'q"\n', ":x", "x.log", "logs", "logs/1"]
)
RULES = st.lists(st.sampled_from([".env", "/app/.env", "*.log", "d/", "logs/*", "*", "!a", "app/"]), max_size=3)
_TEXTS = st.lists(st.sampled_from([b"1\n", b"2\r\n", b"\0", b"\xff"]), max_size=5).map(b"".join)
_LONG = st.tuples(st.sampled_from([b"x", b"y"]), st.sampled_from([LARGE_BYTES + 1, UNSTORED_BYTES + 1]))
CONTENTS = st.one_of(_TEXTS, _TEXTS, _LONG.map(lambda pair: pair[0] * pair[1]))
MAKING = st.one_of(
    st.tuples(st.just("write"), PATHS, CONTENTS),
    st.tuples(st.just("write"), PATHS, CONTENTS),
    st.tuples(st.just("chmod"), PATHS, st.sampled_from([0o600, 0o700, 0o755, 0o750])),
    st.tuples(st.just("link"), PATHS, st.sampled_from(["a", "nowhere", "d"])),
    st.tuples(st.just("folder"), PATHS, st.none()),
    st.tuples(st.just("ignore"), st.sampled_from([".gitignore", "app/.gitignore"]), RULES),
)
WORK = st.one_of(
    MAKING,
    st.tuples(st.just("remove"), PATHS, st.none()),
    st.tuples(st.just("move"), PATHS, PATHS),
    st.tuples(st.just("git"), st.sampled_from(["clean -fdxq", "add -A", "checkout -q -- .", "stash -qu"]), st.none()),
)


def picture(root="."):
    """Every file with its content and permissions, link with its target, and folder with its permissions."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in (*folders, *files) if name != ".git"):
            name, permissions = str(path.relative_to(root)), stat.S_IMODE(path.lstat().st_mode)
            if path.is_symlink():
                found[name] = os.readlink(path)
            else:
                found[name] = (None if path.is_dir() else path.read_bytes(), oct(permissions))
    return found


def git(root, words):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *settings, *words.split()], cwd=root, capture_output=True, check=False)


def do(root, steps):
    for verb, name, detail in steps:
        if verb == "git":
            if (root / ".git").exists():
                git(root, name)
        elif verb in ("remove", "chmod", "move"):
            if Path(os.path.realpath((root / name).parent)) == (root / name).parent and os.path.lexists(root / name):
                _change(root, verb, root / name, detail)
        else:
            _make(verb, _with_room(root, root / name), detail)


def _change(root, verb, path, detail):
    if verb == "remove":
        _remove(path)
    elif verb == "chmod" and not path.is_symlink():
        path.chmod(detail | 0o700 if path.is_dir() else detail)
    elif verb == "move" and not (root / detail).is_relative_to(path) and not path.is_relative_to(root / detail):
        _remove(_with_room(root, root / detail))
        path.rename(root / detail)


def _make(verb, path, detail):
    if verb == "link" or path.is_symlink() or path.is_dir() != (verb == "folder"):
        _remove(path)
    if verb == "link":
        path.symlink_to(detail)
    elif verb == "folder":
        path.mkdir(exist_ok=True)
    else:
        path.write_bytes("\n".join(detail).encode() if verb == "ignore" else detail)


def _with_room(root, path):
    for folder in reversed(path.relative_to(root).parents[:-1]):
        if (root / folder).is_symlink() or (root / folder).is_file():
            (root / folder).unlink()
        (root / folder).mkdir(exist_ok=True)
    return path


def _remove(path):
    with suppress(FileNotFoundError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def overfull_past(files, monkeypatch):
    """Leave no room for an ignored folder that has more files."""
    monkeypatch.setattr(walk, "FILES_ALWAYS_RECORDED", files)
    monkeypatch.setattr(snapshots, "FILES_IN_IGNORED_FOLDERS", 0)
