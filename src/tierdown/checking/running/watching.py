"""Watches a check that runs away from the user's folder, and adds to its results what it reached of the user's."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple

from tierdown.base.confinement import Reach, strength_of
from tierdown.checking.case import Site
from tierdown.checking.failures import have_failed_alike
from tierdown.checking.results import Results
from tierdown.checking.running.spot import CommandSpot
from tierdown.workspace.copies import COPY_VARIABLE
from tierdown.workspace.folder.served import Servers

_SHARE_OF_THE_LIMIT = 0.05  # a shorter delay is not blamed for a time-out


class CheckRun(NamedTuple):
    results: Results
    led: list[str]  # the files in which the project's paths were led into the copy meanwhile
    reach: Reach


async def watched(run: Callable[..., Awaitable[CheckRun]], site: Site, spot: CommandSpot) -> CheckRun:
    """Calls `run` with `is_watched`, and again without if the watching may have made the check fail."""
    is_away = spot.copy or site.main_checkout or COPY_VARIABLE in site.env
    if not is_away or strength_of(site.settings.sandbox) == "off":
        return await run(is_watched=False)
    servers = await asyncio.to_thread(Servers, {site.main_checkout or spot.root, site.workspace}, spot.work)
    results, led, reach = await run(is_watched=True)
    was_slowed = reach.delay > _SHARE_OF_THE_LIMIT * site.settings.command_timeout
    if (reach.is_disturbed and results.status) or (was_slowed and results.status is None):
        disturbed = results
        results, led, _ = await run(is_watched=False)
        if not have_failed_alike(results, disturbed):
            reach = reach._replace(unseen=reach.unseen or "it ends otherwise while it is watched")
    asked = await asyncio.to_thread(servers.among, reach)
    return CheckRun(replace(results, originals=reach.paths, servers=asked, unseen=reach.unseen), led, reach)
