"""Streamable HTTP: what travels on which event stream."""

from collections.abc import Iterator

from mcpprobe.probes.basic.jsonrpc import non_ascii_id
from mcpprobe.probes.basic.progress import PROGRESS, requests_by_token, token_key
from mcpprobe.probes.basic.subscriptions import subscriptions_opened
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    check,
    tally,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import HTTP, MUST, SHOULD, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLS
from mcpprobe.probes.steps.content import SURVEY
from mcpprobe.probes.steps.fixture import PROMPTLY, Hold, call_fixture, fixture_tool
from mcpprobe.probes.transports.resumption import is_resumption
from mcpprobe.probes.transports.streamable_http import MODERN_HTTP, SESSION_ERA
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import encode

_SENDING = "basic/transports#sending-messages-to-the-server"
_LISTENING = "basic/transports#listening-for-messages-from-the-server"
_RECEIVING = "basic/transports/streamable-http#receiving-messages"


def _request_streams(traffic: Traffic) -> Iterator[Exchange]:
    """The streams that answered a request and that were read to their end."""
    for exchange in traffic.exchanges:
        valid = exchange.is_stream and exchange.ids and not exchange.request.malformed
        if valid and not exchange.abandoned and not exchange.failure and not exchange.http_error:
            yield exchange


def _closed_early(exchange: Exchange) -> bool:
    return exchange.ended and (
        exchange.response is None or exchange.response.frame not in exchange.frames
    )


@step(Stage.SOLO)
async def streams_ended(server: Connection) -> None:
    await server.settle()


@rule(
    "http.sse-contains-response",
    SHOULD,
    spec=_SENDING,
    of="stream",
    fix=Fix(
        "Write a result or an error to the request's stream before ending it, also when the "
        "handler fails.",
        why="The client otherwise waits until it times out.",
    ),
    **SESSION_ERA | {"after": [*SURVEY, *CALLS]},
)
def contains_response(traffic: Traffic) -> Iterator[Check]:
    """The stream that a request opens brings its response in the end, if need be once resumed."""
    for exchange in _request_streams(traffic):
        if exchange.response or exchange.ended:
            yield check(exchange, exchange.response, "it ended without the response")


@rule(
    "http.sse-no-early-close",
    SHOULD,
    spec=_SENDING,
    since="2025-03-26",
    until="2025-06-18",
    on=HTTP,
    needs="call",
    of="stream of a tool call",
    after=CALLS,
    fix=Fix(
        "Keep a request's stream open until its response is written, and raise any proxy "
        "timeout that cuts it short.",
        why="A client before 2025-11-25 need not reconnect for the rest.",
    ),
)
def no_early_close(traffic: Traffic) -> Iterator[Check]:
    """The stream that a request opens stays open until its response."""
    for exchange in _request_streams(traffic):
        if exchange.request.runs_tool:
            yield check(exchange, not _closed_early(exchange), "it closed before the response")


@rule(
    "http.sse-closes-after-response",
    SHOULD,
    spec=_RECEIVING,
    since="2025-03-26",
    on=HTTP,
    of="stream",
    after=[*SURVEY, *CALLS, streams_ended],
    answers=Answers(
        ("stream", "after response|final response"),
        says="close|terminate|end",
        never="stay open|remain open|keep open",
    ),
    fix=Fix(
        "End a request's event stream once you have written its response.",
        why="Each stream that is left open ties up a connection.",
    ),
)
def closes_after_response(traffic: Traffic) -> Iterator[Check]:
    """The stream that a request opens ends after the response."""
    streams = [e for e in _request_streams(traffic) if e.response and (e.ended or e.left_open)]
    closed = {e.method for e in streams if e.ended}
    is_lone = sum(not e.ended for e in streams) == 1 and len(streams) >= 20
    for exchange in streams:
        # One late ending among many, where the same method had others, may be the network's doing.
        if exchange.ended or not (is_lone and exchange.method in closed):
            yield check(exchange, exchange.ended, "it was still open a second after the response")


