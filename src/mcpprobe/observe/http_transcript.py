"""The transcript of HTTP traffic: Streamable HTTP, HTTP+SSE, and whatever else goes by."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urljoin, urlsplit

from mcpprobe.observe.events import Ended, Event, Failed, Headers, Heard, Replied, Requested, Said
from mcpprobe.observe.sessions import Sessions
from mcpprobe.observe.transcript import Transcript
from mcpprobe.probes.client.conduct import Turn, spelled
from mcpprobe.spec.terms import Transport
from mcpprobe.wire import limits
from mcpprobe.wire.body import BodyParser, Inflater
from mcpprobe.wire.exchange import Failure
from mcpprobe.wire.frames import Frame, decode
from mcpprobe.wire.request import OMIT, Request
from mcpprobe.wire.sse import EventParser


@dataclass
class _Body:
    """One direction of a request. It reads no further than its first fault or limit."""

    inflater: Inflater
    parser: BodyParser | EventParser = field(default_factory=BodyParser)
    left: int | None = None  # bytes, by its Content-Length
    unreadable: bool = False

    def feed(self, chunk: bytes, is_last: bool) -> list[Frame]:
        frames: list[Frame] = []
        if self.unreadable:
            return frames
        self.left = None if self.left is None else self.left - len(chunk)
        try:
            for piece in self.inflater.pieces(chunk):
                frames += self.parser.feed(piece)
                if frames and (frames[-1].limit or len(frames) > limits.FRAMES_PER_EXCHANGE):
                    self.unreadable = True
                    return frames
        except zlib.error:
            self.unreadable = True
            return frames
        # The client may act on a body of known length before the relay has seen its end.
        return frames + (self.parser.finish() if is_last or self.left == 0 else [])


@dataclass
class _Open:
    turn: Turn
    request: _Body
    reply: _Body | None = None
    placed: bool = False


class HttpTranscript(Transcript):
    transport = Transport.HTTP

    def __init__(self, sessions: Sessions, path: str) -> None:
        """`path` is the MCP endpoint's. Requests to others are kept, and belong to no session."""
        super().__init__(sessions)
        self._path = path.rstrip("/")
        self._open: dict[int, _Open] = {}
        self._old_streams: dict[str, Turn] = {}  # by the endpoint that each announced

    def _open_turns(self) -> list[Turn]:
        return [open_.turn for open_ in self._open.values()]

    def roll_over(self) -> None:
        still_open = set(self._open_turns())
        self._old_streams = {k: turn for k, turn in self._old_streams.items() if turn in still_open}
        super().roll_over()

    def tell(self, event: Event) -> None:
        if isinstance(event, Requested):
            self._requested(event)
        elif isinstance(event, Said | Replied | Heard | Ended | Failed):
            # Nothing more is taken of a request that failed: the status is then the relay's own.
            if (open_ := self._open.get(event.number)) is None:
                return
            match event:
                case Said():
                    self._said(open_, event)
                case Replied():
                    self._replied(open_, event)
                case Heard():
                    self._heard(open_, event.at, event.chunk, is_last=False)
                case Ended():
                    self._heard(open_, event.at, b"", is_last=event.whole)
                    open_.turn.ended, open_.turn.abandoned = event.whole, not event.whole
                    open_.turn.ended_at = event.at
                    self._complete(event.number)
                case Failed():
                    if not open_.turn.answered:
                        open_.turn.fail(Failure(event.failure), event.cause, event.advice)
                    self._complete(event.number)

    def _complete(self, number: int) -> None:
        turn = self._open.pop(number).turn
        if turn.http_error or turn.failure:  # no response will follow on another stream
            for id_ in turn.ids:
                self._forget(id_, turn)
        self.on_complete(turn)

    def _requested(self, event: Requested) -> None:
        turn = self._begin(Turn(Request(id=OMIT, verb=event.verb), url=event.url), event.at)
        for name, value in _decoded(event.headers):
            earlier = turn.sent_header(name)
            turn.sent_headers[spelled(name)] = value if earlier is None else f"{earlier}, {value}"
        body = _Body(Inflater(turn.sent_header("content-encoding") or ""))
        open_ = self._open[event.number] = _Open(turn, body)
        if event.verb != "POST":
            self._place(open_)

    def _said(self, open_: _Open, event: Said) -> None:
        frames = open_.request.feed(event.chunk, event.is_last)
        if not open_.placed and (frames or event.is_last):
            if frames or not open_.request.unreadable:
                self._read_request(open_.turn, frames[0] if frames else decode(b""))
            self._place(open_)

    def _place(self, open_: _Open) -> None:
        turn, open_.placed = open_.turn, True
        address = urlsplit(turn.url or "")
        endpoint = f"{address.path}?{address.query}"
        if stream := self._old_streams.get(endpoint):
            self._sessions.place(turn, endpoint)
            if turn.method == "initialize":
                stream.session, stream.connection = turn.session, turn.connection
        elif address.path.rstrip("/") == self._path and turn.verb in ("POST", "GET", "DELETE"):
            self._sessions.place(turn)
        if turn.session:
            self._await(turn, stream.session if stream else turn.session)

    def _replied(self, open_: _Open, event: Replied) -> None:
        turn = open_.turn
        turn.status, turn.headers = event.status, _decoded(event.headers)
        length = turn.header("content-length") or ""
        open_.reply = _Body(
            Inflater(turn.header("content-encoding") or ""),
            EventParser() if turn.is_stream else BodyParser(),
            int(length) if length.isdecimal() else None,
        )
        self._sessions.note_headers(turn)

    def _heard(self, open_: _Open, at: float, chunk: bytes, is_last: bool) -> None:
        turn = open_.turn
        for frame in open_.reply.feed(chunk, is_last) if open_.reply else ():
            if turn.http_error:  # a gateway's JSON error can look much like a response
                frame.messages = [m for m in frame.messages if "jsonrpc" in m.body]
            self._attach(turn, frame)
            turn.last_event_at = at
            if frame.event == "endpoint" and turn.verb == "GET":
                self._announced(turn)
            for response in (message for message in frame.messages if message.is_response):
                asker = self._asker(response, turn.session)
                if answered := turn if turn.verb == "POST" else asker:
                    self._answer(answered, response, at)
        if open_.reply and open_.reply.unreadable:
            turn.fail(
                Failure.LIMIT, "the reply passed a limit, or its encoding could not be undone"
            )
        if is_last and turn.elapsed is None and not turn.ids:
            turn.elapsed = max(at - turn.started_at, 0)

    def _announced(self, stream: Turn) -> None:
        with suppress(ValueError):
            address = urlsplit(urljoin(stream.url or "", stream.endpoint or ""))
            self._old_streams[f"{address.path}?{address.query}"] = stream
            self.transport = Transport.SSE


def _decoded(headers: Headers) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
