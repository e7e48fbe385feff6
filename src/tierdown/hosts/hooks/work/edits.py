"""Which changes in a folder are a child's, where the user and other children may be working too.

A child's edits are the files that differ from the snapshot of its start and that its tool calls account for. When it
ends they join its run's record of changes, so a relaunch answers for the whole task, and `undo` takes back the whole.
"""

import math
import os
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tierdown.base.git import GitFailed
from tierdown.base.path_rules import PathRules
from tierdown.base.terminal import listed
from tierdown.config.places import Places
from tierdown.decide.verdicts.host_children import Action, authored, took_work_away
from tierdown.hosts.history.activity import Activity, read_activity
from tierdown.hosts.hooks.state import roster
from tierdown.hosts.hooks.state.records import HostChild
from tierdown.hosts.hooks.work.shared_files import Sibling, untangled, with_files
from tierdown.workspace import changes, merge
from tierdown.workspace.folder.history import read_refs, reversals
from tierdown.workspace.record import OpenRecord, Record, read_record
from tierdown.workspace.snapshots import NoSnapshot, root_of, snapshot_of
from tierdown.workspace.store import Edit, Patch, Store
from tierdown.workspace.stored import listings
from tierdown.workspace.stored.repositories import loss_of_repository

_CLOCK_SECONDS = 0.05  # by which a file's time and a transcript's may differ
_IDLE_SECONDS = 900  # without a sign of life, after which a child that never stopped is no longer at work


class Edits(NamedTuple):
    """Paths start at the root of the child's folder."""

    task: Patch  # all that its task has changed
    unknown: str | None  # why that may lack something
    own: Collection[str] = ()  # the paths in it that this stint has changed
    state: str | None = None  # the folder's files now
    others: Mapping[str, Edit] = {}  # the edits of other children, but for those that have passed
    others_at_work: bool = False
    took_work_away: bool = False  # it has cleared a sibling's unfinished work out of the folder
    by_command: Collection[str] = ()  # those of `own` that no editing tool was given
    history: Sequence[str] = ()  # what became of the repository, its branches, tags and stash in this stint
    has_lost_repository: bool = False
    entangled: Collection[str] = ()  # those of `own` in which a sibling's work cannot be told from it
    remade: Mapping[str, listings.Change] = {}  # its work in folders such as `node_modules`


def writing_actions(activity: Activity | None, since: float) -> list[Action]:
    """A child's tool calls that can write. If its host's record cannot be read, any change may be its own."""
    if activity is None:
        return [Action("", "", since, math.inf)]
    return [action for action in activity.actions if action.can_write and action.start >= since]


def find(store: Store, places: Places, child: HostChild, actions: list[Action]) -> Edits:
    """What the child has changed by those `actions`, and what its siblings have."""
    earlier = _recorded(store, child)
    if earlier is None:
        return Edits({}, unknown="the record of its earlier changes has been pruned")
    if not actions and not child.stint.own:
        return Edits(task=earlier, unknown=child.task.unknown)
    if not child.stint.files:
        return Edits(task=earlier, unknown=child.stint.unknown or "tierdown did not see it start")
    root = _root_of(child)
    actions = with_files(actions, child.stint.folder, root)
    siblings = _siblings(child)
    try:
        protected = PathRules(child.stint.folder, child.task.checks.get("protect", ()))
        folder = _Folder(store, root, snapshot_of(store, root, places.private, protected).state)
        rivals = [each for sibling in siblings for each in sibling.actions]
        own = folder.edits_of(child, actions, rivals)
        own, entangled = untangled(store, own, actions, siblings, child.stint.began)
        in_left_out = folder.changes_in_left_out(child, actions, rivals)
        own |= in_left_out.patch
        task = merge.combine(store, earlier, own)
    except (NoSnapshot, GitFailed, OSError) as reason:
        return Edits(task=earlier, unknown=str(reason).rstrip("."))
    others, others_at_work = folder.edits_of_siblings(siblings, actions)
    found = Edits(
        task=task,
        unknown=child.task.unknown,
        own=set(own),
        state=folder.now,
        others=others,
        others_at_work=others_at_work,
        took_work_away=took_work_away(actions, [each for each in rivals if each.end > child.stint.began]),
        by_command=[path for path in own if not any(each.was_given(path) for each in actions)],
        entangled=entangled,
        remade=in_left_out.remade,
    )
    if all(each.is_edit for each in actions):
        return found
    if loss := loss_of_repository(store.large, root, child.stint.repository):
        return found._replace(history=[loss], has_lost_repository=True)
    return found._replace(history=reversals(root, dict(child.stint.refs), read_refs(root)))


def before_its_silence(child: HostChild, activity: Activity, found: Edits) -> Edits:
    """Leaves out the files that have changed since the child's last sign of life: the user has gone on working."""
    moments = [moment for each in activity.actions for moment in (each.start, each.end) if moment < math.inf]
    last_sign = max([roster.last_sign_of(child), *moments]) + _CLOCK_SECONDS
    root = _root_of(child)
    later = {path for path in found.own if _time_of(root, path, child.stint.began) > last_sign}
    if not later:
        return found
    return found._replace(
        task={path: edit for path, edit in found.task.items() if path not in later},
        own=set(found.own) - later,
        unknown=f"{listed(later)} changed after the child had fallen silent",
    )


