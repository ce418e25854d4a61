"""Sorting one stream of frames into exchanges, for stdio and HTTP+SSE."""

import asyncio
from itertools import takewhile

from mcpprobe.spec import names
from mcpprobe.transports.base import BaseTransport, TrafficLog
from mcpprobe.wire.events import Failed
from mcpprobe.wire.exchange import Exchange, Failure, resembles
from mcpprobe.wire.frames import Frame, Message
from mcpprobe.wire.request import ProtocolContext, Request
from mcpprobe.wire.values import dig, same

# How long a response with no known id waits for the real one before it is taken for it.
_DOUBT_SECONDS = 0.25
_MOST_DOUBTS = 2


class SharedStreamTransport(BaseTransport):
    shared = True

    def __init__(self, log: TrafficLog, number: int, protocol: ProtocolContext) -> None:
        super().__init__(log, number, protocol)
        self.stream = Exchange(Request(verb="GET"))  # holds whatever belongs to no request
        self._doubtful: list[tuple[Message, Exchange]] = []
        self._timer: asyncio.TimerHandle | None = None

    def is_over(self, exchange: Exchange) -> bool:
        return exchange.failure is not None or exchange.answered or exchange.http_error

    async def close(self) -> None:
        self._settle_doubts()
        await super().close()

    def _admit(self, exchange: Exchange) -> bool:
        """Start tracking an exchange. False, with the exchange failed, if it cannot be sent."""
        self.exchanges.append(exchange)
        if self.end:
            self._log.begin(exchange, self._log.now())
            exchange.fail(*self.end)
        return self.end is None

    def _break_off(self, end: Failed) -> None:
        self._settle_doubts()
        self.end = self.end or end
        for exchange in self._waiting(streams=True):
            exchange.fail(*self.end)
        self._log.changed()

    def _receive(self, frame: Frame) -> bool:
        """False once the stream has broken a limit."""
        owner = self._owner(frame)
        if owner and not self._add(owner, frame):
            self._break_off(Failed(Failure.LIMIT, owner.cause))
            return False
        if self._doubtful and self.is_over(self._doubtful[0][1]):
            self._settle_doubts()
        self._log.changed()
        return True

    def _owner(self, frame: Frame) -> Exchange | None:
        """The exchange that a frame belongs to, or None while that is in doubt."""
        if not frame.messages:
            return self._provoker() or self.stream if frame.value == [] else self.stream
        message = frame.messages[0]
        waiting = self._waiting(streams=False)
        if not message.is_response:
            tagged = self._by_id(dig(message.params, "_meta", names.SUBSCRIPTION_ID))
            return tagged or (waiting[-1] if waiting else self.stream)
        # A result with no known id more likely answers a valid request than malformed input.
        valid = any(not exchange.request.malformed for exchange in waiting)
        provoker = None if message.is_result and valid else self._provoker()
        if owner := self._by_id(message.id) or provoker:
            return owner
        if not waiting:
            return self._last_without_id()
        # It is either this request's response with a wrong id, or a stray answer to an earlier
        # notification. Only the arrival of the real response can tell which.
        self._doubtful.append((message, waiting[-1]))
        seconds = _DOUBT_SECONDS
        if message.id is None and self._notifications_before(waiting[-1]):
            seconds = 0.9 * (waiting[-1].timeout - self._log.age(waiting[-1]))
        if len(self._doubtful) == 1:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._settle_doubts)
        elif len(self._doubtful) > _MOST_DOUBTS + self._notifications_before(waiting[-1]):
            self._settle_doubts()
        return None

    def _notifications_before(self, request: Exchange) -> int:
        """How many were sent just before it, that the server may yet be answering."""
        earlier = self.exchanges[: self.exchanges.index(request)]
        if not any(e.response and e.response.id is not None for e in earlier):
            return 0  # this server leaves the id out of its real responses too
        return sum(not e.responses for e in takewhile(lambda e: not e.ids, reversed(earlier)))

    def _settle_doubts(self) -> None:
        if self._timer:
            self._timer.cancel()
        doubtful, self._doubtful = self._doubtful, []
        for message, suspect in doubtful:
            self._add(self._last_without_id() if suspect.answered else suspect, message.frame)
        self._log.changed()

    def _by_id(self, id_: object) -> Exchange | None:
        if id_ is None:
            return None
        similar = [e for e in self.exchanges if any(resembles(sent, id_) for sent in e.ids)]
        return min(
            similar,
            key=lambda e: (e.answered, not any(same(sent, id_) for sent in e.ids)),
            default=None,
        )

    def _waiting(self, streams: bool) -> list[Exchange]:
        return [
            exchange
            for exchange in self.exchanges
            if exchange.ids
            and exchange.elapsed is None
            and not self.is_over(exchange)
            and not exchange.abandoned
            and (streams or exchange.method != "subscriptions/listen")
        ]

    def _provoker(self) -> Exchange | None:
        """Malformed input whose answer is being awaited."""
        awaited = (e for e in self.exchanges if e.request.malformed and e.elapsed is None)
        return next(awaited, None)

    def _last_without_id(self) -> Exchange:
        for exchange in reversed(self.exchanges):
            if exchange.request.malformed or not exchange.ids:
                return exchange
        return self.stream
