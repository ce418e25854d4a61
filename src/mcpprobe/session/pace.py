"""When the next request may be sent: at the user's rate, or at the one that the server allows."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC
from email.utils import parsedate_to_datetime

from mcpprobe.session.conditions import Conditions
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 4.0
_NOTED_PAUSE = 1.5  # from here on, the user is told what the wait is for
_KEPT_REFUSALS = 10
_SPEED_UP = 0.97  # of the interval, for each request served, so that a low guess does not last
_FEWEST_SERVED = 10  # for a first guess, which a burst makes too high rather than too low


class Pace:
    """While the server refuses, one request at a time tries again, after ever longer pauses.

    The rate is what it served between two such recoveries, divided by the time between them.
    """

    def __init__(
        self, rate: float | None, deadline: float, patience: float, conditions: Conditions
    ) -> None:
        """`patience` is the seconds for which a server may refuse everything."""
        self.on_news: Callable[[str], None] = lambda _news: None
        self.on_rate: Callable[[float], None] = lambda _rate: None
        self._deadline, self._patience, self._conditions = deadline, patience, conditions
        self._least_interval = self._interval = 1 / rate if rate else 0.0
        self._queue = asyncio.Lock()
        self._last_sent = self._quiet_until = self._pause = 0.0
        self._refusing_since: float | None = None
        self._refused_methods: set[str | None] = set()
        self._recovered_at, self._served = time.monotonic(), 0
        self._has_told = False

    @property
    def is_known(self) -> bool:
        """The limit is on the server as a whole, and not on one method."""
        return len(self._refused_methods) > 1

    @property
    def is_waiting(self) -> bool:
        """For a server that refuses everything, and may yet recover."""
        since = self._refusing_since
        return since is not None and time.monotonic() - since < self._patience

    @property
    def is_hopeless(self) -> bool:
        return self._quiet_until > self._deadline

    async def wait_for_turn(self) -> None:
        async with self._queue:
            while (wait := self._next_turn() - time.monotonic()) > 0:
                if self.is_hopeless:
                    raise NoResponse("busy", "the server's Retry-After runs past the deadline")
                await asyncio.sleep(min(wait, _FIRST_PAUSE))  # a recovery shortens it
            self._last_sent = time.monotonic()
            self._conditions.requests += 1

    async def wait_to_clean_up(self) -> None:
        """Only the user's rate binds it: there will be no later chance."""
        self._last_sent = max(self._last_sent + self._least_interval, time.monotonic())
        await asyncio.sleep(self._last_sent - time.monotonic())

    def honour_retry_after(self, exchange: Exchange) -> None:
        self._quiet_until = max(self._quiet_until, time.monotonic() + retry_after(exchange))

    def note_refusal(self, exchange: Exchange, sent_at: float, opens: bool) -> None:
        if len(self._conditions.refusals) < _KEPT_REFUSALS:
            self._conditions.refusals.append(exchange)
        self._refused_methods.add(exchange.method)
        if sent_at < self._recovered_at or not (self.is_known or opens):
            return
        if self._refusing_since is None:
            self._refusing_since, self._pause = time.monotonic(), _FIRST_PAUSE
        elif sent_at > self._refusing_since:
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        if max(self._pause, retry_after(exchange)) > _NOTED_PAUSE and not self._has_told:
            self._has_told = True
            self.on_news("The server is limiting requests. mcpprobe waits, and then goes slower.")

    def note_served(self, sent_at: float) -> None:
        self._served += 1
        self._interval = max(self._interval * _SPEED_UP, self._least_interval)
        if self._refusing_since is None or sent_at < self._refusing_since:
            return
        if not self.is_waiting:
            self._patience = 0  # it was waited for in vain, which is not done twice
        now, is_first = time.monotonic(), self._conditions.rate is None
        if self.is_known and self._served > (_FEWEST_SERVED if is_first else 1):
            self._conditions.rate = (self._served - 1) / (now - self._recovered_at)
            self._interval = max(1 / self._conditions.rate, self._least_interval)
            self.on_rate(self._conditions.rate)
        elif self.is_known:
            self._conditions.rate = self._conditions.rate or 1 / self._pause
        self._refusing_since, self._recovered_at, self._served = None, now, 1

    def _next_turn(self) -> float:
        gap = max(self._interval, self._pause if self.is_waiting else 0)
        return max(self._last_sent + gap, self._quiet_until)


def retry_after(exchange: Exchange) -> float:
    """In seconds."""
    value = exchange.header("retry-after") or ""
    try:
        if value.strip().isdecimal():
            return float(value)
        date = parsedate_to_datetime(value)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
