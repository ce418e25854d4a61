"""Streamable HTTP in the handshake era: sessions, a GET stream, and resumption."""

import asyncio
import itertools
import secrets
from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import Response

from mcpprobe.reference.protocol import INVALID_REQUEST, Object, Peer, RpcError, member
from mcpprobe.reference.server import Server
from mcpprobe.reference.stateless import json_response
from mcpprobe.reference.streams import Event, Stream, StreamResponse


class Refused(Exception):
    def __init__(self, status: int, why: str) -> None:
        self.status, self.error = status, RpcError(INVALID_REQUEST, why)


@dataclass(eq=False)
class Session:
    id: str
    peer: Peer = field(init=False)
    listeners: list[Stream] = field(default_factory=list)  # the open GET streams
    positions: dict[str, tuple[Stream, int]] = field(default_factory=dict)  # after each event id
    workers: set["asyncio.Task[Any]"] = field(default_factory=set)
    numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))


class Sessions:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.sessions: dict[str, Session] = {}

    def new_id(self) -> str:
        return secrets.token_urlsafe(24)

    def open(self) -> Session:
        session = Session(self.new_id())
        session.peer = Peer(lambda message: self.push(session, message))
        self.sessions[session.id] = session
        return session

    def find(self, headers: Headers) -> Session:
        self.check_version(headers.get("mcp-protocol-version"))
        if "mcp-session-id" not in headers:
            raise Refused(400, "The Mcp-Session-Id header is missing")
        if headers["mcp-session-id"] not in self.sessions:
            raise Refused(404, "There is no such session")
        return self.sessions[headers["mcp-session-id"]]

    def check_version(self, version: str | None) -> None:
        if version not in (None, *self.server.profile.handshake_revisions):
            raise Refused(400, "This MCP-Protocol-Version is not served")

    async def post(self, headers: Headers, value: Any) -> Response:
        if member(value, "method") != "initialize":
            return await self.reply(self.find(headers), value)
        session = self.open()
        response = await self.reply(session, value)
        response.headers["Mcp-Session-Id"] = session.id
        return response

    async def reply(self, session: Session, value: Any) -> Response:
        stream = Stream()
        asked = session.peer.revision or member(value, "params", "protocolVersion")
        can_poll = asked == "2025-11-25"

        def send(message: Any) -> None:
            if can_poll and not stream.events:
                self.prime(session, stream)
            self.emit(session, stream, self.server.encode(message))

        def drop_connection() -> None:
            self.prime(session, stream)
            stream.add(self.parting_event())

        async def work() -> Any:
            try:
                drop = drop_connection if can_poll else None
                response = await self.server.receive(value, session.peer, send, drop)
                if response is not None and (stream.events or self.streams(response)):
                    send(response)
                return response
            finally:
                self.finish(stream)

        worker = asyncio.create_task(work())
        session.workers.add(worker)
        worker.add_done_callback(session.workers.discard)
        await stream.changed.wait()
        if stream.events:
            return StreamResponse(stream, on_disconnect=lambda: self.disconnected(worker))
        response = await worker
        if response is None:
            return self.accepted(value)
        unreadable = isinstance(response, dict) and response.get("id") is None
        return json_response(self.server, response, 400 if unreadable else 200)

    def streams(self, response: Any) -> bool:
        is_refusal = isinstance(response, dict) and response.get("id") is None
        return self.server.profile.always_stream and not is_refusal

    def accepted(self, value: Any) -> Response:
        return Response(status_code=202)

    def finish(self, stream: Stream) -> None:
        stream.close()

    def disconnected(self, worker: "asyncio.Task[Any]") -> None:
        """The request goes on, and the client may come back for its response."""

    def parting_event(self) -> Event:
        return Event(retry=10, ends_connection=True)

    def prime(self, session: Session, stream: Stream) -> None:
        self.emit(session, stream, b"")

    def emit(self, session: Session, stream: Stream, data: bytes) -> None:
        event_id = self.event_id(session, stream)
        stream.add(Event(data, event_id))
        session.positions[event_id] = (stream, len(stream.events))

    def event_id(self, session: Session, stream: Stream) -> str:
        return f"event-{next(session.numbers)}"

    def push(self, session: Session, message: Object) -> None:
        for stream in session.listeners[-1:]:
            self.emit(session, stream, self.server.encode(message))

    def get(self, headers: Headers) -> Response:
        session = self.find(headers)
        if "last-event-id" in headers:
            return self.resume(session, headers["last-event-id"])
        session.listeners.append(stream := Stream())
        return StreamResponse(stream, on_disconnect=lambda: session.listeners.remove(stream))

    def resume(self, session: Session, event_id: str) -> Response:
        if event_id not in session.positions:
            raise Refused(400, "There is no such event")
        stream, position = session.positions[event_id]
        while stream.events[position:] and stream.events[position].ends_connection:
            position += 1
        return StreamResponse(stream, position)

    def delete(self, headers: Headers) -> Response:
        session = self.sessions.pop(self.find(headers).id)
        for stream in session.listeners:
            stream.close()
        for worker in session.workers:
            worker.cancel()
        return Response(status_code=204)
