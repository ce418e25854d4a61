"""Faults of the way to the server: replicas, proxies and limits."""

import gzip
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from mcpprobe.reference.faults.kit import fault
from mcpprobe.reference.protocol import member
from mcpprobe.reference.sessions import Refused, Session, Sessions
from mcpprobe.reference.web import Web


@fault("deployment.session-affinity")
class TwoReplicas(Sessions):
    requests = 0

    def find(self, headers: Headers) -> Session:
        self.requests += 1
        if self.requests % 2:
            raise Refused(404, "There is no such session")
        return super().find(headers)


@fault("deployment.concurrent-sessions")
class OneSession(Sessions):
    def open(self) -> Session:
        if self.sessions:
            raise Refused(500, "A client is already connected")
        return super().open()


@fault("deployment.session-isolation")
class Broadcasts(Sessions):
    async def reply(self, session: Session, value: Any) -> Response:
        if member(value, "method") == "ping":
            for other in (s for s in self.sessions.values() if s is not session):
                self.push(other, {"jsonrpc": "2.0", "id": member(value, "id"), "result": {}})
        return await super().reply(session, value)


@fault("deployment.stream-buffering")
class CompressesStreams(Web):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if "gzip" not in Headers(scope=scope).get("accept-encoding", ""):
            return await super().__call__(scope, receive, send)
        held = bytearray()

        async def compressing(message: Message) -> None:
            if message["type"] == "http.response.start":
                kept = [pair for pair in message["headers"] if pair[0] != b"content-length"]
                is_empty = message["status"] in (202, 204)
                encoded = [] if is_empty else [(b"content-encoding", b"gzip")]
                return await send({**message, "headers": kept + encoded})
            held.extend(message.get("body", b""))
            if not message.get("more_body"):
                await send({**message, "body": gzip.compress(held) if held else b""})
            return None

        return await super().__call__(scope, receive, compressing)


@fault("deployment.cors")
class HidesHeaders(Web):
    cors_headers = "Content-Type"


def _refuse(probe: str, numbers: range, status: int) -> None:
    @fault(probe)
    class Refuses(Web):
        requests = 0

        async def handle(self, request: Request) -> Response:
            if request.headers.get("mcp-method") == "tools/call":  # it would not be sent again
                return await super().handle(request)
            self.requests += 1
            if self.requests in numbers:
                return Response("Try again", status, {"Retry-After": "0"})
            return await super().handle(request)


_refuse("deployment.rate-limit", range(50, 54), 429)
_refuse("deployment.start-up", range(1, 4), 503)
