"""Showing the settings in force, and changing one in a config.toml with the rest left as it was written."""

import os
import re
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from tierdown.config import values
from tierdown.config.discovery import nearest_project
from tierdown.config.files import locked, read_text, write_atomically
from tierdown.config.places import Places, locate
from tierdown.config.profiles import profile_data
from tierdown.config.settings import DEFAULT, KEYS, PROJECT_FILE, TABLES, Settings, load_settings, user_file
from tierdown.config.values import Spot
from tierdown.errors import ConfigError, Refused, did_you_mean

_Table = MutableMapping[str, Any]
_COMMAND_LINE = "config set"


class Setting(NamedTuple):
    key: str  # a table's entries are `table.entry`; `models` comes once for each layer that narrows it
    value: object
    source: str
    help: str


class Overview(NamedTuple):
    file: Path  # the user's, whether or not it exists
    settings: tuple[Setting, ...]
    warnings: tuple[str, ...]


class SettingChange(NamedTuple):
    file: Path
    key: str
    changed: bool
    warnings: tuple[str, ...]


def overview() -> Overview:
    places = locate()
    settings = load_settings(places)
    rows = (row for name in KEYS for row in _rows(settings, name))
    return Overview(user_file(places), tuple(rows), settings.warnings)


def _rows(settings: Settings, name: str) -> list[Setting]:
    found: list[tuple[str, object, str]]
    if name == "models":
        layers = zip(settings.allow_lists, settings.allow_list_sources, strict=True)
        found = [(name, list(globs), source) for globs, source in layers]
    elif name in TABLES:
        profiles = {family: profile_data(ladder) for family, ladder in settings.ladders.items()}
        table = profiles if name == "families" else settings.host_tiers
        found = [(f"{name}.{entry}", value, settings.sources[f"{name}.{entry}"]) for entry, value in table.items()]
    else:
        value = getattr(settings, name)
        found = [(name, list(value) if isinstance(value, tuple) else value, settings.sources[name])]
    return [Setting(*row, KEYS[name].help) for row in found or [(name, None, DEFAULT)]]


def change(key: str, value: str | None, *, project: bool = False) -> SettingChange:
    """Set `key` to `value` as typed in a shell, or with None remove it, in the user's file or the nearest project's."""
    places = locate()
    file = _project_file(places) if project else user_file(places)
    if value is None:
        changed = _unset_key(file, key)
    else:
        if project:
            _require_allowed_in_project(key)
        set_in(file, key, value)
        changed = True
    key = ".".join(filter(None, _split_key(key)))
    try:
        now = overview()
    except ConfigError as error:  # a fault elsewhere must not stop one key from being mended
        return SettingChange(file, key, changed, (error.message,))
    if project:  # the nearest project's file lies over every other
        return SettingChange(file, key, changed, now.warnings)
    above = [row.source for row in now.settings if row.key == key and row.source not in (str(file), DEFAULT)]
    masks = (f"In this project, {source} sets {key} too, and that applies." for source in above)
    return SettingChange(file, key, changed, (*masks, *now.warnings))


def _project_file(places: Places) -> Path:
    if not places.projects:
        raise Refused("usage", "This is your home folder. Use --project in a project's folder.")
    return nearest_project(places) / PROJECT_FILE


def _require_allowed_in_project(key: str) -> None:
    name, entry = _split_key(key)
    _require_setting(name, entry)
    if KEYS[name].project == "no":
        raise Refused("usage", f"A project may not set {name}. Leave out --project to set it for yourself.")


def _split_key(key: str) -> tuple[str, str]:
    """The setting that `key` names, and the entry in it if it is a table: `host_tiers.plan`."""
    name, _, entry = key.partition(".")
    return values.key_name(name), entry.strip().strip('"').lower()


def set_in(path: Path, key: str, typed: str) -> None:
    """Set `key` in one settings file, to a value as it is typed in a shell."""
    name, entry = _split_key(key)
    _require_setting(name, entry)
    if name in TABLES and not entry:
        raise Refused("usage", f"{name} is a table. Set one entry of it, as {name}.NAME.")
    value = _value(name, typed)
    checked = KEYS[name].read({entry: value} if entry else value, Spot(_COMMAND_LINE, [], name))
    if name != "families":
        value = checked[entry] if entry else checked
    with _editing(path) as document:
        spelling = _spelling(document, name, entry=False)
        if entry:
            if not isinstance(document.get(spelling), MutableMapping):
                document[spelling] = tomlkit.table()
            document[spelling][_spelling(document[spelling], entry, entry=True)] = value
        else:
            document[spelling] = value


def _unset_key(path: Path, key: str) -> bool:
    """Remove `key`, and return whether the file had it. A key that is no setting can be removed too."""
    name, entry = _split_key(key)
    if not os.path.lexists(path):  # and no folder is made for it
        _require_setting(name, entry)
        return False
    with _editing(path) as document:
        holder = document
        spelling = _spelling(document, name, entry=False)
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
    if name == "verify" and typed.lower() == "false":
        return False
    if name in ("verify", "setup"):
        return typed
    is_list = name == "models" or KEYS[name].default == ()
    if is_list and not typed.startswith("["):
        return [glob.strip() for glob in re.split(r",(?![^{]*})", typed) if glob.strip()] or typed
    if typed.lower() in ("true", "false"):
        return typed.lower() == "true"
    try:
        parsed = values.parse_toml(f"value = 0{typed}" if typed.startswith(".") else f"value = {typed}", _COMMAND_LINE)
    except ConfigError:
        return typed
    return parsed["value"] if len(parsed) == 1 else typed


def _spelling(table: _Table, name: str, *, entry: bool) -> str:
    """How the file writes `name`, so that a second spelling is not added beside it."""
    return next((key for key in table if (key.strip().lower() if entry else values.key_name(key)) == name), name)


@contextmanager
def _editing(path: Path) -> Iterator[_Table]:
    with locked(path.parent):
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
