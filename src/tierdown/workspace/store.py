"""The store that holds every snapshot, in tierdown's own state: a git object store, and large files beside it.

Files are stored byte for byte, whatever the project's attributes say, and nothing is borrowed from the user's
repository, so their `git gc` takes nothing away. `stored/` explains entries, patches and states. Outside this package a
state is known by its id.
"""

import fcntl
import hashlib
import os
import shutil
import stat
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from tierdown.base.atomic import replacing
from tierdown.base.git import Git, files_in_tree, nul_joined
from tierdown.base.temporary import TemporaryFolder
from tierdown.workspace.copies import Stopped
from tierdown.workspace.folder.disk import Disk, copy_file, is_within
from tierdown.workspace.lock import try_lock
from tierdown.workspace.stored import states
from tierdown.workspace.stored.entries import (
    ABSENT,
    FILE,
    IN_GIT,
    LARGE,
    LINK,
    STAND_IN,
    Edit,
    Patch,
    for_git,
    id_of,
    is_folder,
    mode_of,
    parse_raw,
    permissions_in,
    permissions_of,
    reverse,
    reviewable,
    stand_in,
    with_permissions,
)
from tierdown.workspace.stored.large import LargeFiles
from tierdown.workspace.stored.states import State

__all__ = ["ABSENT", "Edit", "Patch", "Store", "id_of", "mode_of", "name_for", "reverse", "reviewable", "set_entries"]

FILE_BYTES = 200 * 1024**2
GIT_FILE_BYTES = 20 * 1024**2  # a larger file is kept beside git's objects
STORE_BYTES = 5 * 1024**3

_FOLDERS = ("objects", "objects/pack", "refs", "info", "runs", "open", "kept", "indexes", "tmp", "large")
_AS_THEY_ARE = "* -text -filter -ident -working-tree-encoding !eol !diff\n"
_SETTINGS = (
    "core.compression=1",
    "core.protectNTFS=false",
    "core.attributesFile=/dev/null",
    "core.sharedRepository=0600",
    "core.packedGitWindowSize=8m",  # these two keep a whole pack out of git's memory
    "core.packedGitLimit=32m",
)


def name_for(root: Path) -> str:
    """A file name that stands for this folder."""
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


