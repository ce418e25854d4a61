"""The reference server over stdio."""

import asyncio
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

from mcpprobe.reference.duplex import Duplex
from mcpprobe.reference.server import Parts


class Stdio:
    def __init__(self, parts: Parts) -> None:
        self.server = parts.server()

    async def run(self) -> None:
        self.announce()
        duplex = Duplex(self.server, self.write)
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def read() -> None:  # a thread, because not every kind of stdin can be polled
            with suppress(RuntimeError):
                for line in self.lines():
                    loop.call_soon_threadsafe(duplex.take, line)
                loop.call_soon_threadsafe(ended.set)

        threading.Thread(target=read, daemon=True).start()
        await ended.wait()
        await duplex.finish()

    def lines(self) -> Iterator[bytes]:
        with open(os.dup(0), "rb") as lines:  # noqa: PTH123
            yield from filter(bytes.strip, lines)

    def announce(self) -> None:
        print(f"{self.server.info['name']} is listening on stdio", file=sys.stderr, flush=True)

    def frame(self, message: bytes) -> bytes:
        return message + b"\n"

    def write(self, message: bytes) -> None:
        sys.stdout.buffer.write(self.frame(message))
        sys.stdout.buffer.flush()


def serve_stdio(parts: Parts) -> None:
    asyncio.run(parts[Stdio](parts).run())
