"""When to try again, and how long the server asked to be left alone."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from email.utils import parsedate_to_datetime

from mcpprobe.probes.kit.connection import Lost
from mcpprobe.spec.names import SESSION_HEADER
from mcpprobe.wire.exchange import Exchange, Failure

_BACKOFF_SECONDS = (0.2, 0.6)


def session_expired(exchange: Exchange) -> bool:
    return exchange.status == 404 and SESSION_HEADER in exchange.sent_headers


class Retries:
    def __init__(self, deadline: float) -> None:
        self._deadline = time.monotonic() + deadline
        self._quiet_until = 0.0
        self.server_has_answered = False

    async def run(self, attempt: Callable[[], Awaitable[Exchange]]) -> Exchange:
        """The last attempt's exchange. Raises Lost when `Retry-After` outlasts the deadline."""
        attempts = 0
        while True:
            await self._honour_retry_after()
            exchange = await attempt()
            exchange.retried = attempts > 0
            self.server_has_answered |= exchange.response is not None
            if exchange.busy:
                wait = _retry_after(exchange.header("retry-after") or "")
                self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
            if attempts >= self._allowed(exchange) or self._quiet_until > self._deadline:
                return exchange
            if exchange.busy or exchange.failure is Failure.UNREACHABLE:
                await asyncio.sleep(_BACKOFF_SECONDS[attempts])
            attempts += 1

    def _allowed(self, exchange: Exchange) -> int:
        if exchange.request.runs_tool:
            return 0
        if exchange.busy:
            return len(_BACKOFF_SECONDS)
        if exchange.failure is Failure.CLOSED:
            return int(self.server_has_answered or exchange.url is not None)
        if exchange.failure is Failure.UNREACHABLE:
            return int(self.server_has_answered)
        return int(session_expired(exchange) and not exchange.request.provokes)

    async def _honour_retry_after(self) -> None:
        if self._quiet_until > self._deadline:
            raise Lost("busy", "the server's Retry-After runs past the deadline")
        while (wait := self._quiet_until - time.monotonic()) > 0:
            await asyncio.sleep(wait)


def _retry_after(value: str) -> float:
    try:
        if value.strip().isdecimal():
            return float(value)
        return parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