class Store:
    """Open it with `with`: `collect` frees nothing while anyone else has it open."""

    def __init__(self, state: Path) -> None:
        self.folder = Path(os.path.realpath(state), "snapshots")
        self.stop = threading.Event()  # another thread sets it to cut the work short, with `Stopped`
        self.large = LargeFiles(self.folder / "large", self.folder / "tmp", self.check)
        self._lock = -1

    def __enter__(self) -> Self:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        if not (self.folder / "states").exists():  # it is made last
            for name in _FOLDERS:
                (self.folder / name).mkdir(mode=0o700, exist_ok=True)
            self.write(self.folder / "info/attributes", _AS_THEY_ARE)
            self.write(self.folder / "HEAD", "ref: refs/heads/unused\n")
            (self.folder / "states").mkdir(mode=0o700, exist_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._lock)

    @cached_property
    def git(self) -> Git:
        """git on the store, with none of the user's configuration."""
        variables = {"GIT_DIR": str(self.folder), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        where = str(self.folder)
        return Git(
            where, os.environ, variables=variables, settings=_SETTINGS, check=self.check, reads_files=False, umask=0o022
        )

    def check(self) -> None:
        if self.stop.is_set():
            raise Stopped

    @contextmanager
    def turn_at(self, root: Path) -> Iterator[None]:
        """Held while a folder is recorded or a patch is put into it, so that no snapshot has half of a merge."""
        descriptor = os.open(self.folder / "indexes" / f"{name_for(root)}.turn", os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            while not try_lock(descriptor):
                self.check()
                time.sleep(0.005)
            os.utime(descriptor)  # it also says when the folder was last used
            yield
        finally:
            os.close(descriptor)

    def size(self) -> int:
        counts = dict(line.split(": ") for line in self.git.output("count-objects", "-v").decode().splitlines())
        return 1024 * sum(int(counts[name]) for name in ("size", "size-pack", "size-garbage")) + self.large.size()

    @cached_property
    def room(self) -> int:
        """How many more bytes the store may take. Those who add to it count this down."""
        return max(0, min(STORE_BYTES - self.size(), shutil.disk_usage(self.folder).free // 2))

    def scratch(self) -> TemporaryFolder:
        return TemporaryFolder(self.folder / "tmp")

    def write(self, file: Path, text: str) -> None:
        """Replace one of the store's own files, whole or not at all."""
        with replacing(file, self.folder / "tmp" / os.urandom(8).hex()) as draft:
            draft.touch(0o600)
            draft.write_text(text)

    # Files

    def add(self, mode: str, content: bytes) -> str:
        """Store a file's content, and return its entry."""
        return f"{mode} {self.git.output('hash-object', '-w', '--stdin', stdin=content).decode().strip()}"

    def add_files(self, root: Path, paths: Collection[str], expected: Collection[str] = ()) -> dict[str, str]:
        """Store these files as they are now, and return their entries.

        A file that still is what a stand-in among the `expected` entries stands for keeps that stand-in.
        """
        disk = Disk(root)
        entries = dict.fromkeys(paths, ABSENT)
        stand_ins = {id_of(entry) for entry in expected if mode_of(entry) == STAND_IN}
        for_blobs = {}
        for path in paths:
            if not (status := disk.file(path)):
                continue
            file = disk.full(path)
            if stand_ins and id_of(stand_in(file, status)) in stand_ins:
                entries[path] = stand_in(file, status)
            elif stat.S_ISLNK(status.st_mode):
                entries[path] = self.add(LINK, os.fsencode(os.readlink(file)))
            elif status.st_size > FILE_BYTES or not os.access(file, os.R_OK):
                entries[path] = stand_in(file, status)
            elif status.st_size > GIT_FILE_BYTES:
                entries[path] = with_permissions(self.large.add(file), permissions_in(status))
            else:
                for_blobs[path] = permissions_in(status)
        if for_blobs:
            names = os.fsencode("".join(f"{_quoted(disk.full(path))}\n" for path in for_blobs))
            ids = self.git.output("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names).decode().split()
            for (path, permissions), blob in zip(for_blobs.items(), ids, strict=True):
                entries[path] = with_permissions(f"{FILE} {blob}", permissions)
        return entries

    def as_blob(self, entry: str) -> str:
        """The entry of a large file as git would have it, with its content among git's objects. Any other as it is."""
        if mode_of(entry) != LARGE:
            return entry
        if self.large.has(entry):  # if not, it has come from a branch, and git has it already
            self.git.output("hash-object", "-w", "--no-filters", str(self.large.file_of(entry)))
        return with_permissions(f"{FILE} {id_of(entry)}", permissions_of(entry))

    def contents(self, entries: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Each entry that git holds, once, with its content. Only one content at a time is in memory."""
        wanted = list({entry for entry in entries if mode_of(entry) in IN_GIT})
        if not wanted:
            return
        ids = "".join(f"{id_of(entry)}\n" for entry in wanted).encode()
        with closing(self.git.stream("cat-file", "--buffer", "--batch=%(objectsize)", stdin=ids)) as chunks:
            unread = bytearray()
            for entry in wanted:
                while b"\n" not in unread:
                    unread += next(chunks, b"ended\n")
                start = unread.index(b"\n") + 1
                if not unread[: start - 1].isdigit():
                    raise FileNotFoundError(f"{self.folder} has lost the content {id_of(entry)}")
                end = start + int(unread[: start - 1])
                while len(unread) <= end:
                    unread += next(chunks)
                yield entry, bytes(memoryview(unread)[start:end])
                del unread[: end + 1]

    def read(self, entries: Iterable[str]) -> dict[str, bytes]:
        """The content of each entry that git holds."""
        return dict(self.contents(entries))

    def listing_file(self, name: str) -> Path:
        """Where the listing of a run, or of a pin, is kept while its commands run."""
        (self.folder / "listings").mkdir(mode=0o700, exist_ok=True)
        return self.folder / "listings" / name

    # States

    def save(self, state: State) -> str:
        """Store a state, and return its id."""
        text = state.to_json()
        name = hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
        if not (self.folder / "states" / name).exists():
            self.write(self.folder / "states" / name, text)
        return name

    def load(self, state: str) -> State:
        try:
            return State.from_json((self.folder / "states" / state).read_bytes())
        except (FileNotFoundError, ValueError):  # if it is no tree either, git says so when it is used
            return State(state, is_whole=False)

    def files_in(self, tree: str) -> dict[str, str]:
        """The entries of a git tree, at every depth."""
        return files_in_tree(self.git, tree)

    def compare(self, before: str, after: str) -> Patch:
        """The patch from one state to another."""
        if before == after:
            return {}
        old = self.load(before)
        new = self.load(after)
        of_trees = {}
        if old.tree != new.tree:
            of_trees = parse_raw(self.git.output("diff-tree", "-r", "--raw", "-z", old.tree, new.tree))
        return states.difference(old, new, of_trees, self.files_in)

    def compare_with_files(self, before: str, now: str, root: Path) -> Patch:
        """As `compare`, for a state that was just taken of `root`, and in no series with the earlier one.

        It may leave out a folder whose files the earlier one has, as after `rm -r env; python -m venv env`.
        """
        patch = self.compare(before, now)
        old = self.load(before)
        if left_out_since := self.load(now).left_out.keys() - old.left_out.keys():
            in_tree = self.files_in(old.tree)
            files = {path: old.entry_of(path, in_tree[path]) for path in in_tree if is_within(path, left_out_since)}
            for path, entry in self.add_files(root, files, expected=files.values()).items():
                if entry != files[path]:
                    patch[path] = Edit(files[path], entry, is_ignored=path in old.ignored)
        return patch

    def state_with(self, entries: Mapping[str, str], base: str | None = None) -> str:
        """The state that is `base`, or nothing, with these entries."""
        state = self.load(base) if base else State("")
        permissions = {path: each for path, each in state.permissions.items() if path not in entries}
        others = {path: each for path, each in state.others.items() if path not in entries}
        for path, entry in entries.items():
            if entry != ABSENT and mode_of(entry) not in IN_GIT:
                others[path] = entry
            elif entry != for_git(entry):
                permissions[path] = permissions_of(entry)
        tree = self.tree_with({path: entry for path, entry in entries.items() if not is_folder(path)}, state.tree)
        ignored = state.ignored.difference(entries)  # so that a worktree of it gets them
        return self.save(state._replace(tree=tree, permissions=permissions, others=others, ignored=ignored))

    def tree_with(self, entries: Mapping[str, str], base: str = "") -> str:
        """The git tree that is `base`, or nothing, with these files."""
        with self.scratch() as scratch:
            git = self.git.within(str(self.folder), {"GIT_INDEX_FILE": str(scratch / "index")})
            if base:
                git.output("read-tree", base)
            set_entries(git, entries)
            return git.output("write-tree").decode().strip()

    # Patches

    def show(self, patch: Patch, *options: str) -> str:
        """The patch as `git diff` prints it with `options`, without ignored files and those too large for git.

        Bytes that are not UTF-8 are surrogate escapes.
        """
        return self._printed(reviewable(patch), *options)

    def keep(self, owner: str, edits: Patch) -> Path:
        """Save what `edits` are about to overwrite, as a patch that puts it back. `owner` starts the file's name.

        A file too large for a patch is saved beside it, under the patch's name and its own.
        """
        kept = self.folder / "kept" / f"{owner}-{os.urandom(4).hex()}.patch"
        text = self._printed(reverse(edits), "--patch", "--binary")
        for path, edit in edits.items():
            if edit.is_in_git or is_folder(path):
                continue
            copy = kept.with_name(f"{kept.stem}-{name_for(Path(path))[:4]}-{os.path.basename(path)[-100:]}")
            if self.large.has(edit.old):
                copy_file(self.large.file_of(edit.old), copy)
                os.utime(copy)
            elif edit.old != ABSENT and mode_of(edit.old) in IN_GIT:
                copy.write_bytes(self.read([edit.old])[edit.old])
            else:
                continue
            text = f"{path} is in {copy}\n{text}"
        kept.touch(0o600)
        kept.write_bytes(text.encode(errors="surrogateescape"))
        return kept

    def _printed(self, patch: Patch, *options: str) -> str:
        in_git = {path: edit for path, edit in patch.items() if edit.is_in_git}
        if not in_git:
            return ""
        before = self.tree_with({path: edit.old for path, edit in in_git.items()})
        after = self.tree_with({path: edit.new for path, edit in in_git.items()})
        output = self.git.output("diff-tree", "-r", "--no-ext-diff", "--no-textconv", *options, before, after)
        return output.decode(errors="surrogateescape")

    # Freeing

    def try_to_be_alone(self) -> bool:
        """Whether nobody else has the store open. If so, nobody can open it until this one is closed."""
        if try_lock(self._lock):
            return True
        fcntl.flock(self._lock, fcntl.LOCK_SH)  # a failed change of a lock may drop it
        return False

    def collect(self, kept: Collection[str]) -> None:
        """Delete all content and states that the ids in `kept` do not reach. Call it only when alone."""
        ids = set(kept)
        for file in (self.folder / "states").iterdir():
            if file.name in kept:
                state = self.load(file.name)
                ids |= {state.tree, *map(id_of, state.others.values())}
            else:
                file.unlink()
        self.large.keep_only(ids)
        objects = self.folder / "objects"
        pack = "no pack"
        answers = self.git.output("cat-file", "--batch-check=%(objectname)", stdin="\n".join(ids).encode())
        if known := [line for line in answers.splitlines(keepends=True) if b" " not in line]:
            command = ("pack-objects", "-q", "--revs", "--window=0", str(objects / "pack/pack"))
            pack = self.git.output(*command, stdin=b"".join(known)).decode().strip()
        for file in list(objects.glob("*/*")):
            if pack not in file.name:
                file.unlink()
        for folder in objects.glob("??"):
            with suppress(OSError):
                folder.rmdir()


def set_entries(git: Git, entries: Mapping[str, str]) -> None:
    """Put entries into git's index. An absent one is taken out."""
    removals_first = sorted(entries.items(), key=lambda item: item[1] != ABSENT)
    lines = nul_joined(f"{for_git(entry)}\t{path}" for path, entry in removals_first)
    git.output("update-index", "-z", "--index-info", stdin=lines)


def _quoted(path: str) -> str:
    """A path as git reads it from a line."""
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\r", "\\r") + '"'
