"""One request and all that came back for it, before redaction."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from mcpprobe.wire.frames import Frame, Message, decode, next_in_order
from mcpprobe.wire.request import AUTO, Bearer, Request
from mcpprobe.wire.values import Object, as_object, dig


class Failure(StrEnum):
    """Why an exchange has no usable reply."""

    UNREACHABLE = "unreachable"  # no connection or no process
    CLOSED = "closed"
    TIMEOUT = "timeout"
    LIMIT = "limit"
    REDIRECT = "redirect"  # sent somewhere that mcpprobe does not go
    BARRED = "barred"  # not sent, because the URL that the server named is off limits


@dataclass(eq=False)
class Process:
    """What a stdio server did apart from its messages."""

    stderr: bytes = b""  # only the end
    stderr_bytes: int = 0
    exit_code: int | None = None
    signalled: bool = False


@dataclass(eq=False)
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
    elapsed: float | None = None
    retried: bool = False  # an earlier attempt at the same request failed
    includes_startup: bool = False
    session_expired: bool = False  # it got 404 in a session that mcpprobe had not ended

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
        return status in (408, 429, 502, 503, 504) or 520 <= status <= 530

    @property
    def from_gateway(self) -> bool:
        """A reply that may be a proxy's, a firewall's or a crash handler's."""
        status = self.status or 0
        generic = self.media_type == "text/html" or status in (403, 407, 413) or status >= 500
        return self.busy or (generic and self.response is None)

    def header(self, name: str) -> str | None:
        values = [value for key, value in self.headers if key.lower() == name.lower()]
        return ", ".join(values) if values else None

    def fail(self, failure: Failure, cause: str, advice: str = "") -> None:
        if self.failure is None:
            self.failure, self.cause, self.advice = failure, cause, advice

    def time_out(self, seconds: float) -> None:
        self.fail(Failure.TIMEOUT, f"no response came within {round(seconds, 2):g} s")


def resembles(sent_id: Any, returned_id: Any) -> bool:
    """Whether an id is meant as the one sent, even if its type or encoding was mangled."""
    if sent_id == returned_id or str(sent_id) == str(returned_id):
        return returned_id is not None
    if isinstance(sent_id, str) and isinstance(returned_id, str) and not sent_id.isascii():
        return sent_id.encode("ascii", "ignore") == returned_id.encode("ascii", "ignore")
    return False
