"""Makes the edits of a plan, all or none.

Every new file is first written under a temporary name, so a full disk or Ctrl-C changes nothing. Only then do renames
put them in place. Ctrl-C waits for those, and if one fails, those before it are taken back.
"""

import os
import signal
import stat
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from tierdown.workspace.folder.disk import LITTER, Disk, copy_file, folders_above, link_or_copy, parent_of, remove
from tierdown.workspace.store import Store
from tierdown.workspace.stored.entries import (
    ABSENT,
    FOLDER,
    IMPLIED,
    IN_GIT,
    LARGE,
    LINK,
    STAND_IN,
    Patch,
    are_ordinary,
    folder_moves,
    is_folder,
    is_repository,
    mode_of,
    permissions_in,
    permissions_of,
    reverse,
)
from tierdown.workspace.stored.large import copy_repository

_TEMPORARY = ".tierdown-new"
_FILES_WORTH_THREADS = 100
_THREADS = 8


class HalfPlaced(OSError):
    """An edit failed, and those before it could not be taken back."""


def place(store: Store, root: Path, edits: Patch) -> None:
    """Make the edits of a plan. If it raises anything but `HalfPlaced`, then all of them were made or none."""
    with signals_deferred(store):
        placing = _Placing(store, root, edits)
        try:
            placing.run()
        except OSError as error:
            try:
                store.stop.clear()
                _Placing(store, root, reverse(placing.done)).run()
            except OSError:
                raise HalfPlaced(str(error)) from error
            raise