@step(Stage.SOLO)
async def overlapping_calls(server: Connection) -> None:
    await server.listener()
    holds = [await Hold.new(server) for _ in range(2)]
    running = [await hold.begin() for hold in holds]
    for hold in holds:
        await hold.release()
    await server.until(lambda: all(call.answered for call in running), PROMPTLY)


def related_messages(traffic: Traffic) -> Iterator[Check]:
    """A message about a request travels on that request's own stream."""
    owners = requests_by_token(traffic)
    for message, exchange in traffic.notifications(PROGRESS):
        owner = owners.get(token_key(message.params.get("progressToken"), exchange))
        if owner and not owner.asks_for_task and not is_resumption(exchange):
            where = "another request's stream" if exchange.ids else "the GET stream"
            yield check(exchange, owner is exchange, f"it came on {where}")


_OWN_STREAM = Answers(
    ("progress|related notification|request-scoped", "stream"),
    says="response stream|own stream|request stream|same stream|originating request",
    never="subscriptions/listen|GET|any stream",
)

_ON_OWN_STREAM = Fix(
    "Write progress and log messages to the stream of the request that they are about.",
    why="A client need not open any other stream, and at 2026-07-28 the stream is what ties a "
    "message to its request.",
)

for _id, _level, _spec, _where in (
    ("http.sse-related-messages-should", SHOULD, _SENDING, SESSION_ERA),
    ("http.sse-related-messages-must", MUST, _RECEIVING, MODERN_HTTP),
):
    _where = _where | {"needs": "fixture", "after": [overlapping_calls, *CALLS]}
    rule(
        _id,
        _level,
        spec=_spec,
        of="progress notification",
        answers=_OWN_STREAM,
        cause="related-messages",
        fix=_ON_OWN_STREAM,
        **_where,
    )(related_messages)


@rule(
    "http.sse-priming-event",
    SHOULD,
    spec=_SENDING,
    since="2025-11-25",
    until="2025-11-25",
    on=HTTP,
    of="stream",
    after=SURVEY,
    tap="any-traffic",
    answers=Answers(("stream", "first event|begin|prime"), says="event id|empty data"),
    fix=Fix(
        "Begin each request's stream with an event that has an id and empty data, and keep "
        "events so that they can be replayed.",
        why="The client needs an id to resume from if the connection drops early.",
        python="Pass an EventStore as event_store to FastMCP() in 1.x, or to "
        "streamable_http_app() in 2.x.",
        typescript="In 1.x, pass an eventStore to StreamableHTTPServerTransport. In 2.x, "
        "NodeStreamableHTTPServerTransport takes the same option.",
    ),
)
def priming_event(traffic: Traffic) -> Iterator[Check]:
    """The stream that a request opens begins with an event that has an id and no data."""
    for exchange in _request_streams(traffic):
        events = [frame for frame in exchange.frames if frame.raw or frame.event_id]
        if exchange.response and events:
            primed = events[0].event_id and not events[0].raw.strip()
            yield check(exchange, primed, "it begins with a message")


@step(Stage.SOLO)
async def interrupted_call(server: Connection) -> None:
    await call_fixture(server, "step_out")


@rule(
    "http.sse-retry-before-close",
    SHOULD,
    spec=_SENDING,
    since="2025-11-25",
    until="2025-11-25",
    on=HTTP,
    needs="fixture",
    of="resumable stream that closed early",
    after=[interrupted_call, *CALLS],
    answers=Answers(("stream|SSE", "server closes|before closing"), names="retry"),
    fix=Fix(
        "Send a retry: field, in milliseconds, before closing a stream whose response is "
        "still to come.",
        why="It tells the client when to reconnect.",
        python="Pass retry_interval, in milliseconds, beside event_store: to FastMCP() in "
        "1.x, or to streamable_http_app() in 2.x.",
        typescript="In 1.x and 2.x, pass retryInterval, in milliseconds, beside eventStore in "
        "the options of the Streamable HTTP transport.",
    ),
)
def retry_before_close(traffic: Traffic) -> Iterator[Check]:
    """Before it closes the connection of an unfinished stream, the server sends a retry field."""
    for exchange in filter(_closed_early, _request_streams(traffic)):
        if any(frame.event_id for frame in exchange.frames):
            told = any(frame.retry is not None for frame in exchange.frames)
            yield check(exchange, told, "it had no retry field")


