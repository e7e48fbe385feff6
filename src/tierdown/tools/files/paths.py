"""The boundary that file tools keep to."""

import os
import re
import stat
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from tierdown.base.path_rules import PathRules
from tierdown.tools.output import ToolError

# Every spelling that some file system takes for `.git`: HFS+ skips these code points, and NTFS has the other forms.
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_DOT_GIT = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.IGNORECASE)


class Workspace:
    """The folder that a child works in, and the rules on its paths.

    `deny_read` and `protect` are globs that may not be read or written, and that may not be written. `also_read` are
    folders elsewhere that may be read. If `root` is a copy, `stands_for` is the original: an absolute path into that,
    in a call or a rule, means the same place in the copy. `before_writing` can refuse a real path, by raising.
    """

    def __init__(
        self,
        root: Path,
        *,
        deny_read: Sequence[str] = (),
        protect: Sequence[str] = (),
        also_read: Sequence[str] = (),
        stands_for: Path | None = None,
        before_writing: Callable[[str], None] = lambda real: None,
    ) -> None:
        self._before_writing = before_writing
        self.root = os.path.realpath(root)
        self.original = self.root if stands_for in (None, root) else os.path.realpath(stands_for or root)
        self.denied = PathRules(self.original, deny_read)
        self.also_read = also_read
        self._protected = PathRules(self.original, protect)
        self._prefix = os.path.join(self.root, "")

    def contains(self, real: str) -> bool:
        return real == self.root or real.startswith(self._prefix)

    def name(self, real: str) -> str:
        """The path as every tool shows and takes it: from the root, or whole if it is outside."""
        return (real[len(self._prefix) :] or ".") if self.contains(real) else real

    def denial(self, path: str) -> str | None:
        """The rule that keeps the absolute `path` from being read."""
        return self.denied.rule_for(self.name(path)) if self.denied else None

    def resolve(self, path: str) -> str:
        """The real path, which need not exist, of something that may be read."""
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.")
        spelled = self._spelled(path)
        real = os.path.realpath(spelled)
        if not self.contains(real) and not any(Path(real).is_relative_to(folder) for folder in self.also_read):
            raise ToolError(f"{path} leads outside the workspace. Use a path inside {self.original}.")
        # realpath gives up at a loop of links and tidies the rest unresolved, which matters only where `..` hides it.
        if real != spelled and os.path.realpath(real) != real:
            raise ToolError(f"{path} runs through a loop of links. Use the file's own path.")
        self.require_allowed(path, spelled, real)
        return real

    def require_allowed(self, path: str, *places: str) -> None:
        """Refuse `path` if a denial covers one of the absolute paths that it stands for."""
        for place in places:
            if rule := self.denial(os.path.normpath(place)):
                raise ToolError(
                    f"{path} is denied by the user's rule {rule}. Do not get at it another way: go on without it, "
                    "or say in your answer that you need it."
                )

    def resolve_for_writing(self, path: str) -> str:
        real = self.resolve(path)
        if not self.contains(real):
            raise ToolError(f"{path} is outside the workspace, so it can only be read.")
        spelled = self._spelled(path)
        for place in (os.path.normpath(spelled), real):
            if rule := self._protected.rule_for(self.name(place)):
                raise ToolError(
                    f"{path} is protected by the rule {rule}, and must stay as it is. Change other files, "
                    "or say in your answer why it needs a change."
                )
        parts = f"{spelled}/{real}".split("/")
        if any(_DOT_GIT.fullmatch(_INVISIBLE.sub("", part)) for part in parts) or self._in_git_folder(real):
            raise ToolError(f"{path} is git's own data (.git), which is never written. Change working files only.")
        if path.endswith("/"):
            raise ToolError(f"{path} names a folder. Give the path of a file.")
        self._before_writing(real)
        return real

    def _spelled(self, path: str) -> str:
        """`path` made absolute, with its links unresolved."""
        if path == "~" or path.startswith("~/"):
            path = os.path.expanduser(path)
        if os.path.isabs(path):
            return self._in_copy(path)
        literal = os.path.join(self.root, path)
        # `@src/a.py` is how people mention a file to an agent, but `@types/` is a real name.
        if path.startswith("@") and not os.path.lexists(os.path.join(self.root, path.split("/")[0])):
            mentioned = os.path.join(self.root, path[1:])
            return mentioned if os.path.lexists(mentioned) else literal
        return literal

    def _in_copy(self, path: str) -> str:
        if self.original != self.root and not self.contains(path):
            for folder in (*reversed(Path(path).parents), Path(path)):
                if os.path.realpath(folder) == self.original:
                    return os.path.join(self.root, Path(path).relative_to(folder))
        return path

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
