"""read, edit and write, and the rule that a child overwrites only what it has seen."""

import base64
import contextlib
import hashlib
import os
import re
import stat
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

from tierdown.tools.edits import UNDECODABLE, apply_edits
from tierdown.tools.output import Deadline, Redact, ToolError, page, with_note
from tierdown.tools.paths import Workspace, open_regular
from tierdown.tools.redact import MARKER
from tierdown.types import Image, ToolResult

MAX_EDITABLE = 8 * 1024 * 1024
MAX_IMAGE = 3_750_000  # 5 MB in base64, the least that a provider accepts
_CHUNK = 256 * 1024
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


class Files:
    """One child's view of the files. Calls come one at a time."""

    def __init__(
        self, workspace: Workspace, redact: Redact, wrote: Callable[[str, bool], None], *, resumed: bool
    ) -> None:
        self._workspace = workspace
        self._redact = redact
        self._wrote = wrote
        self._resumed = resumed
        self._seen: dict[str, object] = {}

    def read(self, deadline: Deadline, *, path: str, offset: int = 1, limit: int = 0) -> ToolResult | str:
        real = self._workspace.resolve(path)
        if not os.path.exists(real):
            self._seen.pop(real, None)
        with open_regular(real) as file:
            content = _load(file)
            if not_text := _other_than_text(path, content):
                self._seen[real] = content.version  # there is no more to see, so it may be replaced
                return not_text
            text = page(_text_chunks(content, file, deadline), self._redact, offset, limit=limit)
        self._seen[real] = content.version
        return text.replace("\r\n", "\n") or "[The file is empty.]"

    def edit(self, deadline: Deadline, path: str, edits: Sequence[Mapping[str, str]]) -> str:
        real = self._workspace.resolve_for_writing(path)
        old = self._unchanged(path, real)
        if old is None:
            raise ToolError(f"{path} does not exist. Check the path, or create the file with write.")
        if not old.whole:
            raise ToolError(f"{path} is over {MAX_EDITABLE >> 20} MB, too large for edit. Use a shell command.")
        data = apply_edits(old.data, edits)
        if data == old.data:
            raise ToolError("These edits change nothing. Make newText differ from oldText.")
        return self._store(deadline, path, real=real, old=old, data=data, done=f"Edited {path}.")

    def write(self, deadline: Deadline, path: str, content: str) -> str:
        real = self._workspace.resolve_for_writing(path)
        old = self._unchanged(path, real)
        data, done = content.encode(), f"Wrote {path}."
        if old is not None:
            if real not in self._seen:
                raise ToolError(f"{path} exists and you have not read it. Read it first, so that nothing is lost.")
            if UNDECODABLE in content and old.data.decode(errors="replace").encode() != old.data:
                raise ToolError(f"{UNDECODABLE} would replace bytes of {path} that are not UTF-8. Use edit instead.")
            data = _in_style_of(old.data, data)
            if data != content.encode():
                done = f"Wrote {path}, keeping its line ends and any byte-order mark."
            if old.whole and data == old.data:
                return f"{path} already has this content."
        return self._store(deadline, path, real=real, old=old, data=data, done=done)

    def _unchanged(self, path: str, real: str) -> _Content | None:
        current = _current(real)
        if current and self._resumed and real not in self._seen:  # what it read before the break is not known
            raise ToolError(f"{path} may have changed before this run was resumed. Read it again first.")
        if real in self._seen and self._seen[real] != (current and current.version):
            what = "has changed" if current else "was removed"
            raise ToolError(f"{path} {what} since you read it, so nothing was written. Read it again first.")
        return current

    def _store(self, deadline: Deadline, path: str, *, real: str, old: _Content | None, data: bytes, done: str) -> str:
        before = old.data.decode(errors="replace") if old else ""
        if data.count(MARKER.encode()) > before.count(MARKER):
            if self._redact(before) != before:
                raise ToolError(
                    f"{path} holds a key, shown to you as {MARKER}, and writing that marker would destroy it. "
                    "Nothing was written. Use edit on the text before or after the key."
                )
            done = with_note(done, f"The file now holds the words {MARKER}, not a key. Say so in your answer.")

        def still_wanted() -> None:
            deadline.check()
            now = _current(real)
            if (now and now.version) != (old and old.version):
                raise ToolError(f"{path} changed just now, so nothing was written. Read it again first.")

        _replace(real, data, still_wanted)
        self._wrote(self._workspace.name(real), old is None)
        if old is None or real in self._seen:  # an edit alone does not show the child the rest of the file
            self._seen[real] = _version(data) if len(data) <= MAX_EDITABLE else (now := _current(real)) and now.version
        return done


def _other_than_text(path: str, content: _Content) -> ToolResult | None:
    """The image that a file holds, or why it cannot be shown. None for text."""
    if image := _IMAGE.match(content.data):
        if not content.whole or len(content.data) > MAX_IMAGE:
            return ToolResult(f"{path} is an image over {MAX_IMAGE / 1e6:g} MB. Read a smaller copy of it.", True)
        picture = Image(f"image/{image.lastgroup}", base64.b64encode(content.data).decode())
        return ToolResult(f"{path} ({picture.media_type})", images=(picture,))
    if content.data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return ToolResult(f"{path} is UTF-16, and read shows UTF-8. Convert a copy, for example with iconv.", True)
    if is_binary(content.data):
        return ToolResult(f"{path} is a binary file. read shows only text and PNG, JPEG, GIF and WebP images.", True)
    return None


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
    folder = os.path.dirname(real)
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".tierdown-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600 if status else 0o666)) as file:
            file.write(data)
            file.flush()
            if status:
                with contextlib.suppress(PermissionError):
                    os.fchown(file.fileno(), status.st_uid, status.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))
            os.fsync(file.fileno())
        last_check()
        os.replace(draft, real)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
