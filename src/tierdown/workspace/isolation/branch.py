"""A branch of the user's repository as the place where work lands, one commit for each task.

The branch is never checked out. A worktree is made from its last commit and the user's ignored files, and a commit is
made with git's plumbing in an index of our own. Moving the branch is the last step and names the commit that it must
still be at, so a crash or another writer leaves whole commits only. No hook, filter or signing program runs.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tierdown.base.git import IDENTITY_VARIABLES, Git, GitFailed, files_in_tree, nul_joined, nul_split
from tierdown.base.terminal import listed, one_line, plain
from tierdown.errors import Refused
from tierdown.workspace import merge
from tierdown.workspace.folder.disk import folders_above, is_within
from tierdown.workspace.snapshots import Snapshot, root_of
from tierdown.workspace.store import Store, name_for, set_entries
from tierdown.workspace.stored.entries import (
    ABSENT,
    IN_GIT,
    LINK,
    STAND_IN,
    Edit,
    Patch,
    for_git,
    id_of,
    is_folder,
    mode_of,
    reviewable,
)

_STAND_IN_IDENTITY = ("-c", "user.name=tierdown", "-c", "user.email=tierdown@localhost")
_PLAIN_INDEX = ("core.splitIndex=false", "core.sparseCheckout=false")
_SUBJECT_WIDTH = 72
_BODY_CHARACTERS = 4000  # of the task, and as many of the answer


class Target(NamedTuple):
    """A branch as a job and a record name it."""

    name: str
    start: str  # the commit that it begins at, if it does not exist yet
    unseen: tuple[str, ...] = ()  # the user's uncommitted changes when it was chosen, which no child on it sees


class CannotCommit(Refused):
    def __init__(self, why: str) -> None:
        super().__init__("cannot_commit", why)


def target_for(workspace: Path, name: str) -> Target:
    """The branch that a launch asks for. Raises `Refused` if no commit could go there."""
    root = root_of(workspace)
    git = Git(str(root), os.environ, reads_files=False)
    if not os.path.lexists(root / ".git"):
        raise CannotCommit(f"--branch needs a git repository, and {workspace} is in none, or is ignored by it.")
    try:
        if name.startswith("-") or name in ("HEAD", "@") or not name.isprintable():
            raise GitFailed
        git.output("check-ref-format", f"refs/heads/{name}")
    except GitFailed:
        raise Refused("usage", f"--branch {name[:100]!r} is not a name that git allows for a branch.") from None
    try:
        start = _commit_of(git, f"refs/heads/{name}") or _commit_of(git, "HEAD")
        if start is None:
            raise CannotCommit("--branch starts from a commit, and this repository has none. Make one first.")
        if len(start) != 40:
            raise CannotCommit("--branch does not work in a SHA-256 repository. Use --hold, and commit by hand.")
        _require_room_for(git, name)
        _require_not_in_use(git, name)
        return Target(name, start, _uncommitted(root))
    except GitFailed as error:
        raise CannotCommit(f"--branch cannot use this repository: {error}") from None


def _uncommitted(root: Path) -> tuple[str, ...]:
    status = Git(str(root), os.environ).output("status", "--porcelain", "-z", "--ignore-submodules=all", "--no-renames")
    return tuple(line[3:] for line in nul_split(status))


def _commit_of(git: Git, ref: str) -> str | None:
    return git.output("rev-parse", "--quiet", "--verify", f"{ref}^{{commit}}", ok=(0, 1)).decode().strip() or None


def _require_room_for(git: Git, name: str) -> None:
    """git keeps branches like files, so `fix` and `fix/one` cannot both exist. Nor may case alone tell two apart."""
    for other in os.fsdecode(git.output("for-each-ref", "--format=%(refname:strip=2)", "refs/heads")).splitlines():
        ours = f"{name.lower()}/"
        theirs = f"{other.lower()}/"
        if other != name and (ours.startswith(theirs) or theirs.startswith(ours)):
            raise CannotCommit(f"The branch {name} cannot be made beside the branch {other}. Choose another name.")


def _require_not_in_use(git: Git, name: str) -> None:
    """Moving a branch that is checked out, or being rebased, would change what the user's files are compared with."""
    ref = f"refs/heads/{name}"
    common = Path(os.fsdecode(git.output("rev-parse", "--path-format=absolute", "--git-common-dir")).rstrip("\n"))
    for folder in (common, *common.glob("worktrees/*")):
        for file in (folder / "rebase-merge/head-name", folder / "rebase-apply/head-name"):
            if file.is_file() and os.fsdecode(file.read_bytes()).strip() == ref:
                raise CannotCommit(f"The branch {name} is being rebased. Finish that first, or name another.")
    answer = git.output("for-each-ref", "--format=%(refname)%00%(worktreepath)%00%(symref)%00", ref)
    found, worktree, leads_to = [*nul_split(answer), "", "", ""][:3]
    if found == ref and worktree:
        advice = "Name another branch, or switch away from this one."
        raise CannotCommit(f"The branch {name} is checked out in {worktree}, which tierdown never changes. {advice}")
    if found == ref and leads_to:
        raise CannotCommit(f"The branch {name} only points to {leads_to}. Name another branch.")


