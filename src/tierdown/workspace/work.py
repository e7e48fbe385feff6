"""One writer's files from the start of its run to the end: in the user's own folder, or in a worktree.

Every call blocks, and they come one at a time.
"""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from tierdown.base.git import GitFailed
from tierdown.base.path_rules import PathRules
from tierdown.base.terminal import listed
from tierdown.workspace import changes, merge
from tierdown.workspace.copies import Stopped
from tierdown.workspace.folder import history, remade
from tierdown.workspace.folder.disk import folders_above, is_within
from tierdown.workspace.isolation import committing
from tierdown.workspace.isolation.branch import Branch
from tierdown.workspace.losses import losses
from tierdown.workspace.record import OpenRecord, Record, read_record
from tierdown.workspace.snapshots import NoSnapshot, Snapshot, Snapshots, root_of, snapshot_of
from tierdown.workspace.store import Store
from tierdown.workspace.stored.entries import (
    ABSENT,
    FOLDER,
    IN_GIT,
    LINK,
    STAND_IN,
    Edit,
    Patch,
    folder_moves,
    id_of,
    is_folder,
    is_repository,
    mode_of,
    permissions_of,
    reverse,
    substantial,
    with_permissions,
)
from tierdown.workspace.stored.notes import remove_index
from tierdown.workspace.text_merge import has_markers
from tierdown.workspace.tracker import Tracker
from tierdown.workspace.worktrees import Worktree


class Unmergeable(NamedTuple):
    """What a child did in its worktree that no merge carries. A pass there may rest on it."""

    folders: tuple[str, ...] = ()  # installed or built by a tool, and changed by the child
    clashes: tuple[str, ...] = ()  # ignored files of the user's that it wrote without having seen, or removed
    has_commits: bool = False  # or branches or tags, in the worktree's own repository

    @property
    def paths(self) -> tuple[str, ...]:
        return (*self.folders, *self.clashes, *([".git"] if self.has_commits else []))


