"""What binds a shell, as plain data. `config` makes it from the settings, and `tools` enforces it."""

from pathlib import Path
from typing import Literal, NamedTuple

Strength = Literal["off", "guard", "strict"]
_BY_SETTING: dict[bool | None, Strength] = {False: "off", None: "guard", True: "strict"}
_WEAKEST_FIRST = (False, None, True)


class CheckedCopy(NamedTuple):
    """A copy of the project, which a check is to test. All paths are real ones."""

    folder: Path
    originals: tuple[Path, ...]  # the folders that it stands for
    differing: frozenset[Path]  # their files that a check must not read, since the copy has other versions
    borrowed: tuple[Path, ...]  # their git folders, from which the copy reads objects
    in_use: tuple[Path, ...]  # other folders that a check may need, and that the copy does not stand for


class Confinement(NamedTuple):
    strength: Strength
    workspace: Path  # the user's, where the rules start, even if the commands run in a copy
    home: Path
    network: bool = True
    closed_ports: tuple[int, ...] = ()  # of TCP, which cannot be connected to
    closed_sockets: tuple[Path, ...] = ()
    allow: tuple[str, ...] = ()  # the user's `sandbox_allow`
    own_folders: tuple[Path, ...] = ()  # tierdown's settings and state
    own_caches: tuple[Path, ...] = ()  # its folders that are safe to delete, with children's worktrees
    key_files: tuple[Path, ...] = ()  # that hold providers' keys
    also_read: tuple[str, ...] = ()  # folders that must stay in sight
    also_write: tuple[Path, ...] = ()  # the folder above the workspace in which the user's own check runs
    deny_read: tuple[str, ...] = ()  # globs of paths
    deny_commands: tuple[str, ...] = ()  # patterns of commands
    checked_copy: CheckedCopy | None = None


class Stop(NamedTuple):
    """Something that the guard kept a command from doing."""

    kind: Literal["write", "login", "denied", "original", "push", "network", "root", "command", "fault"]
    message: str  # what it was, and how the user can allow it


def strength_of(sandbox: bool | None) -> Strength:
    """What a value of the setting `sandbox` asks for."""
    return _BY_SETTING[sandbox]


def stricter(one: bool | None, other: bool | None) -> bool | None:
    """The stricter of two values of the setting `sandbox`."""
    return max(one, other, key=_WEAKEST_FIRST.index)