def commit_message(task: str, answer: str, *, model: str, check: str | None, run_id: str) -> str:
    """The task's first sentence as the subject, then the whole task if there is more, the answer and the trailers."""
    paragraphs = [_subject(task)]
    if task.strip() not in (paragraphs[0], f"{paragraphs[0]}."):
        paragraphs.append(_body(task))
    paragraphs.append(_body(answer))
    trailers = {"Model": model, "Check": check or "none", "Run": run_id}
    paragraphs.append("\n".join(f"Tierdown-{key}: {one_line(text, 500)}" for key, text in trailers.items()))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def revert_message(task: str, run_id: str) -> str:
    return f'Revert "{_subject(task)}"\n\nTierdown-Run: {run_id}\n'


def _subject(task: str) -> str:
    first_sentence = re.split(r"\n|(?<=[^.]{2}[.!?]) +(?=[A-Z])", task.strip(), maxsplit=1)[0]
    line = one_line(first_sentence, _SUBJECT_WIDTH)
    return line if line.endswith("..") else line.removesuffix(".")


def _body(text: str) -> str:
    shown = plain(text.strip()[:_BODY_CHARACTERS])
    if len(text.strip()) > _BODY_CHARACTERS:
        shown += "\n[Cut here.]"
    # `git am` would take such a line for the start of the patch.
    return re.sub(r"(?m)^(---|diff -|Index: )", r" \1", shown)


class DraftCommit(NamedTuple):
    """A commit that is made, and to which the branch has not moved yet."""

    commit: str
    parent: str | None  # None where the branch does not exist yet
    edits: Patch  # from the branch's files as they were


