"""JSON-RPC batches, which only 2025-03-26 has."""

from collections.abc import Iterator
from typing import Any

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import (
    Check,
    Finding,
    Untestable,
    check,
    partly,
    supported,
    unknown,
    verdict,
    violated,
)
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, Where, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.content import SURVEY
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange, Failure, id_key
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import Object, encode

_BATCHING = "basic/index#batching"
_SENDING = "basic/transports#sending-messages-to-the-server"
_ONLY = Where(since="2025-03-26", until="2025-03-26")
# Integers, so that a server which mishandles string ids is not blamed for its batches too. They
# lie beyond those that a connection counts to.
_IDS = range(900_001, 900_007)


def _ping(id_: int) -> Object:
    return {"jsonrpc": "2.0", "id": id_, "method": "ping"}


def _cancellation(id_: int) -> Object:
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id_}}


async def _send(server: Connection, *members: Any) -> Exchange:
    return await server.send(Request(body=encode(members), provokes=True, malformed=True))


def _was_processed(batch: Exchange) -> bool:
    return any(map(batch.asked, batch.responses)) and not batch.http_error


@step(Stage.DISRUPTIVE)
async def two_pings(server: Connection) -> Exchange:
    return await _send(server, _ping(_IDS[0]), _ping(_IDS[1]))


@probe(
    "batch.receive",
    MUST,
    version=2,
    spec=_BATCHING,
    stage=Stage.DISRUPTIVE,
    answers=Answers("batch|batching|array of requests", outcome="served", says="array|support"),
    fix=Fix(
        "Accept an array of messages and answer each request in it, or stop agreeing to "
        "2025-03-26.",
        why="That one revision allows a client to send batches.",
    ),
    **_ONLY,
)
async def receive(server: Connection) -> Finding:
    """The server processes an array of requests."""
    batch = await server.once(two_pings)
    if _was_processed(batch) and not batch.answered:
        if not batch.ended:
            return unknown("only one of two pings in an array was answered in time", batch)
        return partly("only one of two pings in an array was answered", batch)
    if _was_processed(batch):
        return supported("the pings in an array were answered", batch)
    return expect.inconclusive(batch) or violated(
        f"an array of two pings got {describe(batch)}", batch
    )


@probe(
    "batch.response-per-request",
    SHOULD,
    version=2,
    spec=_SENDING,
    stage=Stage.DISRUPTIVE,
    answers=Answers(
        "batch|batching|array of requests",
        outcome="served",
        says="one response for each|array of responses",
    ),
    fix=Fix(
        "Return exactly one response for each request in a batch, in one array or as events "
        "on the stream, and none for its notifications.",
        why="The client waits for every request that it sent.",
    ),
    **_ONLY,
)
async def response_per_request(server: Connection) -> Finding:
    """A batch gets one response for each request in it: in one array, or as events on a stream."""
    if not _was_processed(await server.once(two_pings)):
        raise Untestable("the server does not process batches; see batch.receive")
    batch = await _send(server, _ping(_IDS[2]), _cancellation(_IDS[4]), _ping(_IDS[3]))
    if doubt := expect.outage(batch):
        return doubt
    ids = [response.id for response in batch.responses]
    if sorted(map(id_key, ids)) != list(map(id_key, batch.ids)):
        return violated(f"two requests and a notification got {len(ids)} responses", batch)
    frames = {response.frame for response in batch.responses}
    together = len(frames) == 1 or all(frame.event is not None for frame in frames)
    return verdict(
        together, f"both responses came{'' if together else ', but not in an array'}", batch
    )


@probe(
    "batch.notifications-only",
    MUST,
    version=2,
    spec=_SENDING,
    stage=Stage.DISRUPTIVE,
    answers=Answers(
        ("batch", "only notifications|of notifications"),
        statuses=(202,),
        any_error_status=True,
        says="no response|nothing",
        never="empty array",
    ),
    fix=Fix(
        "Send nothing in reply to a batch that holds only notifications. Over HTTP, answer "
        "202 with no body.",
        why="The client waits for no reply, so one would match nothing.",
    ),
    **_ONLY,
)
async def notifications_only(server: Connection) -> Finding:
    """A batch of notifications gets no response, not even an empty array. On Streamable HTTP it
    gets 202 with no body, or an error status. The server goes on running."""
    batch = await _send(server, _cancellation(_IDS[4]), _cancellation(_IDS[5]))
    if batch.http_error:
        return expect.inconclusive(batch) or supported(describe(batch), batch)
    if server.transport is Transport.HTTP:
        return verdict(batch.status == 202 and not batch.frames, describe(batch), batch)
    if batch.failure is Failure.CLOSED:
        return violated(f"{batch.cause} on a batch of notifications, and again on a retry", batch)
    if batch.responses and not _was_processed(await server.once(two_pings)):
        raise Untestable("the server does not process batches; see batch.receive")
    answered = bool(batch.responses) or any(frame.value == [] for frame in batch.frames)
    return verdict(not answered, "it was answered" if answered else describe(batch), batch)


@probe(
    "batch.empty-array",
    SHOULD,
    spec=_BATCHING,
    stage=Stage.DISRUPTIVE,
    answers=Answers(
        "empty array|empty batch", codes=(-32600,), any_code=True, any_error_status=True
    ),
    fix=Fix(
        "Answer an empty array with one error object, code -32600 and id null.",
        why="The sender otherwise cannot tell that its input was refused.",
    ),
    **_ONLY,
)
async def empty_array(server: Connection) -> Finding:
    """An empty array gets a single error, or an HTTP error status."""
    reply = await _send(server)
    if any(isinstance(frame.value, list) for frame in reply.frames):
        return violated("the answer is an array", reply)
    return expect.error(reply, bare=True)


@rule(
    "batch.not-sent",
    MUST,
    spec="basic/index#messages",
    since="2025-06-18",
    after=SURVEY,
    tap="any-traffic",
    answers=Answers(
        "batch|batching|array of requests",
        says="removed|by itself|single message|one message|separate|individually|not supported",
        never="array of responses",
    ),
    fix=Fix(
        "Send each message as a JSON object of its own, never inside an array.",
        why="Batches were removed in 2025-06-18, so a client need not read one.",
    ),
)
def not_sent(traffic: Traffic) -> Iterator[Check]:
    """The server sends each message by itself, never inside an array."""
    for message, exchange in traffic.messages:
        yield check(exchange, not isinstance(message.frame.value, list), "it came in an array")
