"""Tools that only the reference server has, for behaviour that takes a cooperating server."""

from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import Object


@step(Stage.SOLO)
async def fixture_chatter(server: Connection) -> None:
    """Has the server send notifications and, in the handshake era, requests."""
    if server.setting.fixture:
        await _call(server, "echo", {})
        await _call(server, "add", {"a": 1, "b": 2})
        if not server.modern:
            await _call(server.declaring({"roots": {}, "sampling": {}}), "consult", {})


async def _call(server: Connection, tool: str, arguments: Object) -> None:
    params = {"name": tool, "arguments": arguments}
    await server.send(Request("tools/call", params, meta={"progressToken": tool}, runs_tool=True))
