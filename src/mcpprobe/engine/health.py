"""What a run has learnt of how its server answers, and so how long it is worth waiting for."""

import math

from mcpprobe.engine.options import Options
from mcpprobe.spec.revisions import HANDSHAKE, MODERN, Era
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.request import Dialect, Request

# After this many requests have used up the timeout, the others no longer get all of it.
_FULL_TIMEOUTS = 2


class Health:
    def __init__(self, options: Options) -> None:
        self.has_answered = False
        self.startup: float | None = None  # the longest that a process took to first answer
        # The failure after which an era is not dialled again: in this run, or in this revision.
        self._hopeless: dict[Era, Exchange] = {}
        self._down: dict[Era, Exchange] = {}
        self._options = options
        self._slowest = 0.0
        self._timeouts = 0

    def timeout(self, request: Request, opens: bool) -> float:
        """A shorter wait risks only an UNKNOWN, so a tool or a whole revision never gets one."""
        if opens or request.runs_tool or self._timeouts < _FULL_TIMEOUTS:
            return self._options.timeout
        return min(self._options.timeout, math.ceil(4 * self._slowest + 0.5))

    @property
    def start_timeout(self) -> float:
        """For the first request to a new process."""
        options = self._options
        if self.startup is None and not self._hopeless:
            return options.start_timeout
        return min(options.start_timeout, options.timeout + 3 * (self.startup or 0))

    def note(self, exchange: Exchange, opens: bool) -> None:
        if exchange.response and not exchange.busy:
            self.has_answered = True
            if exchange.includes_startup:
                self.startup = max(self.startup or 0, exchange.elapsed or 0)
            else:
                self._slowest = max(self._slowest, exchange.elapsed or 0)
        excused = opens or exchange.request.runs_tool or exchange.request.patience is not None
        if exchange.failure is Failure.TIMEOUT and not excused:
            self._timeouts += 1
            if exchange.timeout < self._options.timeout and not exchange.includes_startup:
                exchange.cause += ", a wait cut short after earlier timeouts"

    def note_opening(self, dialect: Dialect, opening: Exchange) -> None:
        """A server that is not there, or hangs, is not waited for again at each revision."""
        if opening.failure is Failure.TIMEOUT:
            hopeless = dialect.version in (*HANDSHAKE, *MODERN) or not self.has_answered
        elif opening.failure is Failure.CLOSED:  # it may hang up only on versions that it lacks
            hopeless = dialect.version in (HANDSHAKE[-1], MODERN[-1]) and not self.has_answered
        else:
            hopeless = bool(opening.failure or opening.busy) and not self.has_answered
        if hopeless:
            self._hopeless[dialect.era] = opening

    def give_up(self, era: Era, proof: Exchange) -> None:
        """Even a new connection failed. Unless that took a timeout, the next revision tries."""
        (self._hopeless if proof.failure is Failure.TIMEOUT else self._down)[era] = proof

    def obstacle(self, era: Era) -> Exchange | None:
        return self._hopeless.get(era) or self._down.get(era)

    def next_revision(self) -> None:
        self._down.clear()
