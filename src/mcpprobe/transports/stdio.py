"""A server that runs as a child process."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mcpprobe.transports.base import TrafficLog
from mcpprobe.transports.child_process import EXIT_GRACE, CannotStart, ChildProcess
from mcpprobe.transports.shared_stream import SharedStreamTransport
from mcpprobe.wire.events import Failed, PipeData, ProcessExit
from mcpprobe.wire.exchange import Exchange, Failure, Process
from mcpprobe.wire.request import ProtocolContext, Request

_LAST_OUTPUT_SECONDS = 0.2  # after the exit, for a pipe that a child of the server still holds
_RUN_IT = "Run the command by hand, and check that it stays up and speaks MCP over stdio."


class StdioCommand(NamedTuple):
    words: Sequence[str]
    env: Mapping[str, str]
    cwd: Path | None


class StdioTransport(SharedStreamTransport):
    def __init__(
        self, log: TrafficLog, number: int, protocol: ProtocolContext, command: StdioCommand
    ) -> None:
        super().__init__(log, number, protocol)
        self._command, self._child = command, ChildProcess(self._on_event)

    @property
    def is_starting(self) -> bool:
        return not self.exchanges

    async def open(self, stream: Exchange) -> None:
        self.stream = stream
        self._log.begin(stream, self._log.now())
        try:
            await self._child.start(*self._command)
        except CannotStart as error:
            stream.fail(*error.event)
            self._break_off(error.event)

    async def send(self, exchange: Exchange) -> None:
        if self._admit(exchange):
            self._log.begin(exchange, self._log.now())
            self._child.write(exchange.body + b"\n")

    async def close_input(self, within: float) -> bool:
        """Close stdin, and say whether the process then ended by itself."""
        self._child.close_input()
        return await self._child.exits(within)

    async def close(self) -> None:
        try:
            self._child.close_input()
        finally:
            await self._child.stop()
        await super().close()

    def _addressing(self, request: Request, credentials: Mapping[str, str]) -> dict[str, Any]:
        return {"process": Process()} if request.verb == "GET" else {}

    def _on_event(self, event: PipeData | ProcessExit) -> None:
        is_end = isinstance(event, ProcessExit) or not event.chunk
        if not (self.end and event[0] == "stdout" and not is_end):
            frames = self._log.read(self.stream, event)
            if self.end is None and not (is_end and self._child.signalled):
                all(map(self._receive, frames))
        has_exited = self._child.exit_code is not None
        if self._child.has_finished:
            self._report_end()
        elif is_end and (has_exited or self.stream.ended):
            self.spawn(self._report_end_after(_LAST_OUTPUT_SECONDS if has_exited else EXIT_GRACE))
        self._log.changed()

    async def _report_end_after(self, seconds: float) -> None:
        """A task, which ends with the transport. A timer would keep its traffic in memory."""
        await asyncio.sleep(seconds)
        self._report_end()

    def _report_end(self) -> None:
        code = self._child.exit_code
        how = "closed its output" if code is None else f"exited with code {code}"
        self._break_off(Failed(Failure.CLOSED, f"the server process {how}", _RUN_IT))
