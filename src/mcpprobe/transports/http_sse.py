"""The HTTP+SSE transport of 2024-11-05: one GET stream, and POSTs to the address that it names."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import httpx

from mcpprobe.transports.base import TrafficLog
from mcpprobe.transports.http_client import HttpClient, addressing
from mcpprobe.transports.shared_stream import SharedStreamTransport
from mcpprobe.wire.events import Failed
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.request import ProtocolContext, Request

_TRY_HTTP = "Check the path, or try --transport http."


class HttpSseTransport(SharedStreamTransport):
    def __init__(
        self, log: TrafficLog, number: int, protocol: ProtocolContext, client: HttpClient
    ) -> None:
        super().__init__(log, number, protocol)
        self._client = client
        self._endpoint: str | None = None

    async def open(self, stream: Exchange) -> None:
        self.stream = stream
        if response := await self._client.send(self._log, stream):
            self.spawn(self._listen(response))
            left = stream.timeout - self._log.age(stream)
            await self._log.until(lambda: self.end or stream.endpoint, left)
        stream.stop_clock(self._log.now())
        if stream.endpoint is not None:
            base = str(response.url) if response else self._client.url
            self._endpoint = self._client.resolve(base, stream.endpoint)
            if self._endpoint is None:
                stream.fail(
                    Failure.REDIRECT,
                    "the endpoint event names another origin, which was not contacted",
                    "Have the server announce a relative URL, or probe it under that origin.",
                )
        elif stream.is_stream and not self.end:
            cause = f"the stream gave no endpoint event within {stream.timeout:g} s"
            stream.fail(Failure.TIMEOUT, cause, _TRY_HTTP)
        if self._endpoint is None:
            self._break_off(Failed(stream.failure or Failure.CLOSED, stream.cause, stream.advice))

    async def send(self, exchange: Exchange) -> None:
        if self._admit(exchange) and (response := await self._client.send(self._log, exchange)):
            # A response in the POST's own reply is against the rules, but still the response.
            self.spawn(
                self._client.read(self._log, exchange, response, partial(self._add, exchange))
            )
            left = exchange.timeout - self._log.age(exchange)
            await self._log.until(lambda: exchange.ended or exchange.failure, left)

    def _addressing(self, request: Request, credentials: Mapping[str, str]) -> dict[str, Any]:
        if request.verb == "GET":
            return addressing(self._client.url, credentials, {"Accept": "text/event-stream"})
        headers = {"Content-Type": "application/json", **request.headers}
        return addressing(self._endpoint or self._client.url, credentials, headers)

    async def _listen(self, response: httpx.Response) -> None:
        await self._client.read(self._log, self.stream, response, self._receive)
        self._break_off(Failed(Failure.CLOSED, "the server closed the event stream"))
