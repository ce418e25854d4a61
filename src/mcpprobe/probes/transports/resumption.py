"""Streamable HTTP: event ids, and resuming a stream from one."""

from collections.abc import Iterator
from typing import NamedTuple

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    absent,
    check,
    supported,
    verdict,
)
from mcpprobe.probes.kit.registry import MAY, MUST, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.content import SURVEY
from mcpprobe.probes.steps.opening import plain_noop
from mcpprobe.probes.transports.streamable_http import SESSION_ERA
from mcpprobe.spec.names import LAST_EVENT_HEADER
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import Request

_RESUMING = "basic/transports#resumability-and-redelivery"


def is_resumption(exchange: Exchange) -> bool:
    return LAST_EVENT_HEADER in exchange.request.headers


@rule(
    "http.event-id-unique",
    MUST,
    spec=_RESUMING,
    of="event id",
    answers=Answers(("event id|event ids", "unique|same|scope"), says="unique"),
    fix=Fix(
        "Make event ids unique across all streams of a session, for instance from a stream id "
        "and a counter.",
        why="The id alone has to say where a stream resumes.",
    ),
    **SESSION_ERA | {"after": SURVEY},
)
def event_id_unique(traffic: Traffic) -> Iterator[Check]:
    """No two events of a session have the same id."""
    seen = set()
    for exchange in traffic.exchanges:
        for frame in exchange.frames if not is_resumption(exchange) else ():
            if frame.event_id:
                key = (exchange.connection, frame.event_id)
                yield check(exchange, key not in seen, "it was used before")
                seen.add(key)


class Replay(NamedTuple):
    resumed: Exchange  # the request whose stream was resumed from its first event id
    other: Exchange
    stream: Exchange | None


@step(Stage.SEPARATE)
async def replayed(server: Connection) -> Replay:
    """On a session of its own, because a server may allow a session only one GET."""
    sample = await plain_noop(server)
    if not any(frame.event_id for frame in sample.frames):
        return Replay(sample, sample, None)
    async with server.fresh() as session:
        first, second = [await session.send(session.noop_request) for _ in range(2)]
        event_id = next((frame.event_id for frame in first.frames if frame.event_id), "")
        if not event_id.isascii() or not event_id.isprintable():
            raise Untestable("the event id cannot be put in a header")
        patience = 0.2 + 4 * (first.elapsed or 0)
        headers = {LAST_EVENT_HEADER: event_id}
        stream = await session.start(Request(verb="GET", headers=headers, patience=2 * patience))
        await session.until(lambda: stream.ended or stream.failure or stream.messages, patience)
        await session.send(session.noop_request)
        await session.hang_up(stream)
    return Replay(first, second, stream)


@probe(
    "http.resume",
    MAY,
    spec=_RESUMING,
    stage=Stage.SEPARATE,
    answers=Answers(
        ("resume|resumability|redelivery|reconnect", "stream|SSE"),
        names="Last-Event-ID",
        says="replay|event id",
    ),
    **SESSION_ERA,
)
async def resume(server: Connection) -> Finding:
    """Events have ids, and a GET with Last-Event-ID replays what followed one."""
    replay = await server.once(replayed)
    if replay.stream is None:
        return absent("the reply has no event ids", replay.resumed)
    if any(message.id in replay.resumed.ids for message in replay.stream.messages):
        return supported("the response was replayed", replay.stream, replay.resumed)
    first = next((frame for frame in replay.resumed.frames if frame.event_id), None)
    if first is None or any(message.is_response for message in first.messages):
        raise Untestable("events have ids, but none came before a response to resume from")
    return absent(f"nothing was replayed: {describe(replay.stream)}", replay.stream, replay.resumed)


@probe(
    "http.resume-same-stream-only",
    MUST,
    spec=_RESUMING,
    stage=Stage.SEPARATE,
    answers=Answers(
        ("Last-Event-ID|resume", "another stream|other stream|different stream"),
        says="same stream|only",
        never="all streams",
    ),
    fix=Fix(
        "Store each event with its stream, and replay only the events of the stream that "
        "Last-Event-ID belongs to.",
        why="Events of another stream would reach the client twice.",
    ),
    **SESSION_ERA,
)
async def same_stream_only(server: Connection) -> Finding:
    """A resumed stream replays nothing from another stream."""
    replay = await server.once(replayed)
    if replay.stream is None or not replay.stream.is_stream:
        raise Untestable("the server does not resume streams")
    if not replay.stream.messages:
        raise Untestable("nothing was replayed")
    mixed = any(m.is_response and m.id in replay.other.ids for m in replay.stream.messages)
    observed = f"another request's response was {'' if mixed else 'not '}replayed"
    return verdict(not mixed, observed, replay.stream, replay.resumed, replay.other)
