"""The `Connection` that each probe is given."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, MutableMapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, Unpack

from mcpprobe.probes.kit.connection import Changes, Step, TargetTraits, Until
from mcpprobe.runner.server.consent import Consent
from mcpprobe.session.conditions import Conditions
from mcpprobe.session.connector import Connector
from mcpprobe.session.session import Handshake, Session, finish_all
from mcpprobe.spec.names import CLIENT_CAPABILITIES
from mcpprobe.spec.revisions import MODERN, Era
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.options import ExtraToken
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.frames import Message
from mcpprobe.wire.replies import NoResponse, describe
from mcpprobe.wire.request import AUTO, Bearer, Request
from mcpprobe.wire.values import Object, encode

T = TypeVar("T")


@dataclass
class CachedStep:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    used: list[Exchange] = field(default_factory=list)
    done: bool = False
    value: Any = None
    error: Exception | None = None


@dataclass
class RevisionState:
    """What all probes of one revision share."""

    revision: str
    traits: TargetTraits
    extra_tokens: Mapping[ExtraToken, str]
    main: Session
    consent: Consent
    capabilities: Object = field(default_factory=dict)  # the server's, once it has answered
    steps: MutableMapping[Step[Any], CachedStep] = field(default_factory=dict)
    sessions: dict[bytes, Session] = field(default_factory=dict)  # by the capabilities declared
    shut_out: Exchange | None = None


@dataclass(frozen=True)
class ProbeContext:
    state: RevisionState
    connector: Connector
    session: Session
    probe: str
    used: list[Exchange] = field(default_factory=list)
    meta: Object = field(default_factory=dict)  # added to each request

    @property
    def revision(self) -> str:
        return self.state.revision

    @property
    def modern(self) -> bool:
        return self.revision in MODERN

    @property
    def transport(self) -> Transport:
        return self.connector.transport

    @property
    def traits(self) -> TargetTraits:
        return self.state.traits

    @property
    def opening(self) -> Exchange:
        return self.session.opening

    @property
    def capabilities(self) -> Object:
        return self.state.capabilities

    @property
    def url(self) -> str:
        return self.connector.url

    @property
    def shut_out(self) -> Exchange | None:
        return self.state.shut_out

    @property
    def noop_request(self) -> Request:
        return self.session.noop_request

    @property
    def conditions(self) -> Conditions:
        return self.connector.policy.conditions

    @property
    def is_connected(self) -> bool:
        return self.session.is_connected

    def exchanges(self) -> list[Exchange]:
        return [exchange for exchange in self.connector.exchanges if exchange.revision]

    def extra_token(self, kind: ExtraToken) -> str | None:
        return self.state.extra_tokens.get(kind)

    async def fetch(self, url: str, verb: str = "GET") -> Exchange:
        return self._use(await self.connector.fetch(url, self.probe, verb))

    async def send(self, request: Request) -> Exchange:
        return self._usable(await self._send(request))

    async def send_all(self, requests: Iterable[Request]) -> list[Exchange]:
        if self.transport is not Transport.HTTP or self.conditions.one_at_a_time:
            return [await self.send(request) for request in requests]
        sending = [asyncio.create_task(self.send(request)) for request in requests]
        await finish_all(sending)
        return [task.result() for task in sending]

    async def together(self, *work: Awaitable[object]) -> None:
        await finish_all(work)

    async def request(
        self, method: str, params: Object | None = None, **changes: Unpack[Changes]
    ) -> Exchange:
        return await self.send(Request(method, params, **changes))

    async def noops(self, count: int) -> list[Exchange]:
        return list(map(self._use, await self.session.noops(count, self.probe)))

    async def start(self, request: Request, until: Until = bool) -> Exchange:
        exchange = await self._send(request, until)
        if (exchange.failure and request.patience is None) or exchange.gated or exchange.busy:
            raise NoResponse.of(exchange)
        return exchange

    async def until(self, condition: Callable[[], object], within: float | None = None) -> bool:
        seconds = self.traits.timeout if within is None else min(within, self.traits.timeout)
        return await self.session.until(condition, seconds)

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def cancel(self, exchange: Exchange) -> None:
        await self.session.cancel(exchange)

    async def hang_up(self, exchange: Exchange) -> None:
        await self.session.cancel(exchange, tell=False)

    async def listener(self, compressed: bool = False) -> Exchange | None:
        if self.modern or self.transport is not Transport.HTTP or self.conditions.one_connection:
            return None
        return await self.session.listener(self.probe, compressed)

    def heard(self, since: Exchange | None = None) -> list[Message]:
        return self.session.heard(since)

    async def peek(self, request: Request) -> Exchange:
        return self._use(
            await self.connector.peek(self.url, self.session.protocol, request, self.probe)
        )

    async def close_input(self, within: float) -> bool:
        process, exited = await self.session.close_input(self.probe, within)
        self._use(process)
        return exited

    async def settle(self) -> None:
        if follow_up := await self.session.settle(self.probe):
            self._usable(follow_up)

    async def handshake(self, era: Era, version: str, alongside: bool = False) -> Exchange:
        return self._use(await self.connector.handshake(era, version, self.probe, alongside))

    def declaring(self, capabilities: Object, opening: Request | None = None) -> "ProbeContext":
        if self.modern:
            return replace(self, meta={CLIENT_CAPABILITIES: capabilities})
        sessions, key = self.state.sessions, encode([capabilities, opening and opening.params])
        if key not in sessions:
            protocol = replace(self.session.protocol, capabilities=capabilities, opening=opening)
            sessions[key] = self.connector.session(protocol, self.revision)
        return replace(self, session=sessions[key])

    @asynccontextmanager
    async def fresh(
        self,
        *,
        initialize: bool = True,
        send_initialized: bool = True,
        alongside: bool = False,
        bearer: Bearer = AUTO,
        opening: Request | None = None,
    ) -> AsyncIterator["ProbeContext"]:
        handshake = Handshake.FULL if send_initialized else Handshake.INITIALIZE
        protocol = replace(self.session.protocol, bearer=bearer, opening=opening)
        session = self.connector.session(
            protocol, self.revision, handshake if initialize else Handshake.NONE, alongside
        )
        async with self._opened(session) as other:
            if initialize or not session.is_connected:
                self._use(self._usable(other.opening))
            yield other

    @asynccontextmanager
    async def before_initialized(self) -> AsyncIterator["ProbeContext"]:
        if self.session.was_opened:
            async with self.fresh(send_initialized=False) as other:
                yield other
        else:
            async with self.session.half_open(self.probe) as opening:
                self._use(self._usable(opening))
                yield self

    @asynccontextmanager
    async def last_use(self) -> AsyncIterator["ProbeContext"]:
        self._use(self.opening)
        try:
            yield self
        finally:
            await self.session.disconnect()

    @asynccontextmanager
    async def beside(
        self, version: str | None = None, briefly: bool = False
    ) -> AsyncIterator["ProbeContext"]:
        protocol = replace(self.session.protocol, version=version or self.session.protocol.version)
        session = self.connector.session(protocol, None, Handshake.INITIALIZE, alongside=True)
        async with self._opened(session, self.session.patience(2) if briefly else None) as other:
            self._use(other.opening)
            yield other

    async def send_initialized(self) -> None:
        await self.session.send_initialized(self.probe)

    @asynccontextmanager
    async def _opened(
        self, session: Session, within: float | None = None
    ) -> AsyncIterator["ProbeContext"]:
        """On HTTP the probe does not wait for its DELETE; the revision does, when it ends."""
        try:
            await session.open(self.probe, within)
            yield replace(self, session=session)
        finally:
            if self.transport is Transport.HTTP and self.conditions.takes_many_sessions:
                session.leave()
            else:
                await session.disconnect()

    async def once(self, step: Step[T]) -> T:
        outcome = self.state.steps.setdefault(step, CachedStep())
        async with outcome.lock:
            if not outcome.done:
                try:
                    server = replace(self, session=self.state.main, used=outcome.used, meta={})
                    outcome.value = await step.run(server)
                except Exception as error:
                    outcome.error = error
                except asyncio.CancelledError:
                    self.used.extend(outcome.used)
                    raise
                outcome.done = True
        self.used.extend(outcome.used)
        if outcome.error:
            raise outcome.error
        value: T = outcome.value
        return value

    def _use(self, exchange: Exchange) -> Exchange:
        self.used.append(exchange)
        return exchange

    async def _send(self, request: Request, until: Until | None = None) -> Exchange:
        request = replace(request, meta={**self.meta, **request.meta})
        gate = self.state.consent
        return await self.session.send(request, self.probe, self.used.append, until, gate)

    def _usable(self, exchange: Exchange) -> Exchange:
        request = exchange.request
        # Hanging up on the same request twice is the server's doing. On HTTP it may be a proxy's.
        hung_up = exchange.failure is Failure.CLOSED and exchange.retried
        if request.provokes and hung_up and self.transport is not Transport.HTTP:
            return exchange
        NoResponse.unless_answered(exchange)
        # The same 404 in a new session that is known to work is the server's answer.
        if exchange.session_expired and not exchange.retried:
            raise NoResponse("expired", "the server ended the session", exchange)
        if exchange.ids and exchange.response is None and not request.provokes:
            raise NoResponse("refused", f"{exchange.method} got {describe(exchange)}", exchange)
        return exchange
