"""Makes tasks from a repository's commits: the message says what to do, and the commit's tests check it.

A child works in a new repository that holds the commit's parent alone. Its work is checked in a further copy, over
which the commit's tests are laid, so the child neither sees them nor gains by changing any.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from tierdown.base.git import Git, GitFailed, nul_split
from tierdown.decide.verdicts.check_files import bears_on_tests, is_test
from tierdown.errors import Refused

SEARCHED_FOR_EACH = 50  # commits that are looked at, for each task that is wanted
_PROSE = re.compile(r"\.(md|rst|txt)$|(^|/)docs?/", re.IGNORECASE)


class Commit(NamedTuple):
    id: str
    parent: str
    message: str
    tests: tuple[str, ...]  # those that it changed


def recent(workspace: Path, wanted: int) -> list[Commit]:
    """The latest commits that changed both source and tests under `workspace`, newest first."""
    try:
        log = Git(str(workspace), os.environ).output(
            *(
                "log",
                f"-{wanted * SEARCHED_FOR_EACH}",
                "--no-merges",
                "--no-renames",
                "--name-only",
                "--encoding=UTF-8",
            ),
            *("-z", "--format=%x00%x00%H %P%x00%B", "--", "."),
        )
    except GitFailed as error:
        raise Refused("no_workspace", f"--from-git needs a repository with commits. {error}") from None
    found = []
    for ids, message, names in re.findall(
        r"\0\0([0-9a-f ]+)\0([^\0]*)\0\n((?:[^\0]+\0)*)", log.decode(errors="replace")
    ):
        paths = names.split("\0")[:-1]
        commit_id, _, parent = ids.partition(" ")
        tests = tuple(filter(is_test, paths))
        has_source = any(not bears_on_tests(path) and not _PROSE.search(path) for path in paths)
        if parent and tests and has_source and message.strip():
            found.append(Commit(commit_id, parent, message=message.strip(), tests=tests))
    return found


def dependencies(root: Path) -> set[Path]:
    """The ignored folders of installed packages. Any other ignored file, such as a build's, may hold later work."""
    git = Git(str(root), os.environ)
    ignored = (root / name for name in _paths(git, "--others", "--ignored", "--exclude-standard", "--directory"))
    return {path for path in ignored if path.name == "node_modules" or (path / "pyvenv.cfg").exists()}


def all_but(root: Path, kept: set[Path]) -> set[Path]:
    """What to leave out of a copy of `root`, so that it holds `kept` alone."""
    above = {root, *(folder for path in kept for folder in path.parents if folder.is_relative_to(root))}
    return {entry for folder in above for entry in folder.iterdir()} - kept - above


def check_out(root: Path, commit_id: str, target: Path) -> None:
    """Make `target` a repository that holds one commit of `root`'s, and no other's objects."""
    origin = Git(str(root), os.environ)
    copy = Git(str(target), os.environ)
    copy.output("init", "--template=", f"--object-format={'sha1' if len(commit_id) == 40 else 'sha256'}")
    objects = origin.output("rev-list", "--objects", "--no-object-names", "-1", commit_id)
    copy.output("index-pack", "--stdin", stdin=origin.output("pack-objects", "--stdout", stdin=objects))
    (target / ".git/shallow").write_text(f"{commit_id}\n")
    copy.output("reset", "--hard", commit_id)


def lay_tests(root: Path, commit_id: str, target: Path) -> None:
    """Make the tests in `target`, and the files that set them up, exactly those of the commit."""
    index = target.with_name(f"{target.name}.index")
    places = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(target)}
    git = Git(str(root), os.environ, variables=places, settings=["core.splitIndex=false", "core.sparseCheckout=false"])
    git.output("read-tree", commit_id)
    spared = [f"--exclude=/{path.relative_to(root)}" for path in dependencies(root)]
    for name in filter(bears_on_tests, _paths(git, "--others", *spared)):
        if not name.endswith("/"):  # which marks a repository inside this one
            (target / name).unlink()
    wanted = "\0".join(filter(bears_on_tests, _paths(git)))
    git.output("checkout-index", "--force", "-z", "--stdin", stdin=os.fsencode(wanted))


def _paths(git: Git, *flags: str) -> list[str]:
    return nul_split(git.output("ls-files", "-z", *flags))
