"""Changing one setting in the user's config.toml, with the rest of the file left as it was written."""

import fcntl
import os
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from tierdown.config import values
from tierdown.config.files import read_text, write_atomically
from tierdown.config.settings import KEYS, TABLES
from tierdown.config.values import Spot
from tierdown.errors import ConfigError, Refused, did_you_mean

_Table = MutableMapping[str, Any]
_COMMAND_LINE = "config set"


def split_key(key: str) -> tuple[str, str]:
    """The setting that `key` names, and the entry in it if it is a table: `host_tiers.plan`."""
    name, _, entry = key.partition(".")
    return values.key_name(name), entry.strip().strip('"').lower()


def set_key(path: Path, key: str, typed: str) -> None:
    name, entry = split_key(key)
    _require_setting(name, entry)
    if name in TABLES and not entry:
        raise Refused("usage", f"{name} is a table. Set one entry of it, as {name}.NAME.")
    value = _value(name, typed)
    checked = KEYS[name].read({entry: value} if entry else value, Spot(_COMMAND_LINE, [], name))
    if name != "families":
        value = checked[entry] if entry else checked
    with _editing(path) as document:
        if entry:
            if not isinstance(document.get(_spelling(document, name, entry=False)), MutableMapping):
                document[_spelling(document, name, entry=False)] = tomlkit.table()
            table = document[_spelling(document, name, entry=False)]
            table[_spelling(table, entry, entry=True)] = value
        else:
            document[_spelling(document, name, entry=False)] = value


def unset_key(path: Path, key: str) -> bool:
    """Whether the file had it. A key that is no setting can be removed too, which ends its warning."""
    name, entry = split_key(key)
    with _editing(path) as document:
        holder, spelling = document, _spelling(document, name, entry=False)
        if entry:
            holder = table if isinstance(table := document.get(spelling), MutableMapping) else {}
            spelling = _spelling(holder, entry, entry=True)
        if spelling not in holder:
            _require_setting(name, entry)
            return False
        del holder[spelling]
        return True


def _require_setting(name: str, entry: str) -> None:
    if name not in KEYS:
        raise Refused(
            "unknown_setting",
            f"There is no setting {values.shown(name)}.{did_you_mean(name, KEYS)} `tierdown config` lists them.",
        )
    if entry and name not in TABLES:
        raise Refused("unknown_setting", f"{name} is one value and has no entry {values.shown(entry)}.")


def _value(name: str, typed: str) -> object:
    """A TOML value if `typed` is one, else text, so that a shell needs no second pair of quotes."""
    typed = typed.strip()
    if name == "models" and not typed.startswith("["):
        return [glob.strip() for glob in typed.split(",") if glob.strip()] or typed
    if typed.lower() in ("true", "false"):
        return typed.lower() == "true"
    try:
        parsed = values.parse_toml(f"value = {'0' * typed.startswith('.')}{typed}", _COMMAND_LINE)
    except ConfigError:
        return typed
    return parsed["value"] if len(parsed) == 1 else typed


def _spelling(table: _Table, name: str, *, entry: bool) -> str:
    """How the file writes `name`, so that a second spelling is not added beside it."""
    return next((key for key in table if (key.strip().lower() if entry else values.key_name(key)) == name), name)


@contextmanager
def _editing(path: Path) -> Iterator[_Table]:
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # the file itself is replaced, so its folder carries the lock
        before = read_text(path) if os.path.lexists(path) else ""
        values.parse_toml(before, str(path))
        try:
            document = tomlkit.parse(before)
            yield document
        except tomlkit.exceptions.TOMLKitError as error:
            raise ConfigError("bad_settings", f"{path} was not changed ({error}). Edit it by hand.") from None
        after = tomlkit.dumps(document)
        if after != before:
            values.parse_toml(after, f"{path} was not changed. Edit it by hand: the result")
            write_atomically(path, after.replace("\n", "\r\n") if before and b"\r\n" in path.read_bytes() else after)
    finally:
        os.close(folder)
