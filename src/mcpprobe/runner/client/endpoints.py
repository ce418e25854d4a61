"""Where a client under test reaches a scenario's server: a loopback URL, or a command to start."""

import asyncio
import secrets
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.types import ASGIApp

from mcpprobe import system
from mcpprobe.loopback import listening
from mcpprobe.reference.duplex import Duplex
from mcpprobe.reference.guard import MCP_PATH
from mcpprobe.reference.server import Server
from mcpprobe.transports.recording import RecordingMiddleware
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.client_sessions import SessionTracker
from mcpprobe.wire.events import Event, PipeData
from mcpprobe.wire.transcript import HttpTranscript, StdioTranscript, Transcript

_BRIDGE = Path(__file__).parents[1] / "hosts" / "bridge.py"
_CHUNK_BYTES = 2**16
_DRAIN_SECONDS = 1  # for the last that a client wrote to come through the bridge


class Endpoint:
    def __init__(self) -> None:
        self.address = ""
        self.heard_at = time.monotonic()
        self.transcripts: list[Transcript] = []  # on stdio, one for each process

    @property
    def full(self) -> bool:
        return any(transcript.full for transcript in self.transcripts)

    @property
    def exchanges(self) -> list[ClientExchange]:
        """Without what stands for a process, unless something came that belongs to no request."""
        every = (exchange for each in self.transcripts for exchange in each.exchanges)
        return sorted((e for e in every if e.frames or not e.process), key=lambda e: e.order)

    def feed(self, transcript: Transcript, event: Event, request: int = 0) -> None:
        self.heard_at = time.monotonic()
        if not self.full:
            transcript.feed(event, request)

    def finish(self) -> list[ClientExchange]:
        for transcript in self.transcripts:
            transcript.finish()
        return self.exchanges


@asynccontextmanager
async def on_http(
    app: ASGIApp, sessions: SessionTracker, scenario: str, port: int = 0
) -> AsyncIterator[Endpoint]:
    endpoint, transcript = Endpoint(), HttpTranscript(sessions, MCP_PATH, scenario)
    endpoint.transcripts.append(transcript)
    recorded = RecordingMiddleware(app, lambda event, n: endpoint.feed(transcript, event, n))
    async with listening(recorded, port) as origin:
        endpoint.address = origin + MCP_PATH
        yield endpoint


@asynccontextmanager
async def on_stdio(server: Server, revision: str, scenario: str) -> AsyncIterator[Endpoint]:
    """The address is a script without arguments, which joins its stdin and stdout to `server`."""
    endpoint, key = Endpoint(), secrets.token_hex(16)
    bridges: dict[asyncio.Task[None], asyncio.StreamWriter] = {}

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        transcript = StdioTranscript(time.time(), revision, scenario)

        def write(message: bytes) -> None:
            if not writer.is_closing():
                endpoint.feed(transcript, PipeData("stdout", time.time(), message + b"\n"))
                writer.write(message + b"\n")

        duplex, unread = Duplex(server, write), b""
        with suppress(OSError, ValueError):
            if secrets.compare_digest((await reader.readline()).strip(), key.encode()):
                endpoint.transcripts.append(transcript)
                while not endpoint.full and (chunk := await reader.read(_CHUNK_BYTES)):
                    endpoint.feed(transcript, PipeData("stdin", time.time(), chunk))
                    *lines, unread = (unread + chunk).split(b"\n")
                    for line in filter(bytes.strip, lines):
                        duplex.take(line)
                endpoint.feed(transcript, PipeData("stdin", time.time(), b""))
        await duplex.finish()
        writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        bridges[asyncio.create_task(serve(reader, writer))] = writer

    listener = await asyncio.start_server(accept, "127.0.0.1", 0)
    try:
        with TemporaryDirectory(prefix="mcpprobe-") as folder:
            port_file = Path(folder, "port")
            port_file.write_text(f"{listener.sockets[0].getsockname()[1]} {key}")
            bridge = [sys.executable, "-I", "-S", str(_BRIDGE), str(port_file)]
            endpoint.address = str(system.write_launcher(Path(folder, "server"), bridge))
            yield endpoint
        if bridges:
            await asyncio.wait(bridges, timeout=_DRAIN_SECONDS)
    finally:
        listener.close()
        for writer in bridges.values():
            writer.transport.abort()
        await asyncio.gather(*bridges)
