"""The HTTP+SSE transport of 2024-11-05."""

import secrets

from starlette.requests import Request
from starlette.responses import Response

from mcpprobe.reference.duplex import Duplex
from mcpprobe.reference.server import Server
from mcpprobe.reference.streams import Event, Stream, StreamResponse

STREAM_PATH, POST_PATH = "/sse", "/messages"


class OldSse:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.clients: dict[str, Duplex] = {}

    def connect(self) -> Response:
        key, stream = secrets.token_hex(16), Stream()
        self.clients[key] = Duplex(self.server, lambda data: stream.add(self.message_event(data)))
        stream.add(self.endpoint_event(f"{POST_PATH}?session={key}"))
        return StreamResponse(stream, on_disconnect=lambda: self.clients.pop(key))

    def endpoint_event(self, address: str) -> Event:
        return Event(address.encode(), name="endpoint")

    def message_event(self, data: bytes) -> Event:
        return Event(data, name="message")

    async def post(self, request: Request) -> Response:
        client = self.clients.get(request.query_params.get("session", ""))
        if client is None:
            return Response("There is no such session", 404)
        client.take(await request.body())
        return Response(status_code=202)
