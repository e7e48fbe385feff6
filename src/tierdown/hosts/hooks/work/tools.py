"""The tools of a host's child, in tierdown's names. By these it is a writer or not, as a run's child is."""

from contextlib import suppress

from tierdown.config.places import Places
from tierdown.decide.grants import DEFAULT_TOOLS, READ_ONLY_TOOLS
from tierdown.errors import Refused
from tierdown.hosts.hooks.state.records import HostChild
from tierdown.hosts.protocol import load_host
from tierdown.hosts.table import is_writer


def tools_of(places: Places, child: HostChild) -> tuple[str, ...]:
    """Those that its agent's file gives it. With no file to go by, it has all the usual ones."""
    if not is_writer(child.host, child.agent):
        return tuple(tool for tool in DEFAULT_TOOLS if tool in READ_ONLY_TOOLS)
    with suppress(Refused):
        if file := load_host(child.host).agent_file(places, child.agent, child.transcript):
            from tierdown.config.agents.lookup import tools_in  # here, since most children have no file

            return tools_in(places, file.path, child.host)
    return DEFAULT_TOOLS
