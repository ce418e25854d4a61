"""Traffic that is seen in passing: finding the exchange and the session of each event."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from mcpprobe.spec import names
from mcpprobe.spec.terms import Transport
from mcpprobe.wire import limits
from mcpprobe.wire.builder import BodyReader, ExchangeBuilder, decoded
from mcpprobe.wire.client_exchange import ClientExchange, ClientSession, header_key
from mcpprobe.wire.client_sessions import SessionTracker
from mcpprobe.wire.events import (
    Event,
    Failed,
    PipeData,
    RequestBody,
    RequestStart,
    ResponseBody,
    ResponseEnd,
    ResponseStart,
)
from mcpprobe.wire.exchange import Failure, Process, id_key, write_fields
from mcpprobe.wire.frames import Frame, Message, decode
from mcpprobe.wire.lines import UNTERMINATED, LineParser
from mcpprobe.wire.request import OMIT, Request
from mcpprobe.wire.values import as_object, dig, is_id

_EXCHANGE_BYTES = 4096  # about what an exchange and its headers take in memory
_MOST_OPEN = 1000  # requests that are followed from one run of a tap into the next


class Transcript(ABC):
    """Once it is `full`, its user judges it and rolls it over, or stops."""

    transport: Transport

    def __init__(self, sessions: SessionTracker, scenario: str | None = None) -> None:
        self.exchanges: list[ClientExchange] = []
        self._builder = ExchangeBuilder(bounded=False)
        self._sessions, self._scenario = sessions, scenario
        self._awaited: dict[tuple[ClientSession | None, str], ClientExchange] = {}

    @abstractmethod
    def feed(self, event: Event, request: int = 0) -> list[ClientExchange]:
        """Gives the exchanges that the event completed."""

    @property
    def full(self) -> bool:
        return self._builder.weight > limits.REVISION_BYTES

    @property
    def unread(self) -> list[ClientExchange]:
        """Those with a message that went by unread."""
        return [
            e for e in self.exchanges if e.failure is Failure.LIMIT or (e.said and e.said.limit)
        ]

    def finish(self) -> list[ClientExchange]:
        self._sessions.bind(self.exchanges)
        for exchange in self.exchanges:
            if not (exchange.ended or exchange.response or exchange.failure):
                exchange.mark(abandoned=True)
        for session in (exchange.session for exchange in self.unread if exchange.session):
            session.whole = session.continued = False
        return self.exchanges

    def should_roll_over(self, upcoming: Event) -> bool:
        """It waits for a request that comes when no other is open, but not for ever."""
        if not self.full:
            return False
        is_request = isinstance(upcoming, RequestStart) or upcoming[0] == "stdin"
        is_quiet = all(e.method == "subscriptions/listen" for e in self._awaited.values())
        return (is_request and is_quiet) or self._builder.weight > 1.25 * limits.REVISION_BYTES

    def roll_over(self) -> None:
        """Keep only what is still open, less the messages that have been judged."""
        self._awaited = dict(list(self._awaited.items())[-_MOST_OPEN:])
        still_open = {*self._awaited.values(), *self._open_exchanges()}
        self.exchanges = [exchange for exchange in self.exchanges if exchange in still_open]
        for exchange in self.exchanges:
            opens_stream = [f for f in exchange.frames[:1] if f.event and not f.messages]
            kept = [
                *opens_stream,
                *(r.frame for r in exchange.responses if r.frame in exchange.frames),
            ]
            write_fields(exchange, abandoned=False, frames=kept)
        self._sessions.roll_over(self.exchanges)
        self._builder.exchanges, self._builder.weight = [*self.exchanges], 0

    @abstractmethod
    def _open_exchanges(self) -> list[ClientExchange]: ...

    def _begin(self, at: float, request: Request, **known: Any) -> ClientExchange:
        exchange = ClientExchange(request, scenario=self._scenario, **known)
        self.exchanges.append(exchange)
        self._builder.begin(exchange, at)
        self._builder.weight += _EXCHANGE_BYTES
        return exchange

    def _read_request(self, exchange: ClientExchange, said: Frame) -> None:
        self._builder.weight += 2 * said.weight
        message = said.messages[0] if said.messages else None
        params = message.params if message else {}
        request = Request(
            message.method if message and len(said.messages) == 1 else None,
            {name: value for name, value in params.items() if name != "_meta"},
            id=message.body.get("id", OMIT) if message else OMIT,
            meta=as_object(params.get("_meta")),
            verb=exchange.verb,
            malformed=not (message and said.value is message.body and _is_well_formed(message)),
            runs_tool=message is not None and message.method == "tools/call",
        )
        write_fields(exchange, request=request, said=said, body=said.raw, sent=said.value)

    def _await(self, exchange: ClientExchange, session: ClientSession | None) -> None:
        self._awaited |= {(session, id_key(id_)): exchange for id_ in exchange.ids}

    def _asker(self, response: Message, session: ClientSession | None) -> ClientExchange | None:
        return self._awaited.pop((session, id_key(response.id)), None)


@dataclass
class _OpenRequest:
    exchange: ClientExchange
    body: BodyReader
    placed: bool = False


class HttpTranscript(Transcript):
    """Streamable HTTP, HTTP+SSE, and whatever else goes by."""

    transport = Transport.HTTP

    def __init__(self, sessions: SessionTracker, path: str, scenario: str | None = None) -> None:
        """`path` is the MCP endpoint's. Requests to others are kept, and belong to no session."""
        super().__init__(sessions, scenario)
        self._path = path.rstrip("/")
        self._open: dict[int, _OpenRequest] = {}
        self._old_streams: dict[str, ClientExchange] = {}  # by the endpoint that each announced

    def feed(self, event: Event, request: int = 0) -> list[ClientExchange]:
        if isinstance(event, RequestStart):
            self._start_request(event, request)
        # Nothing more is taken of a request that failed: the status is then the relay's own.
        elif (open_ := self._open.get(request)) is None:
            pass
        elif isinstance(event, RequestBody):
            self._add_to_request(open_, event)
        else:
            self._add_to_reply(open_.exchange, event)
            if isinstance(event, ResponseEnd | Failed):
                return [self._complete(self._open.pop(request).exchange, event)]
        return []

    def roll_over(self) -> None:
        still_open = set(self._open_exchanges())
        self._old_streams = {k: e for k, e in self._old_streams.items() if e in still_open}
        super().roll_over()

    def _open_exchanges(self) -> list[ClientExchange]:
        return [open_.exchange for open_ in self._open.values()]

    def _start_request(self, event: RequestStart, number: int) -> None:
        headers: dict[str, str] = {}
        for name, value in decoded(event.headers):
            earlier = headers.get(key := header_key(name))
            headers[key] = value if earlier is None else f"{earlier}, {value}"
        request = Request(id=OMIT, verb=event.verb)
        exchange = self._begin(event.at, request, url=event.url, sent_headers=headers)
        self._open[number] = _OpenRequest(exchange, BodyReader(headers.get("content-encoding")))
        if event.verb != "POST":
            self._place(self._open[number])

    def _add_to_request(self, open_: _OpenRequest, event: RequestBody) -> None:
        frames = list(open_.body.feed(*event))
        if not open_.placed and (frames or event.is_last):
            if open_.body.is_undecodable:
                open_.exchange.fail(Failure.LIMIT, "the request's encoding could not be undone")
            else:
                self._read_request(open_.exchange, frames[0] if frames else decode(b""))
            self._place(open_)

    def _place(self, open_: _OpenRequest) -> None:
        exchange, open_.placed = open_.exchange, True
        address = urlsplit(exchange.url or "")
        endpoint = f"{address.path}?{address.query}"
        if stream := self._old_streams.get(endpoint):
            self._sessions.place(exchange, endpoint)
            if exchange.method == "initialize":
                write_fields(stream, session=exchange.session, connection=exchange.connection)
        elif address.path.rstrip("/") == self._path and exchange.verb in ("POST", "GET", "DELETE"):
            self._sessions.place(exchange)
        if exchange.session:
            self._await(exchange, stream.session if stream else exchange.session)

    def _add_to_reply(self, exchange: ClientExchange, event: Event) -> None:
        at = event.at if isinstance(event, ResponseBody | ResponseEnd) else 0
        for frame in self._builder.read(exchange, event):
            self._builder.add(exchange, frame, at)
            write_fields(exchange, last_event_at=at)
            if frame.event == "endpoint" and exchange.verb == "GET":
                self._note_endpoint(exchange)
            for response in (message for message in frame.messages if message.is_response):
                asker = self._asker(response, exchange.session)
                if asker and exchange.verb != "POST":
                    self._builder.answer(asker, response, at)
                if answered := exchange if exchange.verb == "POST" else asker:
                    self._sessions.note_response(answered)
            if self._builder.weight > 2 * limits.REVISION_BYTES:  # one chunk may inflate to that
                exchange.fail(Failure.LIMIT, f"the reply passed {limits.TOO_MUCH_TRAFFIC}")
                break
        if isinstance(event, ResponseStart):
            self._sessions.note_headers(exchange)

    def _complete(self, exchange: ClientExchange, event: ResponseEnd | Failed) -> ClientExchange:
        if isinstance(event, ResponseEnd):
            write_fields(exchange, ended_at=event.at, abandoned=not exchange.ended)
            if exchange.ended and not exchange.ids:
                exchange.stop_clock(event.at)
        if exchange.http_error or exchange.failure:  # no response will follow on another stream
            for key in ((exchange.session, id_key(id_)) for id_ in exchange.ids):
                if self._awaited.get(key) is exchange:
                    del self._awaited[key]
        return exchange

    def _note_endpoint(self, stream: ClientExchange) -> None:
        with suppress(ValueError):
            address = urlsplit(urljoin(stream.url or "", stream.endpoint or ""))
            self._old_streams[f"{address.path}?{address.query}"] = stream
            self.transport = Transport.SSE


