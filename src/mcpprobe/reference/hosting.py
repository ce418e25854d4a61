"""Puts a fixture on a loopback port."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from mcpprobe.reference.fixtures import load
from mcpprobe.reference.guard import MCP_PATH
from mcpprobe.reference.old_sse import STREAM_PATH
from mcpprobe.reference.web import SPELLINGS, Web


class _Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # signals are for the program that hosts it


class _KeepsSpellings(H11Protocol):
    def data_received(self, data: bytes) -> None:
        super().data_received(data)  # it starts a request's task, which has yet to run
        head = data.partition(b"\r\n\r\n")[0].split(b"\r\n")[1:]
        if self.scope is not None:
            scope: Any = self.scope
            scope.setdefault(SPELLINGS, [line.partition(b":")[0] for line in head])


@asynccontextmanager
async def serving(fixture: str, transport: str = "http", port: int = 0) -> AsyncIterator[str]:
    """Serves on the running event loop, and yields the transport's URL. Port 0 is any free one."""
    parts = load(fixture)
    async with hosting(parts[Web](parts), transport, port) as url:
        yield url


@asynccontextmanager
async def hosting(app: ASGIApp, transport: str, port: int = 0) -> AsyncIterator[str]:
    config = uvicorn.Config(
        app,
        http=_KeepsSpellings,
        lifespan="off",
        ws="none",
        interface="asgi3",
        log_config=None,
        log_level="critical",
        server_header=False,
        # A client that is busy when an idle connection closes loses its next request on it.
        timeout_keep_alive=3600,
    )
    server = _Guest(config)
    # asyncio turns off Nagle's delay only for a socket that names its protocol.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen()
        task = asyncio.create_task(server.serve([listener]))
        try:
            path = STREAM_PATH if transport == "sse" else MCP_PATH
            yield f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
        finally:
            server.should_exit = server.force_exit = True
            await task
