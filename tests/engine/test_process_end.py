"""A process's exit and the ends of its pipes are reported in any order."""

import asyncio
from itertools import permutations

import pytest

from mcpprobe.transports.log import Log
from mcpprobe.transports.stdio import StdioChannel
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import Request

NEWS = {
    "stdout": lambda channel: channel.pipe_connection_lost(1, None),
    "stderr": lambda channel: channel.pipe_connection_lost(2, None),
    "exit": lambda channel: channel.process_exited(),
}


class Exited(asyncio.SubprocessTransport):
    """As asyncio's own, it knows the code before it has told the protocol."""

    def get_returncode(self):
        return 7


@pytest.mark.parametrize("order", list(permutations(NEWS)), ids="-".join)
async def test_the_exit_code_is_named(order):
    channel = StdioChannel(Log(), ["server"], {})
    channel.connection_made(Exited())
    for news in order:
        NEWS[news](channel)
    late = Exchange(Request("ping"))
    await channel.start(late)
    assert late.cause == "the server process exited with code 7"
