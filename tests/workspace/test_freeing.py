"""What the store keeps, what it frees, and what `prune` clears away."""

import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from tests.in_process import command, command_json
from tests.support import TIERDOWN, eventually
from tests.workspace.test_undo import stored_objects
from tests.writers import once, put, read
from tierdown.workspace import freeing, store

pytestmark = pytest.mark.usefixtures("busy_repo")


def test_prune_keeps_work_that_was_never_applied_until_it_is_told_otherwise():
    held, undone = once("$ echo x > a", hold=True), once("$ echo x > b")
    command("undo", undone.id)
    assert command_json("prune", "--older-than", "0s", "--dry-run") == [
        {"removed": 1, "dry_run": True, "kept": [held.id]}
    ]
    assert (
        f"Removed 1 run.\nKept for work that was never applied: {held.id}" in command("prune", "--older-than", "0s")[0]
    )
    assert "+x" in command_json("diff", held.id)[0]["patch"]
    assert held.id in command("prune", "--older-than", "0s", "--held")[0]
    assert command_json("ls") == []


def once_and_freed(task):
    """A run looks for what to free in a thread that outlives it."""
    earlier = set(threading.enumerate())
    run = once(task)
    for thread in set(threading.enumerate()) - earlier:
        if thread.name.startswith("tierdown-workplace"):
            thread.join()
    return run


def test_the_store_frees_by_itself_what_nothing_refers_to(home, monkeypatch):
    monkeypatch.setattr(store, "GIT_FILE_BYTES", 100)
    put({"draft": "UNNEEDED", "film": "1" * 200, "lines": "UNCHANGED"})
    run = once_and_freed("$ echo x > dirty")
    put({"draft": "later", "film": "2" * 200})
    assert b"UNNEEDED" in stored_objects(home)

    monkeypatch.setattr(freeing, "GROWTH_BYTES", 0)
    monkeypatch.setattr(freeing, "_CHECK_SECONDS", 0)
    once_and_freed("$ echo x > a")
    assert (b"UNNEEDED" in stored_objects(home), b"UNCHANGED" in stored_objects(home)) == (False, True)
    assert [read(each) for each in (home / "snapshots/large").iterdir()] == ["2" * 200]
    command("undo", run.id)
    command("undo", once("$ rm film lines").id)
    assert (read("dirty"), read("film"), read("lines")) == ("mine\n", "2" * 200, "UNCHANGED")


def test_a_kill_leaves_no_temporary_folder_past_the_next_prune(home, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    once("$ echo x > a")
    with subprocess.Popen([*TIERDOWN, "demo"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: list(temporary.glob("*/sample")))
        process.send_signal(signal.SIGSTOP)
        subprocess.run([*TIERDOWN, "prune"], check=True, capture_output=True)
        is_kept_while_in_use = bool(list(temporary.glob("*/sample")))
        process.send_signal(signal.SIGKILL)
    assert is_kept_while_in_use
    Path(home, "snapshots/tmp/draft").touch()
    subprocess.run([*TIERDOWN, "prune"], check=True, capture_output=True)
    assert (os.listdir(temporary), os.listdir(home / "snapshots/tmp")) == ([], [])
