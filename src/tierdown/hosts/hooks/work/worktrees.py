"""A child's work in another checkout than its settings came from: a worktree of the host's, or one that it went to."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tierdown.base.git import Git, GitFailed, nul_split
from tierdown.checking.case import Checks, Site, commit_of
from tierdown.decide.verdicts.host_children import Action, authored
from tierdown.hosts.hooks import folders
from tierdown.workspace.copies import environment_for, relocate


def checks_in(folder: str, checks: Checks, source: str | Path) -> Checks:
    """The checks that were read in `source`, for the same work in `folder`."""
    origin = folders.top_of(source)
    target = folders.top_of(folder)
    if not origin or not target or origin == target:
        return checks
    return checks._replace(
        tests_folder=checks.tests_folder and relocate(checks.tests_folder, origin, target),
        protect=[relocate(glob, origin, target) for glob in checks.protect],
        commit=commit_of(target),
    )


def prepared(site: Site) -> Site:
    """The site for a check, which in a linked worktree must find the project's dependencies and test that worktree.

    A new worktree has no ignored files. Unless it has been given its own dependencies, it is checked in a copy that has
    the main checkout's, as an isolated run is.
    """
    main = folders.main_checkout_of(site.workspace)
    top = folders.top_of(site.workspace)
    if not main or not top:
        return site
    env = {name: relocate(value, top, main) for name, value in site.env.items()}  # a worktree may be inside `main`
    own = _dependencies(top, site.workspace)
    if own and own >= _dependencies(main, folders.same_place_in(main, site.workspace)):
        return site._replace(env=environment_for(env, main, top), main_checkout=main)
    return site._replace(env=env, main_checkout=main, borrows=True)


def _dependencies(top: Path, workspace: Path) -> set[Path]:
    """The installed dependencies at a checkout's top and in its workspace. A link leads to another checkout's."""
    found = [entry for folder in {top, workspace} for entry in folder.iterdir() if not entry.is_symlink()]
    return {each.relative_to(top) for each in found if each.name == "node_modules" or (each / "pyvenv.cfg").exists()}


def changed_elsewhere(folder: str, actions: Sequence[Action]) -> list[Path]:
    """The other checkouts that these calls name, and in which they account for a changed file."""
    text = "\n".join(f"{action.folder} {action.arguments}" for action in actions)
    return [checkout for checkout in folders.named_in(text, folder) if authored(_change_times(checkout), actions, ())]


def _change_times(checkout: Path) -> dict[str, float]:
    """When each file last changed. For one that is gone, when its folder did."""
    try:
        git = Git(str(checkout), os.environ, reads_files=False)
        paths = nul_split(git.output("ls-files", "-z", "--cached", "--others", "--exclude-standard"))
    except GitFailed:
        return {}
    times = {}
    for path in (path for path in paths if not path.endswith("/")):  # which is a checkout of its own
        file = checkout / path
        with suppress(OSError):
            times[path] = (file if os.path.lexists(file) else file.parent).lstat().st_ctime
    return times
