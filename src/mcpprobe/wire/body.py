"""An HTTP body: bounded decompression, and the parser for a body that is not a stream."""

import zlib
from collections.abc import Iterator

from mcpprobe.wire import limits
from mcpprobe.wire.frames import Frame, decode, oversized

_PIECE_BYTES = 2**18


class BodyParser:
    def __init__(self) -> None:
        self._body = bytearray()

    def feed(self, chunk: bytes) -> list[Frame]:
        self._body += chunk
        if len(self._body) <= limits.MESSAGE_BYTES:
            return []
        frame, self._body = oversized(self._body), bytearray()
        return [frame]

    def finish(self) -> list[Frame]:
        return [decode(bytes(self._body))] if self._body else []


class Inflater:
    """Undoes gzip or deflate in small pieces, so that a reader can stop at its own limit."""

    def __init__(self, content_encoding: str) -> None:
        compressed = content_encoding.strip().lower() in ("gzip", "x-gzip", "deflate")
        self._stream = zlib.decompressobj(zlib.MAX_WBITS | 32) if compressed else None

    def pieces(self, chunk: bytes) -> Iterator[bytes]:
        """Raises zlib.error for bytes that are not what the header said."""
        if self._stream is None:
            yield chunk
            return
        while not self._stream.eof and (piece := self._stream.decompress(chunk, _PIECE_BYTES)):
            yield piece
            chunk = self._stream.unconsumed_tail