@rule(
    "http.sse-accel-buffering",
    SHOULD,
    spec=_RECEIVING,
    answers=Answers(("buffer|buffering|nginx", "stream|SSE|proxy"), names="X-Accel-Buffering"),
    fix=Fix(
        "Add the header X-Accel-Buffering: no to every text/event-stream reply.",
        why="A reverse proxy may otherwise hold events back until its buffer is full.",
    ),
    **MODERN_HTTP | {"after": [subscriptions_opened]},
)
def accel_buffering(traffic: Traffic) -> Finding:
    """An event stream is sent with the header X-Accel-Buffering: no."""
    checks = [
        check(e, (e.header("x-accel-buffering") or "").lower() == "no", "it lacks that header")
        for e in traffic.exchanges
        if e.is_stream
    ]
    finding = tally("stream", checks)
    if finding.violates and (traffic.opening.is_proxied or not traffic.traits.loopback):
        return unknown("the header is missing, but a proxy may have removed it", *finding.exchanges)
    return finding


@rule(
    "http.get-no-responses",
    MUST,
    spec=_LISTENING,
    of="GET stream",
    tap="any-traffic",
    answers=Answers(("GET", "stream", "response|carry"), says="requests and notifications|resume"),
    fix=Fix(
        "Send each response on the POST that carried its request, never on the GET stream.",
        why="The client looks for a response where it sent the request.",
    ),
    **SESSION_ERA | {"after": [non_ascii_id]},
)
def get_no_responses(traffic: Traffic) -> Iterator[Check]:
    """A GET stream carries no response, unless it resumes the stream of a request."""
    for exchange in traffic.exchanges:
        if exchange.request.verb == "GET" and exchange.is_stream and not is_resumption(exchange):
            carried = any(message.is_response for message in exchange.messages)
            yield check(exchange, not carried, "it carried a response")


@probe(
    "http.no-broadcast",
    MUST,
    version=2,
    spec="basic/transports#multiple-connections",
    stage=Stage.SEPARATE,
    answers=Answers(
        "several streams|multiple streams|two streams|open streams",
        says="only one|exactly one|one stream",
        never="broadcast|all streams|every stream|both streams",
    ),
    fix=Fix(
        "Pick one of the session's open streams for each message, and write it only there.",
        why="A client with two streams would act on it twice.",
    ),
    **SESSION_ERA | {"needs": "fixture"},
)
async def no_broadcast(server: Connection) -> Finding:
    """The server sends a message on only one of the client's open streams."""
    await Hold.new(server)  # before opening anything, see that this is a fixture
    async with server.fresh() as session:
        streams = [await session.start(Request(verb="GET")) for _ in range(2)]
        if not all(stream.is_stream for stream in streams):
            raise Untestable("the server does not keep two GET streams")

        def copies() -> int:
            return sum(m.method == "notifications/tools/list_changed" for m in session.heard())

        await call_fixture(session, "touch")
        if not await session.until(copies, PROMPTLY):
            raise Untestable("no notification was sent")
        adding = await fixture_tool(session, "add", a=1, b=2)
        call = await session.send(adding.request({"progressToken": "once"}))
        await session.send(session.noop_request)
        reports = [encode(m.params) for m in session.heard() if m.method == PROGRESS]
        if len(set(reports)) < len(reports):
            return violated("one report of progress came on several streams", call, *streams)
        return verdict(
            copies() == 1, f"one change was announced on {copies()} of 2 streams", *streams
        )
