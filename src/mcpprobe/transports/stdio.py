"""A server that runs as a child process."""

import asyncio
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcpprobe import system
from mcpprobe.transports.log import Log
from mcpprobe.transports.shared import SharedChannel
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange, Failure, Process
from mcpprobe.wire.lines import LineParser

# Seconds to wait after closing stdin, and then after each signal.
_EXIT_GRACE = 1.0
_LAST_OUTPUT_SECONDS = 0.2  # after the exit, for a pipe that a child of the server still holds
_STDIN, _STDOUT = 0, 1
_RUN_IT = "Run the command by hand, and check that it stays up and speaks MCP over stdio."


class StdioChannel(SharedChannel, asyncio.SubprocessProtocol):
    def __init__(
        self, log: Log, command: Sequence[str], env: Mapping[str, str], cwd: Path | None = None
    ) -> None:
        super().__init__(log)
        self._command, self._env, self._cwd = command, env, cwd
        self._parser = LineParser()
        self._process = Process()
        self._transport: asyncio.SubprocessTransport | None = None
        self._open_outputs = 2

    async def open(self, stream: Exchange) -> None:
        self.stream, stream.process = stream, self._process
        self.log.begin(stream)
        program, *arguments = self._command
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                system.executable(program),
                *arguments,
                env={**os.environ, **self._env},
                cwd=self._cwd,
                **system.own_group(),
            )
        except OSError as error:
            stream.fail(Failure.UNREACHABLE, *start_failure(error, program, self._cwd))
            self._break_off(Failure.UNREACHABLE, stream.cause)

    async def start(self, exchange: Exchange) -> None:
        if self._admit(exchange):
            self.log.begin(exchange)
            if (stdin := self._stdin()) and not stdin.is_closing():
                stdin.write(exchange.body + b"\n")

    async def close_input(self, within: float) -> bool:
        """Close stdin, and say whether the process then ended by itself."""
        self.broken = True
        if stdin := self._stdin():
            stdin.close()
        return await self.log.until(self._has_exited, within)

    async def close(self) -> None:
        if self._transport:
            pid = self._transport.get_pid()
            try:
                if not await self.close_input(_EXIT_GRACE):
                    self._process.signalled = True
                    system.end_group(pid, force=False)
                    await self.log.until(self._has_exited, _EXIT_GRACE)
            finally:
                system.end_group(pid, force=True)  # also whatever it started
                await self.log.until(lambda: self._has_exited() and not self._open_outputs, 1)
                self._transport.close()
                self._transport = None
        await super().close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """This comes before any other news of the process, which `open` returning may not."""
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd != _STDOUT:
            self._process.stderr = (self._process.stderr + data)[-limits.SAMPLE_BYTES :]
            self._process.stderr_bytes += len(data)
        elif self._break is None:
            all(map(self._receive, self._parser.feed(data)))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == _STDIN:
            return
        self._open_outputs -= 1
        if fd == _STDOUT:
            self.stream.ended = True
            if self._break is None and not self._process.signalled:
                all(map(self._receive, self._parser.finish()))
        self._wind_up()

    def process_exited(self) -> None:
        self._process.exit_code = self._transport.get_returncode() if self._transport else None
        self._wind_up()

    def _wind_up(self) -> None:
        """The exit and the ends of the pipes come in any order, and one may never come."""
        if self._has_exited() and not self._open_outputs:
            self._report_end()
        elif self._has_exited() or self.stream.ended:
            wait = _LAST_OUTPUT_SECONDS if self._has_exited() else _EXIT_GRACE
            asyncio.get_running_loop().call_later(wait, self._report_end)
        self.log.changed()

    def _report_end(self) -> None:
        code = self._process.exit_code
        how = "closed its output" if code is None else f"exited with code {code}"
        self._break_off(Failure.CLOSED, f"the server process {how}", _RUN_IT)

    def _has_exited(self) -> bool:
        """Not the transport's return code, which is set some time before `process_exited`."""
        return self._transport is None or self._process.exit_code is not None

    def _stdin(self) -> asyncio.WriteTransport | None:
        pipe = self._transport.get_pipe_transport(_STDIN) if self._transport else None
        return pipe if isinstance(pipe, asyncio.WriteTransport) else None


def start_failure(error: OSError, program: str, cwd: Path | None = None) -> tuple[str, str]:
    if not isinstance(error, FileNotFoundError):
        return (
            f"the command could not be started ({error.strerror})",
            "Make it executable, or name its interpreter first, as in: -- python server.py",
        )
    return "the command was not found", missing_command_advice(program, cwd) or (
        "Check its spelling and PATH, or give its full path."
    )


def missing_command_advice(program: str, cwd: Path | None) -> str | None:
    """For the mistakes that the first word of a command gives away."""
    if re.match(r"[A-Za-z_]\w*=", program):
        return "No shell runs it. Set variables with --env K=V, or with env in mcpprobe.toml."
    if program in ("cd", "source", "export"):
        return "No shell runs it. Use sh -c '…', or cwd and env in mcpprobe.toml."
    if os.path.isfile((cwd or Path()) / program):  # noqa: PTH113 - Path raises for a long name
        if Path(program).name == program:
            return "That file is not on PATH. Name its interpreter first, or put ./ before it."
        return "The file is there. Check the interpreter on its #! line, and its line ends."
    if " " in program:
        return "Give it as separate words, without quotes around it."
    return None
