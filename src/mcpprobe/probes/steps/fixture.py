"""Tools that only the reference server has, for behaviour that takes a cooperating server."""

import secrets
from typing import Any, NamedTuple

from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.probes.steps.calls import Tool
from mcpprobe.probes.steps.listing import entries_of, listed_tools
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import as_list, dig

WATCHED_URI = "fixture://notes/welcome"  # the resource that `touch` changes

# How long to wait for something that a conforming fixture does at once.
PROMPTLY = 2.0


def require_fixture(server: Connection) -> None:
    if not server.traits.fixture:
        raise Untestable("it takes a server that cooperates, so it runs only on fixtures")


async def fixture_tool(server: Connection, name: str, **arguments: Any) -> Tool:
    require_fixture(server)
    for definition in await entries_of(server, listed_tools):
        if definition.get("name") == name:
            return Tool(name, arguments, definition)
    raise Untestable(f"this fixture has no {name} tool")


async def call_fixture(server: Connection, name: str, **arguments: Any) -> Exchange:
    return await server.send((await fixture_tool(server, name, **arguments)).request())


class Hold(NamedTuple):
    """A call that runs until it is released."""

    server: Connection
    tool: Tool

    @classmethod
    async def new(cls, server: Connection) -> "Hold":
        return cls(server, await fixture_tool(server, "hold", key=secrets.token_hex(4)))

    @property
    def key(self) -> str:
        return str(self.tool.arguments["key"])

    async def begin(self) -> Exchange:
        """Returns once the server has shown, by reporting progress, that it is at work."""
        running = await self.server.start(self.tool.request({"progressToken": self.key}))
        await self.server.until(lambda: self.server.heard(running), PROMPTLY)
        return running

    async def release(self, only_look: bool = False) -> tuple[str, Exchange]:
        """Whether the call was running, finished or cancelled."""
        reply = await call_fixture(self.server, "release", key=self.key, only_look=only_look)
        states = [dig(block, "text") for block in as_list(reply.result.get("content"))]
        return str(states[0]) if states else "unknown", reply
