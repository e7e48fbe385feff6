"""Walks a tree as git sees it, with or without a repository. Paths of folders end in a slash throughout."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path

from tierdown.base.git import Git, GitFailed, nul_split, repository_top
from tierdown.base.path_rules import alternatives, expression
from tierdown.base.temporary import TemporaryFolder
from tierdown.tools.files.paths import Workspace
from tierdown.tools.output import Deadline, ToolError

MAX_PATTERN = 4000


def _is_name(pattern: str) -> bool:
    """Whether a pattern is for a name at any depth, as .gitignore has it, or for a whole path."""
    return "/" not in pattern.removesuffix("/")


def _expression(pattern: str) -> str:
    inside_only = re.sub(r"/\*\*(/?)$", r"/**/*\1", pattern)  # to wcmatch, `a/**` is also `a` itself
    return expression(inside_only.lstrip("/"))


def selector(pattern: str) -> Callable[[str], bool]:
    """A test of paths against a model's glob, which may also have `{a,b}` and a leading `!` or `./`."""
    if len(pattern) > MAX_PATTERN:
        raise ToolError(f"The glob is over {MAX_PATTERN} characters. Shorten it.")
    try:
        options = alternatives(pattern.removeprefix("!"))
    except ValueError as error:
        raise ToolError(f"The glob {error}") from None
    paths = [f"**/{option}" if _is_name(option) else re.sub(r"^\./", "/", option) for option in options]
    wanted = re.compile("|".join(map(_expression, paths)))
    return lambda path: bool(wanted.match(path)) != pattern.startswith("!")


def _ignored(top: str, start: str, deadline: Deadline) -> set[str]:
    """What the ignore files from `top` down hide under `start`. Of a folder that is hidden whole, only its own path.

    git reads them as a repository of its own that tracks nothing, so no setting of the project's has any effect.
    """
    if not shutil.which("git"):
        return set()
    with TemporaryFolder() as scratch:
        for name in ("objects", "refs", "info"):
            Path(scratch, name).mkdir()
        Path(scratch, "HEAD").write_text("ref: refs/heads/main\n")
        if os.path.isfile(exclude := f"{top}.git/info/exclude"):
            Path(scratch, "info/exclude").symlink_to(exclude)
        variables = {"GIT_DIR": str(scratch), "GIT_WORK_TREE": top, "GIT_CONFIG_NOSYSTEM": "1"}
        env = {"PATH": os.environ.get("PATH", os.defpath)}
        git = Git(top, env, variables=variables, check=deadline.check, reads_files=False)
        below = f"./{start.removeprefix(top)}"
        if start != top:
            checker = git.within(top, {"GIT_LITERAL_PATHSPECS": "0"})  # which check-ignore refuses
            if checker.output("check-ignore", below.rstrip("/"), ok=(0, 1)):
                # An ignored folder that was asked for by name is searched, so the rules that hide it are set aside.
                return _ignored(start, start, deadline)
        listed = git.output("ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard", below)
    return {top + path for path in nul_split(listed)}


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        return iter(sorted(os.scandir(folder), key=attrgetter("name")))
    except OSError:  # unreadable, or removed meanwhile
        return iter(())


def walk(workspace: Workspace, start: str, deadline: Deadline) -> Iterator[tuple[os.DirEntry[str], str]]:
    """What is under `start`, not ignored or denied, in order, each with its path from there. No link is followed."""
    outermost = workspace.root if workspace.contains(start) else start
    top = os.path.join(start, "")
    try:
        ignored = _ignored(os.path.join(repository_top(start) or outermost, ""), top, deadline)
        yield from _walk(workspace, top, ignored, deadline)
    except GitFailed as error:
        raise ToolError(f"The files to ignore could not be listed: {error}") from None


def _walk(
    workspace: Workspace, top: str, ignored: set[str], deadline: Deadline
) -> Iterator[tuple[os.DirEntry[str], str]]:
    may_be_denied = workspace.denied.may_cover_name
    stack = [(_entries(top), top)]
    while stack:
        entries, folder = stack[-1]
        below = folder[len(top) :]
        for entry in entries:
            deadline.check()
            is_folder = entry.is_dir(follow_symlinks=False)
            name = f"{entry.name}/" if is_folder else entry.name
            if entry.name == ".git" or folder + name in ignored:
                continue
            if may_be_denied(entry.name) and workspace.denial(folder + name):
                continue
            yield entry, below + name
            if is_folder:
                inner = folder + name
                if os.access(f"{inner}.git", os.F_OK):  # a repository takes no rules from the one around it
                    ignored |= _ignored(inner, inner, deadline)
                stack.append((_entries(inner), inner))
                break
        else:
            stack.pop()
