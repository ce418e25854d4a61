"""Streamable HTTP: each request has a reply of its own, as JSON or as a stream."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx

from mcpprobe.transports.base import BaseTransport, TrafficLog
from mcpprobe.transports.http_client import HttpClient, addressing
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.frames import Frame
from mcpprobe.wire.request import ProtocolContext, Request

# How long a stream may stay open after its response before mcpprobe closes it.
LINGER_SECONDS = 1.0
_LAST_REPLY_SECONDS = 1.0


class StreamableHttpTransport(BaseTransport):
    def __init__(
        self,
        log: TrafficLog,
        number: int,
        protocol: ProtocolContext,
        client: HttpClient,
        url: str | None = None,
    ) -> None:
        super().__init__(log, number, protocol)
        self._client, self._url = client, url or client.url
        self._readers: dict[Exchange, asyncio.Task[None]] = {}

    async def send(self, exchange: Exchange) -> None:
        self.exchanges.append(exchange)
        if exchange.method != "initialize":
            return await self._send(exchange)
        sending = asyncio.create_task(self._send(exchange))
        try:
            return await asyncio.shield(sending)
        except asyncio.CancelledError:
            # The reply may name a session, which has to be ended.
            with suppress(TimeoutError):
                await asyncio.wait_for(sending, _LAST_REPLY_SECONDS)
            raise

    async def _send(self, exchange: Exchange) -> None:
        if self._client.is_apart:
            await self._free_connection()
        if response := await self._client.send(self._log, exchange):
            self._readers[exchange] = self.spawn(self._read(exchange, response))
            await asyncio.sleep(0)  # a task cancelled before its first step would not close it

    async def _free_connection(self) -> None:
        """Until an answered reply is read to its end, a request would get a new TCP connection."""
        readers = [reader for exchange, reader in self._readers.items() if exchange.answered]
        if readers and not any(exchange.left_open for exchange in self._readers):
            await asyncio.wait(readers, timeout=LINGER_SECONDS)

    def is_over(self, exchange: Exchange) -> bool:
        if exchange.failure or exchange.ended or exchange.answered:
            return True
        expects_response = bool(exchange.ids) or exchange.request.malformed
        return exchange.is_stream and (not expects_response or exchange.endpoint is not None)

    async def hang_up(self, exchange: Exchange) -> None:
        await super().hang_up(exchange)
        if reader := self._readers.pop(exchange, None):
            reader.cancel()
            await asyncio.wait([reader])

    def _addressing(self, request: Request, credentials: Mapping[str, str]) -> dict[str, Any]:
        return addressing(self._url, credentials, self.protocol.headers(request))

    async def _read(self, exchange: Exchange, response: httpx.Response) -> None:
        def take(frame: Frame) -> bool:
            if not self._add(exchange, frame):
                return False
            if exchange.answered and linger.when() is None:
                linger.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)
            if exchange.is_stream:  # of any other body, its end is the news
                self._log.changed()
            return True

        try:
            async with asyncio.timeout(None) as linger:
                await self._client.read(self._log, exchange, response, take)
        except TimeoutError:
            exchange.mark(left_open=True)
            self._log.changed()
