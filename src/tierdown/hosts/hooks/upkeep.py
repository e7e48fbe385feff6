"""Brings the ledger up to date with the hosts' children, before it is read. Most calls find nothing to do."""

import shutil
import time
from contextlib import suppress

from tierdown.base.types import StrPath
from tierdown.config.places import locate
from tierdown.errors import TierdownError
from tierdown.hosts.hooks import hook_log

_SESSION_DAYS = 30  # for which the state of a conversation is kept after its last event


def catch_up(home: StrPath | None = None) -> None:
    """What cannot be done now, as on a full disk, is left for the next command."""
    places = locate("/", home=home)
    with suppress(OSError, TierdownError):
        if hook_log.path(places).exists() and not hook_log.import_mark(places).exists():
            from tierdown.api.routing import Router
            from tierdown.hosts.hooks import old_log

            old_log.bring_in(Router("/", home=home))
            hook_log.import_mark(places).touch()
    with suppress(OSError, TierdownError):
        is_the_hooks_home = places.state == locate("/").state
        if is_the_hooks_home and any(places.state.glob("hosts/folders/*/*")):
            _finish_the_unfinished()


def _finish_the_unfinished() -> None:
    """Ends the children whose host never said that they had ended, and books those that the ledger could not take."""
    from tierdown.hosts.hooks.folders import router_for
    from tierdown.hosts.hooks.state import roster
    from tierdown.hosts.hooks.state.records import Cause
    from tierdown.hosts.hooks.state.sessions import MEMORY_SECONDS

    for child in list(roster.everyone()):
        if child.is_active and not roster.is_silent(child, MEMORY_SECONDS):
            continue
        if not child.is_active and not child.unbooked:
            roster.clear_up(child)
            continue
        from tierdown.hosts.hooks.work import booking, ending, stopping

        if child.is_active:
            stopping.end_unanswered(child, Cause("silence"))
        else:
            ending.book(booking.Books(router_for(child.workspace)), child)


def remove_old_sessions() -> None:
    for folder in locate("/").state.glob("hosts/sessions/*"):
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - _SESSION_DAYS * 86400:
                shutil.rmtree(folder)
