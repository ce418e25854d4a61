"""The tap between a host that mcpprobe runs and the server.

Unlike `mcpprobe tap`, it holds what the host must not: the credentials, and a stdio server's
process. So it serves only who has its key, and passes on only the call that was asked for.
"""

import asyncio
import secrets
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from mcpprobe.auth.credentials import Tls
from mcpprobe.auth.token_provider import TokenProvider
from mcpprobe.auth.urls import origin_of
from mcpprobe.loopback import listening
from mcpprobe.runner.hosts.host import TapAddress
from mcpprobe.spec.terms import Transport
from mcpprobe.transports.child_process import EXIT_GRACE, CannotStart, ChildProcess
from mcpprobe.transports.http_proxy import Forwarder
from mcpprobe.transports.recording import RecordingMiddleware
from mcpprobe.transports.stdio import StdioCommand
from mcpprobe.wire import limits
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.client_sessions import SessionTracker
from mcpprobe.wire.events import Event, PipeData, ProcessExit
from mcpprobe.wire.frames import decode
from mcpprobe.wire.request import AUTO
from mcpprobe.wire.transcript import HttpTranscript, StdioTranscript, Transcript
from mcpprobe.wire.values import encode

_KEY_HEADER = "X-Mcpprobe-Tap"
_BRIDGE = Path(__file__).with_name("bridge.py")
_NOT_NAMED = {"code": -32602, "message": "mcpprobe did not pass this call on: it was not named"}


class HostTap(ABC):
    is_old_sse = False

    def __init__(self) -> None:
        self.transcripts: list[Transcript] = []  # on stdio, one for each process
        self.allowed: str | None = None  # the tool that may be called now
        self.strays = 0  # calls of any other, which were turned away
        self.is_blocked = False  # the server wants the host to log in, or to go elsewhere
        self.heard_at = time.monotonic()
        self._key = secrets.token_hex(16)

    @abstractmethod
    def serving(self, home: Path) -> AbstractAsyncContextManager[TapAddress]: ...

    @property
    def exchanges(self) -> list[ClientExchange]:
        every = (exchange for each in self.transcripts for exchange in each.exchanges)
        return sorted(every, key=lambda exchange: exchange.order)

    def _feed(self, transcript: Transcript, event: Event, request: int = 0) -> None:
        if not (isinstance(event, PipeData) and event.pipe == "stderr"):
            self.heard_at = time.monotonic()
        if not transcript.full:
            transcript.feed(event, request)

    def _refusal(self, sent: bytes) -> bytes | None:
        """A host that gives two tools one name may call the wrong one."""
        for message in decode(sent).messages:
            if message.method == "tools/call" and message.params.get("name") != self.allowed:
                self.strays += 1
                return encode({"jsonrpc": "2.0", "id": message.id, "error": _NOT_NAMED})
        return None


class HttpHostTap(HostTap):
    def __init__(
        self, url: str, path: str, transport: Transport, tokens: TokenProvider, tls: Tls
    ) -> None:
        """`path` is where the host finds the server on the tap."""
        super().__init__()
        self._url, self._path, self._transport, self._tokens = url, path, transport, tokens
        self.is_old_sse = transport is Transport.SSE
        sessions = SessionTracker(alone=True, served=None)
        self.transcripts.append(HttpTranscript(sessions, urlsplit(url).path or "/"))
        self._forwarder = Forwarder(url, path, self._tell, tls)
        self._app = RecordingMiddleware(self._forwarder, self._tell, self._forwarder.url)

    @asynccontextmanager
    async def serving(self, home: Path) -> AsyncIterator[TapAddress]:
        try:
            async with listening(self._serve) as origin:
                yield TapAddress(self._transport, (), origin + self._path, {_KEY_HEADER: self._key})
        finally:
            await self._forwarder.close()

    def _tell(self, event: Event, request: int) -> None:
        self._feed(self.transcripts[0], event, request)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = MutableHeaders(scope=scope)
        if not secrets.compare_digest(headers.get(_KEY_HEADER, "").encode(), self._key.encode()):
            return await Response(status_code=404)(scope, receive, send)
        try:
            body = await Request(scope, receive).body()
        except ClientDisconnect:
            return None
        if refusal := self._refusal(body):
            return await Response(refusal, media_type="application/json")(scope, receive, send)
        del headers[_KEY_HEADER]
        await self._tokens.renew()
        headers.update(self._tokens.headers_for(AUTO))
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def pass_on(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._keep_on_the_tap(scope, message)
            if not self.is_blocked:
                await send(message)

        return await self._app(scope, replay, pass_on)

    def _keep_on_the_tap(self, scope: Scope, start: Message) -> None:
        """A challenge would have the host open a browser, and a redirect would lead it past us."""
        start["headers"] = [(name.lower(), value) for name, value in start["headers"]]
        headers, status = MutableHeaders(scope=start), start["status"]
        if status == 401 or (status == 403 and "www-authenticate" in headers):
            self.is_blocked = True
        elif 300 <= status < 400 and "location" in headers:
            there = urljoin(self._forwarder.url(scope), headers["location"])
            self.is_blocked |= origin_of(there) != origin_of(self._url)
            here = urlsplit(there)._replace(scheme="http", netloc=Headers(scope=scope)["host"])
            headers["location"] = here.geturl()


class StdioHostTap(HostTap):
    """The host starts a bridge, and for each bridge that connects, the tap starts the server."""

    def __init__(self, server: StdioCommand) -> None:
        super().__init__()
        self._server = server
        self._bridges: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    @asynccontextmanager
    async def serving(self, home: Path) -> AsyncIterator[TapAddress]:
        listener = await asyncio.start_server(
            self._accept, "127.0.0.1", 0, limit=limits.MESSAGE_BYTES
        )
        try:
            (file := home / "tap").write_text(f"{listener.sockets[0].getsockname()[1]} {self._key}")
            yield TapAddress(Transport.STDIO, [sys.executable, "-I", "-S", str(_BRIDGE), str(file)])
        finally:
            listener.close()
            for writer in self._bridges:
                writer.transport.abort()
            await asyncio.gather(*self._bridges.values())

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._bridges[writer] = asyncio.create_task(self._relay(reader, writer))

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        transcript = StdioTranscript(time.time())

        def pass_on(event: PipeData | ProcessExit) -> None:
            self._feed(transcript, event)
            if transcript.full or event[0] != "stdout" or writer.is_closing():
                return
            if isinstance(event, PipeData) and event.chunk:
                writer.write(event.chunk)
            else:
                writer.close()

        child, server = ChildProcess(pass_on), self._server
        try:
            async with aclosing(_lines(reader)) as lines:
                if not secrets.compare_digest(
                    (await anext(lines, b"")).strip(), self._key.encode()
                ):
                    return
                self.transcripts.append(transcript)
                await child.start(server.words, server.env, server.cwd)
                async for line in lines:
                    if refusal := self._refusal(line):
                        writer.write(refusal + b"\n")
                    else:
                        self._feed(transcript, PipeData("stdin", time.time(), line))
                        child.write(line)
            self._feed(transcript, PipeData("stdin", time.time(), b""))
            child.close_input()
            await child.exits(EXIT_GRACE / 2)
        except CannotStart as error:
            self._feed(transcript, error.event)
        finally:
            await child.stop()
            writer.close()


async def _lines(reader: asyncio.StreamReader) -> AsyncGenerator[bytes, None]:
    with suppress(ConnectionError, ValueError):  # the latter is for a line over the limit
        async for line in reader:
            yield line
