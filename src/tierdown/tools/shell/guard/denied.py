"""Finds the files that the rules against reading cover now.

People also deny `node_modules` or a lock file to save tokens, and a rule such as `*.pem` matches files of installed
packages. None of those is a secret, and no project runs without them. So the guard leaves them to commands, though
the file tools still refuse them. The strict sandbox hides all that the rules cover.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from tierdown.base.confinement import Confinement
from tierdown.base.git import repository_top
from tierdown.base.path_rules import PathRules
from tierdown.errors import Refused
from tierdown.tools.copy import Copy
from tierdown.tools.shell.guard.bounds import is_inside

_PUBLIC = {
    *(".git", "node_modules", "site-packages", ".venv", "venv", "__pycache__"),
    *("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "uv.lock", "poetry.lock", "Cargo.lock", "go.sum"),
}
_MOST = 2000  # bubblewrap takes 9,000 arguments


def denied_paths(confinement: Confinement, copy: Copy | None) -> list[Path]:
    """The real paths of the denied files and folders, in the project and in its `copy`."""
    if not confinement.deny_read:
        return []
    rules = PathRules(confinement.workspace, confinement.deny_read)
    top = repository_top(rules.root) or rules.root
    public = {".git"} if confinement.strength == "strict" else _PUBLIC
    named = [place.path for place in rules.places if rules.rule_for(place.path)]
    starts = {top, *(place.path for place in rules.places if place.below)} - {"/", *named}
    outermost = [start for start in starts if not any(is_inside(start, other) for other in starts)]
    named = [path for path in named if public.isdisjoint(Path(os.path.relpath(path, top)).parts)]
    outermost = [start for start in outermost if public.isdisjoint(Path(os.path.relpath(start, top)).parts)]
    found = [*named, *(path for start in outermost for path in _covered(rules, start, start, public))]
    if copy:
        found += [*map(copy.into, named), *_covered(rules, str(copy.folder), top, public)]
    present = {Path(os.path.realpath(path)) for path in found if os.path.exists(path)}
    if len(present) > _MOST:
        raise Refused("no_sandbox", f"deny_read names over {_MOST:,} files. Name their folders instead.")
    return sorted(present)


def _covered(rules: PathRules, start: str, stands_for: str, public: set[str]) -> Iterator[str]:
    """What `rules` cover under `start`, which is the folder `stands_for` or a copy of it."""
    for folder, folders, files in os.walk(start):
        original = stands_for + folder[len(start) :]
        candidates = (name for name in (*folders, *files) if name not in public and rules.may_cover_name(name))
        covered = {name for name in candidates if rules.rule_for(os.path.join(original, name))}
        yield from (os.path.join(folder, name) for name in covered)
        folders[:] = [name for name in folders if name not in covered and name not in public]
