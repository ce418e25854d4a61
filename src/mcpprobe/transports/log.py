"""The traffic of one target: its exchanges, their clocks, and a way to wait for more."""

import asyncio
import time
from collections.abc import Callable

from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange, Failure, resembles
from mcpprobe.wire.frames import Frame


class Log:
    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self._began: dict[Exchange, float] = {}
        self._bytes = 0
        self._changed = asyncio.Event()

    def begin(self, exchange: Exchange) -> None:
        exchange.started_at = time.time()
        self._began[exchange] = time.monotonic()
        self.exchanges.append(exchange)

    def age(self, exchange: Exchange) -> float:
        return time.monotonic() - self._began.get(exchange, time.monotonic())

    def stop_clock(self, exchange: Exchange) -> None:
        if exchange.elapsed is None:
            exchange.elapsed = self.age(exchange)

    def attach(self, exchange: Exchange, frame: Frame) -> bool:
        """Add a frame to an exchange. False, with the exchange failed, once a limit is reached."""
        limit = frame.limit
        if len(exchange.frames) >= limits.FRAMES_PER_EXCHANGE:
            limit = limits.TOO_MANY_FRAMES
        elif self._bytes + frame.weight > limits.REVISION_BYTES:
            limit = limits.TOO_MUCH_TRAFFIC
            frame.messages.clear()  # they point back at it, which would delay freeing it
        else:
            self._bytes += frame.weight
            exchange.frames.append(frame)
        if exchange.http_error:  # a gateway's JSON error can look much like a response
            frame.messages = [
                message
                for message in frame.messages
                if "jsonrpc" in message.body
                or any(resembles(id_, message.id) for id_ in exchange.ids)
            ]
        if limit:
            exchange.fail(Failure.LIMIT, f"the reply passed {limit}")
        return limit is None

    def drain(self) -> list[Exchange]:
        """Hand over the exchanges so far, and start afresh."""
        exchanges, self.exchanges, self._began, self._bytes = self.exchanges, [], {}, 0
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
