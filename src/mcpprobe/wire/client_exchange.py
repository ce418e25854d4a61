"""Exchanges and sessions that someone else's client began."""

from dataclasses import dataclass, field
from typing import Any

from mcpprobe.spec import names
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.frames import Frame, Message
from mcpprobe.wire.values import Object, as_object, dig


def header_key(header: str) -> str:
    """In lower case, but for the one header that the rules for servers look up."""
    is_session = header.lower() == names.SESSION_HEADER.lower()
    return names.SESSION_HEADER if is_session else header.lower()


@dataclass(eq=False)
class ClientSession:
    """What one `initialize` began, or the requests of the modern era in one run of a client."""

    number: int
    revision: str | None
    opening: "ClientExchange | None" = None  # its `initialize`, if that was seen
    id: str | None = None
    # Whether all of it is known to come from one client, and none of it to be missing.
    whole: bool = False
    continued: bool = False  # it was whole, and its start is in an earlier run of the tap
    capabilities: Object | None = None  # the server's, once it has declared them
    declared_at: int = 0  # where that falls in the order of all traffic
    last_used: int = 0  # likewise
    first_served: "ClientExchange | None" = None
    exchanges: list["ClientExchange"] = field(default_factory=list)


@dataclass(eq=False, frozen=True)
class ClientExchange(Exchange):
    """An exchange that someone else's client began."""

    said: Frame | None = None  # its body, once all of that has come
    scenario: str | None = None
    session: ClientSession | None = field(default=None, repr=False)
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
        return self.sent_headers.get(header_key(name))
