"""Faults in the event streams of Streamable HTTP."""

import asyncio
from typing import Any

from starlette.responses import Response
from starlette.types import Send

from mcpprobe.reference.faults.kit import fault, intercept
from mcpprobe.reference.faults.web_kit import Incoming, middleware
from mcpprobe.reference.protocol import Call, Handler, Object, member
from mcpprobe.reference.sessions import Refused, Session, Sessions
from mcpprobe.reference.stateless import Stateless
from mcpprobe.reference.streams import Event, Stream, StreamResponse

_holding: list[Call] = []


@middleware("http.sse-contains-response")
async def ends_without_the_response(request: Incoming) -> Response:
    if member(request.body, "params", "name") == "echo" and "mcp-session-id" in request.headers:
        return StreamResponse(Stream([Event()], closed=True))
    return await request.proceed()


class _Endless(StreamResponse):
    async def end(self, send: Send) -> None:
        await asyncio.Event().wait()


@middleware("http.sse-closes-after-response")
async def leaves_streams_open(request: Incoming) -> Response:
    response = await request.proceed()
    chosen = request.method == "ping" or member(request.body, "params", "name") == "add"
    return (
        _Endless(response.stream) if chosen and isinstance(response, StreamResponse) else response
    )


@middleware("http.sse-accel-buffering")
async def lets_proxies_buffer(request: Incoming) -> Response:
    response = await request.proceed()
    del response.headers["x-accel-buffering"]
    return response


@fault("http.sse-no-early-close")
class ClosesAfterEachNotification(Sessions):
    def emit(self, session: Session, stream: Stream, data: bytes) -> None:
        super().emit(session, stream, data)
        if b'"notifications/message"' in data:
            stream.add(self.parting_event())


@intercept("http.sse-related-messages-should", "tools/call:add")
async def reports_progress_on_the_get_stream(call: Call, handle: Handler) -> Object:
    call.send = call.peer.send
    return await handle(call)


@intercept("http.sse-related-messages-must", "tools/call:hold")
async def reports_progress_on_the_oldest_stream(call: Call, handle: Handler) -> Object:
    _holding.append(call)
    call.send = _holding[0].send
    try:
        return await handle(call)
    finally:
        _holding.remove(call)


@fault("http.sse-priming-event")
class DoesNotPrime(Sessions):
    def prime(self, session: Session, stream: Stream) -> None:
        pass

    def parting_event(self) -> Event:
        return Event(retry=10)  # with no id to resume from, it has to stay


@fault("http.sse-retry-before-close")
class LeavesWithoutRetry(Sessions):
    def parting_event(self) -> Event:
        return Event(ends_connection=True)


@fault("http.get-no-responses")
class CopiesResponsesToTheGetStream(Sessions):
    def emit(self, session: Session, stream: Stream, data: bytes) -> None:
        super().emit(session, stream, data)
        if data.endswith(b'"result": {}}'):
            for listener in session.listeners:
                listener.add(Event(data))


@fault("http.no-broadcast")
class Broadcasts(Sessions):
    def push(self, session: Session, message: Object) -> None:
        for stream in session.listeners:
            self.emit(session, stream, self.server.encode(message))


@fault("http.event-id-unique")
class RepeatsEventIds(Sessions):
    def event_id(self, session: Session, stream: Stream) -> str:
        return "next" if stream.events else super().event_id(session, stream)


@fault("http.resume")
class ReplaysOnlyUnfinishedStreams(Sessions):
    def resume(self, session: Session, event_id: str) -> Response:
        stream, _ = session.positions.get(event_id, (Stream(), 0))
        if not any(event.ends_connection for event in stream.events):
            raise Refused(400, "That stream is over")
        return super().resume(session, event_id)


@fault("http.resume-same-stream-only")
class ReplaysTheWholeSession(Sessions):
    def resume(self, session: Session, event_id: str) -> Response:
        later = list(session.positions.values())[list(session.positions).index(event_id) + 1 :]
        return StreamResponse(
            Stream([stream.events[end - 1] for stream, end in later], closed=True)
        )


@fault("http.disconnect-not-cancel")
class CancelsOnDisconnect(Sessions):
    def disconnected(self, worker: "asyncio.Task[Any]") -> None:
        worker.cancel()


@fault("http.disconnect-cancels")
class CarriesOnAfterDisconnect(Stateless):
    def disconnected(self, worker: "asyncio.Task[Any]") -> None:
        pass
