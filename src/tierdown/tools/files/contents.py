"""read, edit and write."""

import base64
import hashlib
import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE, BOM_UTF32_LE
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple

from tierdown.base.atomic import replacing, write_draft
from tierdown.base.types import Image, ToolResult
from tierdown.tools.files.edits import apply_edits, is_utf8
from tierdown.tools.files.paths import Workspace, open_regular
from tierdown.tools.files.seen import Seen
from tierdown.tools.output import Deadline, Redact, ToolError, page
from tierdown.tools.redact import MARKER

MAX_EDITABLE = 8 * 1024 * 1024
MAX_IMAGE = 3_750_000  # 5 MB in base64, the least that a provider accepts
_CHUNK = 256 * 1024
_KEY_AT_RISK = (
    f"The file holds a key, shown to you as {MARKER}, and this would destroy it. "
    "Nothing was written. Use edit on the text before or after the key."
)
MARKER_WRITTEN = (
    f"Nothing was written: {MARKER} only stands for a key, and would take its place. "
    "Use edit on the text before or after the key."
)
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a.{0,32}\x00)|(?P<webp>RIFF.{4}WEBPVP8)", re.S
)


class _Content(NamedTuple):
    data: bytes  # only the start of a file that is not `whole`
    whole: bool
    version: object


def _load(file: BinaryIO) -> _Content:
    status = os.fstat(file.fileno())
    if status.st_size > MAX_EDITABLE:
        return _Content(file.read(_CHUNK), False, (status.st_ino, status.st_size, status.st_ctime_ns))
    data = file.read()
    return _Content(data, True, _version(data))


def _version(data: bytes) -> bytes:
    # By content: a time stamp misses a quick change and takes `touch` for one.
    return hashlib.sha256(data).digest()


def _current(real: str) -> _Content | None:
    try:
        with open_regular(real) as file:
            return _load(file)
    except FileNotFoundError:
        return None


