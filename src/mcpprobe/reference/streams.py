"""Server-sent events."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from starlette.responses import Response
from starlette.types import Receive, Scope, Send


@dataclass(frozen=True)
class Event:
    data: bytes = b""
    id: str | None = None
    name: str | None = None
    retry: int | None = None
    ends_connection: bool = False

    def encode(self) -> bytes:
        fields = {"event": self.name, "id": self.id, "retry": self.retry}
        lines = "".join(f"{key}: {value}\n" for key, value in fields.items() if value is not None)
        return lines.encode() + b"data: " + self.data + b"\n\n"


@dataclass(eq=False)
class Stream:
    """Events are kept, so that a later connection can pick up where another left off."""

    events: list[Event] = field(default_factory=list)
    closed: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def add(self, event: Event) -> None:
        if not self.closed:
            self.events.append(event)
            self._wake()

    def close(self) -> None:
        self.closed = True
        self._wake()

    def _wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


class StreamResponse(Response):
    media_type = "text/event-stream"

    def __init__(
        self, stream: Stream, start: int = 0, on_disconnect: Callable[[], object] = lambda: None
    ) -> None:
        self.stream, self.start, self.on_disconnect = stream, start, on_disconnect
        self.status_code, self.background = 200, None
        self.init_headers({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def disconnected() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        writer, watcher = (
            asyncio.create_task(self._write(send)),
            asyncio.create_task(disconnected()),
        )
        try:
            await asyncio.wait([writer, watcher], return_when=asyncio.FIRST_COMPLETED)
        finally:
            if not writer.done():
                self.on_disconnect()
            writer.cancel()
            watcher.cancel()

    async def _write(self, send: Send) -> None:
        start = {"type": "http.response.start", "status": self.status_code}
        await send({**start, "headers": self.raw_headers})
        position = self.start
        while position < len(self.stream.events) or not self.stream.closed:
            if position == len(self.stream.events):
                await self.stream.changed.wait()
                continue
            event, position = self.stream.events[position], position + 1
            await send({"type": "http.response.body", "body": event.encode(), "more_body": True})
            if event.ends_connection:
                break
        await self.end(send)

    async def end(self, send: Send) -> None:
        await send({"type": "http.response.body", "body": b""})
