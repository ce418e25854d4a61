"""The HTTP+SSE transport of 2024-11-05."""

from collections.abc import Iterator

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import MUST, SSE, Fix, Where, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.content import SURVEY

_SECTION = "basic/transports#http-with-sse"
_ONLY = Where(until="2024-11-05", on=SSE, after=SURVEY)


@rule(
    "sse.endpoint-event",
    MUST,
    spec=_SECTION,
    of="endpoint event",
    tap="any-traffic",
    answers=Answers(("HTTP+SSE", "first event|where POST|endpoint"), names="endpoint"),
    fix=Fix(
        "Open each stream with an event named endpoint whose data is the bare URI for POSTs, "
        "with no JSON or quotes around it.",
        why="The client has nowhere to send its messages until it can read that URI.",
    ),
    **_ONLY,
)
def endpoint_event(traffic: Traffic) -> Iterator[Check]:
    """A new stream brings an `endpoint` event, whose data is the URI to POST messages to."""
    for exchange in traffic.exchanges:
        for frame in exchange.frames:
            if frame.event == "endpoint":
                yield check(exchange, not frame.is_json, "its data is JSON, not a bare URI")


@rule(
    "sse.post-endpoint",
    MUST,
    spec=_SECTION,
    of="POST",
    fix=Fix(
        "Accept POSTs at the URI in the endpoint event, and include in it any path prefix "
        "that a proxy or mount adds.",
        why="Every message from the client goes to that URI.",
    ),
    **_ONLY,
)
def post_endpoint(traffic: Traffic) -> Iterator[Check]:
    """That URI accepts the client's messages by POST."""
    for exchange in traffic.exchanges:
        is_due = exchange.method in ("initialize", "notifications/initialized", "ping")
        if is_due and exchange.status is not None and not exchange.request.malformed:
            problem = f"{exchange.method} got HTTP {exchange.status}"
            yield check(exchange, 200 <= exchange.status < 300, problem)


@rule(
    "sse.message-events",
    MUST,
    spec=_SECTION,
    tap="any-traffic",
    answers=Answers(("HTTP+SSE", "event type|server messages"), names="message"),
    fix=Fix(
        "Write every response and notification to the open stream as an event named message, "
        "and not into the reply to the POST.",
        why="On this transport the client reads only the stream.",
    ),
    **_ONLY,
)
def message_events(traffic: Traffic) -> Iterator[Check]:
    """The server's messages come on the stream, as events of type `message`."""
    for message, exchange in traffic.messages:
        if message.frame.event is not None:
            yield check(exchange, message.frame.event == "message", "its event has another type")
        elif not exchange.http_error:
            yield Check(exchange, "it came in the reply to the POST")