class FileTools:
    """One child's read, edit and write. Calls come one at a time."""

    def __init__(
        self,
        workspace: Workspace,
        redact: Redact,
        *,
        seen: Seen,
        writing: Callable[[str], AbstractContextManager[None]],
    ) -> None:
        self._workspace = workspace
        self._redact = redact
        self._seen = seen
        self._writing = writing

    def read(self, deadline: Deadline, *, path: str, offset: int = 1, limit: int = 0) -> ToolResult | str:
        real = self._workspace.resolve(path)
        if not os.path.exists(real):
            self._seen.missing(real)
        with open_regular(real) as file:
            content = _load(file)
            if image := _IMAGE.match(content.data):
                if not content.whole or len(content.data) > MAX_IMAGE:
                    raise ToolError(f"{path} is an image over {MAX_IMAGE / 1e6:g} MB. Read a smaller copy of it.")
                picture = Image(f"image/{image.lastgroup}", base64.b64encode(content.data).decode())
                return ToolResult(f"{path} ({picture.media_type})", images=(picture,))
            if kind := _other_than_text(content.data):
                raise ToolError(f"{path} is {kind}. read shows UTF-8 text and PNG, JPEG, GIF and WebP images.")
            shown = page(_text_chunks(content, file, deadline), self._redact, offset, limit=limit)
        self._seen.read(real, content.version, shown.lines)
        return shown.text.replace("\r\n", "\n") or "[The file is empty.]"

    def edit(self, deadline: Deadline, path: str, edits: Sequence[Mapping[str, str]]) -> str:
        real = self._workspace.resolve_for_writing(path)
        old = self._changeable(path, real)
        if old is None:
            raise ToolError(f"{path} does not exist. Check the path, or create the file with write.")
        data = apply_edits(old.data, edits)
        if data == old.data:
            raise ToolError("These edits change nothing. Make newText differ from oldText.")
        self._seen.wrote(real, self._store(deadline, real, old=old, data=data), whole=False)
        return f"Edited {path}."

    def write(self, deadline: Deadline, path: str, content: str) -> str:
        real = self._workspace.resolve_for_writing(path)
        old = self._changeable(path, real)
        data = content.encode()
        done = f"Wrote {path}."
        if old is not None:
            data = _in_style_of(old.data, data)
            if data != content.encode():
                done = f"Wrote {path}, keeping its line ends and any byte-order mark."
            if not is_utf8(old.data):
                raise ToolError(f"{path} has bytes that are not UTF-8, and write would destroy them. Use edit instead.")
            if self._holds_key(old):
                raise ToolError(_KEY_AT_RISK)
            if old.data:
                self._seen.require_whole(path, real)
            if data == old.data:
                return f"{path} already has this content."
        self._seen.wrote(real, self._store(deadline, real, old=old, data=data), whole=True)
        return done

    def _changeable(self, path: str, real: str) -> _Content | None:
        """The file's content, if a tool may change it. None if there is no file."""
        current = _current(real)
        if current and (kind := _other_than_text(current.data)):
            raise ToolError(f"{path} is {kind}, and this tool writes UTF-8 text, which would ruin it. It is unchanged.")
        if current and not current.whole:
            raise ToolError(f"{path} is over {MAX_EDITABLE >> 20} MB, too large for this tool. Use a shell command.")
        self._seen.require_unchanged(path, real, current and current.version)
        return current

    def _holds_key(self, content: _Content) -> bool:
        text = content.data.decode(errors="replace")
        return self._redact(text) != text

    def _store(self, deadline: Deadline, real: str, *, old: _Content | None, data: bytes) -> object:
        """Replace `old` with `data`, and return the new version."""
        # In any file, since a new one may be moved over the one that holds the secret.
        if data.count(MARKER.encode()) > (old.data.count(MARKER.encode()) if old else 0):
            raise ToolError(MARKER_WRITTEN)
        name = self._workspace.name(real)

        def still_wanted() -> None:
            deadline.check()
            now = _current(real)
            if (now and now.version) != (old and old.version):
                raise ToolError(f"{name} changed just now, so nothing was written. Read it again first.")

        with self._writing(real):
            _replace(real, data, still_wanted)
        return _version(data)


def _other_than_text(data: bytes) -> str | None:
    """What a file is, if it is not text in UTF-8 or another encoding that extends ASCII."""
    if data.startswith((BOM_UTF32_LE, BOM_UTF32_BE)):
        return "UTF-32 text (iconv converts it)"
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return "UTF-16 text (iconv converts it)"
    return "a binary file, or UTF-16 with no byte-order mark" if is_binary(data) or _IMAGE.match(data) else None


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:8000]  # git's own test


def _text_chunks(content: _Content, file: BinaryIO, deadline: Deadline) -> Iterator[bytes]:
    yield content.data.removeprefix(BOM_UTF8)
    while not content.whole and (chunk := file.read(_CHUNK)):
        deadline.check()
        yield chunk


def _in_style_of(old: bytes, new: bytes) -> bytes:
    """`new` with the line ends and byte-order mark of `old`. read hides them, so a child cannot keep them."""
    if b"\r\n" not in new and 2 * old.count(b"\r\n") > old.count(b"\n"):
        new = new.replace(b"\n", b"\r\n")
    return BOM_UTF8 + new.removeprefix(BOM_UTF8) if old.startswith(BOM_UTF8) else new


def _replace(real: str, data: bytes, last_check: Callable[[], None]) -> None:
    """Put `data` in the file. Whatever fails, it has all of its old content or all of the new."""
    status = os.stat(real) if os.path.exists(real) else None
    if status and not (status.st_mode & 0o222 and os.access(real, os.W_OK)):
        raise ToolError(f"{real} is read-only. Leave it, or say in your answer that it needs a change.")
    os.makedirs(os.path.dirname(real), exist_ok=True)
    with replacing(real) as draft:
        write_draft(draft, data, like=real, new_mode=0o666)
        last_check()
