"""What the three transports have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar

from mcpprobe.transports.log import Log
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.frames import Frame, Message


class Channel(ABC):
    """One connection. Faults of the network or the server fail an exchange; they never raise."""

    # Whether all replies come over one stream, which a single bad message can break.
    shared: ClassVar[bool]

    def __init__(self, log: Log) -> None:
        self.log = log
        self.exchanges: list[Exchange] = []
        self.broken = False
        self.on_request: Callable[[Message], None] = lambda _request: None
        self._tasks: set[asyncio.Task[None]] = set()
        self._crashes: list[BaseException] = []

    @abstractmethod
    async def open(self, stream: Exchange) -> None:
        """Connect. A shared channel records its stream, and any failure, in `stream`."""

    @abstractmethod
    async def start(self, exchange: Exchange) -> None:
        """Send the request. The reply fills `exchange` as it arrives."""

    @abstractmethod
    def is_over(self, exchange: Exchange) -> bool:
        """Whether there is no response left to wait for."""

    @abstractmethod
    async def hang_up(self, exchange: Exchange) -> None:
        """Stop listening for this exchange's reply."""

    def heard(self) -> list[Message]:
        """Every message from the server, in order of arrival."""
        messages = (message for exchange in self.exchanges for message in exchange.messages)
        return sorted(messages, key=lambda message: message.frame.order)

    async def close(self) -> None:
        self.broken = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._crashes:
            raise self._crashes.pop()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` until it ends or the channel closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (crash := task.exception()):
            self._crashes.append(crash)

    def _pass_on_requests(self, frame: Frame) -> None:
        for message in frame.messages:
            if message.is_request:
                self.on_request(message)
