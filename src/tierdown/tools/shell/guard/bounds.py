"""What commands may do under each path, and the back ends' side of that."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from tierdown.base.confinement import Reach, Watch

# "scratch" can be written, but the real folder stays as it is.
Access = Literal["write", "scratch", "read", "none"]


class Bounds(NamedTuple):
    """All paths are real ones. A path has the access of the deepest rule above it, and with no rule it can be read."""

    rules: Mapping[Path, Access]
    project: Path  # the folder that the commands work in
    temporary: Path
    shared: frozenset[Path] = frozenset()  # writable folders, such as /tmp, in which others keep their files too
    expendable: frozenset[Path] = frozenset()  # read-only in one of those, unless that would cost the rest of it
    sockets: tuple[Path, ...] = ()  # that cannot be connected to
    needed: tuple[Path, ...] = ()  # stay in sight where the strict sandbox replaces a folder such as /tmp
    stand_ins: Mapping[Path, Path] = {}  # what commands see at the path of a rule, in place of what is around it
    network: bool = True
    is_strict: bool = False
    watch: Watch | None = None

    def access(self, path: Path) -> Access:
        return access_under(self.rules, path)

    def outermost_first(self) -> list[tuple[Path, Access]]:
        return sorted(self.rules.items(), key=lambda rule: rule[0].parts)

    def paths_with(self, access: Access) -> list[Path]:
        return [path for path, given in self.rules.items() if given == access]


def access_under(rules: Mapping[Path, Access], path: Path) -> Access:
    if path in rules:
        return rules[path]
    return next((rules[folder] for folder in path.parents if folder in rules), "read")


def is_inside(path: str | Path, folder: str | Path) -> bool:
    """Whether `folder` is above `path`. pathlib takes ten times as long, and this is asked for every command."""
    return path != folder and str(path).startswith(f"{str(folder).rstrip('/')}/")


def outermost(paths: Iterable[Path]) -> list[Path]:
    """Those that are not inside another."""
    every = set(paths)
    return sorted(path for path in every if every.isdisjoint(path.parents))


class Backend(Protocol):
    """One way to have the operating system enforce bounds."""

    name: str
    hides_in_project: bool  # whether it can hide a file inside the folder that commands work in
    has_stand_ins: bool  # whether it can show one folder in the place of another
    write_refusal: str  # a pattern for the error that a stopped write gives, in lower case

    def can_write(self, bounds: Bounds, path: Path) -> bool:
        """Whether it lets `path` be written, which it may not manage everywhere that the bounds allow."""

    def wrapper(self, bounds: Bounds) -> list[str]:
        """The start of a command line that runs the rest confined. It is asked for before each command."""

    def entry(self, bounds: Bounds) -> list[str]:
        """As `wrapper`, but it needs no `restriction` beside it, and may be slower."""

    def variables(self, *, is_strict: bool) -> dict[str, str]:
        """Defaults for the environment, which keep programs from stumbling over this back end."""

    def logged_reach(self, bounds: Bounds, since: float) -> Reach | None:
        """What watched commands have reached, if this back end keeps a log of it. On Linux, the guardian tells."""

    def restriction(self, bounds: Bounds) -> Callable[[], None] | None:
        """A function that confines the thread that calls it, and every process which that thread starts."""