class Branch:
    def __init__(self, store: Store, root: Path, target: Target) -> None:
        self._store = store
        self._root = root
        self._target = target
        self.name = target.name
        self._ref = f"refs/heads/{target.name}"

    @cached_property
    def _git(self) -> Git:
        """It is never cut short, since a git that is killed leaves its lock in the user's repository."""
        identity = {name: os.environ[name] for name in IDENTITY_VARIABLES if name in os.environ}
        return Git(str(self._root), os.environ, variables=identity, settings=_PLAIN_INDEX)

    @property
    def turn(self) -> str:
        """The key of the lock that is held by whoever lands work here."""
        folder = self._store.folder / "branches" / name_for(self._root / self.name)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return str(folder)

    def tip(self) -> str:
        return _commit_of(self._git, self._ref) or self._target.start

    def has(self, commit: str) -> bool:
        try:
            self._git.output("merge-base", "--is-ancestor", commit, self._ref)
        except GitFailed:
            return False
        return True

    # Reading

    def snapshot(self, users: Snapshot, commit: str) -> Snapshot:
        """The commit's files, with what no commit has from the user's: ignored files, dependencies and submodules."""
        store = self._store
        files = files_in_tree(self._git, commit)
        self._fetch(files.values())
        submodules = {path for path, entry in files.items() if mode_of(entry) == STAND_IN}
        entries = {path: entry for path, entry in files.items() if path not in submodules}
        state = store.load(users.state)
        folders = folders_above(files)

        def is_borrowed(path: str) -> bool:
            if is_within(path.rstrip("/"), submodules):
                return True
            is_clear = path not in folders and not is_within(path.rstrip("/"), files)
            return is_clear and (path in state.ignored or is_folder(path))

        if state.ignored or submodules:
            entries |= {path: entry for path, entry in store.files_in(state.tree).items() if is_borrowed(path)}
        on_the_branch = state._replace(
            tree=store.tree_with(entries),
            permissions={path: each for path, each in state.permissions.items() if is_borrowed(path)},
            others={path: entry for path, entry in state.others.items() if is_borrowed(path)},
            ignored=frozenset(filter(is_borrowed, state.ignored)),
            left_out={path: reason for path, reason in state.left_out.items() if path not in folders},
        )
        return users._replace(
            state=store.save(on_the_branch), left_out=frozenset(on_the_branch.left_out), commit=commit
        )

    def _fetch(self, entries: Collection[str]) -> None:
        """Copy into the store the content of these entries of the repository's."""
        ids = "".join({f"{id_of(entry)}\n" for entry in entries if mode_of(entry) in IN_GIT}).encode()
        answers = self._store.git.output("cat-file", "--buffer", "--batch-check=%(objectname)", stdin=ids)
        if lacking := [line[:40] + b"\n" for line in answers.splitlines() if line.endswith(b" missing")]:
            pack = self._git.output("pack-objects", "-q", "--stdout", "--window=0", stdin=b"".join(lacking))
            self._store.git.output("unpack-objects", "-q", stdin=pack)

    # Writing

    def plan(self, patch: Patch, commit: str) -> Patch:
        """The edits that put `patch` on this commit. Raises `merge.Conflict` or `CannotCommit`."""
        as_blob = self._store.as_blob
        patch = {path: Edit(as_blob(edit.old), as_blob(edit.new)) for path, edit in reviewable(patch).items()}
        files = files_in_tree(self._git, commit)
        self._require_committable(patch, files)
        now = {path: files.get(path, ABSENT) for path in patch}
        self._fetch([entry for path, entry in now.items() if entry != for_git(patch[path].old)])
        edits: Patch = {}
        conflicts = []
        for path, edit in patch.items():
            sides = {"base": for_git(edit.old), "ours": now[path], "theirs": for_git(edit.new)}
            result = merge.merged(self._store, **sides, file=self._root / path)
            if result is None:
                conflicts.append(path)
            elif result != now[path]:
                edits[path] = Edit(now[path], for_git(result))
        staying = files.keys() - {path for path, edit in edits.items() if edit.new == ABSENT}
        added = [path for path, edit in edits.items() if edit.old == ABSENT]
        folders = folders_above(staying) if added else set()
        conflicts += [path for path in added if path in folders or is_within(path, staying)]
        if conflicts:
            raise merge.Conflict(conflicts)
        return edits

    def _require_committable(self, patch: Patch, files: Mapping[str, str]) -> None:
        submodules = {path for path, entry in files.items() if mode_of(entry) == STAND_IN}
        if inside := [path for path in patch if is_within(path, submodules)]:
            raise CannotCommit(f"{listed(inside)} is in a submodule, which a commit on {self.name} cannot change.")
        if large := [path for path, edit in patch.items() if not edit.is_in_git]:
            raise CannotCommit(f"{listed(large)} is too large to be committed by tierdown.")
        written = [path for path, edit in patch.items() if edit.new != ABSENT]
        words = nul_split(self._git.output("check-attr", "-z", "--stdin", "filter", stdin=nul_joined(written)))
        named = zip(words[::3], words[2::3], strict=True)
        if filtered := [path for path, name in named if name not in ("unspecified", "unset")]:
            why = "goes through a git filter, such as LFS or encryption, and tierdown runs none"
            raise CannotCommit(f"{listed(filtered)} {why}.")

    def prepare(self, patch: Patch, message: str) -> DraftCommit | None:
        """Make the commit that puts `patch` on the branch. None if the branch has those changes already."""
        _require_not_in_use(self._git, self.name)
        parent = _commit_of(self._git, self._ref)
        tip = parent or self._target.start
        edits = self.plan(patch, tip)
        if not edits:
            return None
        entries = self._send(edits)
        with self._store.scratch() as scratch:
            git = self._git.within(str(self._root), {"GIT_INDEX_FILE": str(scratch / "index")})
            git.output("read-tree", tip)
            set_entries(git, entries)
            tree = git.output("write-tree").decode().strip()
        command = ("commit-tree", "--no-gpg-sign", "-p", tip, tree)
        text = message.encode(errors="replace")
        try:
            commit = self._git.output("-c", "user.useConfigOnly=true", *command, stdin=text)
        except GitFailed:  # git does not know who the user is, as in most CI jobs
            commit = self._git.output(*_STAND_IN_IDENTITY, *command, stdin=text)
        committed = {path: edit._replace(new=entries[path]) for path, edit in edits.items()}
        self._fetch([entry for path, entry in entries.items() if entry != edits[path].new])
        return DraftCommit(commit.decode().strip(), parent, committed)

    def _send(self, edits: Patch) -> dict[str, str]:
        """Copy the new content into the repository, with the line ends that its attributes ask for."""
        paths_of = defaultdict(list)
        for path, edit in edits.items():
            paths_of[edit.new].append(path)
        entries = dict.fromkeys(edits, ABSENT)
        for entry, content in self._store.contents(paths_of):
            for path in paths_of[entry]:
                # A file that was committed with CR LF keeps them, as it does with `git add`.
                is_raw = mode_of(entry) == LINK or self._had_carriage_returns(edits[path], content)
                where = "--no-filters" if is_raw else f"--path={path}"
                command = ("-c", "core.safecrlf=false", "hash-object", "-w", "--stdin", where)
                blob = self._git.output(*command, stdin=content).decode().strip()
                entries[path] = f"{mode_of(entry)} {blob}"
        return entries

    def _had_carriage_returns(self, edit: Edit, new_content: bytes) -> bool:
        return b"\r\n" in new_content and b"\r\n" in self._store.read([edit.old]).get(edit.old, b"")

    def move_to(self, draft: DraftCommit) -> bool:
        """Move the branch to the commit. False if someone else has moved it since the commit was made."""
        try:
            self._git.output("update-ref", "-m", "tierdown", self._ref, draft.commit, draft.parent or "")
        except GitFailed as error:
            if _commit_of(self._git, self._ref) == draft.parent:
                raise CannotCommit(f"The branch {self.name} could not be moved. {error}") from None
            return False
        return True
