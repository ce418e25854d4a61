"""The HTTP+SSE transport of 2024-11-05: one GET stream, and POSTs to the address that it names."""

import httpx

from mcpprobe.transports.log import Log
from mcpprobe.transports.shared import SharedChannel
from mcpprobe.transports.web import Web
from mcpprobe.wire.exchange import Exchange, Failure

_TRY_HTTP = "Check the path, or try --transport http."


class OldSseChannel(SharedChannel):
    def __init__(self, log: Log, web: Web) -> None:
        super().__init__(log)
        self._web = web
        self._endpoint: str | None = None

    async def open(self, stream: Exchange) -> None:
        self.stream = stream
        stream.sent_headers = {"Accept": "text/event-stream", **stream.sent_headers}
        if response := await self._web.send(stream):
            self.spawn(self._listen(response))
            left = stream.timeout - self.log.age(stream)
            await self.log.until(lambda: self.broken or stream.endpoint, left)
        self.log.stop_clock(stream)
        if stream.endpoint is not None:
            base = str(response.url) if response else self._web.url
            self._endpoint = self._web.resolve(base, stream.endpoint)
            if self._endpoint is None:
                stream.fail(
                    Failure.REDIRECT,
                    "the endpoint event names another origin, which was not contacted",
                    "Have the server announce a relative URL, or probe it under that origin.",
                )
        elif stream.is_stream and not self.broken:
            cause = f"the stream gave no endpoint event within {stream.timeout:g} s"
            stream.fail(Failure.TIMEOUT, cause, _TRY_HTTP)
        if self._endpoint is None:
            self._break_off(stream.failure or Failure.CLOSED, stream.cause, stream.advice)

    async def start(self, exchange: Exchange) -> None:
        exchange.url, exchange.sent_headers = (
            self._endpoint,
            {"Content-Type": "application/json", **exchange.request.headers},
        )
        if not self._admit(exchange):
            return
        if response := await self._web.send(exchange):
            # A response in the POST's own reply is against the rules, but still the response.
            self.spawn(self._web.read(exchange, response, lambda f: self._deliver(exchange, f)))
            left = exchange.timeout - self.log.age(exchange)
            await self.log.until(lambda: exchange.ended or exchange.failure, left)

    async def _listen(self, response: httpx.Response) -> None:
        await self._web.read(self.stream, response, self._receive)
        self._break_off(Failure.CLOSED, "the server closed the event stream")
