"""The reference server over HTTP: `/mcp` for Streamable HTTP and `/sse` for HTTP+SSE."""

import re
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from mcpprobe.reference.authority import Authority
from mcpprobe.reference.guard import MCP_PATH, Guard
from mcpprobe.reference.old_sse import POST_PATH, STREAM_PATH, OldSse
from mcpprobe.reference.protocol import META, MODERN_REVISIONS, RpcError, member
from mcpprobe.reference.server import Parts
from mcpprobe.reference.sessions import Refused, Sessions
from mcpprobe.reference.stateless import Stateless, json_response
from mcpprobe.reference.upstream import FORECAST_PATH, SEEN_PATH

SPELLINGS = "mcpprobe.spellings"  # in the scope: header names before ASGI lowers their case

_LOCAL_ORIGIN = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")


class Web:
    """An ASGI application."""

    cors_headers = "*"  # those that a page of an allowed origin may send and read

    def __init__(self, parts: Parts) -> None:
        self.server = parts.server()
        self.profile = self.server.profile
        self.stateless = parts[Stateless](self.server)
        self.sessions = parts[Sessions](self.server)
        self.old_sse = parts[OldSse](self.server)
        self.guard = parts[Guard](parts[Authority]())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        origin = request.headers.get("origin")
        is_page = origin is not None and self.allows(origin)
        try:
            is_preflight = is_page and request.method == "OPTIONS"
            response = Response(status_code=204) if is_preflight else await self.handle(request)
        except ClientDisconnect:
            return
        if origin and is_page:
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Allow-Methods"] = "GET, POST, DELETE"
            response.headers["Access-Control-Allow-Headers"] = self.cors_headers
            response.headers["Access-Control-Expose-Headers"] = self.cors_headers
        await response(scope, receive, send)

    async def handle(self, request: Request) -> Response:
        if not self.allows(request.headers.get("origin")):
            return Response("This origin is not allowed", 403)
        if self.profile.protected and (reply := await self.protect(request)):
            return reply
        path = request.url.path
        if path == MCP_PATH:
            try:
                return await self.streamable(request)
            except Refused as refused:
                return json_response(self.server, refused.error.response(), refused.status)
            except RpcError as error:
                return json_response(self.server, self.server.refusal(error), 400)
        if (request.method, path) == ("GET", STREAM_PATH):
            return self.old_sse.connect()
        if (request.method, path) == ("POST", POST_PATH):
            return await self.old_sse.post(request)
        return Response(status_code=405 if path in (STREAM_PATH, POST_PATH) else 404)

    async def protect(self, request: Request) -> Response | None:
        """All that a protected fixture answers before MCP gets its turn."""
        upstream = self.server.upstream
        if request.url.path == FORECAST_PATH:
            status, body = upstream.answer(request.headers.get("authorization", ""))
            return Response(body, status)
        if request.url.path == SEEN_PATH:
            return JSONResponse({"sha256": list(upstream.seen)})
        return await self.guard.handle(request)

    def allows(self, origin: str | None) -> bool:
        return origin is None or bool(_LOCAL_ORIGIN.fullmatch(origin))

    async def streamable(self, request: Request) -> Response:
        if request.method == "POST":
            value = self.server.parse(await request.body())
            if self.is_modern(request, value):
                return await self.stateless.post(request, value)
            return await self.sessions.post(request.headers, value)
        if request.method == "GET" and self.profile.handshake_revisions:
            return self.sessions.get(request.headers)
        if request.method == "DELETE" and self.profile.handshake_revisions:
            return self.sessions.delete(request.headers)
        return Response(status_code=405, headers={"Allow": "POST"})

    def is_modern(self, request: Request, value: Any) -> bool:
        if not (self.profile.modern and self.profile.handshake_revisions):
            return self.profile.modern
        in_body = member(value, "params", "_meta", META + "protocolVersion") is not None
        return in_body or request.headers.get("mcp-protocol-version") in MODERN_REVISIONS
