"""Puts a fixture on a loopback port."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from mcpprobe.reference.fixtures import load
from mcpprobe.reference.old_sse import STREAM_PATH
from mcpprobe.reference.web import MCP_PATH, Web


class _Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # signals are for the program that hosts it


@asynccontextmanager
async def serving(fixture: str, transport: str = "http", port: int = 0) -> AsyncIterator[str]:
    """Serves on the running event loop, and yields the transport's URL. Port 0 is any free one."""
    parts = load(fixture)
    config = uvicorn.Config(
        parts[Web](parts),
        lifespan="off",
        ws="none",
        interface="asgi3",
        log_config=None,
        log_level="critical",
        server_header=False,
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
