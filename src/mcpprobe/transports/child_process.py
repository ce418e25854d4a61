"""A program that mcpprobe starts, in a process group of its own, and ends with all it started."""

import asyncio
import os
import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mcpprobe import system
from mcpprobe.wire.events import Failed, Pipe, PipeData, ProcessExit
from mcpprobe.wire.exchange import Failure

PIPE, DEVNULL = subprocess.PIPE, subprocess.DEVNULL
EXIT_GRACE = 1.0  # seconds, after closing stdin and after each signal

_PIPES: tuple[Pipe, ...] = ("stdin", "stdout", "stderr")


class CannotStart(Exception):
    def __init__(self, cause: str, advice: str) -> None:
        self.event = Failed(Failure.UNREACHABLE, cause, advice)


class ChildProcess(asyncio.SubprocessProtocol):
    def __init__(
        self, listener: Callable[[PipeData | ProcessExit], object] = lambda _: None
    ) -> None:
        """The exit and the ends of the pipes come in any order, and a pipe may never end."""
        self.exit_code: int | None = None
        self.signalled = False  # it had to be told to end
        self._listener = listener
        self._transport: asyncio.SubprocessTransport | None = None
        self._open_outputs: set[int] = set()
        self._exited, self._drained = asyncio.Event(), asyncio.Event()

    @property
    def pid(self) -> int:
        assert self._transport is not None
        return self._transport.get_pid()

    @property
    def has_finished(self) -> bool:
        """It has exited, and all that it wrote has been read."""
        return self._drained.is_set()

    async def start(
        self,
        command: Sequence[str],
        env: Mapping[str, str] = {},
        cwd: Path | None = None,
        streams: tuple[int, int, int | None] = (PIPE, PIPE, PIPE),
        inherits: bool = True,
    ) -> None:
        """`env` is added to ours if it `inherits`. Raises CannotStart."""
        program, *arguments = command
        env = {**os.environ, **env} if inherits else env
        self._open_outputs = {number for number in (1, 2) if streams[number] == PIPE}
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                system.executable(program, cwd, env),
                *arguments,
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                env=env,
                cwd=cwd,
                **system.own_group(),
            )
        except OSError as error:
            raise CannotStart(*_start_failure(error, program, cwd)) from error

    def write(self, data: bytes) -> None:
        if (stdin := self._stdin()) and not stdin.is_closing():
            stdin.write(data)

    def close_input(self) -> None:
        if stdin := self._stdin():
            stdin.close()

    async def exits(self, within: float | None) -> bool:
        return self._transport is None or await _is_set(self._exited, within)

    async def stop(self, grace: float = EXIT_GRACE) -> None:
        """Ask it to end, unless it has, and then kill whatever is left of its group."""
        if self._transport is None:
            return
        try:
            if self.exit_code is None:
                self.signalled = True
                system.end_group(self.pid, force=False)
                await self.exits(grace)
        finally:
            system.end_group(self.pid, force=True)
            await _is_set(self._drained, EXIT_GRACE)
            self._transport.close()
            self._transport = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """This comes before any other news of the process, which `start` returning may not."""
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._listener(PipeData(_PIPES[fd], time.time(), data))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd in self._open_outputs:
            self._open_outputs.remove(fd)
            self._tell_of_end(PipeData(_PIPES[fd], time.time(), b""))

    def process_exited(self) -> None:
        if self._transport:
            self.exit_code = self._transport.get_returncode()
            self._exited.set()
            self._tell_of_end(ProcessExit(self.exit_code, self.signalled))

    def _tell_of_end(self, event: PipeData | ProcessExit) -> None:
        if self._exited.is_set() and not self._open_outputs:
            self._drained.set()
        self._listener(event)

    def _stdin(self) -> asyncio.WriteTransport | None:
        pipe = self._transport.get_pipe_transport(0) if self._transport else None
        return pipe if isinstance(pipe, asyncio.WriteTransport) else None


async def _is_set(event: asyncio.Event, within: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(within):
            await event.wait()
    return event.is_set()


def _start_failure(error: OSError, program: str, cwd: Path | None) -> tuple[str, str]:
    if not isinstance(error, FileNotFoundError):
        return (
            f"the command could not be started ({error.strerror})",
            "Make it executable, or name its interpreter first, as in: -- python server.py",
        )
    return "the command was not found", _missing_command_advice(program, cwd) or (
        "Check its spelling and PATH, or give its full path."
    )


def _missing_command_advice(program: str, cwd: Path | None) -> str | None:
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
