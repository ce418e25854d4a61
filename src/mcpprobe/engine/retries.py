"""When to try again, and how long the server asked to be left alone."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from datetime import UTC
from email.utils import parsedate_to_datetime

from mcpprobe.engine.health import Health
from mcpprobe.probes.kit.connection import Lost
from mcpprobe.wire.exchange import Exchange, Failure

_BACKOFF_SECONDS = (0.2, 0.6)


class Retries:
    def __init__(
        self, health: Health, deadline: float, recover: Callable[[Exchange], Awaitable[bool]]
    ) -> None:
        """`recover` says whether a reply refused a token that has now been replaced."""
        self._health, self._recover = health, recover
        self._deadline = time.monotonic() + deadline
        self._quiet_until: defaultdict[str | None, float] = defaultdict(float)  # by origin

    async def run(self, attempt: Callable[[], Awaitable[Exchange]]) -> Exchange:
        """The last attempt's exchange. Raises Lost when `Retry-After` outlasts the deadline."""
        attempts = 0
        while True:
            exchange = await attempt()
            if await self._recover(exchange) and not exchange.request.runs_tool:
                exchange = await attempt()  # the server did nothing wrong, so this is no retry
            exchange.retried = attempts > 0
            if attempts >= self._allowed(exchange) or self._quiet_until[None] > self._deadline:
                return exchange
            if exchange.busy or exchange.failure is Failure.UNREACHABLE:
                await asyncio.sleep(_BACKOFF_SECONDS[attempts])
            attempts += 1

    def note(self, exchange: Exchange, origin: str | None = None) -> None:
        """`origin` is None for the target's."""
        if exchange.busy:
            until = time.monotonic() + _retry_after(exchange.header("retry-after") or "")
            self._quiet_until[origin] = max(self._quiet_until[origin], until)

    async def honour_retry_after(self, origin: str | None = None) -> None:
        while (wait := self._quiet_until[origin] - time.monotonic()) > 0:
            if self._quiet_until[origin] > self._deadline:
                raise Lost("busy", "the server's Retry-After runs past the deadline")
            await asyncio.sleep(wait)

    def _allowed(self, exchange: Exchange) -> int:
        if exchange.request.runs_tool:
            return 0
        if exchange.busy:
            return len(_BACKOFF_SECONDS)
        if exchange.failure is Failure.CLOSED:
            return int(self._health.has_answered or exchange.url is not None)
        if exchange.failure is Failure.UNREACHABLE:
            return int(self._health.has_answered)
        return int(exchange.session_expired)


def _retry_after(value: str) -> float:
    try:
        if value.strip().isdecimal():
            return float(value)
        date = parsedate_to_datetime(value)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
