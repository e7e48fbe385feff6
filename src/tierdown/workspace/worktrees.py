"""Private copies of a project, for children that work side by side.

A worktree is a folder in tierdown's cache with a repository of its own, which borrows the project's objects. The
project's repository never learns of it. Its files are checked out from a snapshot, but of the ignored ones only those
that checks need. The **extras**, which git does not hold, are copied: installed dependencies, large files and what the
set-up makes. They are kept for the next child for as long as neither side has changed them.
"""

import itertools
import json
import os
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tierdown.base.git import Git, GitFailed, common_folder_of, git_folder_of, nul_split
from tierdown.base.path_rules import escaped
from tierdown.workspace import merge
from tierdown.workspace.copies import Copier, relocate
from tierdown.workspace.folder import remade
from tierdown.workspace.folder.disk import Disk, copy_file, folders_above, is_within, remove
from tierdown.workspace.isolation import caches, neighbours, slots
from tierdown.workspace.isolation.base_commit import commit_files
from tierdown.workspace.isolation.sharing import copy_unshared, fingerprint, fingerprint_of_shared, share
from tierdown.workspace.snapshots import Snapshot, Snapshots, shared_index
from tierdown.workspace.store import Store, name_for
from tierdown.workspace.stored import entries
from tierdown.workspace.stored.entries import (
    ABSENT,
    FOLDER,
    LINK,
    STAND_IN,
    Patch,
    is_folder,
    mode_of,
    permissions_of,
    reverse,
)
from tierdown.workspace.stored.notes import Notes, is_recent, remove_index, stamp_of
from tierdown.workspace.stored.states import State

IDLE_DAYS = 7
# The ignored files that a worktree gets, besides installed dependencies and what `.worktreeinclude` names.
_NEEDED = re.compile(
    r"(^|/)(node_modules|vendor|\.env(\.[^/]*|rc)?|\.npmrc|\.yarn|\.pnp\.[^/]*|_version\.py|[^/]*\.(egg-info|so))(/|$)"
    r"|(^|/)\.?venv$"  # a link to an environment that is kept elsewhere
    r"|(^|/)\.gitignore$"  # one that says `*` ignores itself
)


