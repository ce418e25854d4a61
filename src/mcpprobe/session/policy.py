"""What a run has learnt of its server: how long to wait, when to retry, and when to stop trying."""

import asyncio
import math
import time
from collections import defaultdict
from datetime import UTC
from email.utils import parsedate_to_datetime

from mcpprobe.spec.revisions import HANDSHAKE, MODERN, PROTOCOL, Era
from mcpprobe.targets.options import Options
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import ProtocolContext, Request

# After this many requests have used up the timeout, the others no longer get all of it.
_FULL_TIMEOUTS = 2
_BACKOFF_SECONDS = (0.2, 0.6)


class RetryPolicy:
    """All sessions with one target share it."""

    def __init__(self, options: Options) -> None:
        self.startup: float | None = None  # the longest that a process took to first answer
        self._options = options
        self._deadline = time.monotonic() + options.deadline
        self._has_answered = False
        self._slowest = 0.0
        self._timeouts = 0
        self._quiet_until: defaultdict[str | None, float] = defaultdict(float)  # by origin
        # The failure after which an era is not tried again, and whether that outlasts the revision.
        self._open_circuits: dict[Era, tuple[Exchange, bool]] = {}

    def timeout(self, request: Request, opens: bool = True) -> float:
        """A shorter wait risks only an UNKNOWN, so a tool or a whole revision never gets one."""
        if opens or request.runs_tool or self._timeouts < _FULL_TIMEOUTS:
            return self._options.timeout
        return min(self._options.timeout, math.ceil(4 * self._slowest + 0.5))

    def start_timeout(self) -> float:
        """For the first request to a new process."""
        options = self._options
        if self.startup is None and not any(lasts for _, lasts in self._open_circuits.values()):
            return options.start_timeout
        return min(options.start_timeout, options.timeout + 3 * (self.startup or 0))

    def delay_before_retry(self, exchange: Exchange, retries: int) -> float | None:
        """In seconds. None when the request, which has had so many `retries`, gets no more."""
        if exchange.request.runs_tool or self._quiet_until[None] > self._deadline:
            return None
        if exchange.busy:
            return _BACKOFF_SECONDS[retries] if retries < len(_BACKOFF_SECONDS) else None
        if retries:
            return None
        if exchange.failure is Failure.UNREACHABLE:
            return _BACKOFF_SECONDS[0] if self._has_answered else None
        if exchange.failure is Failure.CLOSED:
            return 0 if self._has_answered or exchange.url is not None else None
        return 0 if exchange.session_expired else None

    async def wait_for_turn(self, origin: str | None = None) -> None:
        """Honour `Retry-After`. `origin` is None for the target's."""
        while (wait := self._quiet_until[origin] - time.monotonic()) > 0:
            if self._quiet_until[origin] > self._deadline:
                raise NoResponse("busy", "the server's Retry-After runs past the deadline")
            await asyncio.sleep(wait)

    def note_headers(self, exchange: Exchange, origin: str | None = None) -> None:
        if exchange.busy:
            until = time.monotonic() + _retry_after(exchange.header("retry-after") or "")
            self._quiet_until[origin] = max(self._quiet_until[origin], until)

    def note_outcome(self, exchange: Exchange, opens: bool) -> None:
        if exchange.response and not exchange.busy:
            self._has_answered = True
            if exchange.includes_startup:
                self.startup = max(self.startup or 0, exchange.elapsed or 0)
            else:
                self._slowest = max(self._slowest, exchange.elapsed or 0)
        excused = opens or exchange.request.runs_tool or exchange.request.patience is not None
        self._timeouts += exchange.failure is Failure.TIMEOUT and not excused

    def note_handshake(self, protocol: ProtocolContext, opening: Exchange) -> None:
        """A server that is not there, or hangs, is not waited for again at each revision."""
        if opening.failure is Failure.TIMEOUT:
            is_gone = protocol.version in PROTOCOL or not self._has_answered
        elif opening.failure is Failure.CLOSED:  # it may hang up only on versions that it lacks
            is_gone = protocol.version in (HANDSHAKE[-1], MODERN[-1]) and not self._has_answered
        else:
            is_gone = bool(opening.failure or opening.busy) and not self._has_answered
        if is_gone:
            self._open_circuits[protocol.era] = opening, True

    def open_circuit(self, era: Era, proof: Exchange) -> None:
        """Even a new connection failed. Unless that took a timeout, the next revision tries."""
        if not self._open_circuits.get(era, (proof, False))[1]:
            self._open_circuits[era] = proof, proof.failure is Failure.TIMEOUT

    def circuit_open(self, era: Era) -> Exchange | None:
        return self._open_circuits[era][0] if era in self._open_circuits else None

    def next_revision(self) -> None:
        self._open_circuits = {era: why for era, why in self._open_circuits.items() if why[1]}


def _retry_after(value: str) -> float:
    try:
        if value.strip().isdecimal():
            return float(value)
        date = parsedate_to_datetime(value)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
