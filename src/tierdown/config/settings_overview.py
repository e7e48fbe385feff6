"""Showing the settings in force, and changing the user's."""

from pathlib import Path
from typing import NamedTuple

from tierdown.config.places import locate
from tierdown.config.profiles import profile_data
from tierdown.config.settings import DEFAULT, KEYS, TABLES, Settings, load_settings, user_file
from tierdown.errors import ConfigError


class Setting(NamedTuple):
    key: str  # a table's entries are `table.entry`; `models` comes once for each layer that narrows it
    value: object
    source: str
    help: str


class Overview(NamedTuple):
    file: Path  # the user's, whether or not it exists
    settings: tuple[Setting, ...]
    warnings: tuple[str, ...]


class Change(NamedTuple):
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
        found = [(name, getattr(settings, name), settings.sources[name])]
    return [Setting(*row, KEYS[name].help) for row in found or [(name, None, DEFAULT)]]


def change(key: str, value: str | None) -> Change:
    """Set `key` in the user's file to `value` as typed in a shell, or with None remove it."""
    from tierdown.config.settings_edit import set_key, split_key, unset_key

    file = user_file(locate())
    if value is None:
        changed = unset_key(file, key)
    else:
        set_key(file, key, value)
        changed = True
    key = ".".join(filter(None, split_key(key)))
    try:
        now = overview()
    except ConfigError as error:  # a fault elsewhere must not stop one key from being mended
        return Change(file, key, changed, (error.message,))
    above = [row.source for row in now.settings if row.key == key and row.source not in (str(file), DEFAULT)]
    masks = (f"In this project, {source} sets {key} too, and that applies." for source in above)
    return Change(file, key, changed, (*masks, *now.warnings))
