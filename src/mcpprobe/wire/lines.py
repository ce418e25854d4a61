"""A stdio server's output, from chunks that may be split at any byte.

The rule is one message a line. The usual ways of breaking it are read all the same and marked,
because a reply that cannot be read would leave nothing but a timeout to report.
"""

import json
import re

from mcpprobe.wire import limits
from mcpprobe.wire.frames import Frame, decode, oversized

HEADER_FRAMED = "framed by a Content-Length header"
SPREAD = "spread over several lines"
UNTERMINATED = "not followed by a newline"

_LENGTH_HEADER = re.compile(rb"content-length: *(\d{1,7})\s*", re.IGNORECASE)
_OBJECT_START = re.compile(r"[ \t\r]*\{")
_DECODER = json.JSONDecoder()
_SALVAGE_BYTES = 2**20


class LineParser:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._searched = 0  # how much of the buffer is known to hold no newline
        self._skipping = False  # inside a line that broke the size limit
        self._announced: int | None = None  # a Content-Length whose headers are being read
        self._body_length: int | None = None  # the same, once they have ended
        self._spread = bytearray()  # the lines so far of an indented object
        self._unterminated: Frame | None = None

    def feed(self, chunk: bytes) -> list[Frame]:
        self._buffer += chunk
        frames: list[Frame] = []
        while self._advance(frames):
            pass
        if self._skipping or len(self._buffer) > limits.MESSAGE_BYTES:
            if not self._skipping:
                frames.append(oversized(self._buffer))
            self._buffer, self._searched, self._skipping = bytearray(), 0, True
        elif self._may_be_whole():
            # The newline may never come. If it does, it clears the mark.
            found, rest = self._leading_messages(bytes(self._buffer))
            frames += found
            self._buffer, self._searched = bytearray(rest), 0
        return frames

    def finish(self) -> list[Frame]:
        rest = bytes(self._spread + self._buffer)
        self._spread, self._buffer = bytearray(), bytearray()
        return [decode(rest)] if rest.strip() else []

    def _may_be_whole(self) -> bool:
        in_a_line = not self._spread and self._body_length is None
        return in_a_line and len(self._buffer) <= _SALVAGE_BYTES and self._buffer.endswith(b"}")

    def _advance(self, frames: list[Frame]) -> bool:
        if self._body_length is not None:
            if len(self._buffer) < self._body_length:
                return False
            frames.append(_marked(decode(self._cut(self._body_length)), HEADER_FRAMED))
            self._body_length = None
            return True
        end = self._buffer.find(b"\n", self._searched)
        if end < 0:
            self._searched = len(self._buffer)
            return False
        line = self._cut(end + 1)[:-1]
        if not self._skipping:
            frames += self._take(line)
        self._skipping = False
        return True

    def _cut(self, length: int) -> bytes:
        taken = bytes(self._buffer[:length])
        del self._buffer[:length]
        self._searched = 0
        return taken

    def _take(self, line: bytes) -> list[Frame]:
        if self._spread:
            return self._continue_spread(line)
        if not line.strip():
            if self._unterminated:
                self._unterminated.misframed = None
            self._body_length, self._announced, self._unterminated = self._announced, None, None
            return []
        self._unterminated = None
        if header := _LENGTH_HEADER.fullmatch(line):
            self._announced = int(header[1])
            return []
        if self._announced is not None and line.lower().startswith(b"content-type:"):
            return []
        self._announced = None
        if line.rstrip() == b"{":
            self._spread += line + b"\n"
            return []
        frame = decode(line.rstrip(b"\r"))
        if frame.is_json or frame.limit:
            return [frame]
        found, rest = self._leading_messages(line)
        return found + self._take(rest) if found else [frame]

    def _continue_spread(self, line: bytes) -> list[Frame]:
        closes = line.rstrip() == b"}"
        if closes or (line[:1] in b' \t"' and len(self._spread) < _SALVAGE_BYTES):
            self._spread += line + b"\n"
            if not closes:
                return []
        frame = decode(bytes(self._spread[:-1]))
        self._spread = bytearray()
        return [_marked(frame, SPREAD)] + ([] if closes else self._take(line))

    def _leading_messages(self, raw: bytes) -> tuple[list[Frame], bytes]:
        """The whole messages that `raw` begins with, and what follows them."""
        frames: list[Frame] = []
        # One character a byte, so that offsets agree.
        text, start = raw.decode("latin-1") if len(raw) <= _SALVAGE_BYTES else "", 0
        while opening := _OBJECT_START.match(text, start):
            try:
                _, end = _DECODER.raw_decode(text, opening.end() - 1)
            except (ValueError, RecursionError):
                break
            frame = decode(raw[start:end])
            if not frame.messages:
                break
            self._unterminated, self._announced = _marked(frame, UNTERMINATED), None
            frames.append(frame)
            start = end
        return frames, raw[start:]


def _marked(frame: Frame, how: str) -> Frame:
    if frame.messages:
        frame.misframed = how
    return frame
