"""The files that go into a launch: the project's instructions, attachments and a schema."""

import base64
import json
import os
from collections.abc import Sequence
from pathlib import Path

from tierdown.api.routing import StrPath
from tierdown.config.files import MEGABYTE, read_text
from tierdown.decide.catalogue import Json
from tierdown.errors import ConfigError, Refused
from tierdown.tools.spec import Image

MOST_ATTACHMENTS = 20
CONVERSATION_BYTES = 16 * MEGABYTE
_IMAGE_BYTES = 5 * MEGABYTE
_IMAGE_TYPES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}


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


def attachments(paths: Sequence[StrPath], workspace: Path) -> tuple[list[tuple[str, str]], list[Image]]:
    """Texts with their names, and images."""
    if len(paths) > MOST_ATTACHMENTS:
        raise Refused("too_large", f"A launch takes at most {MOST_ATTACHMENTS} attachments.")
    texts, images = [], []
    for given in paths:
        path = workspace / os.path.expanduser(given)
        if not path.is_file():
            raise Refused("bad_attachment", f"The attachment {given} is not a file. Paths start at {workspace}.")
        if kind := _IMAGE_TYPES.get(path.suffix.lower()):
            if not 0 < path.stat().st_size <= _IMAGE_BYTES:
                raise Refused("bad_attachment", f"The image {given} is empty or over the limit of 5 MB.")
            images.append(Image(f"image/{kind}", base64.b64encode(path.read_bytes()).decode()))
            continue
        only = "An attachment is UTF-8 text, or a .png, .jpg, .gif or .webp image."
        try:
            text = read_text(path)
        except ConfigError as error:
            raise Refused("bad_attachment", f"{error.message} {only}") from None
        if "\0" in text:
            raise Refused("bad_attachment", f"{given} is a binary file. {only}")
        texts.append((str(given), text))
    return texts, images


def read_conversation(path: StrPath) -> str:
    return read_text(path, CONVERSATION_BYTES)


def schema_file(path: Path) -> Json:
    try:
        schema = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ConfigError("bad_schema", f"{path} is not JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise ConfigError("bad_schema", f"{path} must hold a JSON Schema object.")
    return schema
