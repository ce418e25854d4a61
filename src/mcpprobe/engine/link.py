"""One connection that speaks MCP: it opens, sends a request once, and waits for the outcome."""

import asyncio
import itertools
from contextlib import suppress
from dataclasses import replace

from mcpprobe.probes.kit.answers import CAPABILITY, SAMPLE, answer_to
from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, Era
from mcpprobe.transports.channel import Channel
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.frames import Message
from mcpprobe.wire.request import OMIT, Dialect, Request, notification
from mcpprobe.wire.values import Object, as_object

# A provoking request that is still unanswered after this long is followed by a heartbeat. Some
# servers that it has broken only show that when they next read their input.
_NUDGE_SECONDS = 0.5
_GOODBYE_SECONDS = 2.0


class Link:
    opening: Exchange
    start_patience: float | None = None  # for the first request to a process that may not be up
    answer: Object | None = None  # the user's reply to an elicitation

    def __init__(
        self, channel: Channel, dialect: Dialect, revision: str | None, number: int, timeout: float
    ) -> None:
        self.channel, self.dialect = channel, dialect
        self._log, self._revision, self._number, self._timeout = (
            channel.log,
            revision,
            number,
            timeout,
        )
        self._ids = itertools.count(100)  # clear of the small ids that probes choose themselves
        self._closing: asyncio.Task[None] | None = None
        self._listener: Exchange | None = None
        channel.on_request = self._answer

    @property
    def usable(self) -> bool:
        return not self.channel.broken and self._closing is None

    async def open(self, probe: str) -> bool:
        self.opening = self._exchange(Request(verb="GET"), probe)
        await self.channel.open(self.opening)
        return not self.channel.broken

    async def greet(self, probe: str) -> None:
        """Send the era's opening request."""
        self.opening = opening = await self.start(self.dialect.opening(), probe)
        patience = self.start_patience
        if patience and self.dialect.era is Era.MODERN and patience > 2 * self._timeout:
            patience = await self._until_started(opening, probe, patience)
        await self.finish(opening, patience)
        if self.dialect.era is Era.HANDSHAKE and opening.is_result:
            self.dialect = replace(self.dialect, session_id=opening.header(names.SESSION_HEADER))

    async def confirm(self, probe: str) -> None:
        """Complete the handshake, where the era has one."""
        if self.dialect.era is Era.HANDSHAKE:
            await self.perform(notification("notifications/initialized"), probe)

    async def start(self, request: Request, probe: str | None) -> Exchange:
        exchange = self._exchange(request, probe)
        exchange.includes_startup = bool(self.start_patience) and not self.channel.exchanges
        await self.channel.start(exchange)
        return exchange

    async def perform(self, request: Request, probe: str | None) -> Exchange:
        return await self.finish(await self.start(request, probe))

    async def finish(self, exchange: Exchange, patience: float | None = None) -> Exchange:
        usual = self.start_patience if exchange.includes_startup else None
        patience = patience or usual or self._timeout
        if not self.channel.shared:
            await self._await_response(exchange, patience)
            await self._resume(exchange, patience)
        elif exchange.request.malformed:
            await self._prove_silence(exchange)
        elif exchange.ids:
            may_break = (
                exchange.request.provokes and exchange.method != self.dialect.heartbeat().method
            )
            if (
                may_break
                and not exchange.includes_startup
                and not await self._wait(exchange, min(_NUDGE_SECONDS, patience))
            ):
                await self.start(self.dialect.heartbeat(), exchange.probe)
            await self._await_response(exchange, patience)
        self._log.stop_clock(exchange)
        return exchange

    async def settle(self, probe: str | None) -> Exchange:
        """Two round trips: a server that works concurrently may answer the first out of turn."""
        follow_up = await self.perform(self.dialect.heartbeat(), probe)
        return (
            follow_up if follow_up.failure else await self.perform(self.dialect.heartbeat(), probe)
        )

    async def cancel(self, exchange: Exchange) -> None:
        """Give a request up, in the way that the era and the transport prescribe."""
        by_message = self.channel.shared or self.dialect.era is Era.HANDSHAKE
        if by_message and exchange.ids and not exchange.answered and self.usable:
            params = {"requestId": exchange.ids[0]}
            await self.perform(notification("notifications/cancelled", params), exchange.probe)
        await self.channel.hang_up(exchange)

    async def listener(self, probe: str) -> Exchange:
        """The session's GET stream. It is opened once, because a server may allow only one."""
        if self._listener is None:
            # A server that has nothing to say may hold back its headers too.
            patience = 0.5 + 4 * (self.opening.elapsed or 0)
            request = Request(verb="GET", provokes=True, patience=patience)
            self._listener = await self.perform(request, probe)
        return self._listener

    async def close(self) -> None:
        """End the session and the channel. Cancelling the caller does not cut that short."""
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        if self.dialect.session_id is not None and not self.channel.shared:
            with suppress(TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await self.perform(Request(verb="DELETE", off_revision=True), None)
        await self.channel.close()

    def _exchange(self, request: Request, probe: str | None) -> Exchange:
        return Exchange(
            request,
            self.dialect.body(request, next(self._ids)),
            sent_headers={} if self.channel.shared else self.dialect.headers(request),
            revision=None if request.off_revision else self._revision,
            connection=self._number,
            probe=probe,
            declared=as_object(
                request.meta.get(names.CLIENT_CAPABILITIES, self.dialect.capabilities)
            ),
        )

    async def _wait(self, exchange: Exchange, until_age: float) -> bool:
        left = until_age - self._log.age(exchange)
        return await self._log.until(lambda: self.channel.is_over(exchange), left)

    async def _await_response(self, exchange: Exchange, patience: float) -> None:
        if not await self._wait(exchange, patience):
            exchange.fail(Failure.TIMEOUT, f"no response came within {patience:.3g} s")
            await (self.cancel if exchange.request.runs_tool else self.channel.hang_up)(exchange)

    async def _until_started(self, discovery: Exchange, probe: str, patience: float) -> float:
        """Tell a slow start from a handshake-era server that ignores discovery.

        Only the latter answers `initialize` and not the earlier request. Returns how long
        discovery is still worth waiting for.
        """
        if await self._wait(discovery, self._timeout):
            return patience
        greeting = Dialect(Era.HANDSHAKE, HANDSHAKE[-1], {}).opening()
        unmarked = dict.fromkeys(self.dialect.meta(), OMIT)
        handshake = await self.start(replace(greeting, meta=unmarked, off_revision=True), probe)
        self.channel.broken = True  # the process may have changed era; it is not used again
        await self._log.until(
            lambda: self.channel.is_over(discovery) or self.channel.is_over(handshake),
            patience - self._log.age(discovery),
        )
        return min(patience, self._log.age(discovery) + 1)

    async def _prove_silence(self, exchange: Exchange) -> None:
        """Malformed input may never be answered. Later requests that are show that it was not."""
        if self.channel.is_over(exchange):
            return
        follow_up = await self.settle(exchange.probe)
        if follow_up.failure is None:
            await self._wait(exchange, 2 * self._log.age(exchange) + 0.02)
        elif not exchange.answered:
            exchange.fail(follow_up.failure, follow_up.cause)

    async def _resume(self, exchange: Exchange, patience: float) -> None:
        """In the handshake era, a stream that closed before its response can be picked up again."""
        stream, delay = exchange, 0.0
        last_id: str | None = None
        while self.dialect.era is Era.HANDSHAKE and exchange.ids and not exchange.answered:
            for frame in stream.frames:
                last_id = frame.event_id or last_id
                delay = delay if frame.retry is None else frame.retry / 1000
            closed = stream.ended or stream.failure is Failure.CLOSED
            if not (closed and stream.is_stream and last_id and last_id.isascii()):
                return
            wait = max(delay, 0.0 if stream is exchange else 0.1)
            if self._log.age(exchange) + wait >= patience:
                exchange.fail(Failure.TIMEOUT, f"no response came within {patience:.3g} s")
                return
            await asyncio.sleep(wait)
            request = Request(verb="GET", headers={names.LAST_EVENT_HEADER: last_id})
            stream = await self.start(request, exchange.probe)
            await self._collect(exchange, stream, patience)

    async def _collect(self, exchange: Exchange, stream: Exchange, patience: float) -> None:
        def responses() -> list[Message]:
            return [m for m in stream.messages if m.is_response and m.id in exchange.ids]

        left = patience - self._log.age(exchange)
        if await self._log.until(lambda: responses() or stream.ended or stream.failure, left):
            exchange.responses += responses()
        else:
            exchange.fail(Failure.TIMEOUT, f"no response came within {patience:.3g} s")
        if exchange.answered:
            exchange.failure = None
        await self.channel.hang_up(stream)

    def _answer(self, request: Message) -> None:
        if self.dialect.era is Era.MODERN or not self.usable:
            return  # a client of the modern era never sends a response
        outcome: Object = {"error": {"code": names.METHOD_NOT_FOUND, "message": "Method not found"}}
        declared = CAPABILITY.get(request.method or "") in self.dialect.capabilities
        if request.method == "ping":
            outcome = {"result": {}}
        elif declared and request.method == SAMPLE and self.answer is None:
            outcome = {"error": {"code": -1, "message": "The user declined this request"}}
        elif declared:
            outcome = {"result": answer_to(request.method, request.params, self.answer)}
        self.channel.spawn(self._respond(Request(id=request.id, members=outcome)))

    async def _respond(self, response: Request) -> None:
        await self.perform(response, None)
