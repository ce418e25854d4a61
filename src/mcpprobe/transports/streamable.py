"""Streamable HTTP: each request has a reply of its own, as JSON or as a stream."""

import asyncio

import httpx

from mcpprobe.transports.channel import Channel
from mcpprobe.transports.log import Log
from mcpprobe.transports.web import Web
from mcpprobe.wire.exchange import Exchange, resembles
from mcpprobe.wire.frames import Frame, Message

# How long a stream may stay open after its response before mcpprobe closes it.
LINGER_SECONDS = 1.0


class StreamableChannel(Channel):
    shared = False

    def __init__(self, log: Log, web: Web, url: str | None = None) -> None:
        super().__init__(log)
        self._web, self._url = web, url
        self._readers: dict[Exchange, asyncio.Task[None]] = {}

    async def open(self, stream: Exchange) -> None:
        """There is nothing to set up."""

    async def start(self, exchange: Exchange) -> None:
        exchange.url = self._url
        self.exchanges.append(exchange)
        if response := await self._web.send(exchange):
            self._readers[exchange] = self.spawn(self._read(exchange, response))
            await asyncio.sleep(0)  # a task cancelled before its first step would not close it

    def is_over(self, exchange: Exchange) -> bool:
        if exchange.failure or exchange.ended or exchange.answered:
            return True
        expects_response = bool(exchange.ids) or exchange.request.malformed
        return exchange.is_stream and (not expects_response or exchange.endpoint is not None)

    async def hang_up(self, exchange: Exchange) -> None:
        exchange.abandoned = True
        if reader := self._readers.pop(exchange, None):
            reader.cancel()
            await asyncio.wait([reader])

    async def _read(self, exchange: Exchange, response: httpx.Response) -> None:
        def take(frame: Frame) -> bool:
            if not self.log.attach(exchange, frame):
                return False
            exchange.responses += [m for m in frame.messages if self._answers(exchange, m)]
            if exchange.answered and linger.when() is None:
                self.log.stop_clock(exchange)
                linger.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)
            self._pass_on_requests(frame)
            self.log.changed()
            return True

        try:
            async with asyncio.timeout(None) as linger:
                await self._web.read(exchange, response, take)
        except TimeoutError:
            exchange.left_open = True
            self.log.changed()

    def _answers(self, exchange: Exchange, message: Message) -> bool:
        """A response in a POST's reply answers it, unless it plainly answers another request."""
        if not message.is_response or (exchange.is_stream and exchange.request.verb != "POST"):
            return False
        if not exchange.is_stream or any(resembles(id_, message.id) for id_ in exchange.ids):
            return True
        return not any(message.id in other.ids for other in self.exchanges)