class Worktree:
    """One of the copies of `root` under `pools`. It is ours until `close`, and while a guardian holds `descriptor`."""

    def __init__(self, store: Store, pools: Path, root: Path, run_id: str) -> None:
        self._store = store
        self._root = root
        self._pool = pools / name_for(root / name_for(store.folder))
        pools.mkdir(mode=0o700, parents=True, exist_ok=True)
        slots.remove_idle(pools, IDLE_DAYS * 86400)
        for number in itertools.count():
            self._slot = self._pool / str(number)
            if (descriptor := slots.claim(self._slot)) is not None:
                self.descriptor = descriptor
                self._notes = slots.read_notes(self._slot)
                if not slots.awaits_a_last_look(self._notes, but=run_id):
                    break
                os.close(descriptor)
        self.folder = neighbours.place_in(self._slot, root)
        self.snapshots = Snapshots(store, self.folder, shared_index(store, self.folder))
        self.snapshots.keeps_repositories = False
        self.commit: str | None = None  # of the branch whose files it has, if it does not have the user's
        self.users_links: dict[str, str] = {}  # the user's entries of the links that say something else here
        self.unseen: set[str] = set()  # the user's ignored files of which it has no copy
        self.also: set[str] = set()  # more of those files, which it gets at each reset from now on
        self.borrowed: list[Path] = []  # the user's git folders, from which the repositories here read objects
        self.lacks_folders = False  # of those that the user has and no snapshot holds, such as `dist`
        self.lacks_data: set[str] = set()  # the user's ignored files and folders that are too large to store
        self.may_share = True  # its installed dependencies, with other worktrees
        self._write_notes(marker=str(store.folder / "open" / run_id))

    def close(self) -> None:
        os.close(self.descriptor)

    def into(self, text: str) -> str:
        """`text` with the project's paths led into this copy. So are those of the copy that a resumed run last had."""
        return self._replace_copies(relocate(text, self._root, self.folder), self.folder)

    def out_of(self, text: str) -> str:
        return self._replace_copies(text, self._root)

    def _replace_copies(self, text: str, by: Path) -> str:
        in_slot = re.escape(str(self.folder.relative_to(self._slot)))
        return re.sub(rf"{re.escape(str(self._pool))}/\d+/{in_slot}", lambda _: str(by), text)

    def reset(
        self, source: Snapshot, setup: str | None, also: Collection[str] = (), coming: Patch | None = None
    ) -> bool:
        """Make the files those of `source`, with nothing of an earlier child's. Returns whether `setup` must run.

        `also` is added to `self.also`. The set-up sees the manifests in `coming`, which is put in next.
        """
        self.commit = source.commit
        state = self._store.load(source.state)
        files = self._store.files_in(state.tree)
        included = self._included(state, source.private)
        self.also.update(also)
        self._asked_for = included | self.also
        self.unseen = {path for path in state.ignored if not self.would_copy(path)}
        self._state = self._own_state(state, files)
        self._in_git = files.keys() - self.unseen - state.others.keys()
        manifests = {
            path: entry for path, entry in files.items() if remade.is_manifest(path) and path not in self.unseen
        }
        self._for_setup = {path: edit for path, edit in (coming or {}).items() if remade.is_manifest(path)}
        self._key = [setup, manifests | {path: edit.new for path, edit in self._for_setup.items()}] if setup else None
        self._large = {path: entry for path, entry in self._state.others.items() if not is_folder(path)}
        self._installed = self._installed_in(state)
        unrecorded = {path for path in included - state.ignored if not is_within(path, self._installed)}
        self._originals: dict[str, Any] = {
            path: fingerprint(self._root / path) for path in self._installed | unrecorded
        }
        self._originals |= self._large
        lacking = state.left_out.keys() - self._installed - folders_above(included)
        self.lacks_folders = bool(lacking)
        large = {path: state.others[path] for path in self.unseen & state.others.keys() if remade.may_matter(path)}
        self.lacks_data = {path for path in lacking if state.left_out[path] == "overfull"}
        self.lacks_data |= {path for path, entry in large.items() if not self._store.large.has(entry)}

        noted: dict[str, list[Any]] = self._notes.get("kept", {})  # path -> the original's fingerprint and the copy's
        has_same_setup = self._notes.get("setup") == self._key
        kept = {
            path: prints
            for path, prints in noted.items()
            if has_same_setup and prints == [self._originals.get(path), fingerprint(self.folder / path)]
        }
        shared = {path: each for path, each in self._notes.get("shared", {}).items() if path in kept}
        if not self.may_share:
            kept = {path: prints for path, prints in kept.items() if path not in shared}
            shared = {}
        self._empty_inner_caches(kept, but=())
        is_ready = has_same_setup and kept == noted and self._originals.keys() <= kept.keys()
        self._write_notes(kept=kept, shared=shared, setup=self._key if is_ready else None)
        try:
            self._clear(kept)
        except (GitFailed, PermissionError):  # the last child has left what git cannot clear away
            remove(self.folder)
            remove_index(self.snapshots.index)
            self._write_notes(kept={}, setup=None)
            self._clear(kept := {})
            is_ready = False
        self._copy_extras(self._originals.keys() - kept.keys())
        self._make_folders()
        contents = self._store.read(entry for path, entry in manifests.items() if "lock" not in os.path.basename(path))
        named = {path: contents[entry] for path, entry in manifests.items() if entry in contents}
        neighbours.link_neighbours(self._root, self.folder, self._slot, named, keep=slots.NOTES)
        self._copy_repositories(state)
        if is_ready or not setup:
            self._keep({*kept, *self._originals}, known=kept)
            return False
        self._for_setup = merge.plan(self._store, self.folder, self._for_setup, overwrite=True).edits
        merge.place(self._store, self.folder, self._for_setup)
        return True

    def note_setup(self) -> None:
        """Keep what the set-up command made, as nobody's work. What it did to the project's own files is dropped."""
        merge.place(self._store, self.folder, reverse(self._for_setup))
        self._check_out()
        made = nul_split(self.snapshots.git.output("ls-files", "-z", "--others", "--directory"))
        ours = folders_above([*self._state.others, *self.unseen]) | {path[:-1] for path in self._state.others}
        paths = set()
        for path in (each.rstrip("/") for each in made):
            if path not in ours and os.path.basename(path) not in ("__pycache__", ".cache"):
                paths.add(path)
        self._keep({*self._originals, *paths}, known={})

    def would_copy(self, path: str) -> bool:
        """Whether it gets this ignored file of the user's."""
        return path in self._asked_for or _NEEDED.search(path) is not None

    def lacking_files(self) -> set[str]:
        """The stored unseen files that a check could read. What the set-up has made takes the place of the user's."""
        made = self._notes["kept"]
        return {path for path in self.unseen - self.lacks_data if remade.may_matter(path) and not is_within(path, made)}

    def unfollowed(self) -> dict[str, object]:
        """The fingerprints of all in it that no merge would carry, and that a check could rest on."""
        left_out = self.snapshots.notes.left_out
        built = [path for path, reason in left_out.items() if reason != "cache" or remade.may_hold_work(path)]
        paths = {*self._notes["kept"], *built} - self._large.keys()
        return {path: fingerprint(self.folder / path) for path in paths}

    def empty_caches(self, but: Collection[str]) -> None:
        """Remove what has been written since the reset in the caches that `unfollowed` does not cover."""
        left_out = self.snapshots.notes.left_out
        own = {path for path, reason in left_out.items() if reason == "cache" and not remade.may_hold_work(path)}
        caches.remove_caches(Disk(self.folder), own - self._notes["kept"].keys(), but)
        self._empty_inner_caches({*self._notes["kept"], *left_out}, but)

    def _empty_inner_caches(self, folders: Collection[str], but: Collection[str]) -> None:
        disk = Disk(self.folder)
        for folder in folders:
            caches.remove_caches(disk, caches.written_in_inner_caches(disk, folder, self._notes.get("kept_at", 0)), but)

    def refs(self) -> object:
        """The fingerprint of its own repository's commits, branches and tags."""
        return [fingerprint(self.folder / ".git" / name) for name in ("HEAD", "refs", "packed-refs", "reftable")]

    def spoilt_among(self, changed: Collection[str]) -> list[str]:
        """Those of its changed folders that it shares, and whose one copy some child has changed too."""
        shared = self._notes["shared"]
        return [path for path in changed if path in shared and fingerprint_of_shared(self._pool, path) != shared[path]]

    def as_reset(self) -> dict[str, object]:
        """What `unfollowed` gave right after the reset."""
        return {path: prints[1] for path, prints in self._notes["kept"].items() if path not in self._large}

    # Deciding what it gets

    def _included(self, state: State, private: Collection[str]) -> set[str]:
        """The files that `.worktreeinclude` names, of those that it would not get anyway."""
        if not (include := self._root / ".worktreeinclude").is_file():
            return set()
        with self._store.scratch() as scratch:
            variables = {"GIT_WORK_TREE": str(self._root), "GIT_INDEX_FILE": str(scratch / "index")}
            git = self._store.git.within(str(self._root), variables)
            git.output("read-tree", state.tree)
            options = ("--cached", "--others", "--ignored", f"--exclude-from={include}")
            named = nul_split(git.output("ls-files", "-z", *options))
            recorded = set(nul_split(git.output("ls-files", "-z"))) - state.ignored
        return {path.rstrip("/") for path in named if path not in recorded and not is_within(path, private)}

    def _installed_in(self, state: State) -> set[str]:
        needed = {path for path, reason in state.left_out.items() if reason == "overfull" and _NEEDED.search(path)}
        return needed | {path for path, reason in state.left_out.items() if reason == "installed"}

    def _own_state(self, state: State, files: Mapping[str, str]) -> State:
        """The user's state without the unseen files, and with each link leading where it should from here."""
        links = {path: entry for path, entry in files.items() if mode_of(entry) == LINK and path not in self.unseen}
        targets = self._store.read(links.values())
        changed = dict.fromkeys(self.unseen, ABSENT)
        self.users_links = {}
        for path, entry in links.items():
            written = os.fsdecode(targets[entry])
            target = neighbours.target_in_worktree(self._root, self.folder, path, written)
            if target != written:
                changed[path] = self._store.add(LINK, os.fsencode(target))
                self.users_links[path] = entry
        self._whole_tree = self._store.tree_with(changed, state.tree) if changed else state.tree
        beside_git = {path: ABSENT for path, entry in files.items() if mode_of(entry) == STAND_IN}
        return state._replace(
            tree=self._store.tree_with(beside_git, self._whole_tree) if beside_git else self._whole_tree,
            permissions={path: each for path, each in state.permissions.items() if path not in self.unseen},
            others={path: entry for path, entry in state.others.items() if path not in self.unseen},
        )

    # Making it so

    def _clear(self, kept: Collection[str]) -> None:
        for folder in reversed([self.folder, *self.folder.parents[: neighbours.LEVELS - 1]]):
            if folder.is_symlink() or folder.is_file():  # a child's doing, and the clean-up must not follow it
                folder.unlink()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.snapshots.read_again()
        disk = Disk(self.folder)
        for path in (".git", *(f"{each}/.git" for each in self.snapshots.notes.repositories)):
            if disk.status(path):
                remove(self.folder / path)
        self._check_out()
        self.snapshots.git.output("clean", "-ffdxq", *(f"--exclude=/{escaped(path)}" for path in kept))

    def _check_out(self) -> None:
        snapshots = self.snapshots
        wanted = self._state.permissions
        snapshots.read_again()
        before = snapshots.notes
        disk = Disk(self.folder)
        for path in before.stamps.keys() - before.others.keys():  # git could miss a change of these
            if (status := disk.file(path)) and stamp_of(status) != before.stamps[path]:
                os.unlink(disk.full(path))
        for path, entry in before.others.items():
            if mode_of(entry) == FOLDER and disk.folder(path[:-1]):
                os.chmod(disk.full(path), 0o755)
        for path in before.permissions.keys() - wanted.keys():
            if disk.file(path):
                os.unlink(disk.full(path))
        differing = nul_split(snapshots.git.output("diff-index", "--name-only", "-z", self._state.tree, "--"))
        if differing or not snapshots.index.exists():
            snapshots.git.output("read-tree", "--reset", "-u", self._state.tree)
        disk = Disk(self.folder)
        for path, permissions in wanted.items():
            if (status := disk.file(path)) and entries.permissions_in(status) != permissions:
                os.chmod(disk.full(path), permissions)
        snapshots.notes = Notes(permissions=dict(wanted), repositories=before.repositories)
        for path in self._in_git.intersection([*differing, *before.stamps, *wanted]):  # no other can be recent
            with suppress(OSError):
                if is_recent(status := os.lstat(disk.full(path))):
                    snapshots.notes.stamps[path] = stamp_of(status)
        snapshots.save_notes()
        snapshots.is_checked_out = True

    def _copy_extras(self, paths: Collection[str]) -> None:
        copier = Copier(self._root, self.folder, self._store.stop, ())
        for path in sorted(paths):
            target = self.folder / path
            if os.path.lexists(target):
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError, PermissionError):
                if path in self._installed and not self.may_share:
                    copy_unshared(self._store, self._root, path, self.folder)
                elif path in self._installed:
                    shared = share(self._store, self._pool, self._root, path, self.folder, self._originals[path])
                    self._write_notes(shared=self._notes["shared"] | {path: shared})
                elif path in self._large and self._store.large.has(self._large[path]):
                    copy_file(self._store.large.file_of(self._large[path]), target)
                    target.chmod(permissions_of(self._large[path]))
                else:
                    copier.copy(self._root / path, target)

    def _make_folders(self) -> None:
        """Programs count on empty folders such as `tmp/`, and on those of which the worktree gets no file."""
        folders = self._folder_entries()
        for folder in sorted({*folders, *folders_above([*self.unseen, *folders])}):
            with suppress(FileExistsError, NotADirectoryError):
                (self.folder / folder).mkdir()

    def _folder_entries(self) -> dict[str, str]:
        """The user's folders that are empty, or that have permissions of their own."""
        return {path[:-1]: entry for path, entry in self._state.others.items() if mode_of(entry) == FOLDER}

    def _copy_repositories(self, state: State) -> None:
        copier = Copier(self._root, self.folder, self._store.stop, ())
        disk = Disk(self.folder)
        nested = [path.removesuffix("/.git/") for path in state.others if entries.is_repository(path)]
        copied = []
        self.borrowed = []
        for folder in ("", *filter(disk.folder, nested)):
            if git_folder := git_folder_of(self._root / folder / ".git"):
                remove(self.folder / folder / ".git")
                copier.repository(git_folder, self.folder / folder / ".git", borrow_objects=True)
                copied.append(folder)
                self.borrowed.append(common_folder_of(git_folder).resolve())
        if self.commit:
            Git(str(self.folder), os.environ, reads_files=False).output("update-ref", "--no-deref", "HEAD", self.commit)
        commit_files(self._store, self.folder, self._whole_tree, copied, state.ignored)
        self.snapshots.notes.repositories = set(copied) - {""}
        self.snapshots.save_notes()

    def _keep(self, paths: set[str], known: dict[str, list[Any]]) -> None:
        """Note the extras and give the folders their permissions, and tell the snapshots of both."""
        kept = {path: known.get(path) or [self._originals.get(path), fingerprint(self.folder / path)] for path in paths}
        self._write_notes(kept=kept, setup=self._key, kept_at=time.time())
        snapshots = self.snapshots
        disk = Disk(self.folder)
        snapshots.unfollowed = paths - self._large.keys() - self._installed
        for path, entry in self._large.items():  # so that they are not read again
            if status := disk.file(path):
                snapshots.notes.others[path] = entry
                snapshots.notes.stamps[path] = stamp_of(status)
        snapshots.notes.folders = folders_above(self._in_git)  # so that a change of only their permissions is seen
        for folder, entry in self._folder_entries().items():
            if disk.folder(folder):
                os.chmod(disk.full(folder), permissions_of(entry))
                snapshots.notes.others[f"{folder}/"] = entry
        snapshots.save_notes()

    def _write_notes(self, **notes: object) -> None:
        self._notes |= notes
        (self._slot / slots.NOTES).write_text(json.dumps(self._notes))
