"""A session with a server: it connects, sends, retries, reconnects, and gives up on a dead one."""

import asyncio
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from typing import Protocol
from weakref import WeakSet

from mcpprobe.auth.token_provider import TokenProvider
from mcpprobe.session import cleanup
from mcpprobe.session.answers import outcome_for
from mcpprobe.session.overload import served_list, signature
from mcpprobe.session.policy import RetryPolicy
from mcpprobe.session.resumption import resume
from mcpprobe.spec import names
from mcpprobe.spec.revisions import HANDSHAKE, Era
from mcpprobe.transports.base import BaseTransport, TrafficLog
from mcpprobe.transports.child_process import EXIT_GRACE
from mcpprobe.transports.stdio import StdioTransport
from mcpprobe.transports.streamable_http import LINGER_SECONDS
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.frames import Message
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import AUTO, OMIT, ProtocolContext, Request, notification
from mcpprobe.wire.values import Object, as_object, declares, version_in

# Requests in a row that may go unserved, by a server that is otherwise alive, before giving up.
_MOST_STALLS = 10
# A provoking request that is still unanswered after this long is followed by a no-op. Some servers
# that it has broken only show that when they next read their input.
_NUDGE_SECONDS = 0.5
_NOOP_SECONDS = 2.0  # besides a few round trips
_CLEANUP_SECONDS = 2.0
_EXIT_SECONDS = 5.0  # for a process to end by itself, and tidy up, once its input is closed
_OPEN_ENDED = (None, "subscriptions/listen")  # the methods of streams that stay open


class State(Enum):
    IDLE = auto()  # the next request opens a connection
    CONNECTED = auto()
    SUSPECT = auto()  # the next request opens one, which has to prove that it works
    FAILED = auto()  # every further request raises


class Trigger(Enum):
    CONNECT = auto()
    DISCONNECT = auto()
    STALL = auto()  # a request went unserved
    GIVE_UP = auto()


# A trigger that a state does not list leaves it as it is.
TRANSITIONS: dict[State, dict[Trigger, State]] = {
    State.IDLE: {
        Trigger.CONNECT: State.CONNECTED,
        Trigger.STALL: State.SUSPECT,
        Trigger.GIVE_UP: State.FAILED,
    },
    State.CONNECTED: {
        Trigger.DISCONNECT: State.IDLE,
        Trigger.STALL: State.SUSPECT,
        Trigger.GIVE_UP: State.FAILED,
    },
    State.SUSPECT: {Trigger.CONNECT: State.CONNECTED, Trigger.GIVE_UP: State.FAILED},
    State.FAILED: {},
}


class Handshake(Enum):
    """How far each connection is taken before it is used, so that a retry meets the same state."""

    NONE = auto()
    INITIALIZE = auto()  # or `server/discover`
    FULL = auto()  # and `notifications/initialized`


class CallGate(Protocol):
    """It has the last word on each attempt that may run a tool."""

    def admit(self, request: Request) -> None: ...

    def note(self, exchange: Exchange) -> float | None: ...


@dataclass(frozen=True)
class Services:
    """What the sessions of one revision share."""

    log: TrafficLog
    policy: RetryPolicy
    tokens: TokenProvider
    answer: Object | None  # the user's reply to an elicitation
    on_handshake: Callable[[ProtocolContext, Exchange], None]
    sessions: "WeakSet[Session]" = field(default_factory=WeakSet)  # of every revision
    # Even a new connection failed, so this revision opens no more in that era.
    open_circuits: dict[Era, Exchange] = field(default_factory=dict)


