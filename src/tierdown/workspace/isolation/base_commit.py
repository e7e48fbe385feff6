"""Commits the user's uncommitted work in a worktree's own repository.

The child then starts from a clean checkout. `git checkout -- .`, `git stash` and `git clean` take away only its own
work, and `git diff` shows only that.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tierdown.base.git import IDENTITY_VARIABLES, Git, GitFailed, nul_joined
from tierdown.workspace.store import Store, set_entries
from tierdown.workspace.stored.entries import ABSENT, FILE, STAND_IN, id_of, mode_of, parse_raw

_MESSAGE = "The uncommitted files as they were before this task"
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_IDENTITY = dict.fromkeys(IDENTITY_VARIABLES, "tierdown")


def commit_files(
    store: Store, worktree: Path, tree: str, repositories: Collection[str], ignored: Collection[str]
) -> None:
    """`tree` has the worktree's files. `repositories` are its folders with a `.git`, the top among them as `""`."""
    for folder in sorted(repositories, reverse=True):  # a submodule first, since the one around it names its commit
        prefix = f"{folder}/" if folder else ""
        nested = [each.removeprefix(prefix) for each in repositories if each != folder and each.startswith(prefix)]
        skipped = {path.removeprefix(prefix) for path in ignored if path.startswith(prefix)}
        with suppress(GitFailed):  # a repository that git cannot use here is one that it cannot revert with either
            _commit(store, worktree / folder, f"{tree}:{folder}", set(nested), skipped)


def _commit(store: Store, folder: Path, tree: str, nested: set[str], ignored: set[str]) -> None:
    variables = {"GIT_CEILING_DIRECTORIES": str(folder.parent), **_IDENTITY}
    git = Git(str(folder), os.environ, variables=variables, check=store.check)
    head = git.output("rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)).decode().strip()
    git.output("read-tree", "--reset", head or "--empty")
    if len(head) > len(_EMPTY_TREE):  # its ids are not of the store's kind, so the files themselves are compared
        git.output("add", "--all")
    elif not _stage(store, git, folder, head or _EMPTY_TREE, tree, nested, ignored):
        return
    made = git.output("write-tree").decode().strip()
    if head and made == git.output("rev-parse", "HEAD^{tree}").decode().strip():
        return
    parent = ("-p", head) if head else ()
    commit = git.output("commit-tree", "--no-gpg-sign", "-m", _MESSAGE, *parent, made).decode().strip()
    git.output("update-ref", "HEAD", commit)


def _stage(store: Store, git: Git, folder: Path, head: str, tree: str, nested: set[str], ignored: set[str]) -> bool:
    """Stage the files that differ from `head`, and say whether there were any."""
    with_the_store = git.within(str(folder), {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{store.folder}/objects"'})
    changed = parse_raw(with_the_store.output("diff-tree", "-r", "--raw", "-z", "--ignore-submodules=none", head, tree))
    to_add = []
    large = {}
    inner = set()
    for path, edit in changed.items():
        if path in ignored:
            continue
        if repository := next((each for each in sorted(nested) if path.startswith(f"{each}/")), None):
            inner.add(repository)
        elif mode_of(edit.new) != STAND_IN:
            to_add.append(path)
        elif id_of(edit.old) != id_of(edit.new):
            large[path] = edit.old
    options = ("--add", "--remove", "--replace", "--ignore-skip-worktree-entries", "-z", "--stdin")
    if to_add:
        removals_first = sorted(to_add, key=lambda path: changed[path].new != ABSENT)
        git.output("-c", "core.safecrlf=false", "update-index", *options, stdin=nul_joined(removals_first))
    for repository in inner:
        with suppress(GitFailed):  # it has no commit
            git.output("update-index", *options, stdin=nul_joined([repository]))
    if large:  # to commit one would copy it, so git is told to leave it alone
        empty = git.output("hash-object", "-w", "--stdin").decode().strip()
        set_entries(git, {path: f"{FILE} {empty}" for path, entry in large.items() if entry == ABSENT})
        git.output("update-index", "--skip-worktree", "-z", "--stdin", stdin=nul_joined(large))
    return bool(to_add or inner or large)
