"""What binds a shell, as plain data. `config` makes it from the settings, and `tools` enforces it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

Strength = Literal["off", "guard", "strict"]
_BY_SETTING: dict[bool | None, Strength] = {False: "off", None: "guard", True: "strict"}
_WEAKEST_FIRST = (False, None, True)


class CheckedCopy(NamedTuple):
    """A copy of the project, which a check is to test. All paths are real ones."""

    folder: Path
    originals: tuple[Path, ...]  # the folders that it stands for
    borrowed: tuple[Path, ...]  # their git folders, from which the copy reads objects
    in_use: tuple[Path, ...]  # other folders that a check may need, and that the copy does not stand for


class Watch(NamedTuple):
    """What to notice of a command, beside its connections. All paths are real ones."""

    paths: tuple[Path, ...] = ()  # that it opens or asks about, whether they exist or not
    folders: tuple[Path, ...] = ()  # that it lists


class Reach(NamedTuple):
    """What a watched command has reached, or has tried to."""

    paths: Sequence[str] = ()  # of those in its `Watch`
    addresses: Sequence[tuple[str, int]] = ()  # a host is empty if all that is known is that it is another machine
    sockets: Sequence[str] = ()  # of Unix. One that has no file starts with @
    unseen: str = ""  # why it may have reached more
    is_disturbed: bool = False  # whether the watching may have made it fail
    delay: float = 0  # the seconds by which the watching may have held it up


class Confinement(NamedTuple):
    strength: Strength
    workspace: Path  # the user's, where the rules start, even if the commands run in a copy
    home: Path
    network: bool = True
    allow: tuple[str, ...] = ()  # the user's `sandbox_allow`
    own_folders: tuple[Path, ...] = ()  # tierdown's settings and state
    own_caches: tuple[Path, ...] = ()  # its folders that are safe to delete, with children's worktrees
    key_files: tuple[Path, ...] = ()  # that hold providers' keys
    also_read: tuple[str, ...] = ()  # folders that must stay in sight
    also_write: tuple[Path, ...] = ()  # the folder above the workspace in which the user's own check runs
    deny_read: tuple[str, ...] = ()  # globs of paths
    deny_commands: tuple[str, ...] = ()  # patterns of commands
    checked_copy: CheckedCopy | None = None
    watch: Watch | None = None


class Stop(NamedTuple):
    """Something that the guard kept a command from doing."""

    kind: Literal["write", "login", "denied", "push", "network", "root", "command", "fault"]
    message: str  # what it was, and how the user can allow it


def strength_of(sandbox: bool | None) -> Strength:
    """What a value of the setting `sandbox` asks for."""
    return _BY_SETTING[sandbox]


def stricter(one: bool | None, other: bool | None) -> bool | None:
    """The stricter of two values of the setting `sandbox`."""
    return max(one, other, key=_WEAKEST_FIRST.index)
