"""Takes snapshots of a folder: tracked, untracked and ignored files alike, those of nested repositories too.

An index of tierdown's own remembers each file's size and times, so a snapshot costs about one `git status` and reads
only what has changed. git names the files that differ from the index, and what the index has never heard of.
`folder/walk.py` goes through the latter, and leaves out the folders that a tool makes again.

A folder that has been left out stays out for as long as it is there, and an ignored file stays ignored. Otherwise an
edit of `.gitignore` would look like files added, and would put the user's `.env` into a review.
"""

import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tierdown.base.git import Git, GitFailed, nul_joined, nul_split
from tierdown.base.path_rules import PathRules
from tierdown.workspace import store as limits
from tierdown.workspace.folder.disk import Disk, folded, folders_above, is_within
from tierdown.workspace.folder.ignoring import Ignoring
from tierdown.workspace.folder.walk import Room, TooManyFiles, Walk
from tierdown.workspace.lock import workspace_key
from tierdown.workspace.store import Store, name_for, set_entries
from tierdown.workspace.stored import entries
from tierdown.workspace.stored.entries import ABSENT, FOLDER, STAND_IN, is_folder, mode_of
from tierdown.workspace.stored.notes import Notes, is_recent, notes_file, read_notes, remove_index, stamp_of

FILES_IN_A_REPOSITORY = 250_000  # new in one snapshot
FILES_IN_A_FOLDER = 50_000
FILES_IN_IGNORED_FOLDERS = 120_000  # beside those. With more, a look would outlast the 2 s that a host's child waits
SNAPSHOT_BYTES = 1024**3  # of new content in one snapshot
_SECONDS_IN_A_REPOSITORY = 60  # to list the files
_SECONDS_IN_A_FOLDER = 5
_FILES_WORTH_A_PACK = 100
_FILES_AT_ONCE = 4000  # so that a first snapshot that is cut short has not been in vain
_SMALL_FILE_BYTES = 1024**2


class NoSnapshot(Exception):
    """The folder is past a limit, or git or the disk failed. The message is the reason."""


class Snapshot(NamedTuple):
    state: str
    private: frozenset[str]
    left_out: frozenset[str] = frozenset()  # the folders that it did not look into, but for caches
    commit: str | None = None  # where the files are those of a branch's commit, and not the user's


def root_of(workspace: Path) -> Path:
    """The folder that snapshots of `workspace` cover: its repository, since a command there can change all of that."""
    workspace = workspace.resolve()
    top = Path(workspace_key(workspace))
    if top in (workspace, Path.home().resolve()):  # a repository of dot files is no project
        return workspace
    with suppress(GitFailed):
        git = Git(str(top), os.environ, variables={"GIT_LITERAL_PATHSPECS": "0"}, reads_files=False)
        if not git.output("check-ignore", "--", str(workspace), ok=(0, 1)):
            return top
    return workspace


def snapshot_of(store: Store, root: Path, private: Iterable[Path], protected: PathRules | None = None) -> Snapshot:
    """A folder's files now, outside any series. Raises `NoSnapshot`."""
    return Snapshots(store, root, shared_index(store, root), private, protected).begin()


def shared_index(store: Store, root: Path) -> Path:
    """The index that every first snapshot of `root` starts from and brings up to date."""
    return store.folder / "indexes" / name_for(root)


