"""One connection that speaks MCP: it opens, sends a request once, and waits for the outcome."""

import asyncio
import itertools
from contextlib import suppress
from dataclasses import replace

from mcpprobe.engine import leftovers
from mcpprobe.engine.health import Health
from mcpprobe.engine.resumption import resume
from mcpprobe.engine.retries import Retries
from mcpprobe.probes.kit.answers import CAPABILITY, SAMPLE, answer_to
from mcpprobe.probes.kit.connection import Lost
from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, Era
from mcpprobe.transports.channel import Channel
from mcpprobe.transports.stdio import StdioChannel
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.frames import Message
from mcpprobe.wire.request import AUTO, OMIT, Dialect, Request, notification
from mcpprobe.wire.values import Object, as_object

# A provoking request that is still unanswered after this long is followed by a heartbeat. Some
# servers that it has broken only show that when they next read their input.
_NUDGE_SECONDS = 0.5
_GOODBYE_SECONDS = 2.0


class Link:
    answer: Object | None = None  # the user's reply to an elicitation

    def __init__(
        self,
        channel: Channel,
        dialect: Dialect,
        revision: str | None,
        number: int,
        health: Health,
        retries: Retries,
    ) -> None:
        self.channel, self.dialect = channel, dialect
        self._log, self._revision, self._number = channel.log, revision, number
        self._health, self._retries = health, retries
        self.opening = Exchange(Request(verb="GET"))  # until `open` or `greet` replaces it
        self._answers = 0
        self._ids = itertools.count(100)  # clear of the small ids that probes choose themselves
        self._closing: asyncio.Task[None] | None = None
        self._listener: Exchange | None = None
        channel.on_request = self._answer

    @property
    def usable(self) -> bool:
        return not self.channel.broken and self._closing is None

    async def open(self, probe: str | None, within: float | None = None) -> bool:
        self.opening = self._exchange(Request(verb="GET"), probe, within, opens=True)
        await self._retries.honour_retry_after()
        await self.channel.open(self.opening)
        self._retries.note(self.opening)
        return not self.channel.broken

    async def greet(self, probe: str | None) -> None:
        """Send the era's opening request."""
        self.opening = opening = self._exchange(self.dialect.opening(), probe, opens=True)
        await self._send(opening)
        first_ever = opening.includes_startup and self._health.startup is None
        if first_ever and self.dialect.era is Era.MODERN:
            await self._until_started(opening, probe)
        await self.finish(opening)
        if self.dialect.era is Era.HANDSHAKE and opening.is_result:
            self.dialect = replace(self.dialect, session_id=opening.header(names.SESSION_HEADER))

    async def confirm(self, probe: str | None) -> Exchange:
        """Complete the handshake."""
        initialized = notification("notifications/initialized")

        async def attempt() -> Exchange:
            exchange = await self.perform(initialized, probe)
            exchange.session_expired = False  # only a new link could do better
            return exchange

        return await (attempt() if self.channel.shared else self._retries.run(attempt))

    async def start(
        self, request: Request, probe: str | None, within: float | None = None
    ) -> Exchange:
        """Raises Lost when the server has asked to be left alone until after the deadline."""
        return await self._send(self._exchange(request, probe, within))

    async def perform(self, request: Request, probe: str | None) -> Exchange:
        return await self.finish(await self.start(request, probe))

    async def finish(self, exchange: Exchange) -> Exchange:
        if not self.channel.shared:
            await self._await_response(exchange)
            if self.dialect.era is Era.HANDSHAKE and exchange.ids:
                await resume(exchange, self.channel, lambda r, s: self.start(r, exchange.probe, s))
            exchange.session_expired = leftovers.has_expired(exchange, self.channel.exchanges)
        elif exchange.request.malformed:
            await self._prove_silence(exchange)
        elif exchange.ids:
            await self._nudge(exchange)
            await self._await_response(exchange)
        self._log.stop_clock(exchange)
        self._health.note(exchange, opens=exchange is self.opening)
        if exchange.failure is Failure.TIMEOUT and exchange.request.runs_tool:
            await self.cancel(exchange)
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
            self._listener = await self._retries.run(lambda: self.perform(request, probe))
        return self._listener

    async def close(self) -> None:
        """End the session and the channel. Cancelling the caller does not cut that short."""
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    history = self.channel.exchanges
                    tasks = [] if self.channel.broken else leftovers.cancellations(history)
                    sessions = [] if self.channel.shared else leftovers.goodbyes(history)
                    for requests in (tasks, sessions):
                        await asyncio.gather(*map(self._say_goodbye, requests))
        finally:
            await self.channel.close()

    async def _say_goodbye(self, request: Request) -> None:
        """Whatever `Retry-After` said: there will be no later chance."""
        exchange = self._exchange(request, None, _GOODBYE_SECONDS)
        await self.channel.start(exchange)
        await self._await_response(exchange)
        self._log.stop_clock(exchange)

    async def _send(self, exchange: Exchange) -> Exchange:
        await self._retries.honour_retry_after()
        await self.channel.start(exchange)
        self._retries.note(exchange)
        return exchange

    def _exchange(
        self, request: Request, probe: str | None, within: float | None = None, opens: bool = False
    ) -> Exchange:
        starts = isinstance(self.channel, StdioChannel) and not self.channel.exchanges
        timeout = self._health.start_timeout if starts else self._health.timeout(request, opens)
        bearer = self.dialect.bearer if request.bearer is AUTO else request.bearer
        return Exchange(
            request,
            self.dialect.body(request, next(self._ids)),
            sent_headers={} if self.channel.shared else self.dialect.headers(request),
            bearer=bearer,
            timeout=min(timeout, within or timeout),
            includes_startup=starts and request.verb == "POST",
            revision=None if request.off_revision or bearer is not AUTO else self._revision,
            connection=self._number,
            probe=probe,
            declared=as_object(
                request.meta.get(names.CLIENT_CAPABILITIES, self.dialect.capabilities)
            ),
        )

    async def _wait(self, exchange: Exchange, until_age: float) -> bool:
        left = until_age - self._log.age(exchange)
        return await self._log.until(lambda: self.channel.is_over(exchange), left)

    async def _await_response(self, exchange: Exchange) -> None:
        if not await self._wait(exchange, exchange.timeout):
            exchange.time_out(exchange.timeout)
            await self.channel.hang_up(exchange)

    async def _nudge(self, exchange: Exchange) -> None:
        heartbeat = self.dialect.heartbeat()
        may_break = exchange.request.provokes and exchange.method != heartbeat.method
        due = may_break and not exchange.includes_startup
        if due and not await self._wait(exchange, min(_NUDGE_SECONDS, exchange.timeout / 2)):
            await self.start(heartbeat, exchange.probe)

    async def _until_started(self, discovery: Exchange, probe: str | None) -> None:
        """Tell a slow start from a handshake-era server that ignores discovery.

        Only the latter answers `initialize` and not the earlier request, and then discovery is
        not worth the rest of the start-up time.
        """
        usual = self._health.timeout(discovery.request, opens=True)
        if discovery.timeout <= 2 * usual or await self._wait(discovery, usual):
            return
        greeting = Dialect(Era.HANDSHAKE, HANDSHAKE[-1], {}).opening()
        unmarked = dict.fromkeys(self.dialect.meta(), OMIT)
        handshake = await self.start(replace(greeting, meta=unmarked, off_revision=True), probe)
        self.channel.broken = True  # the process may have changed era; it is not used again
        await self._log.until(
            lambda: self.channel.is_over(discovery) or self.channel.is_over(handshake),
            discovery.timeout - self._log.age(discovery),
        )
        discovery.timeout = min(discovery.timeout, self._log.age(discovery) + min(usual, 1))

    async def _prove_silence(self, exchange: Exchange) -> None:
        """Malformed input may never be answered. Later requests that are show that it was not."""
        if self.channel.is_over(exchange):
            return
        follow_up = await self.settle(exchange.probe)
        if follow_up.failure is None:
            await self._wait(exchange, 2 * self._log.age(exchange) + 0.02)
        elif not exchange.answered:
            exchange.fail(follow_up.failure, follow_up.cause)

    def _answer(self, request: Message) -> None:
        if self.dialect.era is Era.MODERN or not self.usable:
            return  # a client of the modern era never sends a response
        self._answers += 1
        if self._answers > limits.ANSWERS_PER_CONNECTION:
            return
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
        with suppress(Lost):
            await self.perform(response, None)
