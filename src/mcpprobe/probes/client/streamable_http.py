"""A client on Streamable HTTP: the replies that it accepts and reads."""

from collections.abc import Iterator

from mcpprobe.probes.client.registry import HTTP_PAGE, SESSIONS, rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    check,
    supported,
    violated,
)
from mcpprobe.probes.kit.registry import HTTP, MUST, Fix, Where
from mcpprobe.wire.client_exchange import ClientExchange

_SENDING = f"{HTTP_PAGE}#sending-messages"
_JSON, _EVENTS = "application/json", "text/event-stream"
_STREAMABLE = Where(since="2025-03-26", on=HTTP)


def _accepts(exchange: ClientExchange, *wanted: str) -> Check:
    listed = [
        entry.partition(";")[0].strip().lower()
        for entry in (exchange.sent_header("Accept") or "").split(",")
    ]
    missing = [media_type for media_type in wanted if media_type not in listed]
    return check(exchange, not missing, f"Accept does not list {' or '.join(missing)}")


@rule(
    "client.accept-post",
    MUST,
    spec=_SENDING,
    of="POST",
    answers=Answers(
        "Accept header",
        unless="GET",
        names="application/json|text/event-stream",
        says="both",
        never="only",
    ),
    fix=Fix(
        "Send Accept: application/json, text/event-stream with each POST.",
        why="The server chooses the form of its reply, and may refuse a client that lacks one.",
    ),
    **_STREAMABLE,
)
def accept_post(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's POST has an Accept header that lists application/json and text/event-stream."""
    return (_accepts(exchange, _JSON, _EVENTS) for exchange in traffic.posts())


@rule(
    "client.accept-get",
    MUST,
    spec="basic/transports#listening-for-messages-from-the-server",
    of="GET",
    scenario="dropped-stream",
    answers=Answers(("Accept", "GET"), names="text/event-stream"),
    fix=Fix(
        "Send Accept: text/event-stream with each GET on the endpoint.",
        why="A server may refuse to open a stream without it.",
    ),
    **SESSIONS,
)
def accept_get(traffic: ClientTraffic) -> Iterator[Check]:
    """A client's GET has an Accept header that lists text/event-stream."""
    return (_accepts(exchange, _EVENTS) for exchange in traffic.exchanges if exchange.verb == "GET")


@rule(
    "client.both-reply-types",
    MUST,
    spec=_SENDING,
    scenario="streams",
    staged=True,
    answers=Answers(
        ("client", "JSON", "SSE|event stream", "support|handle"), says="both", never="only"
    ),
    fix=Fix(
        "Look at the Content-Type of each reply, and read both application/json and "
        "text/event-stream.",
        why="A server may answer any request in either form.",
    ),
    **_STREAMABLE,
)
def both_reply_types(traffic: ClientTraffic) -> Finding:
    """A client reads a response both as a JSON body and from an event stream."""
    plain, streams = traffic.scenario_run("plain"), traffic.scenario_run("streams")
    if plain.called and streams.called:
        return supported("it got as far as a call with either", streams.called, plain.called)
    stuck = streams if plain.called else plain
    answered = [exchange for exchange in stuck.exchanges if exchange.is_result]
    if (plain.called or streams.called) and answered and stuck.gave_up():
        kind = "an event stream" if plain.called else "a JSON body"
        return violated(f"it stopped short of its call when given {kind}", answered[-1])
    raise Untestable("the client called no tool, whichever way the server replied")
