"""A process's exit and the ends of its pipes are reported in any order."""

import asyncio
from itertools import permutations

import pytest

from mcpprobe.spec.revisions import Era
from mcpprobe.transports.base import TrafficLog
from mcpprobe.transports.stdio import StdioCommand, StdioTransport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import ProtocolContext, Request

NEWS = {
    "stdout": lambda child: child.pipe_connection_lost(1, None),
    "stderr": lambda child: child.pipe_connection_lost(2, None),
    "exit": lambda child: child.process_exited(),
}


class Exited(asyncio.SubprocessTransport):
    """As asyncio's own, it knows the code before it has told the protocol."""

    def get_returncode(self):
        return 7


@pytest.mark.parametrize("order", list(permutations(NEWS)), ids="-".join)
async def test_the_exit_code_is_named(order):
    protocol = ProtocolContext(Era.HANDSHAKE, "2025-11-25", {})
    transport = StdioTransport(TrafficLog(), 1, protocol, StdioCommand(["server"], {}, None))
    child = transport._child
    child._open_outputs = {1, 2}
    child.connection_made(Exited())
    for news in order:
        NEWS[news](child)
    late = Exchange(Request("ping"))
    await transport.send(late)
    assert late.cause == "the server process exited with code 7"
