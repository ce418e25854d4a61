"""An ASGI application on a loopback port, and telling of all that passes through it."""

import asyncio
import itertools
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from mcpprobe.errors import UsageError
from mcpprobe.observe.events import Ended, Heard, Replied, Requested, Said, Tell

_IDLE_SECONDS = 3600  # when a connection closes is for the client to say


@asynccontextmanager
async def listening(app: ASGIApp, port: int = 0) -> AsyncIterator[str]:
    """Yields the origin. Unlike uvicorn's own server, it adds no header and stops at once."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        interface="asgi3",
        log_config=None,
        log_level="critical",
        proxy_headers=False,
        timeout_keep_alive=_IDLE_SECONDS,
    )
    state = ServerState()
    try:
        server = await asyncio.get_running_loop().create_server(
            lambda: H11Protocol(config, state, {}), "127.0.0.1", port, family=socket.AF_INET
        )
    except OSError as error:
        raise UsageError(f"Port {port} cannot be used. Choose another with --port.") from error
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for connection in list(state.connections):
            connection.transport.abort()
        for task in state.tasks:
            task.cancel()
        await asyncio.gather(*state.tasks, return_exceptions=True)


def local_url(scope: Scope) -> str:
    host, port = scope["server"]
    query = scope["query_string"].decode("latin-1")
    return f"http://{host}:{port}{scope['raw_path'].decode('latin-1')}{query and '?'}{query}"


class Witnessed:
    """Wraps an application. Its scope gains "number", by which it can tell of a failure."""

    def __init__(self, app: ASGIApp, tell: Tell, url: Callable[[Scope], str] = local_url) -> None:
        self._app, self._tell, self._url = app, tell, url
        self._numbers = itertools.count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        tell, number, whole = self._tell, next(self._numbers), False

        async def receiving() -> Message:
            message = await receive()
            if message["type"] == "http.request":
                tell(Said(number, message.get("body", b""), not message.get("more_body")))
            return message

        async def sending(message: Message) -> None:
            nonlocal whole
            if message["type"] == "http.response.start":
                tell(Replied(number, message["status"], list(message.get("headers", ()))))
            else:
                tell(Heard(number, time.time(), bytes(message.get("body", b""))))
                if whole := not message.get("more_body"):
                    tell(Ended(number, time.time(), whole=True))
            await send(message)

        tell(Requested(number, time.time(), scope["method"], self._url(scope), scope["headers"]))
        try:
            await self._app({**scope, "number": number}, receiving, sending)
        finally:
            if not whole:
                tell(Ended(number, time.time(), whole=False))
