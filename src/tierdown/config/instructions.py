"""The standing instructions that a project gives every child."""

from collections.abc import Sequence
from pathlib import Path

from tierdown.config.files import read_text


def project_guides(folders: Sequence[Path]) -> tuple[list[tuple[str, str]], list[str]]:
    """Each folder's AGENTS.md, else its CLAUDE.md, outermost first; and a warning for each that is left out."""
    guides, warnings = [], []
    for folder in reversed(folders):
        path = next((folder / name for name in ("AGENTS.md", "CLAUDE.md") if (folder / name).exists()), None)
        if path is None:
            continue
        name, real = str(path.relative_to(folders[-1])), path.resolve()
        if real.is_relative_to(folders[-1]) and ".git" not in real.relative_to(folders[-1]).parts:
            guides.append((name, read_text(path)))
        else:
            warnings.append(f"{path} links to a file outside the project's own, so the child was not given it.")
    return guides, warnings
