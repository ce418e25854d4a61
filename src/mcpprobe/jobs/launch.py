"""Starting an HTTP server, waiting for its URL, and stopping it."""

import asyncio
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import IO
from urllib.parse import quote, urlsplit

from mcpprobe import system
from mcpprobe.engine.plan import Plan
from mcpprobe.errors import ProbeError
from mcpprobe.evidence.exchanges import stderr_end
from mcpprobe.evidence.models import Trouble
from mcpprobe.transports.stdio import missing_command_advice
from mcpprobe.wire.exchange import Process

_POLL_SECONDS = 0.025
_KNOCK_SECONDS = 2.0
_EXIT_GRACE = 5.0
_OUTPUT_BYTES = 2**16


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


class Launch:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], plan: Plan) -> None:
        self._command, self._env, self._plan = command, env, plan
        self._url = urlsplit(plan.target.url or "")
        self._process: subprocess.Popen[bytes] | None = None
        self._output: IO[bytes] | None = None
        self._failure: tuple[str, str] | None = None

    @asynccontextmanager
    async def running(self, stop: asyncio.Event) -> AsyncIterator[None]:
        """Where the server does not come up, the run goes ahead and records that."""
        if await self._answers():
            raise ProbeError(
                f"Something already listens at {self._plan.target.address}, so the start command "
                "was not run. Stop that server, or write {port} for the port in start and url."
            )
        with tempfile.TemporaryFile() as self._output:
            try:
                self._start()
                await self._wait(stop)
                yield
            finally:
                await self._stop()

    def trouble(self) -> Trouble | None:
        """Why the server could not be probed to the end, with its last words."""
        if self._failure is None and self._process and self._process.poll() is not None:
            cause = f"the server exited with code {self._process.returncode} while it was probed"
            self._failure = cause, "The records without a verdict name the requests in flight."
        if self._failure is None or self._output is None:
            return None
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
        end = stderr_end(Process(self._output.read()), self._plan.redactor).strip()
        return Trouble(cause=self._failure[0], next_step=self._failure[1], stderr_end=end or None)

    def _start(self) -> None:
        program, *arguments = self._command
        try:
            self._process = subprocess.Popen(
                [system.executable(program), *arguments],
                stdin=subprocess.PIPE,  # some development servers leave when it is closed
                stdout=self._output,
                stderr=subprocess.STDOUT,
                cwd=self._plan.options.cwd,
                env={**os.environ, **self._env},
                **system.own_group(),
            )
        except OSError as error:
            advice = missing_command_advice(program, self._plan.options.cwd)
            self._failure = (
                f"the start command could not be run ({error.strerror})",
                (advice if isinstance(error, FileNotFoundError) else None)
                or "Check its spelling and PATH. A relative path begins at the target's cwd.",
            )

    async def _wait(self, stop: asyncio.Event) -> None:
        seconds = self._plan.options.start_timeout
        end = time.monotonic() + seconds
        while self._process and not (self._failure or stop.is_set() or await self._answers()):
            if (code := self._process.poll()) is not None:
                self._failure = (
                    f"the start command exited with code {code} before its URL answered",
                    "Run it by hand. It must stay in the foreground for as long as it serves.",
                )
            elif time.monotonic() > end:
                self._failure = (
                    f"the URL did not answer within {seconds:g} s of the start command",
                    "Check that both name the same port, or raise start_timeout.",
                )
            await asyncio.sleep(_POLL_SECONDS)

    async def _answers(self) -> bool:
        """A forwarded port, such as a container's, accepts a connection before its server is up.

        So plain HTTP has to reply, to a request that asks nothing of the endpoint. It is sent to
        the endpoint's path, the only one that a small server or a gateway is sure to answer.
        """
        port = self._url.port or (443 if self._url.scheme == "https" else 80)
        with suppress(OSError):
            async with asyncio.timeout(_KNOCK_SECONDS):
                reader, writer = await asyncio.open_connection(self._url.hostname, port)
                try:
                    if self._url.scheme == "https" or self._process is None:
                        return True
                    path = quote(self._url.path or "/", safe="/%:@!$&'()*+,;=")
                    head = f"OPTIONS {path} HTTP/1.1\r\nHost: {self._url.netloc}"
                    writer.write(f"{head}\r\nConnection: close\r\n\r\n".encode())
                    status = (await reader.read(64)).split()[1:2]
                    return status not in ([], [b"502"], [b"503"], [b"504"])
                finally:
                    writer.close()
        return False

    async def _stop(self) -> None:
        if self._process is None:
            return
        with self._process as process:
            try:
                system.end_group(process.pid, force=False)
                end = time.monotonic() + _EXIT_GRACE
                while process.poll() is None and time.monotonic() < end:
                    await asyncio.sleep(_POLL_SECONDS)
            finally:
                system.end_group(process.pid, force=True)  # also whatever it started
