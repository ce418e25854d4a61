"""What the three transports have in common."""

import asyncio
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, ClassVar

from mcpprobe.spec import names
from mcpprobe.wire.builder import ExchangeBuilder
from mcpprobe.wire.events import Failed
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.frames import Frame, Message
from mcpprobe.wire.request import ProtocolContext, Request
from mcpprobe.wire.values import as_object


class TrafficLog(ExchangeBuilder):
    """One target's exchanges, with a clock and a way to wait for more."""

    def __init__(self) -> None:
        super().__init__(bounded=True)
        self._epoch = time.time() - time.monotonic()
        self._changed = asyncio.Event()

    def now(self) -> float:
        """Seconds since the epoch, on a clock that never goes back."""
        return self._epoch + time.monotonic()

    def age(self, exchange: Exchange) -> float:
        return self.now() - exchange.started_at if exchange.started_at else 0

    def drain(self) -> list[Exchange]:
        """Hand over the exchanges so far, and start afresh."""
        exchanges, self.exchanges, self.weight = self.exchanges, [], 0
        return exchanges

    def changed(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, condition: Callable[[], object], within: float) -> bool:
        """Wait for traffic to make `condition` true."""
        try:
            async with asyncio.timeout(max(within, 0)):
                while not condition():
                    await self._changed.wait()
        except TimeoutError:
            return bool(condition())
        return True


class BaseTransport(ABC):
    """One connection. Faults of the network or the server fail an exchange; they never raise."""

    # Whether all replies come over one stream, which a single bad message can break.
    shared: ClassVar[bool] = False

    def __init__(self, log: TrafficLog, number: int, protocol: ProtocolContext) -> None:
        self.number, self.protocol = number, protocol
        self.exchanges: list[Exchange] = []
        self.end: Failed | None = None  # why nothing more can be sent
        self.on_request: Callable[[Message], None] = lambda _request: None
        self._log = log
        # Clear of the small ids that probes choose, and of those of other connections.
        self._ids = itertools.count(100 + 1000 * (number - 1))
        self._tasks: set[asyncio.Task[None]] = set()
        self._crashes: list[BaseException] = []

    @property
    def is_starting(self) -> bool:
        """Whether the next request has to wait for a process to start."""
        return False

    def prepare(self, request: Request, credentials: Mapping[str, str], **known: Any) -> Exchange:
        """The exchange for a request that is yet to be sent. `known` are further fields of it."""
        declared = request.meta.get(names.CLIENT_CAPABILITIES, self.protocol.capabilities)
        return Exchange(
            request,
            self.protocol.body(request, next(self._ids)),
            connection=self.number,
            declared=as_object(declared),
            **self._addressing(request, credentials),
            **known,
        )

    async def open(self, stream: Exchange) -> None:
        """Connect. A shared transport records its stream, and any failure, in `stream`."""
        return

    @abstractmethod
    async def send(self, exchange: Exchange) -> None:
        """The reply fills `exchange` as it arrives."""

    @abstractmethod
    def is_over(self, exchange: Exchange) -> bool:
        """Whether there is no response left to wait for."""

    async def hang_up(self, exchange: Exchange) -> None:
        """Stop listening for this exchange's reply."""
        exchange.mark(abandoned=True)

    def heard(self) -> list[Message]:
        """Every message from the server, in order of arrival."""
        exchanges = (e for e in self._log.exchanges if e.connection == self.number)
        messages = (message for exchange in exchanges for message in exchange.messages)
        return sorted(messages, key=lambda message: message.frame.order)

    async def close(self) -> None:
        self.end = self.end or Failed(Failure.CLOSED, "the connection was closed")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._crashes:
            raise self._crashes.pop()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` until it ends or the transport closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    @abstractmethod
    def _addressing(self, request: Request, credentials: Mapping[str, str]) -> dict[str, Any]:
        """The fields of an exchange that say where it goes."""

    def _add(self, exchange: Exchange, frame: Frame) -> bool:
        """False once the stream has broken a limit."""
        if not self._log.add(exchange, frame, self._log.now()):
            return False
        for message in frame.messages:
            if message.is_request:
                self.on_request(message)
        return True

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (crash := task.exception()):
            self._crashes.append(crash)
