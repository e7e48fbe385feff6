"""Keeps a copy of the project's own `.git` before a child's commands, since `rm -rf .git` would end every commit."""

from contextlib import suppress
from pathlib import Path

from tierdown.workspace.folder.history import lost_repository
from tierdown.workspace.stored.entries import repository_entry
from tierdown.workspace.stored.large import LargeFiles

_MOST_BYTES = 200 * 1024**2  # where its objects must be copied, and cannot be given second names


def entry_of_repository(root: Path) -> str | None:
    with suppress(OSError):
        return repository_entry(str(root / ".git"), (root / ".git").lstat())
    return None


def keep_repository(large: LargeFiles, root: Path) -> None:
    if entry := entry_of_repository(root):
        with suppress(OSError):  # `loss_of_repository` then says that there is no copy
            large.keep_repository(root / ".git", entry, most=_MOST_BYTES)


def loss_of_repository(large: LargeFiles, root: Path, before: str | None) -> str | None:
    """If the `.git` whose entry was `before` has gone: a sentence with the command that puts it back."""
    now = entry_of_repository(root)
    if not before or before == now:
        return None
    return lost_repository(root, large.file_of(before), is_replaced=now is not None)