def record(store: Store, child: HostChild, edits: Edits, put_back: Collection[str]) -> Record:
    """Makes the task's changes its run's, with the files as the check has left them: it may have formatted some."""
    root = _root_of(child)
    touched = {path: edit for path, edit in edits.task.items() if path in edits.own or path in put_back}
    now = merge.entries_now(store, root, touched)
    if changed := [path for path, entry in now.items() if entry != touched[path].new and path not in put_back]:
        rivals = [each for sibling in _siblings(child) for each in sibling.actions]
        for path in changed:
            if any(each.writes(path) for each in rivals):  # a sibling has gone on during the check
                del now[path]
    patch = edits.task | {path: edits.task[path]._replace(new=entry) for path, entry in now.items()}
    run_id = child.task.run_id
    marker = changes.take_marker(store, run_id)
    stored = read_record(store, run_id) or Record(run_id, str(root), child.stint.folder)
    opened = OpenRecord(store, stored, marker)
    try:
        stored.applied = {path: edit for path, edit in patch.items() if edit.old != edit.new}
        stored.incomplete = edits.unknown
        stored.by_command = sorted({*stored.by_command, *edits.by_command})
        stored.entangled = sorted({*stored.entangled, *edits.entangled})
        stored.history = [*edits.history, *stored.history]
        stored.note_remade(edits.remade)
        if edits.has_lost_repository:
            stored.repository = child.stint.repository
        opened.save()
    finally:
        opened.close()
    return stored


def _root_of(child: HostChild) -> Path:
    if child.stint.root:
        return Path(child.stint.root)
    return root_of(Path(child.stint.folder))


def _recorded(store: Store, child: HostChild) -> Patch | None:
    """The task's changes from before this stint that are still in the folder. None if they are lost."""
    if not child.task.has_changes:
        return {}
    stored = read_record(store, child.task.run_id)
    return stored.applied if stored else None


class _Folder(NamedTuple):
    store: Store
    root: Path
    now: str

    def edits_of(self, child: HostChild, actions: list[Action], rivals: list[Action]) -> Patch:
        patch = self.store.compare_with_files(str(child.stint.files), self.now, self.root)
        own = self._own_among(patch, child, actions, rivals)
        return {path: edit for path, edit in patch.items() if path in own}

    def changes_in_left_out(self, child: HostChild, actions: list[Action], rivals: list[Action]) -> listings.Changes:
        """Its changes in the folders that no snapshot holds."""
        store = self.store
        listing = listings.read_listing(store.listing_file(child.own_run_id))
        if not listing or not child.stint.root:
            listing = listings.no_listing(store.load(str(child.stint.files)), child.stint.began)
        found = listings.changes_since(self.root, listing, store.load(self.now), store.check)
        own = self._own_among({*found.patch, *found.remade}, child, actions, rivals)
        return listings.Changes(
            patch={path: edit for path, edit in found.patch.items() if path in own},
            remade={path: change for path, change in found.remade.items() if path in own},
        )

    def _own_among(
        self, paths: Collection[str], child: HostChild, actions: list[Action], rivals: list[Action]
    ) -> set[str]:
        own = authored({path: _time_of(self.root, path, child.stint.began) for path in paths}, actions, rivals)
        # Its command has written the file, and then a sibling has.
        both = (path for path in paths if any(each.writes(path) for each in rivals))
        return own.union(child.stint.own, (path for path in both if any(each.writes(path) for each in actions)))

    def edits_of_siblings(self, siblings: list[Sibling], actions: list[Action]) -> tuple[Patch, bool]:
        """Their edits that have not passed, and whether any of them may still be editing."""
        theirs: Patch = {}
        at_work = False
        for sibling in siblings:
            rivals = [each for other in siblings if other is not sibling for each in other.actions]
            edits = self._unpassed(sibling, [*rivals, *actions])
            at_work = at_work or (sibling.is_at_work and edits != {})
            theirs = (edits or {}) | theirs  # a file goes back to the earliest of their starts
        return theirs, at_work

    def _unpassed(self, sibling: Sibling, rivals: list[Action]) -> Patch | None:
        """None if they cannot be told."""
        child = sibling.child
        if not child.is_active and not sibling.is_at_work:
            return {} if child.phase == "completed" else _recorded(self.store, child)
        if not child.stint.files:
            return None
        try:
            own = self.edits_of(child, sibling.actions, rivals)
            return merge.combine(self.store, _recorded(self.store, child) or {}, own)
        except (GitFailed, OSError):
            return None


def _time_of(root: Path, path: str, began: float) -> float:
    """When the file last changed. For one that is gone, or that came along in a folder, when that folder did."""
    file = root / path
    places = [each for each in (file, *file.parents) if each.is_relative_to(root) and os.path.lexists(each)]
    times = [each.lstat().st_ctime for each in places]
    return next((each for each in times if each >= began), times[0])


def _siblings(child: HostChild) -> list[Sibling]:
    """The other children in its folder that have used a tool that can write, and were not done when it began."""
    found = []
    for other in sorted(roster.beside(child), key=lambda each: each.began):
        activity = read_activity(other.host, other.transcript, other.id)
        actions = [each for each in activity.actions if each.can_write] if activity else []
        if not actions:
            continue
        last_sign = max(other.moved_at, *(each.start for each in actions))
        goes_on = other.phase == "working" or last_sign > other.moved_at  # a parent can wake one that has ended
        is_at_work = goes_on and last_sign > time.time() - _IDLE_SECONDS
        if is_at_work or last_sign > child.stint.began:
            found.append(Sibling(other, with_files(actions, other.stint.folder, _root_of(child)), is_at_work))
    return found
