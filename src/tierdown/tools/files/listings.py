"""ls and find."""

import os
from collections.abc import Iterable

from tierdown.base.terminal import printable
from tierdown.tools.files.paths import Workspace
from tierdown.tools.files.walk import selector, walk
from tierdown.tools.output import Deadline, Listing, OutOfTime, Redact, ToolError


def ls(workspace: Workspace, redact: Redact, deadline: Deadline, *, path: str = "", limit: int = 0) -> str:
    folder = _folder(workspace, path)
    names = sorted(os.listdir(folder), key=lambda name: (name.lower(), name))
    names = [name for name in names if not workspace.denial(os.path.join(folder, name))]
    marked = (f"{name}/" if os.path.isdir(os.path.join(folder, name)) else name for name in names)
    return _listed(marked, redact, limit=limit or 500, narrow="use find with a pattern") or "[The folder is empty.]"


def find(
    workspace: Workspace, redact: Redact, deadline: Deadline, *, pattern: str, path: str = "", limit: int = 0
) -> str:
    folder = _folder(workspace, path)
    wanted = selector(pattern.replace(f"{folder}/", "/", 1) if pattern.startswith(f"{folder}/") else pattern or "*")
    found = (
        workspace.name(os.path.join(folder, below)) for _, below in walk(workspace, folder, deadline) if wanted(below)
    )
    return (
        _listed(found, redact, limit=limit or 1000, narrow="narrow the pattern or path")
        or "[No paths match. The pattern is a glob from `path`, such as *name*. Ignored and denied paths are skipped.]"
    )


def _folder(workspace: Workspace, path: str) -> str:
    real = workspace.resolve(path)
    os.stat(real)
    if not os.path.isdir(real):
        raise ToolError(f"{path} is not a folder. Name a folder, or use read for a file.")
    return real


def _listed(names: Iterable[str], redact: Redact, *, limit: int, narrow: str) -> str:
    listing = Listing(redact)
    try:
        for name in names:
            if len(listing.lines) == limit:
                return listing.text(f"There are more than {limit}. Raise limit, or {narrow}.")
            if not listing.add(printable(name)):
                return listing.text(f"There are more than fit in one result: {narrow}.")
    except OutOfTime as late:
        return listing.text(str(late))
    return listing.text()
