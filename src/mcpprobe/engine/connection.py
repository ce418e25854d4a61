"""The `Connection` that each probe is given."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, Unpack

from mcpprobe.auth.spare import Spare
from mcpprobe.engine.consent import Consent
from mcpprobe.engine.dialer import Dialer
from mcpprobe.engine.line import Line
from mcpprobe.engine.link import Link
from mcpprobe.probes.kit.connection import Changes, Lost, Setting, Step
from mcpprobe.probes.kit.expect import describe
from mcpprobe.spec.names import CLIENT_CAPABILITIES
from mcpprobe.spec.revisions import Era
from mcpprobe.spec.terms import Transport
from mcpprobe.transports.stdio import StdioChannel
from mcpprobe.transports.streamable import LINGER_SECONDS
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.frames import Message
from mcpprobe.wire.request import AUTO, Bearer, Request
from mcpprobe.wire.values import Object, encode

T = TypeVar("T")


@dataclass
class StepOutcome:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    used: list[Exchange] = field(default_factory=list)
    done: bool = False
    value: Any = None
    error: Exception | None = None


@dataclass
class Common:
    """What all probes of one revision share."""

    dialer: Dialer
    revision: str
    setting: Setting
    main: Line
    consent: Consent
    capabilities: Object = field(default_factory=dict)  # the server's, once it has answered
    steps: dict[Step[Any], StepOutcome] = field(default_factory=dict)
    lines: dict[bytes, Line] = field(default_factory=dict)  # by the capabilities they declare
    shut_out: Exchange | None = None


@dataclass(frozen=True)
class ProbeConnection:
    common: Common
    probe: str
    line: Line
    used: list[Exchange] = field(default_factory=list)
    meta: Object = field(default_factory=dict)  # added to each request

    @property
    def revision(self) -> str:
        return self.common.revision

    @property
    def modern(self) -> bool:
        return self.line.dialect.era is Era.MODERN

    @property
    def transport(self) -> Transport:
        return self.common.dialer.transport

    @property
    def setting(self) -> Setting:
        return self.common.setting

    @property
    def opening(self) -> Exchange:
        return self.line.opening

    @property
    def capabilities(self) -> Object:
        return self.common.capabilities

    @property
    def url(self) -> str:
        return self.common.dialer.url

    @property
    def shut_out(self) -> Exchange | None:
        return self.common.shut_out

    def challenged(self) -> list[Exchange]:
        return [e for e in self.common.dialer.log.exchanges if e.gated and e.revision]

    def spare(self, kind: Spare) -> str | None:
        return self.common.dialer.access.spares.get(kind)

    async def fetch(self, url: str, verb: str = "GET") -> Exchange:
        self.used.append(await self.common.dialer.fetch(url, self.probe, verb))
        return self.used[-1]

    @property
    def harmless(self) -> Request:
        return self.line.dialect.heartbeat()

    async def send(self, request: Request) -> Exchange:
        async def attempt() -> Exchange:
            link, exchange = await self._start(request)
            self.line.note(link, await link.finish(exchange))
            self.common.consent.note(exchange)
            return exchange

        return self._usable(await self.common.dialer.retries.run(attempt))

    async def request(
        self, method: str, params: Object | None = None, **changes: Unpack[Changes]
    ) -> Exchange:
        return await self.send(Request(method, params, **changes))

    async def start(self, request: Request) -> Exchange:
        async def attempt() -> Exchange:
            return (await self._start(request))[1]

        exchange = await self.common.dialer.retries.run(attempt)
        if (exchange.failure and request.patience is None) or exchange.gated or exchange.busy:
            raise Lost.of(exchange)
        return exchange

    async def until(self, condition: Callable[[], object], within: float | None = None) -> bool:
        seconds = self.setting.timeout if within is None else min(within, self.setting.timeout)
        return await self.common.dialer.log.until(condition, seconds)

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def cancel(self, exchange: Exchange) -> None:
        if self.line.link:
            await self.line.link.cancel(exchange)

    async def hang_up(self, exchange: Exchange) -> None:
        if self.line.link:
            await self.line.link.channel.hang_up(exchange)

    async def listener(self) -> Exchange | None:
        if self.modern or self.transport is not Transport.HTTP:
            return None
        return await (await self.line.ready(self.probe)).listener(self.probe)

    def heard(self, since: Exchange | None = None) -> list[Message]:
        messages = self.line.link.channel.heard() if self.line.link else []
        return [message for message in messages if not since or message.frame.order > since.order]

    async def peek(self, request: Request) -> Exchange:
        dialer = self.common.dialer
        self.used.append(await dialer.peek(dialer.url, self.line.dialect, request, self.probe))
        return self.used[-1]

    async def close_input(self, within: float) -> bool:
        channel = (await self.line.ready(self.probe)).channel
        assert isinstance(channel, StdioChannel)
        self.used.append(channel.stream)
        return await channel.close_input(within)

    async def settle(self) -> None:
        link = await self.line.ready(self.probe)
        if link.channel.shared:
            self.line.note(link, follow_up := await link.settle(self.probe))
            self._usable(follow_up)
            return
        # Each reply has its own stream, so all has been said once the answered ones have ended.
        streams = [e for e in link.channel.exchanges if e.answered and not e.abandoned]
        await self.until(
            lambda: all(e.ended for e in streams) or any(e.left_open for e in streams),
            LINGER_SECONDS * 1.1,
        )

    async def greet(self, era: Era, version: str) -> Exchange:
        self.used.append(await self.common.dialer.greeting(era, version, self.probe))
        return self.used[-1]

    def declaring(self, capabilities: Object) -> "ProbeConnection":
        if self.modern:
            return replace(self, meta={CLIENT_CAPABILITIES: capabilities})
        dialect = replace(self.line.dialect, capabilities=capabilities)
        line = Line(self.common.dialer, dialect, self.revision)
        return replace(self, line=self.common.lines.setdefault(encode(capabilities), line))

    @asynccontextmanager
    async def fresh(
        self,
        *,
        greet: bool = True,
        confirm: bool = True,
        alongside: bool = False,
        bearer: Bearer = AUTO,
    ) -> AsyncIterator["ProbeConnection"]:
        manner = {"greet": greet, "confirm": confirm, "alongside": alongside}
        dialect = replace(self.line.dialect, bearer=bearer)
        line = Line(self.common.dialer, dialect, self.revision, **manner)
        try:
            link = await line.open(self.probe)
            if greet or not link.usable:
                self.used.append(self._usable(link.opening))
            yield replace(self, line=line)
        finally:
            await line.close()

    async def once(self, step: Step[T]) -> T:
        outcome = self.common.steps.setdefault(step, StepOutcome())
        async with outcome.lock:
            if not outcome.done:
                try:
                    server = ProbeConnection(
                        self.common, self.probe, self.common.main, outcome.used
                    )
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

    async def _start(self, request: Request) -> tuple[Link, Exchange]:
        link = await self.line.ready(self.probe)
        await self.common.dialer.access.renew()
        self.common.consent.admit(request)
        request = replace(request, meta={**self.meta, **request.meta})
        self.used.append(exchange := await link.start(request, self.probe))
        return link, exchange

    def _usable(self, exchange: Exchange) -> Exchange:
        request = exchange.request
        # Hanging up on the same request twice is the server's doing. On HTTP it may be a proxy's.
        hung_up = exchange.failure is Failure.CLOSED and exchange.retried
        if request.provokes and hung_up and self.transport is not Transport.HTTP:
            return exchange
        Lost.unless_answered(exchange)
        # The same 404 in a new session that is known to work is the server's answer.
        if exchange.session_expired and not exchange.retried:
            raise Lost("expired", "the server ended the session", exchange)
        if exchange.ids and exchange.response is None and not request.provokes:
            raise Lost("refused", f"{exchange.method} got {describe(exchange)}", exchange)
        return exchange
