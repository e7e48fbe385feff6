"""The skills that an agent names, as text for its prompt."""

import os
from collections.abc import Iterator, Sequence

from tierdown.config.agents.document import split
from tierdown.config.agents.folders import Folder, escapes, project_boundary, project_homes, user_homes
from tierdown.config.files import MEGABYTE, read_text
from tierdown.config.places import Places
from tierdown.errors import ConfigError

MAX_SKILLS = 50


def load_skills(places: Places, names: Sequence[str], asker: Folder) -> tuple[dict[str, str], list[str]]:
    """A prompt section for each skill that loads, by its real folder, and a warning for each that does not."""
    sections: dict[str, str] = {}
    warnings = [f"only the first {MAX_SKILLS} skills are loaded."] if len(names) > MAX_SKILLS else []
    for name in names[:MAX_SKILLS]:
        try:
            path, body = _read(places, name, asker)
            if sum(map(len, sections.values())) + len(body) > MEGABYTE:
                raise ConfigError("bad_agent", "an agent's skills may not exceed 1 MB together.")
            folder = os.path.dirname(path)
            shown = folder.removeprefix(os.path.join(places.workspace, ""))  # the same text in every worktree
            section = f"## Skill: {name}\n\nPaths in this skill are relative to {shown}.\n\n{body}"
            sections[os.path.realpath(folder)] = section
        except ConfigError as error:
            warnings.append(f"skill {name[:100]} is not loaded: {error}")
    return sections, warnings


def _read(places: Places, name: str, asker: Folder) -> tuple[str, str]:
    if "/" in name or name.startswith(".") or not name.isprintable():
        raise ConfigError("bad_agent", "a skill is named by its folder, not by a path.")
    for folder, boundary in _skill_folders(places, asker):
        path = os.path.join(folder, name, "SKILL.md")
        if os.path.exists(path):
            if escapes(path, boundary) or escapes(os.path.dirname(path), boundary):
                raise ConfigError("bad_agent", f"{path} is a link out of the project, or to another kind of file.")
            text = read_text(path)
            parts = split(path, text)
            return path, parts.body if parts else text.strip()
    raise ConfigError("bad_agent", f"no skills folder has {name[:100]}/SKILL.md.")


def _skill_folders(places: Places, asker: Folder) -> Iterator[tuple[str, str | None]]:
    """Skill folders with their boundaries. The asker's layer is first, so a project cannot swap a user's skill."""
    layers = [
        (user_homes(places), [places.user], None),
        (project_homes(places), list(places.projects), project_boundary(places)),
    ]
    for homes, roots, boundary in layers[::-1] if asker.layer == "project" else layers:
        for dialect, home in sorted(homes, key=lambda pair: pair[0] != asker.dialect):
            for name in ("skills", "skill") if dialect == "opencode" else ("skills",):
                yield os.path.join(home, name), boundary
        for root in roots:
            yield os.path.join(root, ".agents", "skills"), boundary
