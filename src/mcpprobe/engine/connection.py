"""The `Connection` that each probe is given."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, Unpack

from mcpprobe.engine.dialer import Dialer
from mcpprobe.engine.line import Line
from mcpprobe.probes.kit.connection import Changes, Lost, Setting, Step
from mcpprobe.probes.kit.expect import describe
from mcpprobe.spec.names import CLIENT_CAPABILITIES
from mcpprobe.spec.revisions import Era
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import Object, as_object, encode

T = TypeVar("T")


@dataclass
class StepOutcome:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    used: list[Exchange] = field(default_factory=list)
    done: bool = False
    value: Any = None
    error: Exception | None = None


@dataclass(frozen=True)
class Common:
    """What all probes of one revision share."""

    dialer: Dialer
    revision: str
    setting: Setting
    main: Line
    steps: dict[Step[Any], StepOutcome] = field(default_factory=dict)
    lines: dict[bytes, Line] = field(default_factory=dict)  # by the capabilities they declare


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
        return as_object(self.common.main.opening.result.get("capabilities"))

    @property
    def harmless(self) -> Request:
        return self.line.dialect.heartbeat()

    async def send(self, request: Request) -> Exchange:
        request = replace(request, meta={**self.meta, **request.meta})

        async def attempt() -> Exchange:
            link = await self.line.ready(self.probe)
            self.used.append(exchange := await link.start(request, self.probe))
            self.line.note(link, await link.finish(exchange))
            return exchange

        return self._usable(await self.common.dialer.retries.run(attempt))

    async def request(
        self, method: str, params: Object | None = None, **changes: Unpack[Changes]
    ) -> Exchange:
        return await self.send(Request(method, params, **changes))

    async def settle(self) -> None:
        link = await self.line.ready(self.probe)
        if link.channel.shared:
            self.line.note(link, follow_up := await link.settle(self.probe))
            self._usable(follow_up)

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
        self, *, greet: bool = True, alongside: bool = False
    ) -> AsyncIterator["ProbeConnection"]:
        line = Line(self.common.dialer, self.line.dialect, self.revision)
        try:
            link = await line.open(self.probe, greet=greet, alongside=alongside)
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
                outcome.done = True
        self.used.extend(outcome.used)
        if outcome.error:
            raise outcome.error
        value: T = outcome.value
        return value

    def _usable(self, exchange: Exchange) -> Exchange:
        request = exchange.request
        # Hanging up on the same request twice is the server's doing. On HTTP it may be a proxy's.
        hung_up = exchange.failure is Failure.CLOSED and exchange.retried
        if request.provokes and hung_up and self.transport is not Transport.HTTP:
            return exchange
        if exchange.failure or exchange.gated or exchange.busy:
            raise Lost(exchange.failure or "refused", describe(exchange), exchange)
        if exchange.ids and exchange.response is None and not request.provokes:
            raise Lost("refused", f"{exchange.method} got {describe(exchange)}", exchange)
        return exchange