@contextmanager
def signals_deferred(store: Store) -> Iterator[None]:
    """Ctrl-C and `kill` take effect at the end of the block. Until then they only ask the store to stop."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received = []

    def note(number: int, _: object) -> None:
        received.append(number)
        store.stop.set()

    watched = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    numbers = [number for number in watched if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    handlers = {number: signal.signal(number, note) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            store.stop.clear()
            signal.raise_signal(received[0])


def clear_leftovers(root: Path, paths: Iterable[str]) -> None:
    """Remove what a `place` of these paths that was killed may have left."""
    disk = Disk(root)
    for folder in {"", *folders_above(paths)}:
        for name in disk.names_in(folder):
            if name.startswith(_TEMPORARY):
                remove(root / folder / name)


def _do_each(step: Callable[[str], None], paths: Collection[str]) -> None:
    """Do many paths side by side, since a disk may wait for each old file to be freed. No step outlasts a fault."""
    if len(paths) < _FILES_WORTH_THREADS:
        for path in paths:
            step(path)
        return
    ordered = list(paths)

    def do_share(number: int) -> None:
        for path in ordered[number::_THREADS]:
            step(path)

    with ThreadPoolExecutor(_THREADS, "tierdown-placing") as threads:
        list(threads.map(do_share, range(_THREADS)))


class _Placing:
    def __init__(self, store: Store, root: Path, edits: Patch) -> None:
        self.done: Patch = {}
        self._store = store
        self._root = root
        self._edits = edits
        self._before = Disk(root)
        self._moves = folder_moves(edits)
        self._staged: dict[str, Path] = {}  # by the path that each will have
        self._temporaries: list[Path] = []
        self._opened: dict[str, int] = {}  # read-only folders, with the permissions to give back
        self._made: set[str] = {""}
        self._left = folders_above(path for path, edit in edits.items() if edit.new == ABSENT)

    def run(self) -> None:
        try:
            self._open_folders()
            self._stage()
            self._store.check()
            self._commit()
        finally:
            for temporary in filter(os.path.lexists, self._temporaries):
                remove(temporary)
            for folder, permissions in sorted(self._opened.items(), reverse=True):
                with suppress(OSError):
                    (self._root / folder).chmod(permissions)

    def _open_folders(self) -> None:
        named = {path[:-1] for path, edit in self._edits.items() if mode_of(edit.old) == FOLDER}
        for folder in sorted(folders_above(self._edits) | named):
            status = self._before.folder(folder)
            if status and status.st_mode & stat.S_IRWXU != stat.S_IRWXU and status.st_uid == os.getuid():
                self._opened[folder] = stat.S_IMODE(status.st_mode)
                (self._root / folder).chmod(status.st_mode | stat.S_IRWXU)

    # Writing the new files

    def _stage(self) -> None:
        moved = {*self._moves, *self._moves.values()}
        large = self._store.large
        edits = {path: edit for path, edit in self._edits.items() if path not in moved}
        leaving = set()
        for path, edit in edits.items():
            if is_repository(path) and edit.old != ABSENT:
                large.keep_repository(self._root / path, edit.old)
            elif mode_of(edit.old) == STAND_IN:
                large.park(str(self._root / path), edit.old)
                leaving.add(large.file_of(edit.old))
        from_git = defaultdict(list)
        for path, edit in edits.items():
            self._store.check()
            source = large.file_of(edit.new)
            if mode_of(edit.new) in IN_GIT:
                from_git[edit.new].append(path)
            elif is_repository(path) and edit.new != ABSENT:
                copy_repository(source, self._stage_for(path), self._store.check)
            elif mode_of(edit.new) == LARGE:
                copy_file(source, self._stage_for(path))
                os.utime(self._staged[path])
                self._give_permissions(path, edit.new)
            elif mode_of(edit.new) == STAND_IN:  # it keeps its time, which is part of its fingerprint
                is_in_no_other_folder = source in leaving or source.stat().st_nlink == 1
                put = link_or_copy if is_in_no_other_folder else copy_file
                put(source, self._stage_for(path))
                leaving.discard(source)
                self._give_permissions(path, edit.new)
        for entry, content in self._store.contents(from_git):
            for path in from_git[entry]:
                self._write(path, entry, content)

    def _write(self, path: str, entry: str, content: bytes) -> None:
        temporary = self._stage_for(path)
        if mode_of(entry) == LINK:
            temporary.symlink_to(os.fsdecode(content))
            return
        permissions = permissions_of(entry)
        if are_ordinary(permissions):
            permissions |= stat.S_IWGRP  # if the user's mask allows
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as opened:
            opened.write(content)
        self._give_permissions(path, entry)

    def _give_permissions(self, path: str, entry: str) -> None:
        """The owner stays as it was and, under ordinary permissions, whether the group may write."""
        temporary = self._staged[path]
        permissions = permissions_of(entry)
        model = temporary.stat()
        replaced = self._before.file(path)
        if replaced and stat.S_ISREG(replaced.st_mode):
            with suppress(PermissionError):
                os.chown(temporary, replaced.st_uid, replaced.st_gid)
            model = replaced
        if are_ordinary(permissions) and are_ordinary(permissions_in(model)):
            permissions |= model.st_mode & stat.S_IWGRP
        with suppress(PermissionError):  # some disks have no permissions
            temporary.chmod(permissions)

    def _stage_for(self, path: str) -> Path:
        self._staged[path] = self._temporary_near(path)
        return self._staged[path]

    def _temporary_near(self, path: str) -> Path:
        folder = parent_of(path)
        while folder and not self._before.names_in(folder):
            folder = parent_of(folder)
        self._temporaries.append(self._root / folder / f"{_TEMPORARY}-{os.getpid()}{len(self._temporaries):07}")
        return self._temporaries[-1]

    # Putting them in place

    def _commit(self) -> None:
        edits = self._edits
        drop_compiled(self._before, edits)
        removed = []
        for path, edit in edits.items():
            if path in self._moves:
                continue
            if is_repository(path) and edit.old != ABSENT:
                aside = self._temporary_near(path)
                (self._root / path).rename(aside)
                self.done[path] = edit._replace(new=ABSENT)
                remove(aside)
            elif edit.new == ABSENT and not is_folder(path):
                removed.append(path)
        _do_each(self._remove_file, removed)
        for source, target in self._moves.items():
            self._put(self._root / source, target)
            self.done[source] = edits[source]
        for path, edit in sorted(edits.items()):
            if mode_of(edit.new) == FOLDER:
                self._put_folder(path[:-1], edit.new)
                self.done[path] = edit
        for path in self._staged:
            self._make_folder(parent_of(path))
        _do_each(lambda path: self._put(self._staged[path], path), self._staged)
        self._prune()

    def _remove_file(self, path: str) -> None:
        (self._root / path).unlink(missing_ok=True)
        self.done[path] = self._edits[path]

    def _put(self, source: Path, path: str) -> None:
        target = self._root / path
        self._make_folder(parent_of(path))
        if target.is_dir() and not target.is_symlink():  # the plan has seen that nothing of value is left in it
            remove(target)
        source.replace(target)
        self.done[path] = self._edits[path]

    def _make_folder(self, folder: str) -> None:
        if folder in self._made:
            return
        self._make_folder(parent_of(folder))
        self._made.add(folder)
        try:
            (self._root / folder).mkdir()
        except FileExistsError:
            # Where the disk ignores letter case, this may be a folder that is being renamed.
            if not self._before.status(folder) and (spelt := self._before.spelling(folder)) in self._left:
                (self._root / spelt).rename(self._root / folder)

    def _put_folder(self, folder: str, entry: str) -> None:
        self._make_folder(folder)
        permissions = permissions_of(entry)
        now = self._opened.get(folder, (self._root / folder).stat().st_mode)
        if not (are_ordinary(permissions) and are_ordinary(now & 0o777)):
            (self._root / folder).chmod(permissions | stat.S_IRWXU)
            self._opened[folder] = permissions | now & 0o7000

    def _prune(self) -> None:
        """Remove the folders that these edits have left empty, but for those that they name as wanted."""
        unwanted = {path[:-1] for path, edit in self._edits.items() if is_folder(path) and edit.new == ABSENT}
        implied = {path[:-1] for path, edit in self._edits.items() if edit.new == IMPLIED}
        wanted = {path[:-1] for path, edit in self._edits.items() if mode_of(edit.new) == FOLDER}
        for folder in sorted((self._left | unwanted | implied) - wanted, reverse=True):
            full = self._root / folder
            with suppress(OSError):
                if not self._before.folder(folder) or os.path.realpath(full) != str(full) or not full.is_dir():
                    continue
                if LITTER.issuperset(os.listdir(full)) and not os.path.samefile(full, "."):
                    remove(full)
                elif folder in implied:  # only its permissions were its own
                    now = self._opened.get(folder, full.stat().st_mode)
                    self._opened[folder] = now if are_ordinary(now & 0o777) else 0o755


def drop_compiled(disk: Disk, changed: Iterable[str]) -> None:
    """Python would trust its cache of a file that changed within the second, at the same size."""
    modules = {path.removesuffix(".py") for path in changed if path.endswith(".py")}
    compiled = []
    for folder in {os.path.dirname(module) for module in modules}:
        cache = os.path.join(folder, "__pycache__")
        for name in disk.names_in(cache):
            if os.path.join(folder, name.partition(".")[0]) in modules:
                compiled.append(disk.full(f"{cache}/{name}"))
    _do_each(_try_to_unlink, compiled)


def _try_to_unlink(file: str) -> None:
    with suppress(OSError):
        os.unlink(file)
