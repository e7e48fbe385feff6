"""Says what happened to a repository's commits, branches, tags, stash and index, which undo never touches."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from tierdown.base.git import Git, GitFailed, common_folder_of, git_folder_of, nul_split

Refs = dict[str, str]  # a ref's full name -> its commit. "HEAD" gives a branch's full name instead, if it is on one
_BRANCH = "refs/heads/"
_TAG = "refs/tags/"
_STASH = "refs/stash/"
_STAGED = "staged/"  # and a path -> its mode and blob, with a comma between


def branch_of(root: Path) -> str | None:
    """The branch that is checked out, if there is one. Its file is read, since every writer's run asks twice."""
    with suppress(OSError):
        if folder := git_folder_of(root / ".git"):
            return os.fsdecode((folder / "HEAD").read_bytes()).strip().partition(_BRANCH)[2] or "no branch"
    return None


def read_refs(root: Path) -> Refs:
    """The refs of the repository at `root`, with each entry of its stash. Empty where there is none."""
    refs: Refs = {}
    with suppress(GitFailed, OSError):
        if not (git_folder := git_folder_of(root / ".git")):
            return refs
        git = _git(root)
        listed = git.output("for-each-ref", "--format=%(refname) %(objectname)", _BRANCH, _TAG, "refs/stash")
        for line in os.fsdecode(listed).splitlines():
            name, _, commit = line.partition(" ")
            refs[name] = commit
        if refs.pop("refs/stash", None):
            for commit in git.output("rev-list", "--walk-reflogs", "refs/stash", "--").decode().split():
                refs[_STASH + commit] = commit
        if (common_folder_of(git_folder) / "reftable").is_dir():
            head = git.output("symbolic-ref", "-q", "HEAD", ok=(0, 1)) or git.output("rev-parse", "HEAD")
        else:
            head = (git_folder / "HEAD").read_bytes()
        refs["HEAD"] = os.fsdecode(head).removeprefix("ref:").strip()
    return refs


def read_start(root: Path) -> Refs:
    """The refs, and each file's staged version that is neither committed nor in the file, as after `git add -p`."""
    refs = read_refs(root)
    with suppress(GitFailed):  # as before the first commit
        if refs and (staged := _staged(root)):
            edited_since = nul_split(Git(str(root), os.environ).output("diff-files", "-z", "--name-only"))
            refs |= {_STAGED + path: staged[path] for path in edited_since if path in staged}
    return refs


def _staged(root: Path) -> dict[str, str]:
    words = nul_split(_git(root).output("diff-index", "--cached", "-z", "--diff-filter=AMT", "HEAD", "--"))
    changes = zip(words[1::2], map(str.split, words[::2]), strict=True)
    return {path: f"{mode},{blob}" for path, (_, mode, _, blob, _) in changes}


def reversals(root: Path, before: Refs, after: Refs) -> list[str]:
    """A sentence for each difference, with the git command that reverses it, in the order to run them."""
    if not before or not after:
        return []
    lines = []
    start = before["HEAD"]
    if after["HEAD"] != start:
        lines.append(_head_moved(before, after))
    for name in sorted((before.keys() | after.keys()) - {"HEAD"}):
        old = before.get(name)
        new = after.get(name)
        if old == new or name.startswith((_STASH, _STAGED)):
            continue
        if name == start and new:
            lines.append(_current_branch_moved(root, name, old, new))
        else:
            lines.append(_ref_changed(name, old, new))
    stash = [name for name in after if name.startswith(_STASH)]
    for position, name in reversed(list(enumerate(stash))):
        if name not in before:
            lines.append(_line(f"The stash gained {after[name][:10]}", f"git stash drop 'stash@{{{position}}}'"))
    for name, commit in before.items():
        if name.startswith(_STASH) and name not in after:
            lines.append(_line(f"The stash lost {commit[:10]}", f"git stash store {commit}"))
    return [*lines, *_unstaged(root, before)]


def _unstaged(root: Path, before: Refs) -> list[str]:
    """A sentence for each version that only the index had, and that is no longer staged."""
    wanted = {name.removeprefix(_STAGED): entry for name, entry in before.items() if name.startswith(_STAGED)}
    staged = {}
    with suppress(GitFailed):
        staged = _staged(root) if wanted else {}
    lines = []
    for path, entry in wanted.items():
        if staged.get(path) != entry:
            command = shlex.join(["git", "update-index", "--add", "--cacheinfo", f"{entry},{path}"])
            lines.append(_line(f"What you had staged of {path} was committed or replaced", command))
    return lines


def lost_repository(root: Path, copy: Path, *, is_replaced: bool) -> str:
    """The sentence for a `.git` that has gone, of which `copy` may be a copy."""
    what = f"The repository's .git was {'replaced' if is_replaced else 'removed'}"
    if not copy.exists():
        return f"{what} during the run, and was too large to keep."
    dot_git = root / ".git"
    command = shlex.join(["cp", "-Rp", str(copy), str(dot_git)])
    if is_replaced:
        command = f"{shlex.join(['mv', str(dot_git), f'{dot_git}-replaced'])} && {command}"
    return _line(what, command)


def _head_moved(before: Refs, after: Refs) -> str:
    """The commands leave the files alone, since undo has seen to those."""
    old = before["HEAD"]
    new = after["HEAD"]
    command = f"git update-ref --no-deref HEAD {old}"
    if old.startswith(_BRANCH):
        command = f"git symbolic-ref HEAD {shlex.quote(old)}"
    return _line(f"HEAD went from {_short(old)} to {_short(new)}", f"{command} && git reset -q")


def _current_branch_moved(root: Path, name: str, old: str | None, new: str) -> str:
    if not old:
        return _line(f"The branch {_short(name)} got its first commit", "git update-ref -d HEAD")
    what = f"moved from {old[:10]} to {new[:10]}"
    with suppress(GitFailed):
        lost, gained = _git(root).output("rev-list", "--left-right", "--count", f"{old}...{new}", "--").decode().split()
        if lost == "0":
            what = f"gained the commit {new[:10]}" if gained == "1" else f"gained {gained} commits"
    return _line(f"The branch {_short(name)} {what}", f"git reset -q {old[:10]}")


def _ref_changed(name: str, old: str | None, new: str | None) -> str:
    kind = "tag" if name.startswith(_TAG) else "branch"
    what = f"The {kind} {_short(name)}"
    quoted = shlex.quote(_short(name))
    if not old:
        return _line(f"{what} was made", f"git {kind} {'-d' if kind == 'tag' else '-D'} {quoted}")
    return _line(f"{what} was {'moved' if new else 'deleted'}", f"git {kind} -f {quoted} {old[:10]}")


def _line(what: str, command: str) -> str:
    return f"{what} during the run. To reverse that: {command}"


def _short(name: str) -> str:
    if name.startswith("refs/"):
        return name.split("/", 2)[2]
    return name[:10]


def _git(root: Path) -> Git:
    return Git(str(root), os.environ, variables={"GIT_CEILING_DIRECTORIES": str(root.parent)}, reads_files=False)
