"""Streamable HTTP: what a dropped connection does to the request that it carried."""

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.finding import Finding, verdict
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe
from mcpprobe.probes.steps.fixture import Hold
from mcpprobe.probes.transports.streamable_http import MODERN_HTTP, SESSION_ERA

_SENDING = "basic/transports#sending-messages-to-the-server"


async def _hang_up(server: Connection, looks: int, should_cancel: bool) -> Finding:
    hold = await Hold.new(server)
    running = await hold.begin()
    await server.hang_up(running)
    for attempt in range(looks):  # the server learns of a closed socket in its own time
        state, _ = await hold.release(only_look=True)
        if state != "running":
            break
        await server.pause(0.01 * attempt)
    state, report = await hold.release()
    cancelled = state == "cancelled"
    observed = f"the call {'was cancelled' if cancelled else 'went on'}"
    return verdict(cancelled == should_cancel, observed, running, report)


@probe(
    "http.disconnect-not-cancel",
    SHOULD,
    spec=_SENDING,
    stage=Stage.SOLO,
    answers=Answers(
        "close stream|closes connection|disconnect|stream closed|"
        "connection drops|stream drops|stream breaks|cancel HTTP|HTTP cancel",
        unless="subscription|stdio|task",
        says="continue|resume|Last-Event-ID|notifications/cancelled|not cancel",
        never="as cancellation",
    ),
    fix=Fix(
        "Let the handler go on when the connection drops, and stop it only on "
        "notifications/cancelled.",
        why="The client may reconnect and still want the result.",
    ),
    **SESSION_ERA | {"needs": "fixture"},
)
async def disconnect_not_cancel(server: Connection) -> Finding:
    """A dropped connection does not cancel the request that it carried."""
    return await _hang_up(server, looks=3, should_cancel=False)


@probe(
    "http.disconnect-cancels",
    MUST,
    spec="basic/transports/streamable-http#cancellation",
    stage=Stage.SOLO,
    answers=Answers(
        "close stream|closes connection|disconnect|stream closed|"
        "connection drops|stream drops|stream breaks|cancel HTTP|HTTP cancel",
        unless="subscription|stdio|task",
        says="cancel|cancellation|stop|close stream|close connection|closing",
        never="continue|keep running|resume|Last-Event-ID|notifications/cancelled"
        "|DELETE|tools/cancel",
    ),
    fix=Fix(
        "Stop the handler when the client closes the request's connection.",
        why="In 2026-07-28 closing the stream is the only way to cancel over HTTP.",
        python="In 2.x, if you pass json_response=True to streamable_http_app(), pass "
        "json_cancel_on_disconnect=True as well.",
    ),
    **MODERN_HTTP | {"needs": "fixture"},
)
async def disconnect_cancels(server: Connection) -> Finding:
    """Closing a request's stream cancels the request."""
    return await _hang_up(server, looks=12, should_cancel=True)
