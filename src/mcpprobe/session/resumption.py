"""Picking up a POST's stream that closed before its response, as the handshake era allows."""

import asyncio
from collections.abc import Awaitable, Callable

from mcpprobe.spec import names
from mcpprobe.transports.base import BaseTransport, TrafficLog
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.frames import Message
from mcpprobe.wire.request import Request

# Before each resumption in a row that brings no message. A `retry` field replaces them.
_WAITS = (0.0, 0.1, 0.2, 0.4)

Start = Callable[[Request, float], Awaitable[Exchange]]  # sends a request, with its timeout


async def resume(
    exchange: Exchange, transport: BaseTransport, log: TrafficLog, start: Start
) -> None:
    """Adds the responses that resuming brings to `exchange`, or fails it when there are none."""
    stream, empty = exchange, 0
    last_id: str | None = None
    retry: float | None = None
    while not exchange.answered and exchange.failure in (None, Failure.CLOSED):
        for frame in stream.frames:
            last_id = frame.event_id or last_id
            retry = retry if frame.retry is None else frame.retry / 1000
        closed = stream.ended or stream.failure is Failure.CLOSED
        resumable = closed and stream.is_stream and not stream.http_error
        if not (resumable and last_id and last_id.isascii() and last_id.isprintable()):
            break
        empty = 0 if stream.messages or stream is exchange else empty + 1
        exchange.resume()  # a stream that broke off is resumed like one that was closed
        if retry is None and empty == len(_WAITS):
            break
        wait = _WAITS[empty] if retry is None else retry
        wait = wait if stream is exchange else max(wait, _WAITS[1])
        left = exchange.timeout - log.age(exchange) - wait
        if left <= 0:
            exchange.time_out(exchange.timeout)
            break
        await asyncio.sleep(wait)
        request = Request(verb="GET", headers={names.LAST_EVENT_HEADER: last_id.strip()})
        stream = await start(request, left)
        await _collect(exchange, stream, transport, log)
    # A batch that was answered in part, on a stream that ended properly, has had its reply.
    replied = exchange.answered or (exchange.responses and exchange.ended)
    if stream is not exchange and not replied:
        exchange.fail(Failure.CLOSED, "the stream closed, and resuming it brought no response")


async def _collect(
    exchange: Exchange, stream: Exchange, transport: BaseTransport, log: TrafficLog
) -> None:
    def responses() -> list[Message]:
        return [m for m in stream.messages if m.is_response and m.id in exchange.ids]

    left = exchange.timeout - log.age(exchange)
    over = await log.until(lambda: responses() or stream.ended or stream.failure, left)
    await transport.hang_up(stream)
    for response in responses():
        log.answer(exchange, response, log.now())
    if exchange.answered:
        return
    if not over or stream.failure is Failure.TIMEOUT:
        exchange.time_out(exchange.timeout)
    elif stream.failure is Failure.LIMIT:
        exchange.fail(stream.failure, stream.cause)
