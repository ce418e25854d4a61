"""Starting an HTTP server, waiting for its URL, and stopping it."""

import asyncio
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

import httpx

from mcpprobe.errors import ProbeError
from mcpprobe.evidence.models import Diagnosis
from mcpprobe.evidence.redaction.exchanges import stderr_end
from mcpprobe.runner.plan import Plan
from mcpprobe.transports.child_process import PIPE, CannotStart, ChildProcess
from mcpprobe.transports.network import tls_context
from mcpprobe.wire.events import Event, PipeData
from mcpprobe.wire.exchange import Process

_POLL_SECONDS = 0.025
_CHECK_SECONDS = 2.0
_EXIT_GRACE = 5.0


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


class Launch:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], plan: Plan) -> None:
        self._command, self._env, self._plan = command, env, plan
        self._url = httpx.URL(plan.target.url or "")
        self._output = Process()
        self._child = ChildProcess(self._on_event)
        self._failure: tuple[str, str] | None = None

    @asynccontextmanager
    async def running(self, stop: asyncio.Event) -> AsyncIterator[None]:
        """Where the server does not come up, the run goes ahead and records that."""
        if await self._answers(any_listener=True):
            raise ProbeError(
                f"Something already listens at {self._plan.target.address}, so the start command "
                "was not run. Stop that server, or write {port} for the port in start and url."
            )
        try:
            await self._start(stop)
            yield
        finally:
            await self._child.stop(_EXIT_GRACE)

    def diagnosis(self) -> Diagnosis | None:
        """Why the server could not be probed to the end, with its last words."""
        if self._failure is None and (code := self._child.exit_code) is not None:
            cause = f"the server exited with code {code} while it was probed"
            self._failure = cause, "The records without a verdict name the requests in flight."
        if self._failure is None:
            return None
        end = stderr_end(self._output, self._plan.redactor).strip()
        return Diagnosis(cause=self._failure[0], next_step=self._failure[1], stderr_end=end or None)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, PipeData):
            self._output.add_stderr(event.chunk)

    async def _start(self, stop: asyncio.Event) -> None:
        options = self._plan.options
        try:  # stdin stays open, because some development servers leave when it is closed
            await self._child.start(
                self._command, self._env, options.cwd, (PIPE, PIPE, subprocess.STDOUT)
            )
        except CannotStart as error:
            self._failure = error.event.cause.replace("the", "the start", 1), error.event.advice
        end = time.monotonic() + options.start_timeout
        while not (self._failure or stop.is_set() or await self._answers()):
            if await self._child.exits(_POLL_SECONDS):
                self._failure = (
                    f"the start command exited with code {self._child.exit_code} "
                    "before its URL answered",
                    "Run it by hand. It must stay in the foreground for as long as it serves.",
                )
            elif time.monotonic() > end:
                self._failure = (
                    f"the URL did not answer within {options.start_timeout:g} s "
                    "of the start command",
                    "Check that both name the same port, or raise start_timeout.",
                )

    async def _answers(self, any_listener: bool = False) -> bool:
        """A forwarded port, such as a container's, accepts a connection before its server is up.

        So plain HTTP has to reply, to a request that asks nothing of the endpoint. It is sent to
        the endpoint's path, the only one that a small server or a gateway is sure to answer.
        """
        url = self._url
        with suppress(OSError, httpx.HTTPError):
            async with asyncio.timeout(_CHECK_SECONDS):
                if any_listener or url.scheme == "https":
                    port = url.port or (443 if url.scheme == "https" else 80)
                    (await asyncio.open_connection(url.host, port))[1].close()
                    return True
                async with httpx.AsyncHTTPTransport(verify=tls_context("http")) as client:
                    request = httpx.Request("OPTIONS", url.copy_with(query=None))
                    return (await client.handle_async_request(request)).status_code not in (
                        502,
                        503,
                        504,
                    )
        return False
