"""A frame is one unit that a server sent: an HTTP body, an SSE event or a line on stdout.

Decoding is lenient and notes each flaw, so that one fault costs one probe and not all of them.
"""

import itertools
import json
import re
from dataclasses import dataclass, field
from typing import Any

from mcpprobe.wire import limits
from mcpprobe.wire.values import Object, as_object, dig, is_integer

# Puts all frames and requests in one order.
next_in_order = itertools.count().__next__

# Skips to just after the next mark that starts a value and lies outside any string.
_NEXT_VALUE = re.compile(rb'(?:[^"\[{,]++|"(?:[^"\\]++|\\.)*+")*+[\[{,]', re.DOTALL)
_WIDE_CHARACTER = re.compile(rb"[\xf0-\xf4]|\\u[dD][89abAB]")
_LARGE_BYTES = 4 * 2**20


@dataclass(eq=False, slots=True)
class Frame:
    raw: bytes
    value: Any = None
    is_json: bool = False
    is_utf8: bool = True
    has_nan: bool = False  # NaN or Infinity, which JSON lacks; read as 0
    limit: str | None = None  # the limit it broke; `raw` is then only its beginning
    misframed: str | None = None  # on stdout, how it differed from one line
    event: str | None = None  # SSE fields; `event` is None outside SSE
    event_id: str | None = None
    retry: int | None = None
    order: int = field(default_factory=next_in_order)
    messages: list["Message"] = field(default_factory=list)
    at: float = 0  # when it came
    values: int = 0  # about how many JSON values it holds
    is_repeat: bool = False  # its result is the very object that an earlier frame has

    @property
    def weight(self) -> int:
        """About how many bytes of memory it takes, raw and parsed."""
        fields = len(self.event or "") + len(self.event_id or "")
        # One emoji makes Python hold the whole text, and each copy, at four bytes a character.
        wide = len(self.raw) > _LARGE_BYTES and _WIDE_CHARACTER.search(self.raw)
        if self.is_repeat:
            return len(self.raw) + fields + 256
        return (8 if wide else 2) * len(self.raw) + fields + 64 * self.values + 256


@dataclass(eq=False, slots=True)
class Message:
    """An object that is meant as a JSON-RPC message, valid or not."""

    body: Object
    frame: Frame = field(repr=False)

    @property
    def id(self) -> Any:
        return self.body.get("id")

    @property
    def method(self) -> str | None:
        method = self.body.get("method")
        return method if isinstance(method, str) else None

    @property
    def params(self) -> Object:
        return as_object(self.body.get("params"))

    @property
    def is_response(self) -> bool:
        return "method" not in self.body or "result" in self.body or "error" in self.body

    @property
    def is_notification(self) -> bool:
        named_as_one = (self.method or "").startswith("notifications/")
        return not self.is_response and (named_as_one or "id" not in self.body)

    @property
    def is_request(self) -> bool:
        return not self.is_response and not self.is_notification

    @property
    def is_error(self) -> bool:
        return self.body.get("error") is not None

    @property
    def is_result(self) -> bool:
        return "result" in self.body and not self.is_error

    @property
    def result(self) -> Object:
        return as_object(self.body.get("result"))

    @property
    def code(self) -> int | None:
        code = dig(self.body, "error", "code")
        return int(code) if is_integer(code) else None


def oversized(beginning: bytes | bytearray, limit: str = limits.TOO_LARGE) -> Frame:
    return Frame(bytes(beginning[: limits.SAMPLE_BYTES]), limit=limit)


def decode(raw: bytes) -> Frame:
    if len(raw) > limits.MESSAGE_BYTES:
        return oversized(raw)
    frame = Frame(raw, values=_count_values(raw))
    if frame.values > limits.JSON_VALUES:
        return oversized(raw, limits.TOO_MANY_VALUES)
    if frame.weight > limits.REVISION_BYTES:  # parsing alone would take that much
        return oversized(raw, limits.TOO_MUCH_TRAFFIC)
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("utf-8-sig", "replace")
        frame.is_utf8 = False

    def constant(_name: str) -> int:
        frame.has_nan = True
        return 0

    try:
        value = json.loads(text, parse_constant=constant)
    except RecursionError:
        return oversized(raw, limits.TOO_DEEP)
    except json.JSONDecodeError:
        return frame
    except ValueError:  # valid JSON, with an integer that Python declines to read
        return oversized(raw, limits.TOO_MANY_DIGITS)
    if frame.values >= limits.JSON_DEPTH and _too_deep(value):
        return oversized(raw, limits.TOO_DEEP)
    frame.value, frame.is_json = value, True
    members = value if isinstance(value, list) else [value]
    frame.messages = [Message(member, frame) for member in members if _is_message(member)]
    return frame


def _count_values(raw: bytes) -> int:
    """Without parsing. Marks inside strings are told apart only when there are very many."""
    marks = sum(map(raw.count, (b"[", b"{", b",")))
    if marks <= limits.JSON_VALUES // 10:
        return marks
    count = position = 0
    while count <= limits.JSON_VALUES and (found := _NEXT_VALUE.match(raw, position)):
        count, position = count + 1, found.end()
    return count


def _is_message(value: Any) -> bool:
    """Tells a message, even a faulty one, from a JSON log line or a gateway's error object."""
    if not isinstance(value, dict):
        return False
    answers = "result" in value or isinstance(value.get("error"), dict)
    return "jsonrpc" in value or ("id" in value and answers)


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
