"""Keeps a check that is to test a copy of the project from testing the user's folder instead.

An absolute path or an editable install leads there. Where the back end can, the copy stands in for that folder, so
that every way leads to the copy. Elsewhere the user's versions of the files that differ stay watched.
"""

from pathlib import Path

from tierdown.base.confinement import CheckedCopy, Watch
from tierdown.tools.shell.guard.bounds import Access, Backend, Bounds, is_inside, outermost


def with_the_copy(bounds: Bounds, copy: CheckedCopy, backend: Backend) -> Bounds:
    """`bounds` for a check in `copy`."""
    originals = [folder for folder in copy.originals if folder.is_dir() and bounds.access(folder) != "none"]
    if backend.has_stand_ins and all(_can_be_covered(folder, bounds, copy) for folder in originals):
        for folder in originals:
            bounds = _covering(folder, bounds, copy)
        return bounds._replace(watch=Watch()) if bounds.watch else bounds
    return bounds


def _can_be_covered(original: Path, bounds: Bounds, copy: CheckedCopy) -> bool:
    """Whether commands can do without all that is in it. One that holds the copy or a cache must stay in sight."""
    in_use = [*copy.in_use, *bounds.paths_with("write"), *bounds.paths_with("scratch")]
    if any(path.is_relative_to(original) for path in in_use):
        return False
    # The borrowed folders are mounted over the copy's own, which a child may have removed or made a link.
    places = [copy.folder / path.relative_to(original) for path in _borrowed_from(original, copy)]
    return all(place.is_dir() and place.resolve() == place for place in places)


def _covering(original: Path, bounds: Bounds, copy: CheckedCopy) -> Bounds:
    """At `original`, commands see the copy and may do what they may in the copy."""
    borrowed = _borrowed_from(original, copy)

    def is_covered(path: Path) -> bool:
        return path.is_relative_to(original) and not any(map(path.is_relative_to, borrowed))

    places = [copy.folder, *(path for path in bounds.rules if is_inside(path, copy.folder))]
    shown = {path: place for place in places if is_covered(path := original / place.relative_to(copy.folder))}
    rules: dict[Path, Access] = dict.fromkeys(borrowed, "read")
    rules |= {path: access for path, access in bounds.rules.items() if not is_covered(path)}
    rules |= {path: bounds.access(place) for path, place in shown.items()}
    return bounds._replace(rules=rules, stand_ins={**bounds.stand_ins, **shown, **{path: path for path in borrowed}})


def _borrowed_from(original: Path, copy: CheckedCopy) -> list[Path]:
    return outermost(path for path in copy.borrowed if is_inside(path, original))