class StdioTranscript(Transcript):
    transport = Transport.STDIO

    def __init__(self, at: float, served: str | None = None, scenario: str | None = None) -> None:
        super().__init__(SessionTracker(alone=True, served=served), scenario)
        # It stands for the process, and holds whatever belongs to no request.
        self._stream = self._begin(at, Request(id=OMIT, verb="GET"), process=Process())
        self._stdin: LineParser | None = LineParser()
        self._ids = {"None"}  # all that a response may rightly have
        self._knows_all_ids = True

    def feed(self, event: Event, request: int = 0) -> list[ClientExchange]:
        if not isinstance(event, PipeData):
            self._builder.read(self._stream, event)
            return []
        if event.pipe != "stdin":
            owners = [
                self._add_output(f, event.at) for f in self._builder.read(self._stream, event)
            ]
            return [owner for owner in owners if owner.answered]
        lines, self._stdin = self._stdin, self._stdin if event.chunk else None
        frames = [] if lines is None else lines.feed(event.chunk) if event.chunk else lines.finish()
        begun = [self._add_input(frame, event.at) for frame in frames]
        return [exchange for exchange in begun if not exchange.ids]

    def finish(self) -> list[ClientExchange]:
        # A side that was stopped between a message and its newline has broken no rule.
        said = next((exchange.said for exchange in reversed(self.exchanges) if exchange.said), None)
        frames = (exchange.frames[-1] for exchange in self.exchanges if exchange.frames)
        heard = max(frames, key=lambda frame: frame.order, default=None)
        for frame, is_open in ((said, self._stdin is not None), (heard, not self._stream.ended)):
            if frame and frame.misframed == UNTERMINATED and is_open:
                frame.misframed = None
        return super().finish()

    def roll_over(self) -> None:
        super().roll_over()
        self._stream.resume()
        self._ids, self._knows_all_ids = set(), False

    def _open_exchanges(self) -> list[ClientExchange]:
        return [self._stream]

    def _add_input(self, frame: Frame, at: float) -> ClientExchange:
        exchange = self._begin(at, Request())
        self._read_request(exchange, frame)
        self._sessions.place(exchange)
        self._await(exchange, None)
        self._ids.update(map(repr, exchange.ids))
        self._knows_all_ids &= bool(frame.messages)
        return exchange

    def _add_output(self, frame: Frame, at: float) -> ClientExchange:
        responses = [message for message in frame.messages if message.is_response]
        askers = [self._asker(r, None) or self._misnumbered(r) for r in responses]
        owner = next(filter(None, askers), None) or self._bystander(frame)
        self._builder.add(owner, frame, at)
        if responses:
            self._sessions.note_response(owner)
        return owner

    def _misnumbered(self, response: Message) -> ClientExchange | None:
        """A result with an id that was never sent can only be meant for the one request open."""
        never_sent = self._knows_all_ids and repr(response.id) not in self._ids
        if response.is_result and never_sent and len(self._awaited) == 1:
            return self._awaited.popitem()[1]
        return None

    def _bystander(self, frame: Frame) -> ClientExchange:
        """For what answers no request: the subscription that it names, or the only request open."""
        if not frame.messages or frame.messages[0].is_response:
            return self._stream
        subscription = dig(frame.messages[0].params, "_meta", names.SUBSCRIPTION_ID)
        waiting = [
            exchange
            for exchange in self._awaited.values()
            if (exchange.method == "subscriptions/listen") == (subscription is not None)
            if subscription is None or subscription in exchange.ids
        ]
        # A request that only tries the other era may be the last of its revision.
        is_sure = len(waiting) == 1 and waiting[0].method != "server/discover"
        return waiting[0] if is_sure else self._stream


def _is_well_formed(message: Message) -> bool:
    body, meta = message.body, as_object(message.params.get("_meta"))
    half_modern = (names.PROTOCOL_VERSION in meta) != (names.CLIENT_CAPABILITIES in meta)
    return (
        body.get("jsonrpc") == "2.0"
        and message.frame.is_utf8
        and is_id(body.get("id", 0))
        and (message.is_response or message.method is not None)
        and not (message.is_notification and "id" in body)
        and isinstance(body.get("params", {}), dict)
        and not half_modern
    )
