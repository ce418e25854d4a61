"""The tap on stdio: the server is a child process, and its three pipes are copied as they are."""

import asyncio
import os
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from mcpprobe import system
from mcpprobe.observe.events import Exited, Failed, Piped, Started, Tell
from mcpprobe.transports.stdio import start_failure
from mcpprobe.wire.exchange import Failure

_CHUNK_BYTES = 2**16
_LOOK_SECONDS = 0.02
_EXIT_GRACE = 1.0


async def pipe_through(
    command: Sequence[str], env: Mapping[str, str], tell: Tell, stop: asyncio.Event
) -> int:
    """Until the server has gone or `stop` is set. Gives its exit code, or 0 if it was ended."""
    program, *arguments = command
    try:
        child = subprocess.Popen(
            [system.executable(program), *arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **env},
            **system.own_group(),
        )
    except OSError as error:
        tell(Failed(0, Failure.UNREACHABLE, *start_failure(error, program)))
        return 0
    assert child.stdin and child.stdout and child.stderr
    tell(Started(child.pid))
    inward = _Copy("stdin", 0, child.stdin.fileno(), tell, child.stdin.close)
    outward = _Copy("stdout", child.stdout.fileno(), 1, tell, partial(_hang_up, 1))
    errors = _Copy("stderr", child.stderr.fileno(), 2, tell, lambda: None)

    def has_exited() -> bool:
        return child.poll() is not None

    # A launcher may exit and leave the pipes to the server that it started.
    await _until(
        lambda: stop.is_set() or (has_exited() and (outward.ended or inward.ended)), pause=0.1
    )
    if signalled := not has_exited():
        system.end_group(child.pid, force=False)
    await _until(lambda: has_exited() and outward.ended, _EXIT_GRACE)
    system.end_group(child.pid, force=True)
    await _until(lambda: has_exited() and outward.ended and errors.ended, _EXIT_GRACE)
    await _until(lambda: stop.is_set() or not outward.writing)  # a host may be slow to read
    tell(Exited(child.returncode, signalled))
    code = child.returncode or 0
    return 0 if signalled else code if code >= 0 else 128 - code


class _Copy:
    """On a thread, because the standard streams may be files, or pipes on Windows."""

    def __init__(
        self,
        pipe: Literal["stdin", "stdout", "stderr"],
        source: int,
        sink: int,
        tell: Tell,
        close_sink: Callable[[], object],
    ) -> None:
        self.ended = self.writing = False
        self._pipe, self._source, self._sink, self._tell = pipe, source, sink, tell
        self._close_sink = close_sink
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while chunk := self._read():
            self.writing = True
            self._tell(Piped(self._pipe, time.time(), chunk))
            with suppress(OSError):  # with no reader left, the writer must still not be blocked
                _write(self._sink, chunk)
            self.writing = False
        self._tell(Piped(self._pipe, time.time(), b""))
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
