"""Builds exchanges from byte events, for our own requests and for traffic seen in passing."""

import re
import zlib
from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary, WeakSet

from mcpprobe.wire import limits
from mcpprobe.wire.body import BodyParser, Inflater
from mcpprobe.wire.events import (
    Event,
    Failed,
    Headers,
    PipeData,
    ProcessExit,
    ResponseBody,
    ResponseEnd,
    ResponseStart,
)
from mcpprobe.wire.exchange import Exchange, Failure, write_fields
from mcpprobe.wire.frames import Frame, Message
from mcpprobe.wire.lines import LineParser
from mcpprobe.wire.sse import EventParser
from mcpprobe.wire.values import encode

_LONG_LIST_BYTES = 2**18

_UNDECODABLE = "the reply's Content-Encoding could not be undone"
_FIRST_FIELD = re.compile(rb"(event|data|id|retry|):")


class BodyReader:
    """One HTTP body. It reads no further than its first fault or limit."""

    def __init__(self, encoding: str | None, is_stream: bool = False, length: str | None = None):
        self.is_undecodable = False
        self._inflater = Inflater(encoding or "")
        self._parser: BodyParser | EventParser | None = EventParser() if is_stream else BodyParser()
        self._left = int(length) if length and length.isdecimal() and not is_stream else None

    @property
    def is_complete(self) -> bool:
        """By its Content-Length: a client may act on it before a relay has seen its end."""
        return self._left == 0

    def feed(self, chunk: bytes, is_last: bool) -> Iterator[Frame]:
        if (parser := self._parser) is None:
            return
        self._left = None if self._left is None else self._left - len(chunk)
        try:
            for piece in self._inflater.pieces(chunk):
                for frame in parser.feed(piece):
                    if frame.limit:
                        self._parser = None
                    yield frame
                    if frame.limit:
                        return
        except zlib.error:
            self._parser, self.is_undecodable = None, True
        else:
            yield from parser.finish() if is_last or self.is_complete else ()


def _mislabelled_events(body: Frame) -> list[Frame]:
    """The events of a stream that came under another media type, if they hold a message."""
    if body.is_json or body.event is not None or not _FIRST_FIELD.match(body.raw):
        return []
    events = EventParser().feed(body.raw)
    return events if any(event.messages for event in events) else []


class ExchangeBuilder:
    """`read` turns an event into frames, and `add` gives each to the exchange that it belongs to.

    They are two steps because on a shared stream only the caller can tell which exchange that is.
    """

    def __init__(self, bounded: bool) -> None:
        """A `bounded` one refuses frames past the limits. Any other leaves `weight` to its user."""
        self.exchanges: list[Exchange] = []
        self.weight = 0  # about how many bytes of memory the frames take
        self._bounded = bounded
        self._lists: WeakSet[Exchange] = WeakSet()  # the long ones
        self._bodies: WeakKeyDictionary[Exchange, BodyReader] = WeakKeyDictionary()
        self._lines: WeakKeyDictionary[Exchange, LineParser] = WeakKeyDictionary()

    def begin(self, exchange: Exchange, at: float) -> None:
        write_fields(exchange, started_at=at)
        self.exchanges.append(exchange)

    def read(self, exchange: Exchange, event: Event) -> Iterable[Frame]:
        """For a process, `exchange` is the one that stands for it."""
        match event:
            case ResponseStart():
                self._start_reply(exchange, event)
            case ResponseBody():
                return self._body(exchange, event.chunk, is_last=False)
            case ResponseEnd():
                write_fields(exchange, ended=exchange.ended or event.whole)
                return self._body(exchange, b"", event.whole)
            case Failed() if not exchange.answered:
                exchange.fail(*event)
            case PipeData(pipe="stdout"):
                write_fields(exchange, ended=not event.chunk)
                lines = self._lines.setdefault(exchange, LineParser())
                return lines.feed(event.chunk) if event.chunk else lines.finish()
            case PipeData(pipe="stderr") if exchange.process:
                exchange.process.add_stderr(event.chunk)
            case ProcessExit() if exchange.process:
                exchange.process.exit_code, exchange.process.signalled = event
        return ()

    def add(self, exchange: Exchange, frame: Frame, at: float) -> bool:
        """False, with the exchange failed, once a limit is reached."""
        limit, frame.at = frame.limit, at
        if self._bounded and len(frame.raw) > _LONG_LIST_BYTES:
            self._share_list(exchange, frame)
        if self._bounded and len(exchange.frames) >= limits.FRAMES_PER_EXCHANGE:
            limit = limits.TOO_MANY_FRAMES
        elif self._bounded and self.weight + frame.weight > limits.REVISION_BYTES:
            limit = limits.TOO_MUCH_TRAFFIC
            frame.messages.clear()  # they point back at it, which would delay freeing it
        else:
            self.weight += frame.weight
            exchange.frames.append(frame)
        if limit:
            exchange.fail(Failure.LIMIT, f"the reply passed {limit}")
            return False
        if exchange.http_error:  # a gateway's JSON error can look much like a response
            frame.messages = [m for m in frame.messages if "jsonrpc" in m.body or exchange.asked(m)]
        for message in frame.messages:
            if self._answers(exchange, message):
                self.answer(exchange, message, at)
        return True

    def _share_list(self, exchange: Exchange, frame: Frame) -> None:
        """Several probes ask for the same list, and a long one is held in memory once."""
        if (exchange.method or "").endswith("/list") and len(frame.messages) == 1:
            body = frame.messages[0].body
            equal = (e.result for e in self._lists if e.result and e.result == body.get("result"))
            # To Python, true equals 1, and the order of keys does not matter.
            if first := next((r for r in equal if encode(r) == encode(body["result"])), None):
                body["result"], frame.is_repeat = first, True
            else:
                self._lists.add(exchange)

    def answer(self, exchange: Exchange, response: Message, at: float) -> None:
        """Also for a response that came on another stream."""
        exchange.responses.append(response)
        if exchange.answered:
            exchange.stop_clock(at)

    def _start_reply(self, exchange: Exchange, start: ResponseStart) -> None:
        write_fields(exchange, status=start.status, headers=decoded(start.headers))
        self._bodies[exchange] = BodyReader(
            exchange.header("content-encoding"),
            exchange.is_stream,
            exchange.header("content-length"),
        )

    def _body(self, exchange: Exchange, chunk: bytes, is_last: bool) -> Iterator[Frame]:
        if body := self._bodies.get(exchange):
            for frame in body.feed(chunk, is_last):
                yield from _mislabelled_events(frame) or [frame]
            write_fields(exchange, ended=exchange.ended or body.is_complete)
            if body.is_undecodable and not exchange.answered:
                exchange.fail(Failure.LIMIT, _UNDECODABLE)

    def _answers(self, exchange: Exchange, message: Message) -> bool:
        """A response in a request's reply answers it, unless it plainly answers another."""
        if not message.is_response or exchange.process:
            return False
        if not exchange.is_stream or exchange.request.verb != "POST":
            return not exchange.is_stream
        others = (other for other in self.exchanges if other.connection == exchange.connection)
        return exchange.asked(message) or not any(message.id in other.ids for other in others)


def decoded(headers: Headers) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
