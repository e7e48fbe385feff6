"""The snapshot of a child's start, which never holds the child up for more than two seconds.

The first snapshot of a large project reads every file. One that is cut short is finished by a process of its own, so
that the next child finds the work done.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tierdown.base.path_rules import PathRules
from tierdown.config.places import Places, locate
from tierdown.hosts.hooks.state.launches import name_of
from tierdown.hosts.hooks.state.records import HostChild, Stint
from tierdown.workspace import pins
from tierdown.workspace.copies import Stopped
from tierdown.workspace.folder.history import read_start
from tierdown.workspace.snapshots import NoSnapshot, root_of, snapshot_of
from tierdown.workspace.store import Store
from tierdown.workspace.stored.entries import id_of
from tierdown.workspace.stored.listings import list_left_out
from tierdown.workspace.stored.repositories import entry_of_repository, keep_repository

SECONDS = 1.6  # which leaves the rest of the two for the hook itself


def take(places: Places, child: HostChild, other_checkouts: Sequence[str]) -> Stint:
    """The child's stint with the state of its folder, and in the time that is left, of the other checkouts too.

    Each state is pinned, so that `prune` keeps it.
    """
    deadline = time.monotonic() + SECONDS
    folder = Path(child.stint.folder)
    root = root_of(folder)
    protect = child.task.checks.get("protect", ())
    try:
        files = _state_of(places, folder, protect, child.own_run_id, deadline)
    except NoSnapshot as reason:
        return child.stint._replace(unknown=str(reason))
    elsewhere = {}
    for checkout in other_checkouts:
        with suppress(NoSnapshot):
            elsewhere[checkout] = _state_of(
                places, Path(checkout), protect, name_of(child.own_run_id, checkout), deadline
            )
    repository = entry_of_repository(root)
    with suppress(NoSnapshot), _store_until(places, folder, deadline) as store:
        seconds = (deadline - time.monotonic()) / 2
        listing = list_left_out(root, store.load(files), lambda: None, seconds)
        store.write(store.listing_file(child.own_run_id), json.dumps(listing))
        if repository:
            pins.pin(store, child.own_run_id, files, id_of(repository))
            keep_repository(store.large, root)
    refs = read_start(root)
    return child.stint._replace(files=files, elsewhere=elsewhere, refs=refs, repository=repository, root=str(root))


def _state_of(places: Places, folder: Path, protect: Sequence[str], pin: str, deadline: float) -> str:
    with _store_until(places, folder, deadline) as store:
        state = snapshot_of(store, root_of(folder), places.private, PathRules(folder, protect)).state
        pins.pin(store, pin, state)
        return state


@contextmanager
def _store_until(places: Places, folder: Path, deadline: float) -> Iterator[Store]:
    """The store, whose work on `folder` is cut short at the deadline. Raises `NoSnapshot`."""
    try:
        with Store(places.state) as store:
            timer = threading.Timer(deadline - time.monotonic(), store.stop.set)
            timer.start()
            try:
                yield store
            finally:
                timer.cancel()
    except Stopped:
        _finish_in_the_background(folder)
        raise NoSnapshot("the first snapshot of its folder took over two seconds") from None
    except OSError as error:
        raise NoSnapshot(str(error)) from None


def _finish_in_the_background(folder: Path) -> None:
    command = [sys.executable, "-P", "-m", __name__, str(folder)]
    nowhere = subprocess.DEVNULL
    with suppress(OSError):
        subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)


def _main(folder: str) -> None:
    os.nice(10)
    places = locate(folder)
    with suppress(NoSnapshot), Store(places.state) as store:
        snapshot_of(store, root_of(places.workspace), places.private)
        keep_repository(store.large, root_of(places.workspace))


if __name__ == "__main__":
    _main(sys.argv[1])
