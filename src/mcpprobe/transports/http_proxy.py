"""The tap on HTTP: each request goes to the server, and each byte of its reply comes back."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection
from urllib.parse import urlsplit

import httpx
from starlette.datastructures import Headers as HeaderMap
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from mcpprobe.auth.credentials import Tls
from mcpprobe.transports.network import check_route, explain, proxy_for, tls_context
from mcpprobe.wire.events import Failed, Headers, Listener
from mcpprobe.wire.exchange import Failure

# These belong to one connection, and the tap has two.
_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"te", b"upgrade", b"expect"}
_LOOPBACK = r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"
_IDLE_SECONDS = 2  # less than servers keep an idle connection, so that none closes as it is reused


class OriginGuard:
    """Turns away what a web page sends, even one whose name has been rebound to loopback."""

    def __init__(self, app: ASGIApp, origins: Collection[str]) -> None:
        self._app, self._origins = app, origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = HeaderMap(scope=scope)
        origins = (origin for origin in headers.getlist("origin") if origin not in self._origins)
        is_local = all(re.fullmatch(f"https?://{_LOOPBACK}", origin) for origin in origins)
        is_ours = re.fullmatch(_LOOPBACK, headers.get("host", "").lower())
        is_embedded = headers.get("sec-fetch-site") == "cross-site" and "origin" not in headers
        if is_local and is_ours and not is_embedded and scope["raw_path"].startswith(b"/"):
            return await self._app(scope, receive, send)
        refusal = PlainTextResponse("mcpprobe tap does not serve this Origin or Host", 403)
        return await refusal(scope, receive, send)


class _Body(httpx.AsyncByteStream):
    def __init__(self, receive: Receive) -> None:
        self.read = asyncio.Event()
        self._receive = receive

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while not self.read.is_set():
            message = await self._receive()
            if not message.get("more_body"):
                self.read.set()
            if message["type"] == "http.disconnect":
                raise asyncio.CancelledError  # half a request must not look like a whole one
            if chunk := message.get("body"):
                yield bytes(chunk)

    async def disconnected(self) -> None:
        await self.read.wait()
        while (await self._receive())["type"] != "http.disconnect":
            pass


class Forwarder:
    """An ASGI application. It follows no redirect, keeps no cookie and never leaves the origin."""

    def __init__(
        self, url: str, local_path: str, listener: Listener, tls: Tls | None = None
    ) -> None:
        self._server, self._local_path, self._listener = urlsplit(url), local_path, listener
        check_route(url, tls)
        self._transport = httpx.AsyncHTTPTransport(
            verify=tls_context(self._server.scheme, tls),
            proxy=proxy_for(url),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS),
        )
        self._host = httpx.URL(url).netloc

    def url(self, scope: Scope) -> str:
        path, query = scope["raw_path"].decode("latin-1"), scope["query_string"].decode("latin-1")
        if path == self._local_path:
            own = self._server.query if query != self._server.query else ""
            path, query = self._server.path or "/", "&".join(filter(None, (own, query)))
        return f"{self._server.scheme}://{self._server.netloc}{path}{query and '?'}{query}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """When the host hangs up so does the tap, since that is how a host cancels."""
        body = _Body(receive)
        tasks = [
            asyncio.create_task(self._relay(scope, body, receive, send)),
            asyncio.create_task(body.disconnected()),
        ]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def close(self) -> None:
        await self._transport.aclose()

    async def _relay(self, scope: Scope, body: _Body, receive: Receive, send: Send) -> None:
        headers = [(b"host", self._host), *_end_to_end(scope["headers"], b"host")]
        try:
            request = httpx.Request(scope["method"], self.url(scope), headers=headers, stream=body)
            response = await self._transport.handle_async_request(request)
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            failure, cause, advice = explain(error)
            async for _ in body:
                pass  # so that the record shows what the host asked
            self._listener(Failed(failure, cause, advice), scope["number"])
            await PlainTextResponse(f"mcpprobe tap: {cause}", 502)(scope, receive, send)
            return
        try:
            fields = _end_to_end(response.headers.raw, b"transfer-encoding")
            await send(
                {"type": "http.response.start", "status": response.status_code, "headers": fields}
            )
            async for chunk in response.aiter_raw():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        except (httpx.HTTPError, OSError):
            # Leaving the reply unfinished breaks the host's connection in its turn.
            self._listener(Failed(Failure.CLOSED, "the reply broke off"), scope["number"])
        finally:
            await response.aclose()


def _end_to_end(headers: Headers, also_dropped: bytes) -> Headers:
    return [pair for pair in headers if pair[0].lower() not in (*_HOP_BY_HOP, also_dropped)]