class Work:
    """`private` is never read, and `protect` are globs from the workspace."""

    def __init__(
        self, store: Store, run_id: str, workspace: Path, *, private: Sequence[Path], protect: Sequence[str]
    ) -> None:
        self.worktree: Worktree | None = None
        self.branch: Branch | None = None  # where the work lands, if not in the user's files
        self._users_files: Snapshot | None = None  # from which a worktree of the branch gets the ignored files
        self.is_beginning = False
        self.spoilt: list[str] = []  # the shared folders that were rewritten under the last check, or before it
        self._store = store
        self._private = private
        self._unfollowed: dict[str, object] = {}  # the worktree's, as they were before the child's last commands
        self._refs: object = None  # the worktree's, as it was reset
        self._changed_folders: set[str] = set()
        self._dropped_folders: set[str] = set()  # those of them that a reset has since undone
        self._clashes: set[str] = set()
        self._notes: list[str] = []
        with ExitStack() as stack:
            stack.enter_context(store)
            new = Record(run_id, str(root_of(workspace)), str(workspace))
            marker = changes.take_marker(store, run_id)
            self.record = read_record(store, run_id) or new
            self.opened = OpenRecord(store, self.record, marker)
            self.root = self.opened.root
            index = changes.index_of(store, run_id, self.root, self.root)
            stack.callback(self.opened.close)
            stack.callback(remove_index, index)
            self.tracker = Tracker(
                self.opened, Snapshots(store, self.root, index, private, PathRules(workspace, protect))
            )
            self._checked_out = history.branch_of(self.root)
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    @property
    def locks(self) -> list[int]:
        """The descriptors that must stay held for as long as any of the child's commands lives."""
        return [self.opened.marker, *([self.worktree.descriptor] if self.worktree else [])]

    def begin(self) -> None:
        """Take the first snapshot before a tool needs it."""
        self.is_beginning = True
        with suppress(Stopped):
            self.tracker.begin()

    def patch(self, *, others_active: bool | None = None) -> Patch:
        """All that the run has changed: by now if it is said whether commands still run, else by the last look."""
        if others_active is not None:
            self.tracker.settle(others_active=others_active)
            if self.tracker.has_overfull_folders:  # in no other left-out folder is a change part of the patch
                self.tracker.look_into_left_out()
        return merge.combine(self._store, self.record.applied, self.record.held)

    def diff(self, is_denied: Callable[[str], object]) -> str:
        patch = {path: edit for path, edit in self.patch().items() if not is_denied(str(self.root / path))}
        return self._store.show(patch, "--patch").encode(errors="replace").decode()

    def before_check(self) -> None:
        if not self.tracker.has_begun:
            return
        self.tracker.expect_check()
        if self.worktree and (self.tracker.has_run_commands or self.record.watched):
            self._changed_folders |= self._changed_since_the_last_look()
        if self.worktree and self.tracker.has_run_commands:
            self.worktree.empty_caches(but={*self.record.applied, *self.record.held})

    def after_check(self) -> None:
        """What a check has written is not the child's work."""
        if not self.tracker.has_begun:
            return
        self.tracker.disown()
        if self.worktree:
            changed = self._changed_folders | self._changed_since_the_last_look()
            self.spoilt = self.worktree.spoilt_among(changed)

    # In a worktree

    def isolate(self, pools: Path, branch: Sequence[str] | None = None) -> None:
        """`branch` is a name and the commit that it starts at."""
        if branch:
            self.record.branch = list(branch)
            self.branch = committing.branch_of(self.opened)
        self.worktree = Worktree(self._store, pools, self.root, self.record.run_id)
        self._stack.callback(self.worktree.close)

    def snapshot(self) -> Snapshot:
        """The files that the work lands in, as they are now. Raises `NoSnapshot`."""
        if not self.branch:
            return snapshot_of(self._store, self.root, self._private)
        self._users_files = self._users_files or snapshot_of(self._store, self.root, self._private)
        try:
            return self.branch.snapshot(self._users_files, self.branch.tip())
        except GitFailed as error:
            raise NoSnapshot(str(error)) from None

    def has_moved_on(self, source: Snapshot, now: Snapshot) -> bool:
        """Whether the user's files have changed in any way that a check in the worktree could notice."""
        assert self.worktree
        changed = self._store.compare(source.state, now.state)
        unseen = {path for path, edit in changed.items() if edit.is_ignored and not self.worktree.would_copy(path)}
        return bool(changed.keys() - unseen or unseen & substantial(self.record.held).keys())

    def start_in_worktree(self, carried: Patch) -> None:
        """Follow the worktree, which has just been reset, and put earlier work of the run into it."""
        assert self.worktree
        folder = self.worktree.folder
        self.tracker = Tracker(self.opened, self.worktree.snapshots)
        self.tracker.begin()
        carried = self._with_paths_moved(carried, self.root, self.worktree.into, modes=(LINK,))
        planned = merge.plan(self._store, folder, carried)
        edits = merge.plan(self._store, folder, carried, overwrite=True).edits
        if edits:
            merge.place(self._store, folder, edits)
            self.tracker.pass_over()
        # A file that conflicts keeps its old starting point, so that the merge sees the conflict too.
        as_before = {path: edit for path, edit in carried.items() if path in planned.obstacles or is_folder(path)}
        self.record.held = {path: edit for path, edit in edits.items() if not is_folder(path)} | as_before
        self.record.is_undone = False
        self._dropped_folders |= self._changed_folders
        self._changed_folders = set()
        self.spoilt = []
        self._refs = self.worktree.refs()
        self._unfollowed = self.worktree.unfollowed() if edits else self.worktree.as_reset()
        self.opened.save()

    def restore_paths(self) -> None:
        """Make the held changes fit the workspace, and keep all of them that only the worktree has."""
        if not self.worktree:
            return
        self.tracker.keep_unstored()
        held = self._with_paths_moved(self.record.held, self.worktree.folder, self.worktree.out_of, modes=IN_GIT)
        for path, entry in self.worktree.users_links.items():
            if path in held:
                held[path] = held[path]._replace(old=entry)
        self.record.held = held

    def _with_paths_moved(
        self, patch: Patch, folder: Path, move: Callable[[str], str], modes: Collection[str]
    ) -> Patch:
        """Where a new text or link with one of these modes names `folder`, `move` changes that."""
        moved = {}
        for entry, content in self._store.contents(edit.new for edit in patch.values() if mode_of(edit.new) in modes):
            if os.fsencode(folder) in content and b"\0" not in content:
                made = self._store.add(mode_of(entry), os.fsencode(move(os.fsdecode(content))))
                moved[entry] = with_permissions(made, permissions_of(entry))
        return {path: edit._replace(new=moved.get(edit.new, edit.new)) for path, edit in patch.items()}

    def set_apart(self) -> Unmergeable:
        """Take out of the held changes what must not be merged, and return all that the merge will lack."""
        assert self.worktree
        self.restore_paths()
        held = self.record.held
        for path in held.keys() & self.worktree.unseen:  # whatever the child has made of the rules
            held[path] = held[path]._replace(is_ignored=True)
        moved = {id_of(edit.new) for edit in held.values() if edit.old == ABSENT}
        ignored = {path: edit for path, edit in held.items() if edit.is_ignored and not is_folder(path)}
        removed = {path for path, edit in ignored.items() if edit.new == ABSENT and id_of(edit.old) not in moved}
        clashes = self._clashing(ignored)
        overfull = {path for path, edit in held.items() if is_folder(path) and mode_of(edit.new) == STAND_IN}
        overfull -= set(folder_moves(held).values())
        # `git clean` takes the user's empty folders too, which no base commit can hold.
        worked_in = {*held, *folders_above(path for path, edit in held.items() if mode_of(edit.old) != FOLDER)}
        for path, edit in list(held.items()):
            is_replaced = is_within(path[:-1], held)  # by a file, in its place or in that of a folder above it
            if mode_of(edit.old) == FOLDER and edit.new == ABSENT and path[:-1] not in worked_in and not is_replaced:
                del held[path]
        for path in [path for path, edit in held.items() if is_repository(path) and self._is_only_the_worktrees(edit)]:
            del held[path]
        apart = {path: held.pop(path) for path in removed | clashes | overfull}
        told = substantial(apart)
        if written := {path: edit for path, edit in told.items() if path not in removed}:
            kept = self._store.keep(self.record.run_id, reverse(written))
            names = listed(self.record.names(written))
            why = f"Your ignored {names} stayed as it was: the child had not seen it, or another process is writing it."
            if self.branch:
                why = f"git ignores {names}, so it is in no commit."
            self._notes.append(f"{why} The child's version is kept in {kept}")
        if gone := told.keys() & removed:
            self._notes.append(f"The child removed the ignored {listed(self.record.names(gone))}. Yours stays.")
        self._changed_folders |= {path[:-1] for path in overfull}
        unstored = [path for path, edit in apart.items() if not is_folder(path) and not edit.is_stored]
        self._clashes |= {*told, *unstored}
        self.opened.save()
        has_commits = self.worktree.refs() != self._refs
        return Unmergeable(tuple(sorted(self._changed_folders)), tuple(sorted(self._clashes)), has_commits)

    def _is_only_the_worktrees(self, dot_git: Edit) -> bool:
        """Whether a nested `.git` was remade there, or is a file that points into the worktree's own repository."""
        if dot_git.kind == "added":
            is_moved = any(edit.old == dot_git.new for edit in self.record.held.values())
            return not is_moved and self._store.large.file_of(dot_git.new).is_file()
        return dot_git.kind == "modified"

    def _clashing(self, ignored: Patch) -> set[str]:
        """Those of the edits to ignored files that cannot be merged. No commit takes any."""
        if self.branch:
            return set(ignored)
        obstacles = merge.plan(self._store, self.root, ignored).obstacles
        return {path for path, each in obstacles.items() if each != "conflict" or ignored[path].old == ABSENT}

    def has_changed_dependencies(self) -> bool:
        return any(map(remade.is_manifest, {*self.record.applied, *self.record.held}))

    def require_no_conflict(self) -> None:
        if self.branch:
            self.branch.plan(self.record.held, self.branch.tip())
        else:
            merge.clean_plan(self._store, self.root, self.record.held)

    def merge_in(self, commit_message: str) -> None:
        """Land the worktree's changes. Raises `Conflict`, or another `Refused` if that cannot be whole."""
        self.set_apart()
        if self.branch:
            committing.commit_held(self.opened, commit_message)
        else:
            self._notes += self.opened.put_in().notes
        self.record.before_repair = {}

    def begin_repair(self) -> None:
        """Remember the work as it has passed. If no repair lands, that is what stays held."""
        self.record.before_repair = self.record.before_repair or dict(self.record.held)
        self.opened.save()

    def mark_conflicts(
        self, newer: Snapshot, conflicts: Collection[str], is_denied: Callable[[str], object]
    ) -> tuple[merge.Marked, str]:
        """The held work with its conflicts between markers, and a diff that shows those, and what is left out."""
        conflicts = [path for path in conflicts if path in self.record.held]
        state = self._store.load(newer.state)
        in_tree = self._store.files_in(state.tree)
        now = {path: state.entry_of(path, in_tree.get(path, ABSENT)) for path in conflicts}
        marked = merge.marked(self._store, self.record.held, conflicts, now)
        shown = {path: marked.patch.get(path) or self.record.held[path] for path in conflicts}
        readable = {path: edit for path, edit in shown.items() if not is_denied(str(self.root / path))}
        return marked, self._store.show(readable, "--patch", "-U8").encode(errors="replace").decode()

    def with_markers_left(self, paths: Collection[str]) -> list[str]:
        entries = {path: edit.new for path, edit in self.record.held.items() if path in paths}
        contents = self._store.read(entries.values())
        return [path for path, entry in entries.items() if has_markers(contents.get(entry, b""))]

    def _changed_since_the_last_look(self) -> set[str]:
        """The worktree's folders that no merge carries, and that have changed."""
        assert self.worktree
        before = self._unfollowed
        self._unfollowed = self.worktree.unfollowed()
        return {path for path in {*before, *self._unfollowed} if before.get(path) != self._unfollowed.get(path)}

    # What the caller is told

    def finish(self) -> list[str]:
        """Settle the record once the child's commands have ended, and return the run's warnings."""
        record = self.record
        self.tracker.look_into_left_out()
        if lost_repository := self.opened.note_history():
            self._notes.append(lost_repository)
        record.drop_unfinished_repair()
        if self.worktree and record.held:
            self.set_apart()
        if record.incomplete:
            self._notes.append(f"What its commands changed is not recorded and cannot be undone: {record.incomplete}.")
        self._notes += losses(self._store, record)
        branch = history.branch_of(self.root)
        if self._checked_out and branch != self._checked_out and not self.branch and record.changes != "none":
            self._notes.append(
                f"The workspace went from {self._checked_out} to {branch or 'no branch'} during the run."
            )
        with suppress(OSError, GitFailed):
            self._notes += self._notes_on_the_worktree() if self.worktree else self._notes_on_the_users_folder()
        return list(dict.fromkeys(self._notes))

    def _notes_on_the_worktree(self) -> list[str]:
        folders = self._changed_folders | self._dropped_folders
        if folders and self.has_changed_dependencies():
            return [f"What the child installed or built in {listed(self.record.names(folders))} is not merged."]
        return []

    def _notes_on_the_users_folder(self) -> list[str]:
        record = self.record
        notes = []
        if beside := {
            path: edit for path, edit in substantial(self.tracker.beside).items() if path not in record.applied
        }:
            notes.append(
                f"{listed(record.names(beside))} changed while the child had a command in the background. That may be "
                f"your work, so undo leaves it. Its earlier content is in {self._store.keep(record.run_id, beside)}"
            )
        if since := changes.changed_since(self._store, record):
            notes.append(f"These files are no longer as the child left them: {listed(record.names(since))}.")
        return notes
