"""`tierdown bridge`: the process that the Pi extension starts."""

import argparse
import os
import stat

from tierdown.errors import Refused
from tierdown.hosts.streams import take_streams

EXAMPLE = """\
echo '{"id": 1, "method": "hello", "params": {"protocol": 1}}' |
    tierdown bridge | cat"""


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options: the extension says everything in messages."""


def run(args: argparse.Namespace) -> int:
    import asyncio

    if not all(stat.S_IFMT(os.fstat(stream).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for stream in (0, 1)):
        raise Refused("usage", "Pi starts this command itself, over pipes. Set that up with `tierdown install pi`.")
    asyncio.run(_serve())
    return 0


async def _serve() -> None:
    from tierdown.engines.pi.channel import Channel
    from tierdown.hosts.pi.bridge import Bridge

    reading, writing = take_streams()
    with open(reading, "rb", 0) as incoming, open(writing, "wb", 0) as outgoing:
        await Bridge(await Channel.over_pipes(incoming, outgoing)).serve()
