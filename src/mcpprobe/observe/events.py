"""What a relay tells of the traffic. Each is told before its bytes are passed on."""

from collections.abc import Callable
from typing import Literal, NamedTuple

Headers = list[tuple[bytes, bytes]]


class Requested(NamedTuple):
    number: int  # of the HTTP request, in each of its events
    at: float
    verb: str
    url: str
    headers: Headers


class Said(NamedTuple):
    number: int
    chunk: bytes
    is_last: bool


class Replied(NamedTuple):
    number: int
    status: int
    headers: Headers


class Heard(NamedTuple):
    number: int
    at: float
    chunk: bytes


class Ended(NamedTuple):
    number: int
    at: float
    whole: bool  # the server finished its reply


class Failed(NamedTuple):
    """The server could not be reached, or its reply broke off."""

    number: int
    failure: str
    cause: str
    advice: str


class Piped(NamedTuple):
    pipe: Literal["stdin", "stdout", "stderr"]
    at: float
    chunk: bytes  # empty at the pipe's end


class Started(NamedTuple):
    pid: int


class Exited(NamedTuple):
    code: int | None
    signalled: bool


Event = Requested | Said | Replied | Heard | Ended | Failed | Piped | Started | Exited
Tell = Callable[[Event], None]
