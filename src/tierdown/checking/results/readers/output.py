"""What a reader is given, and what it gives back."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tierdown.checking.results.cases import ReportedTest

MOST_OUTPUT_BYTES = 32 * 1024 * 1024  # of a command's output, and of each report


@dataclass(frozen=True)
class Output:
    text: str  # standard output and error together, with no colours
    cwd: Path
    root: Path
    scratch: Path  # where the runners were asked to write their reports
    original: Path | None = None  # the folder for which `root` stands

    @cached_property
    def _roots(self) -> list[Path]:
        """The longest first, since one may be inside another."""
        roots = {self.root, self.root.resolve(), self.original or self.root}
        return sorted(roots, key=lambda root: len(str(root)), reverse=True)

    def in_workspace(self, path: str | Path) -> str | None:
        """`path`, which is absolute or starts at the command's folder, from the top of the workspace."""
        whole = Path(os.path.normpath(self.cwd / str(path).removeprefix("file://")))
        for root in self._roots:
            if whole.is_relative_to(root):
                return whole.relative_to(root).as_posix()
        return None

    def existing(self, path: str | Path) -> str | None:
        """Like `in_workspace`, for a path that is a guess."""
        if os.path.isfile(self.cwd / path):
            return self.in_workspace(path)
        return None

    def without_root(self, name: str) -> str:
        """`name` with no absolute path of the workspace in it, so that a copy's test has the same name."""
        for root in self._roots:
            name = name.replace(f"{root}/", "")
        return name


@dataclass
class RunnerReport:
    """One run of one runner."""

    cases: list[ReportedTest] = field(default_factory=list)
    lists_passes: bool = True
    ran_to_end: bool = True
    has_crashed: bool = False  # it died, and no case stands for that
    unnamed_skips: int = 0


def without_colour(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text).replace("\r\n", "\n")


def read_text(file: Path) -> str:
    """The text of a file that the project's code may have made. Empty if it is no regular file, or is too large."""
    with suppress(OSError, ValueError):
        if file.is_file() and file.stat().st_size <= MOST_OUTPUT_BYTES:
            return file.read_text(encoding="utf-8", errors="replace")
    return ""


def count_of(words: str, summary: str) -> int:
    """The sum of the numbers before `words` in a summary such as "1 failed, 2 skipped"."""
    return sum(int(number) for number in re.findall(rf"\b(\d{{1,9}}) (?:{words})\b", summary))
