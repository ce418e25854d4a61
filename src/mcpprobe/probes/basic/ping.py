"""`ping`."""

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection
from mcpprobe.probes.kit.finding import Finding
from mcpprobe.probes.kit.registry import MUST, Fix, probe
from mcpprobe.probes.steps.opening import plain_noop


@probe(
    "ping.empty-result",
    MUST,
    spec="basic/utilities/ping#behavior-requirements",
    until="2025-11-25",
    answers=Answers("ping", outcome="empty", never="pong|timestamp"),
    fix=Fix(
        'Answer ping with "result": {}.', why="A client may close a connection whose pings fail."
    ),
)
async def ping_is_answered(server: Connection) -> Finding:
    """A ping is answered with an empty result."""
    reply = await plain_noop(server)
    is_ping = reply.method == "ping" and reply.response
    return expect.empty_result(reply if is_ping else await server.request("ping"))