class Session:
    def __init__(
        self,
        services: Services,
        new_transport: Callable[[ProtocolContext], Awaitable[BaseTransport]],
        protocol: ProtocolContext,
        revision: str | None,
        handshake: Handshake,
    ) -> None:
        """`revision` is the one that its traffic counts for."""
        self.protocol, self.state = protocol, State.IDLE
        self.opening = _UNOPENED  # how the first connection went
        self._log, self._policy, self._tokens = services.log, services.policy, services.tokens
        self._answer, self._on_handshake = services.answer, services.on_handshake
        self._open_circuits, self._conditions = services.open_circuits, services.policy.conditions
        self._new_transport, self._revision, self._handshake = new_transport, revision, handshake
        # The last is in use. On HTTP, other probes may still be using an earlier one.
        self._transports: list[BaseTransport] = []
        self._closing: dict[BaseTransport, asyncio.Task[None]] = {}
        self._listeners: dict[BaseTransport, Exchange] = {}
        self._initialized: set[BaseTransport] = set()
        self._answered: Counter[BaseTransport] = Counter()
        self._lock = asyncio.Lock()
        self._stalls = 0
        self._failure: NoResponse | None = None
        self._others = services.sessions
        self._others.add(self)

    @property
    def is_connected(self) -> bool:
        return self.state is State.CONNECTED and self._is_open(self._transports[-1])

    @property
    def was_opened(self) -> bool:
        return self.opening is not _UNOPENED

    @property
    def noop_request(self) -> Request:
        return self.protocol.noop_request()

    @property
    def _is_in_service(self) -> bool:
        return self.is_connected and self._handshake is Handshake.FULL and self.opening.is_result

    def patience(self, requests: int) -> float:
        """In seconds, for requests that only show how the server is run."""
        return _NOOP_SECONDS + 2 * requests * (self.opening.elapsed or 0)

    async def until(self, condition: Callable[[], object], within: float) -> bool:
        return await self._log.until(condition, within)

    async def open(self, probe: str | None, within: float | None = None) -> Exchange:
        """Connect now. The exchange says how it went."""
        self.opening = await self._connect(probe, within)
        return self.opening

    async def send(
        self,
        request: Request,
        probe: str | None,
        on_start: Callable[[Exchange], None] = lambda _exchange: None,
        until: Callable[[Exchange], object] | None = None,
        gate: CallGate | None = None,
    ) -> Exchange:
        """The last attempt's exchange. Raises NoResponse when no attempt can be made.

        With `until` it returns once that holds, and the rest of the reply fills the exchange later.
        """
        last: Exchange | None = None

        async def attempt() -> Exchange:
            nonlocal last
            transport = await self._ready(probe)
            if gate and not (last and self._policy.never_ran(last)):
                gate.admit(request)
            await self._tokens.renew()
            last = exchange = await self._start(transport, request, probe)
            on_start(exchange)
            if until is None:
                await self._finish(transport, exchange)
            elif not await self._is_refused(exchange, until):
                return exchange
            await self._rule_out_overload(exchange)
            self._note(transport, exchange)
            return exchange

        return await self._with_retries(attempt, None if until else gate)

    async def send_once(
        self, request: Request, probe: str | None, within: float | None = None
    ) -> Exchange:
        """With no retry, and whatever comes of it, nothing is held against the server."""
        return await self._perform(await self._ready(probe), request, probe, within)

    async def noops(self, count: int, probe: str | None) -> list[Exchange]:
        """Whatever comes of them, nothing is held against the server."""
        return await self._controls(await self._ready(probe), self.noop_request, count, probe)

    @asynccontextmanager
    async def half_open(self, probe: str) -> AsyncIterator[Exchange]:
        """`initialized` follows the block. A connection that came to harm in it is replaced."""
        self._handshake = Handshake.INITIALIZE
        try:
            yield await self.open(probe)
        finally:
            self._handshake = Handshake.FULL
            sent = [e for transport in self._transports for e in transport.exchanges if e.ids]
            if self.is_connected and all(e.is_result for e in sent):
                await self.send_initialized(probe)
            else:
                await self.disconnect()

    async def settle(self, probe: str) -> Exchange | None:
        """Return once the server has reacted to all that was sent, with any request that took."""
        transport = await self._ready(probe)
        if transport.shared:
            self._note(transport, follow_up := await self._follow_up(transport, probe))
            return follow_up
        # Each reply has its own stream, so all has been said once the answered ones have ended.
        streams = [e for e in transport.exchanges if e.answered and not e.abandoned]
        await self._log.until(
            lambda: all(e.ended for e in streams) or any(e.left_open for e in streams),
            min(LINGER_SECONDS * 1.1, self._policy.timeout(self.noop_request)),
        )
        return None

    async def check(self, probe: str) -> None:
        """After a disruptive probe: if it broke the stream, let no later probe take the blame."""
        if self.is_connected and (transport := self._transports[-1]).shared:
            reply = await self._perform(transport, self.noop_request, probe)
            if reply.failure:
                self._fire(Trigger.STALL)

    async def listener(self, probe: str, compressed: bool = False) -> Exchange:
        """The connection's GET stream. It is opened once, because a server may allow only one.

        A refusal from before `initialized` is not the last word.
        """
        transport = await self._ready(probe)
        if transport in self._listeners:
            return self._listeners[transport]
        is_early = transport not in self._initialized
        headers = {"Accept-Encoding": names.CLIENTS_ENCODINGS} if compressed else {}
        patience = self._policy.stream_patience()
        request = Request(verb="GET", headers=headers, provokes=True, patience=patience)
        stream = await self._with_retries(partial(self._perform, transport, request, probe))
        if not (is_early and stream.http_error and stream.status != 405):
            self._listeners[transport] = stream
        return stream

    def heard(self, since: Exchange | None = None) -> list[Message]:
        """On the connection in use. With `since`, on its connection too, and only after it."""
        asked = (t for t in self._transports[:-1] if since and t.number == since.connection)
        heard = (message for t in (*asked, *self._transports[-1:]) for message in t.heard())
        return [message for message in heard if not since or message.frame.order > since.order]

    async def cancel(self, exchange: Exchange, tell: bool = True) -> None:
        """Give a request up. With `tell`, in the way that the era and the transport prescribe."""
        for transport in (t for t in self._transports if t.number == exchange.connection):
            by_message = tell and (transport.shared or self.protocol.era is Era.HANDSHAKE)
            if by_message and exchange.ids and not exchange.answered and self._is_open(transport):
                notice = notification("notifications/cancelled", {"requestId": exchange.ids[0]})
                await self._perform(transport, notice, exchange.probe)
            await transport.hang_up(exchange)

    async def close_input(self, probe: str, within: float) -> tuple[Exchange, bool]:
        """Close a stdio server's stdin. Gives its process, and whether that then exited."""
        transport = await self._ready(probe)
        assert isinstance(transport, StdioTransport)
        self._fire(Trigger.DISCONNECT)
        return transport.stream, await transport.close_input(within)

    def leave(self) -> None:
        """Begin to disconnect. `disconnect` waits for the end of it."""
        self._fire(Trigger.DISCONNECT)
        for transport in self._transports:
            self._closing_of(transport)

    async def disconnect(self) -> None:
        """All connections end, even if one raises or the caller is cancelled. It can reconnect."""
        self._fire(Trigger.DISCONNECT)
        await finish_all(map(self._close, self._transports))

    def _fire(self, trigger: Trigger) -> None:
        self.state = TRANSITIONS[self.state].get(trigger, self.state)

    def _give_up(self, failure: NoResponse) -> None:
        self._failure = self._failure or failure
        self._fire(Trigger.GIVE_UP)

    def _is_open(self, transport: BaseTransport) -> bool:
        return transport.end is None and transport not in self._closing

    def _note(self, transport: BaseTransport, exchange: Exchange) -> None:
        """Learn from how a probe's request went."""
        stalled = exchange.failure in (Failure.TIMEOUT, Failure.UNREACHABLE) or exchange.busy
        stalled &= not (exchange.is_limited and self._policy.pace.is_waiting)
        stalled &= exchange.request.patience is None
        cut_off = exchange.failure is Failure.CLOSED and transport.shared
        if transport is self._transports[-1] and (stalled or cut_off or exchange.session_expired):
            self._fire(Trigger.STALL)
        if stalled:
            self._stalls += 1
        elif exchange.response:
            self._stalls = 0

    async def _controls(
        self, transport: BaseTransport, control: Request, count: int, probe: str | None
    ) -> list[Exchange]:
        control, within = replace(control, off_revision=True), self.patience(count)
        sending = (self._perform(transport, control, probe, within) for _ in range(count))
        with self._policy.controls_in_flight():
            for reply in (replies := await asyncio.gather(*sending)):
                self._policy.note_control(reply)
        return replies

    async def _rule_out_overload(self, exchange: Exchange) -> None:
        """A vague error is a refusal for load, in any words, if what was served now gets it too."""
        overload, was_tried = self._policy.overload, False
        if not overload.is_suspect(exchange):
            return
        for session, control in self._ways_to_control():
            await session._controls(session._transports[-1], control, 2, exchange.probe)
            if await self._policy.controls_show_a_limit(exchange):
                self._policy.note_outcome(exchange, False, self._log.age(exchange))
                return
            was_tried = True
        if was_tried:
            overload.clear(exchange)

    def _ways_to_control(self) -> Iterator[tuple["Session", Request]]:
        """A list also shows a limit that spares no-ops, but only in a session that served it."""
        if self.is_connected and (own := served_list(self._transports[-1].exchanges)):
            yield self, own
            return
        if self.is_connected and self._policy.can_control(self.noop_request):
            yield self, self.noop_request
        for session in [self] * self.is_connected + self._others_in_service():
            if listed := served_list(session._transports[-1].exchanges):
                yield session, listed
                return

    def _others_in_service(self) -> list["Session"]:
        return [other for other in self._others if other is not self and other._is_in_service]

    async def _with_retries(
        self, attempt: Callable[[], Awaitable[Exchange]], gate: CallGate | None = None
    ) -> Exchange:
        for retries in itertools.count():
            exchange = await attempt()
            if await self._tokens.recover(exchange) and not exchange.request.runs_tool:
                exchange = await attempt()  # the server did nothing wrong, so this is no retry
            exchange.mark(retried=retries > 0)
            delay = self._policy.delay_before_retry(exchange, retries)
            if delay is None and gate:
                delay = gate.note(exchange)
            if delay is None:
                break
            await asyncio.sleep(delay)
        return exchange

    # Connecting

    async def _ready(self, probe: str | None) -> BaseTransport:
        async with self._lock:
            if self.state is not State.FAILED and not self.is_connected:
                await self._reconnect(probe)
            if self._failure:
                raise self._failure
            return self._transports[-1]

    async def _reconnect(self, probe: str | None) -> None:
        if self._stalls >= _MOST_STALLS:
            cause = f"the server left {_MOST_STALLS} requests in a row unserved"
            return self._give_up(NoResponse("dead", cause))
        prove = self.state is State.SUSPECT
        failed = await self._try_connection(probe, prove)
        # A server that ignores `ping`, or dies of it, may still serve what it declares.
        declared = as_object(self.opening.result.get("capabilities"))
        lists = [f"{kind}/list" for kind in names.LIST_KINDS if declares(declared, kind)]
        if failed and failed.method == "ping" and lists:
            self.protocol = replace(self.protocol, noop_method=lists[0])
            failed = await self._try_connection(probe, prove)
        if failed and self.state is not State.FAILED:
            how = "" if failed.failure is Failure.LIMIT else "the server stopped answering: "
            self._give_up(NoResponse("dead", how + describe(failed), failed))
            # A server may fail only for a client that has capabilities, or for another user.
            if not self.protocol.capabilities and self.protocol.bearer is AUTO:
                self._open_circuits.setdefault(self.protocol.era, failed)
                if failed.failure is Failure.TIMEOUT:
                    self._policy.give_up(self.protocol.era, failed)
        return None

    def _circuit_open(self) -> Exchange | None:
        return self._policy.gone(self.protocol.era) or self._open_circuits.get(self.protocol.era)

    async def _try_connection(self, probe: str | None, prove: bool) -> Exchange | None:
        """The exchange that shows that a new connection does not work, if any."""
        if self._transports and self._transports[-1].shared:
            await self._close(self._transports[-1])
        opening = await self._connect(probe)
        self.opening = opening if self.opening is _UNOPENED else self.opening
        initialized = self.protocol.era is Era.HANDSHAKE and self._handshake is not Handshake.NONE
        if (initialized and not opening.is_result) or _is_unserved(opening):
            return opening
        if self._circuit_open() is opening:
            return opening
        if not (prove and initialized and self._handshake is Handshake.FULL) or self._failure:
            return None
        noop = partial(self._perform, self._transports[-1], self.noop_request, probe)
        proof = await self._with_retries(noop)
        return proof if _is_unserved(proof) else None

    async def _connect(self, probe: str | None, within: float | None = None) -> Exchange:
        if failure := self._circuit_open():
            self._fire(Trigger.DISCONNECT)
            return failure
        await self._tokens.renew()
        earlier = len(self._transports)

        async def attempt() -> Exchange:
            if len(self._transports) > earlier:
                await self._close(self._transports[-1])
            transport = await self._new_transport(self.protocol)
            transport.on_request = partial(self._answer_request, transport)
            self._transports.append(transport)
            self._fire(Trigger.CONNECT)
            stream = self._prepare(transport, Request(verb="GET"), probe, within, opens=True)
            if transport.shared:
                await self._policy.wait_for_turn()
                await transport.open(stream)
                self._policy.note_headers(stream)
            if transport.end or self._handshake is Handshake.NONE:
                return stream
            return await self._initialize(transport, probe)

        opening = await (self._with_retries(attempt) if within is None else attempt())
        if self._handshake is not Handshake.NONE and self.protocol.bearer is AUTO:
            if within is None:
                self._policy.note_handshake(self.protocol, opening)
            self._on_handshake(self.protocol, opening)
        agreed = self._revision in (None, opening.result.get("protocolVersion", self._revision))
        has_session = self.protocol.era is Era.HANDSHAKE and opening.is_result and agreed
        if has_session and self._handshake is Handshake.FULL:
            await self.send_initialized(probe)
        return opening

    async def _initialize(self, transport: BaseTransport, probe: str | None) -> Exchange:
        opening = await self._start(transport, self.protocol.handshake(), probe, opens=True)
        is_first_start = (
            opening.includes_startup and not opening.url and self._policy.startup is None
        )
        if is_first_start and self.protocol.era is Era.MODERN:
            await self._wait_for_start(transport, opening)
        await self._finish(transport, opening, opens=True)
        for other in self._others_in_service()[:1]:  # one that did not open takes no request
            await other._rule_out_overload(opening)
        refusal = self._conditions.second_refusal
        if refusal and signature(refusal) == signature(opening):
            opening.fail(Failure.LIMIT, f"the server takes no further session: {describe(opening)}")
        if self.protocol.era is Era.HANDSHAKE and opening.is_result:
            offered = version_in(opening.result.get("protocolVersion"))
            transport.protocol = replace(
                transport.protocol,
                version=(self._revision is None and offered) or self.protocol.version,
                session_id=opening.header(names.SESSION_HEADER),
            )
        return opening

    async def send_initialized(self, probe: str | None) -> None:
        transport = self._transports[-1]

        async def attempt() -> Exchange:
            sent = await self._perform(transport, notification("notifications/initialized"), probe)
            sent.mark(session_expired=False)  # only a new connection could do better
            return sent

        sent = await (attempt() if transport.shared else self._with_retries(attempt))
        self._initialized.add(transport)
        if sent.busy or sent.gated:
            # The server may rightly refuse whatever follows, so nothing is to be judged by it.
            self._give_up(NoResponse.of(sent))

    async def _wait_for_start(self, transport: BaseTransport, discovery: Exchange) -> None:
        """Tell a slow start from a handshake-era server that ignores discovery.

        Only the latter answers `initialize` and not the earlier request, and then discovery is
        not worth the rest of the start-up time.
        """
        usual = self._policy.timeout(discovery.request)
        if discovery.timeout <= 2 * usual or await self._wait(transport, discovery, usual):
            return
        initialize = ProtocolContext(Era.HANDSHAKE, HANDSHAKE[-1], {}).handshake()
        unmarked = dict.fromkeys(self.protocol.meta(), OMIT)
        request = replace(initialize, meta=unmarked, off_revision=True)
        handshake = await self._start(transport, request, discovery.probe)
        self._fire(Trigger.DISCONNECT)  # the process may have changed era; it is not used again
        await self._log.until(
            lambda: transport.is_over(discovery) or transport.is_over(handshake),
            discovery.timeout - self._log.age(discovery),
        )
        discovery.mark(timeout=min(discovery.timeout, self._log.age(discovery) + min(usual, 1)))

    # One request on one connection

    def _prepare(
        self,
        transport: BaseTransport,
        request: Request,
        probe: str | None,
        within: float | None = None,
        opens: bool = False,
    ) -> Exchange:
        starts, policy = transport.is_starting, self._policy
        timeout = policy.start_timeout() if starts else policy.timeout(request, opens)
        if opens and not starts:
            timeout = max(timeout, round(policy.cold_seconds))
        timeout = min(timeout, within or timeout)
        bearer = self.protocol.bearer if request.bearer is AUTO else request.bearer
        closing = {"Connection": "close"} if self._conditions.one_connection else {}
        return transport.prepare(
            request,
            {**self._tokens.headers_for(bearer), **self._compression(request), **closing},
            bearer=bearer,
            probe=probe,
            revision=None if request.off_revision or bearer is not AUTO else self._revision,
            timeout=timeout,
            hurried=not (starts or within or request.patience)
            and timeout < policy.timeout(request),
            includes_startup=starts and request.verb == "POST",
        )

    def _compression(self, request: Request) -> dict[str, str]:
        """As real clients offer it, except where a proxy's holding back would spoil a verdict."""
        is_plain = request.method in _OPEN_ENDED or self._conditions.held_stream
        return {} if is_plain else {"Accept-Encoding": names.CLIENTS_ENCODINGS}

    async def _start(
        self,
        transport: BaseTransport,
        request: Request,
        probe: str | None,
        within: float | None = None,
        opens: bool = False,
    ) -> Exchange:
        if not transport.is_starting:  # the start took the turn, and a wait would hide its length
            await self._policy.wait_for_turn()
        await transport.send(exchange := self._prepare(transport, request, probe, within, opens))
        self._policy.note_headers(exchange)
        if exchange.url and exchange.timeout > (usual := self._policy.timeout(request)):
            # A cold start ends with the headers.
            waited = self._log.age(exchange)
            exchange.mark(timeout=usual + round(waited), includes_startup=True)
        return exchange

    async def _perform(
        self,
        transport: BaseTransport,
        request: Request,
        probe: str | None,
        within: float | None = None,
    ) -> Exchange:
        return await self._finish(transport, await self._start(transport, request, probe, within))

    async def _finish(
        self, transport: BaseTransport, exchange: Exchange, opens: bool = False
    ) -> Exchange:
        if not transport.shared:
            await self._await_response(transport, exchange)
            if self.protocol.era is Era.HANDSHAKE and exchange.ids:
                await resume(
                    exchange,
                    transport,
                    self._log,
                    lambda get, within: self._start(transport, get, exchange.probe, within),
                )
            exchange.mark(session_expired=cleanup.has_expired(exchange, transport.exchanges))
        elif exchange.request.malformed:
            await self._prove_silence(transport, exchange)
        elif exchange.ids:
            await self._nudge(transport, exchange)
            await self._await_response(transport, exchange)
        exchange.stop_clock(self._log.now())
        self._policy.note_outcome(exchange, opens, self._log.age(exchange))
        if exchange.failure is Failure.TIMEOUT and exchange.request.runs_tool:
            await self.cancel(exchange)
        return exchange

    async def _is_refused(self, exchange: Exchange, until: Callable[[Exchange], object]) -> bool:
        """A stream's first message may be a refusal for load, as any other reply may."""
        within = exchange.request.patience or exchange.timeout
        await self._log.until(lambda: until(exchange) or exchange.ended or exchange.failure, within)
        if is_refused := bool(exchange.ids) and (exchange.is_error or exchange.busy):
            self._policy.note_outcome(exchange, False, self._log.age(exchange))
        return is_refused

    async def _wait(self, transport: BaseTransport, exchange: Exchange, until_age: float) -> bool:
        left = until_age - self._log.age(exchange)
        return await self._log.until(lambda: transport.is_over(exchange), left)

    async def _await_response(self, transport: BaseTransport, exchange: Exchange) -> None:
        if not await self._wait(transport, exchange, exchange.timeout):
            exchange.time_out(exchange.timeout)
            await transport.hang_up(exchange)

    async def _nudge(self, transport: BaseTransport, exchange: Exchange) -> None:
        noop, patience = self.noop_request, min(_NUDGE_SECONDS, exchange.timeout / 2)
        may_break = exchange.request.provokes and exchange.method != noop.method
        if may_break and not (
            exchange.includes_startup or await self._wait(transport, exchange, patience)
        ):
            await self._start(transport, noop, exchange.probe)

    async def _follow_up(self, transport: BaseTransport, probe: str | None) -> Exchange:
        """Two round trips: a server that works concurrently may answer the first out of turn."""
        noop = partial(self._perform, transport, self.noop_request, probe)
        first = await noop()
        return first if first.failure else await noop()

    async def _prove_silence(self, transport: BaseTransport, exchange: Exchange) -> None:
        """Malformed input may never be answered. Later requests that are show that it was not."""
        if transport.is_over(exchange):
            return
        follow_up = await self._follow_up(transport, exchange.probe)
        if follow_up.failure is None:
            await self._wait(transport, exchange, 2 * self._log.age(exchange) + 0.02)
        elif not exchange.answered:
            exchange.fail(follow_up.failure, follow_up.cause)

    def _answer_request(self, transport: BaseTransport, request: Message) -> None:
        if self.protocol.era is Era.MODERN or not self._is_open(transport):
            return  # a client of the modern era never sends a response

        async def respond() -> None:
            outcome = outcome_for(request, self.protocol.capabilities, self._answer)
            with suppress(NoResponse):
                await self._perform(transport, Request(id=request.id, members=outcome), None)

        self._answered[transport] += 1
        if self._answered[transport] <= limits.ANSWERS_PER_CONNECTION:
            transport.spawn(respond())

    # Closing

    async def _close(self, transport: BaseTransport) -> None:
        await asyncio.shield(self._closing_of(transport))

    def _closing_of(self, transport: BaseTransport) -> asyncio.Task[None]:
        if transport not in self._closing:
            self._closing[transport] = asyncio.create_task(self._clean_up(transport))
        return self._closing[transport]

    async def _clean_up(self, transport: BaseTransport) -> None:
        async def send(request: Request) -> None:
            await self._policy.pace.wait_to_clean_up()
            exchange = self._prepare(transport, request, None, _CLEANUP_SECONDS)
            await transport.send(exchange)
            await self._await_response(transport, exchange)
            exchange.stop_clock(self._log.now())
            if request.headers.get(names.SESSION_HEADER) in strays and exchange.status == 404:
                self._conditions.drops_stray_sessions = True

        strays = cleanup.stray_sessions(transport.exchanges)
        try:
            history = transport.exchanges
            spared = strays if self._conditions.drops_stray_sessions else ()
            tasks = [] if transport.end else cleanup.cancellations(history)
            sessions = [] if transport.shared else cleanup.session_deletes(history, spared)
            for requests in (tasks, sessions):
                await asyncio.gather(*map(send, requests))
            if isinstance(transport, StdioTransport):
                is_futile = self._conditions.ignores_end_of_input or not self._policy.has_answered
                within = EXIT_GRACE if is_futile else _EXIT_SECONDS
                self._conditions.ignores_end_of_input |= not await transport.close_input(within)
        finally:
            await transport.close()


_UNOPENED = Exchange(Request(verb="GET"))


def _is_unserved(exchange: Exchange) -> bool:
    return exchange.failure is not None or exchange.busy or exchange.session_expired


async def finish_all(work: Iterable[Awaitable[object]]) -> None:
    """Side by side. All of it ends before the first error is raised."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
