"""An HTTP body: bounded decompression, and the parser for a body that is not a stream."""

import zlib
from collections.abc import Iterator

from mcpprobe.wire import limits
from mcpprobe.wire.frames import Frame, decode, oversized

_PIECE_BYTES = 2**16
_EITHER_HEADER = zlib.MAX_WBITS | 32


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
        body, self._body = bytes(self._body), bytearray()
        return [decode(body)] if body else []


class Inflater:
    """Undoes gzip or deflate in small pieces, so that a reader can stop at its own limit."""

    def __init__(self, content_encoding: str) -> None:
        encoding = content_encoding.strip().lower()
        compressed = encoding in ("gzip", "x-gzip", "deflate", "br", "zstd", "compress")
        self._stream = zlib.decompressobj(_EITHER_HEADER) if compressed else None

    def pieces(self, chunk: bytes) -> Iterator[bytes]:
        """Raises zlib.error for compressed bytes that are neither."""
        if self._stream is None:
            yield chunk
            return
        while True:
            if self._stream.eof:  # a server may compress each event by itself
                chunk, self._stream = self._stream.unused_data, zlib.decompressobj(_EITHER_HEADER)
            piece = self._stream.decompress(chunk, _PIECE_BYTES)
            chunk = self._stream.unconsumed_tail
            if not piece and not self._stream.eof:
                return
            yield piece
