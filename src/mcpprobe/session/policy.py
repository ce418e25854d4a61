"""What a run has learnt of its server: how long to wait, when to retry, and when to stop trying."""

import asyncio
import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from mcpprobe.session.conditions import Conditions
from mcpprobe.session.overload import Overload
from mcpprobe.session.pace import Pace
from mcpprobe.spec.revisions import HANDSHAKE, MODERN, PROTOCOL, Era
from mcpprobe.targets.options import Options
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.request import ProtocolContext, Request

# After this many requests have used up the timeout, the others no longer get all of it.
_FULL_TIMEOUTS = 2
_BACKOFF_SECONDS = (0.2, 0.6)
_LOSSY_RETRIES = 2  # more, once retries have helped twice: the way to the server drops requests
_PACED_RETRIES = 8  # under a rate limit, other requests compete for each turn
_COLD_RETRY_SECONDS = 1.0
_MOST_LOSSES = 8  # connections lost in a row; from here on it is the server, and not the network


class RetryPolicy:
    """All sessions with one target share it."""

    def __init__(self, options: Options) -> None:
        self._open_controls: set[asyncio.Event] = set()
        self.startup: float | None = None  # the longest that a process took to first answer
        self.conditions = Conditions(one_at_a_time=options.single_instance)
        self.overload = Overload()
        self._options = options
        deadline = time.monotonic() + options.deadline
        # A little more than the wait for a cold start, which by default outlasts a minute's window.
        self.pace = Pace(options.rate, deadline, 1.25 * options.cold_start, self.conditions)
        self._elsewhere = defaultdict[str, Pace](lambda: Pace(None, deadline, 0, Conditions()))
        self._first_sent: float | None = None
        self._is_warm = False  # something other than a gateway has replied, or never will
        self._starts_streams = False  # it has sent a GET stream's headers
        self._served_methods: set[str | None] = set()
        self._slowest = 0.0
        self._timeouts = self._losses = self._recoveries = 0
        self._gone: dict[Era, Exchange] = {}  # the failure after which an era is not tried again

    @property
    def has_answered(self) -> bool:
        return self.conditions.first_answer is not None

    @property
    def cold_seconds(self) -> float:
        """How much longer a URL that has yet to answer is waited for."""
        waited = time.monotonic() - self._first_sent if self._first_sent else 0
        return 0 if self._is_warm else max(self._options.cold_start - waited, 0)

    def timeout(self, request: Request, opens: bool = True) -> float:
        """A shorter wait risks only an UNKNOWN, so a tool or a whole revision never gets one."""
        if opens or request.runs_tool or self._timeouts < _FULL_TIMEOUTS:
            return self._options.timeout
        return min(self._options.timeout, math.ceil(4 * self._slowest + 0.5))

    def start_timeout(self) -> float:
        """For the first request to a new process, which may share a core with others."""
        options = self._options
        if self.startup is None and not self._gone:
            return options.start_timeout
        crowding = math.ceil(options.in_flight / (os.cpu_count() or 1))
        return min(options.start_timeout, options.timeout + 3 * crowding * (self.startup or 0))

    def stream_patience(self) -> float:
        """For the headers of a GET stream, which a server with nothing to say may hold back."""
        return self._options.timeout if self._starts_streams else 0.5 + 4 * self._slowest

    def never_ran(self, call: Exchange) -> bool:
        """What a no-op is refused with too was refused before any tool could run."""
        return call.is_error and self.overload.is_learnt(call)

    def delay_before_retry(self, exchange: Exchange, retries: int) -> float | None:
        """In seconds. None when the request, which has had so many `retries`, gets no more."""
        if (exchange.request.runs_tool and not self.never_ran(exchange)) or self.pace.is_hopeless:
            return None
        self._recoveries += bool(retries and exchange.response and not exchange.busy)
        most = len(_BACKOFF_SECONDS) + _LOSSY_RETRIES * (self._recoveries > 1)
        if exchange.busy and retries < len(_BACKOFF_SECONDS):
            return _BACKOFF_SECONDS[retries]
        if exchange.busy and not exchange.is_limited and self.has_answered:
            return _BACKOFF_SECONDS[-1] if retries <= most else None
        if exchange.busy and self.cold_seconds:
            return min(_COLD_RETRY_SECONDS, self.cold_seconds)
        if exchange.is_limited and (exchange.ids or exchange.request.patience is None):
            is_paced = self.pace.is_known and self.conditions.rate and retries < _PACED_RETRIES
            return 0 if self.pace.is_waiting or is_paced else None
        is_there = self.has_answered or exchange.failure is Failure.CLOSED
        may_be_network = exchange.url and is_there and self._losses < _MOST_LOSSES
        if retries > (most if may_be_network else 0) or exchange.busy:
            return None
        if exchange.failure is Failure.UNREACHABLE:
            return _BACKOFF_SECONDS[0] if self.has_answered else None
        if exchange.failure is Failure.CLOSED:
            return 0 if self.has_answered or exchange.url is not None else None
        return 0 if exchange.session_expired and not retries else None

    def pace_at(self, origin: str | None) -> Pace:
        """`origin` is None for the target's."""
        return self.pace if origin is None else self._elsewhere[origin]

    async def wait_for_turn(self) -> None:
        await self.pace.wait_for_turn()
        self._first_sent = self._first_sent or time.monotonic()

    def note_headers(self, exchange: Exchange) -> None:
        if exchange.busy:
            self.pace.honour_retry_after(exchange)
        self._is_warm |= exchange.url is None or not (
            exchange.busy or exchange.failure is Failure.CLOSED
        )
        is_listener = exchange.request.verb == "GET" and exchange.request.patience is not None
        self._starts_streams |= is_listener and exchange.is_stream

    def can_control(self, control: Request) -> bool:
        return control.method in self._served_methods

    @contextmanager
    def controls_in_flight(self) -> Iterator[None]:
        self._open_controls.add(answered := asyncio.Event())
        try:
            yield
        finally:
            self._open_controls.remove(answered)
            answered.set()

    async def controls_show_a_limit(self, refusal: Exchange) -> bool:
        """Those that are still in flight for other refusals count too."""
        for answered in list(self._open_controls):
            if not self.overload.is_learnt(refusal):
                await answered.wait()
        return self.overload.is_learnt(refusal)

    def note_control(self, control: Exchange) -> None:
        """A no-op or a list. One that was served before, and now is not, was refused for load."""
        is_refused = (control.is_error and not control.http_error) or control.status == 403
        if is_refused and self.can_control(control.request) and not control.busy:
            self.overload.learn(control)
            self.note_outcome(control, False, control.elapsed or 0)

    def note_outcome(self, exchange: Exchange, opens: bool, age: float) -> None:
        if self.overload.recognise(exchange):
            self.pace.honour_retry_after(exchange)
        sent_at = time.monotonic() - age
        self._losses = self._losses + 1 if exchange.failure else 0
        if exchange.busy and not self.has_answered:
            self.conditions.cold_refusals += not exchange.is_limited or exchange.status == 503
            self._is_warm &= not exchange.overloaded
        elif exchange.is_limited:
            self.pace.note_refusal(exchange, sent_at, opens)
        elif (exchange.status or exchange.response) and not exchange.busy:
            self.pace.note_served(sent_at)
        if exchange.response and not exchange.busy:
            self._note_answer(exchange)
        if exchange.failure is Failure.TIMEOUT:
            if exchange.is_stream and exchange.header("content-encoding") and not exchange.frames:
                self.conditions.held_stream = exchange
            excused = opens or exchange.request.runs_tool or exchange.request.patience is not None
            self._timeouts += not (excused or exchange.request.off_revision)

    def note_handshake(self, protocol: ProtocolContext, opening: Exchange) -> None:
        """A server that is not there, or hangs, is not waited for again at each revision."""
        if opening.failure is Failure.TIMEOUT:
            is_gone = protocol.version in PROTOCOL or not self.has_answered
        elif opening.failure is Failure.CLOSED:  # it may hang up only on versions that it lacks
            is_gone = protocol.version in (HANDSHAKE[-1], MODERN[-1]) and not self.has_answered
        else:
            is_gone = bool(opening.failure or opening.busy) and not self.has_answered
        if is_gone and protocol.opening is None:  # other words may be all that it fails on
            self.give_up(protocol.era, opening)

    def give_up(self, era: Era, proof: Exchange) -> None:
        self._gone.setdefault(era, proof)

    def gone(self, era: Era) -> Exchange | None:
        return self._gone.get(era)

    def _note_answer(self, exchange: Exchange) -> None:
        if not self.has_answered:
            self.conditions.first_answer = exchange
            self.conditions.first_answer_seconds = time.monotonic() - (self._first_sent or 0)
        if exchange.is_result:
            self._served_methods.add(exchange.method)
        if exchange.includes_startup:
            self.startup = max(self.startup or 0, exchange.elapsed or 0)
        else:
            self._slowest = max(self._slowest, exchange.elapsed or 0)
