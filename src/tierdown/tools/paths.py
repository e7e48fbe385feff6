"""The boundary that file tools keep to."""

import os
import re
import stat
from pathlib import Path
from typing import BinaryIO

from tierdown.tools.output import ToolError

# Every spelling that some file system takes for `.git`: HFS+ skips these code points, and NTFS has the other forms.
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_DOT_GIT = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.IGNORECASE)


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = os.path.realpath(root)
        self._prefix = os.path.join(self.root, "")

    def contains(self, real: str) -> bool:
        return real == self.root or real.startswith(self._prefix)

    def name(self, real: str) -> str:
        """The path from the root, as every tool shows and takes it."""
        return real[len(self._prefix) :] or "."

    def resolve(self, path: str) -> str:
        """The real path, which need not exist, of something inside the workspace."""
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.")
        spelled = self._spelled(path)
        real = os.path.realpath(spelled)
        if not self.contains(real):
            raise ToolError(f"{path} leads outside the workspace. Use a path inside {self.root}.")
        # realpath gives up at a loop of links and tidies the rest unresolved, which matters only where `..` hides it.
        if real != spelled and os.path.realpath(real) != real:
            raise ToolError(f"{path} runs through a loop of links. Use the file's own path.")
        return real

    def resolve_for_writing(self, path: str) -> str:
        real = self.resolve(path)
        parts = f"{self._spelled(path)}/{real}".split("/")
        if any(_DOT_GIT.fullmatch(_INVISIBLE.sub("", part)) for part in parts) or self._in_git_folder(real):
            raise ToolError(f"{path} is git's own data (.git), which is never written. Change working files only.")
        if path.endswith("/"):
            raise ToolError(f"{path} names a folder. Give the path of a file.")
        return real

    def _spelled(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            return os.path.expanduser(path)
        literal = os.path.join(self.root, path)
        # `@src/a.py` is how people mention a file to an agent, but `@types/` is a real name.
        if path.startswith("@") and not os.path.lexists(os.path.join(self.root, path.split("/")[0])):
            mentioned = os.path.join(self.root, path[1:])
            return mentioned if os.path.lexists(mentioned) else literal
        return literal

    def _in_git_folder(self, real: str) -> bool:
        """Whether `real` is among git's data, which a `.git` link or file can put in a folder of any name."""
        return any(
            all(os.path.exists(folder / entry) for entry in ("HEAD", "objects", "refs"))
            for folder in Path(real).parents
            if self.contains(str(folder))
        )


def open_regular(real: str) -> BinaryIO:
    """Open a file to read. A FIFO or a device could block for ever, so it is refused."""
    mode = os.stat(real).st_mode
    if stat.S_ISDIR(mode):
        raise ToolError(f"{real} is a folder. List it with ls, or name a file.")
    if not stat.S_ISREG(mode):
        raise ToolError(f"{real} is a pipe, socket or device. Name a regular file.")
    return open(real, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW))


def repository_top(folder: str) -> str | None:
    """The nearest folder, from `folder` up, that has a `.git`."""
    for candidate in (Path(folder), *Path(folder).parents):
        if os.path.exists(candidate / ".git"):
            return str(candidate)
    return None


def printable(name: str) -> str:
    """A file name that can be stored and sent even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")