class Snapshots:
    """One series of snapshots of `root`. `index` is a file for this series alone, and `private` is never read.

    A folder that a tool makes again is recorded after all if a rule in `protected` names it.
    """

    def __init__(
        self, store: Store, root: Path, index: Path, private: Iterable[Path] = (), protected: PathRules | None = None
    ) -> None:
        self.root = root
        self.index = index
        self.protected = protected
        self.private = {str(path.relative_to(root)) for path in private if path.is_relative_to(root)}
        self.unfollowed: set[str] = set()  # more files and folders to leave out
        self.keeps_repositories = True
        self.is_checked_out = False  # its files have just been made those of the index, so the next look may trust that
        self.notes = Notes()
        self.ignoring = Ignoring(root, store.folder, self._check_time)
        self._store = store
        self._tree: str | None = None
        self._saved_notes = ""
        self._deadline = float("inf")

    @property
    def git(self) -> Git:
        """git on the store, with this series' index and files."""
        variables = {"GIT_INDEX_FILE": str(self.index), "GIT_WORK_TREE": str(self.root)}
        return self._store.git.within(str(self.root), variables)

    def begin(self) -> Snapshot:
        """The series' first snapshot. It starts from the index that the last series here left. Raises `NoSnapshot`."""
        if "." in self.private:
            raise NoSnapshot(f"{self.root} is tierdown's own folder")
        own = self.index
        shared = shared_index(self._store, self.root)
        try:
            with self._store.turn_at(self.root):
                self.index = shared
                state = self._guarded(self._begin, before_retry=lambda: remove_index(shared))
                self._keep_repositories()
                if own != shared:
                    shutil.copyfile(notes_file(shared), notes_file(own))
                    shutil.copy2(shared, own)  # with its time, by which git knows which files to doubt
        except OSError as error:
            raise NoSnapshot(str(error)) from None
        finally:
            self.index = own
        return Snapshot(state, frozenset(self.private), frozenset(self.notes.left_out_but_caches()))

    def take(self) -> str:
        """The state of the files now. Raises `NoSnapshot`."""
        return self._guarded(self._take, before_retry=self.read_again)

    def read_again(self) -> None:
        """Someone else has used the index, or was killed while it did."""
        self.index.with_name(f"{self.index.name}.lock").unlink(missing_ok=True)
        self.notes = read_notes(self.index) or Notes()
        self._tree = None
        self._saved_notes = self.notes.to_json()

    def save_notes(self) -> None:
        text = self.notes.to_json()
        if text != self._saved_notes or not notes_file(self.index).exists():
            self._store.write(notes_file(self.index), text)
            self._saved_notes = text

    def is_ignored(self, path: str) -> bool:
        """Whether git ignores a file, which need not exist."""
        if path in self.notes.ignored or is_within(path, self.notes.left_out):
            return True
        return bool(self.ignoring.without_tracked(self.ignoring.matched([path])))

    def _guarded(self, take: Callable[[], str], before_retry: Callable[[], None]) -> str:
        try:
            try:
                self._start_clock()
                return take()
            except (GitFailed, FileNotFoundError):  # a file changed while it was read, or the index is damaged
                before_retry()
                self._start_clock()
                return take()
        except (GitFailed, OSError) as error:
            raise NoSnapshot(str(error).rstrip(".")) from None
        finally:
            self._deadline = float("inf")

    def _begin(self) -> str:
        """Decide afresh what is ignored and what is left out, since the rules may have changed."""
        if not read_notes(self.index):
            remove_index(self.index)
        self.read_again()
        self.ignoring = Ignoring(self.root, self._store.folder, self._check_time)
        with ThreadPoolExecutor(4, "tierdown-snapshot") as threads:
            listed = threads.submit(self._unknown)
            changed = threads.submit(self._changed)
            matched = threads.submit(self.ignoring.matched_in, self.index, self.private)
            if self.notes.ignored:  # so it is likely to be needed
                threads.submit(lambda: self.ignoring.tracked)
        notes = self.notes
        disk = Disk(self.root)
        notes.ignored = self.ignoring.without_tracked(matched.result())
        notes.left_out = {}
        walk = self._walk(disk)
        overfull = walk.overfull_around(listed.result())
        unwanted = {*self.private, *overfull, *walk.remade_among(folders_above(notes.ignored))}
        known = nul_split(self.git.output("ls-files", "-z")) if overfull else matched.result()
        if leaving := [path for path in known if is_within(path, unwanted)]:
            set_entries(self.git, dict.fromkeys(leaving, ABSENT))
            for path in leaving:
                notes.forget(path)
            notes.folders = {folder for folder in notes.folders if not is_within(folder, unwanted)}
            self.save_notes()
            return self._begin()
        if notes.lacked_room:
            notes.lacked_room = False
            for path in [path for path, entry in notes.others.items() if mode_of(entry) == STAND_IN]:
                notes.forget(path)
        return self._update(disk, listed.result(), changed.result())

    def _keep_repositories(self) -> None:
        """A nested repository's commits may be nowhere else, and one `rm -r` would end them."""
        for folder in self.notes.repositories if self.keeps_repositories else ():
            with suppress(OSError):  # undo then says that it lacks this one
                entry = self.notes.others[f"{folder}/.git/"]
                self._store.large.keep_repository(self.root / folder / ".git", entry, most=limits.FILE_BYTES)

    def _take(self) -> str:
        with ThreadPoolExecutor(2, "tierdown-snapshot") as threads:
            listed = threads.submit(self._unknown)
            changed = threads.submit(self._changed)
        return self._update(Disk(self.root), listed.result(), changed.result())

    def _unknown(self) -> list[str]:
        """The files that the index lacks, and the folders of which it has nothing."""
        paths: list[bytes] = []
        for chunk in self.git.stream("ls-files", "-z", "--others", "--directory"):
            self._check_time()
            paths.append(chunk)
        return nul_split(b"".join(paths))

    def _changed(self) -> dict[str, str]:
        """The files that may differ from their entries, with those entries."""
        if self.is_checked_out:
            self.is_checked_out = False
            return {}
        changed = entries.parse_raw(self.git.output("diff-files", "--raw", "-z", "--ignore-submodules=none"))
        return {path: edit.old for path, edit in changed.items()}

    def _walk(self, disk: Disk) -> Walk:
        empty = [path for path, entry in self.notes.others.items() if mode_of(entry) == FOLDER]
        return Walk(
            disk,
            self.ignoring,
            private=self.private | self.unfollowed,
            protected=self.protected,
            settled=self.notes.left_out,
            bare={path.rstrip("/") for path in empty} | folders_above(empty),
            room=lambda: Room(FILES_IN_IGNORED_FOLDERS, min(SNAPSHOT_BYTES, self._store.room)),
        )

    def _update(self, disk: Disk, listed: list[str], changed: dict[str, str]) -> str:
        """Bring the index and the notes up to date, and return the state."""
        notes = self.notes
        walk = self._walk(disk)
        unnoticed = self._changed_unnoticed(disk, listed).difference(changed)
        now_folders = [f"{path}/" for path in {*changed, *unnoticed} if disk.folder(path)]  # git lists none of these
        most = FILES_IN_A_REPOSITORY if os.path.lexists(self.root / ".git") else FILES_IN_A_FOLDER
        try:
            walk.go({*listed, *now_folders}, most=most, check=self._check_time)
        except TooManyFiles:
            raise NoSnapshot(f"{self.root} has over {most:,} files") from None
        notes.ignored |= self.ignoring.without_tracked(self.ignoring.matched(walk.files))

        statuses = {path: disk.file(path) for path in (*changed, *unnoticed, *walk.files)}
        files = {path: status for path, status in statuses.items() if status}
        gone = statuses.keys() - files.keys()
        to_store = self._note_files(disk, files, gone, last=walk.large_ignored_folders())
        self._note_folders(disk, walk, folders_above(files), folders_above(gone))
        self.save_notes()  # first, since git names a file again for as long as the index lags

        to_set = dict.fromkeys(gone | unnoticed, ABSENT)
        for path in files.keys() & notes.others.keys():
            if changed.get(path) != entries.for_git(notes.others[path]):
                to_set[path] = notes.others[path]
        if to_set:
            set_entries(self.git, to_set)
        into_one_pack = ("-c", "core.bigFileThreshold=1") if len(to_store) > _FILES_WORTH_A_PACK else ()
        update = (*into_one_pack, "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        for start in range(0, len(to_store), _FILES_AT_ONCE):
            self.git.output(*update, stdin=nul_joined(to_store[start : start + _FILES_AT_ONCE]))
        if to_set or to_store or not self._tree:
            self._tree = self.git.output("write-tree").decode().strip()
        return self._store.save(notes.state(self._tree))

    def _changed_unnoticed(self, disk: Disk, listed: list[str]) -> set[str]:
        """The files that have changed although git may not think so."""
        paths = set()
        for path, stamp in list(self.notes.stamps.items()):
            status = disk.file(path)
            if not status or stamp_of(status) != stamp:
                paths.add(path)
            elif path not in self.notes.others and not is_recent(status):
                del self.notes.stamps[path]
        # Where the disk ignores letter case, git still finds a renamed file under its old name.
        new = [path.rstrip("/") for path in listed if path.rstrip("/") not in self.notes.left_out]
        if renamed := {folded(path) for path in new if disk.has_another_spelling(path)}:
            known = nul_split(self.git.output("ls-files", "-z"))
            paths |= {path for path in known if is_within(folded(path), renamed) and not disk.file(path)}
        return paths

    def _note_files(
        self, disk: Disk, files: dict[str, os.stat_result], gone: Collection[str], last: Collection[str]
    ) -> list[str]:
        """Note these files, and store those that are too large for git. Returns those that git is to store.

        The files in the folders `last` get only the room that all others leave.
        """
        notes = self.notes
        unchanged = {path for path in files if path in notes.others and notes.stamps.get(path) == stamp_of(files[path])}
        files = {path: status for path, status in files.items() if path not in unchanged}
        # A stand-in stays one until its content changes, also if its file is moved.
        doubted = [path for path in (*files, *gone) if mode_of(notes.others.get(path, ABSENT)) == STAND_IN]
        stand_ins = {entries.id_of(notes.others[path]) for path in doubted}
        their_sizes = {notes.stamps[path][0] for path in doubted if path in notes.stamps}
        for path in (*files, *gone):
            notes.forget(path)
        notes.ignored.difference_update(gone)

        to_store = []
        allowance = SNAPSHOT_BYTES
        for path in sorted(files, key=lambda path: (is_within(path, last), self._urgency(path, files[path]))):
            status = files[path]
            file = disk.full(path)
            size = status.st_size
            permissions = entries.permissions_in(status)
            is_link = stat.S_ISLNK(status.st_mode)
            is_storable = is_link or (size <= min(limits.FILE_BYTES, allowance) and os.access(file, os.R_OK))
            if size in their_sizes and entries.id_of(entries.stand_in(file, status)) in stand_ins:
                is_storable = False
            # A large file leaves as much room as it takes, so that a busy database cannot crowd out the source.
            needed = 2 * size if size > _SMALL_FILE_BYTES else size
            if is_storable and not is_link and needed > self._store.room:
                notes.lacked_room = True
                is_storable = False
            if not is_storable:
                notes.others[path] = entries.stand_in(file, status)
            elif size > limits.GIT_FILE_BYTES:
                notes.others[path] = entries.with_permissions(self._store.large.add(file), permissions)
            else:
                to_store.append(path)
                if not is_link and not entries.are_ordinary(permissions):
                    notes.permissions[path] = permissions
            if is_storable:
                allowance -= size
                self._store.room -= size
            if path in notes.others or is_recent(status):
                notes.stamps[path] = stamp_of(status)
        return sorted(to_store)

    def _urgency(self, path: str, status: os.stat_result) -> tuple[bool, bool, int]:
        """Orders files by their claim to room: small before large, and of each kind the ignored ones last."""
        return status.st_size > _SMALL_FILE_BYTES, path in self.notes.ignored, status.st_size

    def _note_folders(self, disk: Disk, walk: Walk, touched: set[str], maybe_empty: set[str]) -> None:
        notes = self.notes
        before = {path for path in notes.others if is_folder(path)}
        notes.others = {path: entry for path, entry in notes.others.items() if path not in before}
        maybe_empty |= {*walk.folders, *(path.rstrip("/") for path in before)}
        notes.left_out = walk.left_out
        touched |= {folder for folder in notes.folders if not _has_ordinary_permissions(disk.full(folder))}
        for folder in touched | maybe_empty:
            status = disk.folder(folder)
            if not status or is_within(folder, notes.left_out):
                notes.folders.discard(folder)
                continue
            notes.folders.add(folder)
            is_ordinary = entries.are_ordinary(entries.permissions_in(status))
            if not is_ordinary or (folder in maybe_empty and disk.is_empty(folder)):
                notes.others[f"{folder}/"] = entries.folder_entry(status)
        for folder, reason in notes.left_out.items():
            if reason == "cache" or not (status := disk.folder(folder)):
                continue
            if reason == "overfull":
                notes.others[f"{folder}/"] = entries.stand_in_for_folder(status)
            else:
                notes.others[f"{folder}/"] = entries.left_out_entry(folder, status)
        for folder in notes.repositories | set(walk.repositories):
            if status := disk.status(f"{folder}/.git"):
                notes.repositories.add(folder)
                notes.others[f"{folder}/.git/"] = entries.repository_entry(disk.full(f"{folder}/.git"), status)
            else:
                notes.repositories.discard(folder)

    def _start_clock(self) -> None:
        is_repository = os.path.lexists(self.root / ".git")
        self._deadline = time.monotonic() + (_SECONDS_IN_A_REPOSITORY if is_repository else _SECONDS_IN_A_FOLDER)

    def _check_time(self) -> None:
        self._store.check()
        if time.monotonic() > self._deadline:
            raise NoSnapshot(f"listing the files of {self.root} takes too long")


def _has_ordinary_permissions(path: str) -> bool:
    with suppress(OSError):
        return entries.are_ordinary(os.lstat(path).st_mode & 0o777)
    return False
