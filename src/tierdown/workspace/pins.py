"""Keeps snapshots from being freed while work that no process of tierdown's owns is still going on.

A pin is a file in the store. It keeps what the ids in it stand for, and the record and the listing that have its name.
Nobody may be left to remove it, so it lapses in time.
"""

import time
from contextlib import suppress

from tierdown.workspace.store import Store

_LAPSE_SECONDS = 7 * 86400


def pin(store: Store, name: str, *ids: str) -> None:
    (store.folder / "pins").mkdir(mode=0o700, exist_ok=True)
    store.write(store.folder / "pins" / name, " ".join(ids))


def unpin(store: Store, name: str) -> None:
    (store.folder / "pins" / name).unlink(missing_ok=True)
    store.listing_file(name).unlink(missing_ok=True)


def pinned(store: Store) -> dict[str, list[str]]:
    """The ids of each pin, by its name. Those that have lapsed are removed."""
    found = {}
    for file in store.folder.glob("pins/*"):
        with suppress(FileNotFoundError):
            if file.stat().st_mtime < time.time() - _LAPSE_SECONDS:
                file.unlink()
            elif ids := file.read_text().split():  # a power cut can leave it empty
                found[file.name] = ids
    return found
