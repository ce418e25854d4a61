"""One request and all that came back for it, before redaction.

An exchange is frozen. Its reply is written by `ExchangeBuilder`, and the rest by its own methods.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, TypedDict, Unpack

from mcpprobe.wire import limits
from mcpprobe.wire.frames import Frame, Message, decode, next_in_order
from mcpprobe.wire.request import AUTO, Bearer, Request
from mcpprobe.wire.values import Object, as_object, dig, is_integer

_PROXIES = ("nginx", "openresty", "envoy", "caddy", "apache", "traefik", "cloudflare", "haproxy")


class Failure(StrEnum):
    """Why an exchange has no usable reply."""

    UNREACHABLE = "unreachable"  # no connection or no process
    CLOSED = "closed"
    TIMEOUT = "timeout"
    LIMIT = "limit"
    REDIRECT = "redirect"  # sent somewhere that mcpprobe does not go
    BLOCKED = "barred"  # not sent, because the URL that the server named is off limits


@dataclass(eq=False)
class Process:
    """What a stdio server did apart from its messages."""

    stderr: bytes = b""  # only the end
    stderr_bytes: int = 0
    exit_code: int | None = None
    signalled: bool = False

    def add_stderr(self, chunk: bytes) -> None:
        self.stderr = (self.stderr + chunk)[-limits.SAMPLE_BYTES :]
        self.stderr_bytes += len(chunk)


class Marks(TypedDict, total=False):
    """What the sender comes to know of an exchange, which no byte of its reply says."""

    revision: str | None
    timeout: float
    retried: bool
    abandoned: bool
    left_open: bool
    session_expired: bool
    overloaded: bool
    includes_startup: bool


@dataclass(eq=False, frozen=True)
class Exchange:
    request: Request
    body: bytes = b""
    url: str | None = None
    sent_headers: dict[str, str] = field(default_factory=dict)
    bearer: Bearer = field(default=AUTO, repr=False)

    # The revision whose rules bind the reply, the connection's number, and the probe that asked.
    revision: str | None = None
    connection: int = 0
    probe: str | None = None
    declared: Object = field(default_factory=dict)  # the client capabilities in force

    status: int | None = None
    headers: list[tuple[str, str]] = field(default_factory=list)
    redirects: list[tuple[int, str]] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    responses: list[Message] = field(default_factory=list)
    process: Process | None = None  # set on the exchange that stands for a whole stdio process
    ended: bool = False  # the server finished its HTTP reply or closed its output
    left_open: bool = False  # the server kept the stream open after the response
    abandoned: bool = False  # mcpprobe cancelled the request or stopped listening
    failure: Failure | None = None
    cause: str = ""  # the failure, in mcpprobe's own words
    advice: str = ""  # what the user can do about it

    order: int = field(default_factory=next_in_order)  # comparable with the order of frames
    started_at: float = 0.0  # seconds since the epoch
    timeout: float = 0.0  # seconds from then that the response is waited for
    hurried: bool = False  # that is less than the user allowed
    elapsed: float | None = None
    retried: bool = False  # an earlier attempt at the same request failed
    includes_startup: bool = False
    session_expired: bool = False  # it got 404 in a session that mcpprobe had not ended
    overloaded: bool = False  # a refusal for load, though its status does not say so

    @cached_property
    def sent(self) -> Any:
        """The JSON that was sent, or None."""
        return decode(self.body).value

    @cached_property
    def ids(self) -> list[Any]:
        """The ids that call for a response: one for a request, several for a batch."""
        members = self.sent if isinstance(self.sent, list) else [self.sent]
        return [m["id"] for m in map(as_object, members) if "id" in m and "method" in m]

    @property
    def method(self) -> str | None:
        return self.request.method

    @property
    def response(self) -> Message | None:
        return self.responses[0] if self.responses else None

    @property
    def answered(self) -> bool:
        refused = any(response.id is None for response in self.responses)
        return refused or len(self.responses) >= max(1, len(self.ids))

    @property
    def messages(self) -> list[Message]:
        return [message for frame in self.frames for message in frame.messages]

    @property
    def is_result(self) -> bool:
        return self.response is not None and self.response.is_result

    @property
    def is_error(self) -> bool:
        return self.response is not None and self.response.is_error

    @property
    def result(self) -> Object:
        """The result, or an empty object when there is none or it is no object."""
        return self.response.result if self.response else {}

    @property
    def asks_for_task(self) -> bool:
        """The request has the `task` parameter of 2025-11-25."""
        return dig(self.sent, "params", "task") is not None

    @property
    def is_complete(self) -> bool:
        """It has the method's own result, and not a request for input or a task."""
        is_task = "task" in self.result and self.asks_for_task
        interim = self.result.get("resultType") in ("input_required", "task")
        return self.is_result and not interim and not is_task

    @property
    def is_tool_error(self) -> bool:
        return self.result.get("isError") is True

    @property
    def input_requests(self) -> Object:
        return as_object(self.result.get("inputRequests"))

    @property
    def code(self) -> int | None:
        return self.response.code if self.response else None

    @property
    def error_data(self) -> Any:
        return dig(self.response.body, "error", "data") if self.response else None

    @property
    def http_error(self) -> bool:
        return self.status is not None and self.status >= 400

    @property
    def media_type(self) -> str:
        return (self.header("content-type") or "").partition(";")[0].strip().lower()

    @property
    def is_stream(self) -> bool:
        return self.media_type == "text/event-stream"

    @property
    def endpoint(self) -> str | None:
        """The address announced in an HTTP+SSE `endpoint` event."""
        for frame in self.frames[:10]:
            if frame.event == "endpoint":
                # Some servers wrongly wrap it in JSON.
                wrapped = [frame.value, *as_object(frame.value).values()]
                plain = frame.raw.decode(errors="replace").strip()
                return next((value for value in wrapped if isinstance(value, str)), plain)
        return None

    @property
    def gated(self) -> bool:
        challenged = "bearer" in (self.header("www-authenticate") or "").lower()
        return self.status == 401 or (self.status == 403 and challenged)

    @property
    def busy(self) -> bool:
        """Refused for load or by a gateway, which says nothing about the request."""
        status = self.status or 0
        return self.is_limited or status in (408, 502, 504) or 520 <= status <= 530

    @property
    def is_limited(self) -> bool:
        """Refused for load."""
        return self.overloaded or self.status in (429, 503)

    @property
    def is_proxied(self) -> bool:
        """The reply's headers show a proxy, which may have changed them."""
        server = (self.header("server") or "").lower()
        return self.header("via") is not None or any(name in server for name in _PROXIES)

    @property
    def from_gateway(self) -> bool:
        """A reply that may be a proxy's, a firewall's or a crash handler's."""
        status = self.status or 0
        generic = self.media_type == "text/html" or status in (403, 407, 413) or status >= 500
        return self.busy or (generic and self.response is None)

    def header(self, name: str) -> str | None:
        values = [value for key, value in self.headers if key.lower() == name.lower()]
        return ", ".join(values) if values else None

    def asked(self, response: Message) -> bool:
        return any(resembles(id_, response.id) for id_ in self.ids)

    def mark(self, **marks: Unpack[Marks]) -> None:
        write_fields(self, **marks)

    def stop_clock(self, at: float) -> None:
        if self.elapsed is None:
            write_fields(self, elapsed=max(at - (self.started_at or at), 0))

    def fail(self, failure: Failure, cause: str, advice: str = "") -> None:
        """The first failure stands."""
        if self.failure is None:
            write_fields(self, failure=failure, cause=cause, advice=advice)

    def time_out(self, seconds: float) -> None:
        note = ", a wait cut short after earlier timeouts" * (
            self.hurried and seconds == self.timeout
        )
        what = "no response came"
        if self.status not in (None, 202) and not self.is_stream:
            is_usual = self.media_type in ("application/json", "text/html", "text/plain")
            kind = f" with {self.media_type}" if is_usual else ""
            what = f"HTTP {self.status} came{kind}, and its body did not end"
        self.fail(Failure.TIMEOUT, f"{what} within {round(seconds, 2):g} s{note}")

    def redirect(self, location: str) -> None:
        self.redirects.append((self.status or 0, location))

    def resume(self) -> None:
        """A stream that broke off is about to be picked up again."""
        write_fields(self, failure=None)


def write_fields(exchange: Exchange, **values: Any) -> None:
    """Only for this package."""
    vars(exchange).update(values)


def id_key(id_: Any) -> str:
    """The same for an id and for its echo, even if the server mangled its type or encoding."""
    text = str(int(id_) if is_integer(id_) else id_)
    return text.encode("ascii", "ignore").decode() or text


def resembles(sent_id: Any, returned_id: Any) -> bool:
    return returned_id is not None and id_key(sent_id) == id_key(returned_id)
