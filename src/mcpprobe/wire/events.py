"""What happens on a connection, as bytes. A relay tells of each before it passes the bytes on."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from mcpprobe.wire.exchange import Failure

Headers = list[tuple[bytes, bytes]]
Pipe = Literal["stdin", "stdout", "stderr"]


class RequestStart(NamedTuple):
    at: float
    verb: str
    url: str
    headers: Headers


class RequestBody(NamedTuple):
    chunk: bytes
    is_last: bool


class ResponseStart(NamedTuple):
    status: int
    headers: Headers


class ResponseBody(NamedTuple):
    at: float
    chunk: bytes


class ResponseEnd(NamedTuple):
    at: float
    whole: bool  # the server finished its reply


class Failed(NamedTuple):
    """The server could not be reached or started, or its reply broke off."""

    failure: Failure
    cause: str
    advice: str = ""


class PipeData(NamedTuple):
    pipe: Pipe
    at: float
    chunk: bytes  # empty at the pipe's end


class ProcessStart(NamedTuple):
    pid: int


class ProcessExit(NamedTuple):
    code: int | None
    signalled: bool


Event = (
    RequestStart
    | RequestBody
    | ResponseStart
    | ResponseBody
    | ResponseEnd
    | Failed
    | PipeData
    | ProcessStart
    | ProcessExit
)
# Takes an event, and the number of the HTTP request that it belongs to.
Listener = Callable[[Event, int], None]
