"""What a client did, as its rules see it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mcpprobe.probes.kit.connection import Lost
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.spec import names
from mcpprobe.spec.revisions import MODERN
from mcpprobe.spec.terms import Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.frames import Frame, Message
from mcpprobe.wire.values import Object, as_object, dig


def spelled(header: str) -> str:
    """As a turn keeps it: in lower case, but for the one that the rules for servers look up."""
    is_session = header.lower() == names.SESSION_HEADER.lower()
    return names.SESSION_HEADER if is_session else header.lower()


@dataclass(eq=False)
class Session:
    """What one `initialize` began, or the requests of the modern era in one visit."""

    number: int
    revision: str | None
    opening: "Turn | None" = None  # its `initialize`, if that was seen
    id: str | None = None
    # Whether all of it is known to come from one client, and none of it to be missing.
    whole: bool = False
    continued: bool = False  # it was whole, and its start is in an earlier run of the tap
    capabilities: Object | None = None  # the server's, once it has declared them
    declared_at: int = 0  # where that falls in the order of all traffic
    last_used: int = 0
    first_served: "Turn | None" = None
    turns: list["Turn"] = field(default_factory=list)


@dataclass(eq=False)
class Turn(Exchange):
    """An exchange that someone else's client began."""

    said: Frame | None = None  # its body, once all of that has come
    scenario: str | None = None
    session: Session | None = field(default=None, repr=False)
    last_event_at: float | None = None  # these two by the clock of `started_at`
    ended_at: float | None = None

    @property
    def message(self) -> Message | None:
        return self.said.messages[0] if self.said and self.said.messages else None

    @property
    def params(self) -> Object:
        return self.message.params if self.message else {}

    @property
    def meta(self) -> Object:
        return as_object(self.params.get("_meta"))

    @property
    def verb(self) -> str:
        return self.request.verb

    @property
    def version(self) -> Any:
        """The protocol version that the request asks for, in either era."""
        if self.method == "initialize":
            return self.params.get("protocolVersion")
        return self.meta.get(names.PROTOCOL_VERSION)

    @property
    def client_info(self) -> Object:
        return as_object(self.params.get("clientInfo") or dig(self.meta, names.CLIENT_INFO))

    @property
    def in_whole_session(self) -> bool:
        return self.session is not None and self.session.whole

    @property
    def replied(self) -> int:
        """Where its response falls in the order of all traffic."""
        return self.response.frame.order if self.response else self.order

    def sent_header(self, name: str) -> str | None:
        return self.sent_headers.get(spelled(name))


@dataclass(eq=False)
class Visit:
    """One run of a client's command, or all that came while mcpprobe waited or listened in."""

    turns: list[Turn]
    scenario: str | None = None
    url: str | None = None  # of the MCP endpoint, as the client was given it
    # The client's only errand was to list the tools and call the first, so it had cause to go on.
    scripted: bool = False
    unfinished: Lost | None = None  # why it ended before the client was done

    def after(self, turn: Turn, frame: Frame | None = None) -> Iterator[Turn]:
        """What the client began once the response to `turn`, or this frame, was on its way."""
        order = frame.order if frame else turn.replied
        first = self._places[turn] + 1
        later = (self.turns[place] for place in range(first, len(self.turns)))
        return (other for other in later if other.order > order)

    def tried(self, revision: str) -> bool:
        """Whether a request was under this revision, or asked for it and got none that exists."""
        return any((turn.revision or turn.version) == revision for turn in self.turns)

    def gave_up(self) -> bool:
        """Whether what the client left undone was its own choice. Raises Lost if it was stopped."""
        if self.scripted and self.unfinished:
            raise self.unfinished
        return self.scripted

    @property
    def ran_its_course(self) -> bool:
        return self.scripted and self.unfinished is None

    @property
    def called(self) -> Turn | None:
        return next((turn for turn in self.turns if turn.method == "tools/call"), None)

    @cached_property
    def _places(self) -> dict[Turn, int]:
        return {turn: place for place, turn in enumerate(self.turns)}


@dataclass(frozen=True)
class Conduct:
    """A client's traffic under one revision."""

    revision: str
    transport: Transport
    visits: list[Visit]

    @property
    def modern(self) -> bool:
        return self.revision in MODERN

    @cached_property
    def turns(self) -> list[Turn]:
        """Those that this revision's rules bind."""
        return [turn for _, turn in self.by_visit()]

    @cached_property
    def sessions(self) -> list[Session]:
        return list(dict.fromkeys(turn.session for turn in self.turns if turn.session))

    def by_visit(self) -> Iterator[tuple[Visit, Turn]]:
        return ((v, t) for v in self.visits for t in v.turns if t.revision == self.revision)

    def messages(self) -> Iterator[tuple[Message, Turn]]:
        return ((m, turn) for turn in self.turns if turn.said for m in turn.said.messages)

    def requests(self, *methods: str) -> Iterator[Turn]:
        return (
            turn
            for turn in self.turns
            if turn.message and turn.message.is_request and turn.method
            if not methods or turn.method in methods
        )

    def posts(self) -> Iterator[Turn]:
        return (turn for turn in self.turns if turn.verb == "POST")

    def visit(self, scenario: str) -> Visit:
        for visit in self.visits:
            if visit.scenario == scenario:
                return visit
        raise Untestable(f"the scenario {scenario} was not played")
