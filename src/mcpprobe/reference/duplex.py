"""A client with one stream in each direction, as stdio and HTTP+SSE have."""

import asyncio
from collections.abc import Callable
from typing import Any

from mcpprobe.reference.protocol import Peer, RpcError
from mcpprobe.reference.server import Server


class Duplex:
    def __init__(self, server: Server, write: Callable[[bytes], None]) -> None:
        self._server, self._write = server, write
        self._peer = Peer(self._send)
        self._tasks: set[asyncio.Task[None]] = set()

    def take(self, raw: bytes) -> None:
        task = asyncio.create_task(self._handle(raw))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def finish(self) -> None:
        """Let requests that need no more time be answered, and drop the rest."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=0.05)
        for task in self._tasks:
            task.cancel()

    async def _handle(self, raw: bytes) -> None:
        try:
            response = await self._server.receive(self._server.parse(raw), self._peer, self._send)
        except RpcError as error:
            response = self._server.refusal(error)
        if response is not None:
            self._send(response)

    def _send(self, message: Any) -> None:
        self._write(self._server.encode(message))
