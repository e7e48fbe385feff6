"""Where one command of a check runs: in the user's files, or at the same place in a copy of them."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from tierdown.workspace.copies import relocate
from tierdown.workspace.worktrees import Worktree


class CommandSpot(NamedTuple):
    root: Path  # the top of the workspace's files
    folder: Path  # the command's own folder under that
    copy: Worktree | None = None  # it runs at the same place in this copy of the files
    changed: Collection[str] = ()  # the files, from the top, in which a copy may differ from the user's
    work: Path | None = None  # the child's own folder, if the command is to test the work that is there

    @property
    def real_root(self) -> Path:
        return self.copy.folder if self.copy else self.root

    @property
    def real_folder(self) -> Path:
        return self.real_root / self.folder.relative_to(self.root)

    def led_into(self, command: str) -> str:
        return self.copy.into(relocate(command, self.root, self.copy.folder)) if self.copy else command

    def led_out_of(self, text: str) -> str:
        return relocate(text, self.copy.folder, self.root) if self.copy else text


class LedInto:
    """Leads a shell into a spot's copy. Its output keeps the copy's paths, which the readers of results go by."""

    def __init__(self, spot: CommandSpot) -> None:
        self.folder = spot.real_root
        self._spot = spot

    def into(self, text: str) -> str:
        return self._spot.led_into(text)

    def out_of(self, text: str) -> str:
        return text
