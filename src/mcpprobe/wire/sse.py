"""Server-sent events, from chunks that may be split at any byte."""

import codecs
import re

from mcpprobe.wire import limits
from mcpprobe.wire.frames import Frame, decode, oversized

_LINE_END = re.compile(rb"\r\n|\r|\n")
_ROOM_FOR_FIELDS = 2**12


class EventParser:
    """Yields a frame for each block that has a field. Comments yield nothing."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data = bytearray()
        self._fields: dict[bytes, bytes] = {}
        self._size = 0  # of the lines since the last frame, comments included
        self._after_cr = False
        self._first_line = True

    def feed(self, chunk: bytes) -> list[Frame]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        *complete, rest = _LINE_END.split(chunk)
        frames = []
        for piece in complete:
            line = bytes(self._line + piece)
            self._line.clear()
            self._size += len(line) + 1
            if frame := self._take(line):
                frames.append(frame)
        self._line += rest
        if self._size + len(self._line) > limits.MESSAGE_BYTES + _ROOM_FOR_FIELDS:
            frames.append(oversized(self._data or self._line))
            self._line, self._data, self._size = bytearray(), bytearray(), 0
        return frames

    def finish(self) -> list[Frame]:
        """A block that the stream ended inside is no event."""
        return []

    def _take(self, line: bytes) -> Frame | None:
        if self._first_line:
            line, self._first_line = line.removeprefix(codecs.BOM_UTF8), False
        if not line:
            return self._dispatch()
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value + b"\n"
        elif name in (b"event", b"id", b"retry"):
            self._fields[name] = value
        return None

    def _dispatch(self) -> Frame | None:
        data, fields = self._data, self._fields
        self._data, self._fields = bytearray(), {}
        if not data and not fields:
            return None
        self._size = 0
        del data[-1:]
        frame = decode(bytes(data))
        frame.event = fields.get(b"event", b"").decode(errors="replace") or "message"
        if b"id" in fields and b"\0" not in fields[b"id"]:
            frame.event_id = fields[b"id"].decode(errors="replace")
        if re.fullmatch(rb"\d{1,15}", fields.get(b"retry", b"")):
            frame.retry = int(fields[b"retry"])
        return frame
