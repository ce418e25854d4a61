"""The tap on stdio: the server is a child process, and its three pipes are copied as they are."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from mcpprobe.transports.child_process import EXIT_GRACE, CannotStart, ChildProcess
from mcpprobe.wire.events import Event, Listener, Pipe, PipeData, ProcessExit, ProcessStart

_CHUNK_BYTES = 2**16
_LOOK_SECONDS = 0.02


async def pipe_through(
    command: Sequence[str], env: Mapping[str, str], listener: Listener, stop: asyncio.Event
) -> int:
    """Until the server has gone or `stop` is set. Gives its exit code, or 0 if it was ended."""

    def tell(event: Event) -> None:
        listener(event, 0)

    child = ChildProcess()
    (its_input, to_server), (from_server, its_output), (from_errors, its_errors) = (
        os.pipe() for _ in range(3)
    )
    try:
        await child.start(command, env, streams=(its_input, its_output, its_errors))
    except CannotStart as error:
        tell(error.event)
        return 0
    finally:
        for descriptor in (its_input, its_output, its_errors):
            os.close(descriptor)
    tell(ProcessStart(child.pid))
    inward = _Copy("stdin", 0, to_server, tell, partial(os.close, to_server))
    outward = _Copy("stdout", from_server, 1, tell, partial(_hang_up, 1))
    errors = _Copy("stderr", from_errors, 2, tell, lambda: None)

    def has_gone() -> bool:
        """A launcher may exit and leave the pipes to the server that it started."""
        return child.exit_code is not None and (outward.ended or inward.ended)

    await _until(lambda: stop.is_set() or has_gone(), pause=0.1)
    if child.exit_code is not None:
        await _until(lambda: outward.ended, EXIT_GRACE)
    await child.stop()
    await _until(lambda: outward.ended and errors.ended, EXIT_GRACE)
    await _until(lambda: stop.is_set() or not outward.writing)  # a host may be slow to read
    tell(ProcessExit(child.exit_code, child.signalled))
    code = child.exit_code or 0
    return 0 if child.signalled else code if code >= 0 else 128 - code


class _Copy:
    """On a thread, because the standard streams may be files, or pipes on Windows."""

    def __init__(
        self,
        pipe: Pipe,
        source: int,
        sink: int,
        tell: Callable[[Event], None],
        close_sink: Callable[[], object],
    ) -> None:
        self.ended = self.writing = False
        self._pipe, self._source, self._sink, self._tell = pipe, source, sink, tell
        self._close_sink = close_sink
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while chunk := self._read():
            self.writing = True
            self._tell(PipeData(self._pipe, time.time(), chunk))
            with suppress(OSError):  # with no reader left, the writer must still not be blocked
                _write(self._sink, chunk)
            self.writing = False
        self._tell(PipeData(self._pipe, time.time(), b""))
        with suppress(OSError):
            self._close_sink()
        self.ended = True

    def _read(self) -> bytes:
        while True:
            try:
                return os.read(self._source, _CHUNK_BYTES)
            except BlockingIOError:  # the host shares a pipe that it made non-blocking
                time.sleep(_LOOK_SECONDS / 10)
            except OSError:
                return b""


def _write(sink: int, chunk: bytes) -> None:
    while chunk:
        try:
            chunk = chunk[os.write(sink, chunk) :]
        except BlockingIOError:
            time.sleep(_LOOK_SECONDS / 10)


def _hang_up(descriptor: int) -> None:
    with open(os.devnull, "wb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), descriptor)


async def _until(
    condition: Callable[[], object], within: float | None = None, pause: float = _LOOK_SECONDS
) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(within):
            while not condition():
                await asyncio.sleep(pause)
