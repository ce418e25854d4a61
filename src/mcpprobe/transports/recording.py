"""Telling a listener of all that passes through an ASGI application."""

import itertools
import time
from collections.abc import Callable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcpprobe.wire.events import (
    Event,
    Listener,
    RequestBody,
    RequestStart,
    ResponseBody,
    ResponseEnd,
    ResponseStart,
)


def local_url(scope: Scope) -> str:
    host, port = scope["server"]
    query = scope["query_string"].decode("latin-1")
    return f"http://{host}:{port}{scope['raw_path'].decode('latin-1')}{query and '?'}{query}"


class RecordingMiddleware:
    """Wraps an application. Its scope gains "number", by which it can tell of a failure."""

    def __init__(
        self, app: ASGIApp, listener: Listener, url: Callable[[Scope], str] = local_url
    ) -> None:
        self._app, self._listener, self._url = app, listener, url
        self._numbers = itertools.count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        number, whole = next(self._numbers), False

        def tell(event: Event) -> None:
            self._listener(event, number)

        async def receiving() -> Message:
            message = await receive()
            if message["type"] == "http.request":
                tell(RequestBody(message.get("body", b""), not message.get("more_body")))
            return message

        async def sending(message: Message) -> None:
            nonlocal whole
            if message["type"] == "http.response.start":
                tell(ResponseStart(message["status"], list(message.get("headers", ()))))
            else:
                tell(ResponseBody(time.time(), bytes(message.get("body", b""))))
                if whole := not message.get("more_body"):
                    tell(ResponseEnd(time.time(), whole=True))
            await send(message)

        tell(RequestStart(time.time(), scope["method"], self._url(scope), scope["headers"]))
        try:
            await self._app({**scope, "number": number}, receiving, sending)
        finally:
            if not whole:
                tell(ResponseEnd(time.time(), whole=False))
