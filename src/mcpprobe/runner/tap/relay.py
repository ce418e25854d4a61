"""The tap's own process: it relays, and tells the recorder process of all that passes."""

import asyncio
import logging
import os
import pickle
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from mcpprobe.errors import ProbeError, UsageError
from mcpprobe.evidence.models import Record, RunOutput
from mcpprobe.evidence.root import Root
from mcpprobe.runner.plan import Plan, plan_tap
from mcpprobe.runner.result import Result
from mcpprobe.targets.options import Options
from mcpprobe.targets.target import is_loopback
from mcpprobe.transports.child_process import ChildProcess
from mcpprobe.transports.stdio_proxy import pipe_through
from mcpprobe.wire.events import Event

# What the two processes say to each other, besides events and results.
READY, UNDER_WAY, DONE = "ready", "under way", "done"

_RECORDER = "mcpprobe.runner.tap.source"
_USUAL_PATH = "/mcp"


class HttpListener(NamedTuple):
    """How the tap serves a host over HTTP."""

    port: int
    origins: Collection[str]  # to serve besides those on loopback
    announce: Callable[[str], None]


class _RecorderProcess:
    """It outlives a tap that is killed, and still seals the run. Its pipes are used by threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child = ChildProcess()

    async def __aenter__(self) -> Self:
        (its_input, ours), (theirs, its_output) = os.pipe(), os.pipe()
        self._to, self._from = os.fdopen(ours, "wb"), os.fdopen(theirs, "rb")
        debug = ["--debug"] * logging.getLogger(__name__).isEnabledFor(logging.DEBUG)
        command = [sys.executable, "-P", "-m", _RECORDER, *debug]
        await self._child.start(command, streams=(its_input, its_output, None))
        os.close(its_input)
        os.close(its_output)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.hang_up()
        self._from.close()
        await self._child.exits(None)
        await self._child.stop()

    def tell(self, news: object) -> None:
        """The traffic goes on even when nothing records it."""
        with self._lock, suppress(OSError, ValueError):
            self._to.write(pickle.dumps(news))
            self._to.flush()

    def tell_event(self, event: Event, request: int) -> None:
        self.tell((event, request))

    def answer(self) -> Any:
        try:
            answer = pickle.load(self._from)
        except (EOFError, pickle.UnpicklingError):
            answer = ProbeError("The tap's recording process ended early. --debug may show why.")
        if isinstance(answer, ProbeError):
            raise answer
        return answer

    def hang_up(self) -> None:
        with self._lock, suppress(OSError):
            self._to.close()


async def run_tap(
    host: str,
    what: str | Sequence[str],
    options: Options,
    root: Root | None,
    stop: asyncio.Event,
    listener: HttpListener,
    report: Callable[[Result], None],
) -> int:
    """Relay until `stop` is set or a stdio server has gone, and give that server's exit code.

    Each run is reported when it is sealed.
    """
    plan, code = plan_tap(host, what, options), 0
    async with _RecorderProcess() as recorder:
        recorder.tell((host, what, options, root))
        recorder.answer()  # the evidence can be written
        reporting = asyncio.create_task(asyncio.to_thread(_report_runs, recorder, report))
        try:
            if plan.target.command:
                recorder.tell(UNDER_WAY)
                code = await pipe_through(plan.target.command, plan.env, recorder.tell_event, stop)
            else:
                await _relay_http(plan, recorder, stop, listener)
        finally:
            recorder.hang_up()
            await asyncio.wait([reporting])
        reporting.result()
    return code


def server_path(plan: Plan) -> str:
    return (urlsplit(plan.target.url).path or "/") if plan.target.url else _USUAL_PATH


def local_path(plan: Plan) -> str:
    """The server's own, so that relative addresses still lead there, unless it is a secret."""
    path, shown = server_path(plan), plan.target.address.partition("?")[0].partition("#")[0]
    return path if shown.endswith(path.rstrip("/")) else _USUAL_PATH


def show_command(record: Record) -> str:
    """What a host did cannot be done again on demand, but it can be looked at."""
    return f"mcpprobe show {record.id}" if record.id else ""


def _report_runs(recorder: _RecorderProcess, report: Callable[[Result], None]) -> None:
    """Whatever goes wrong, the recorder is read to its end, or it would hold up the traffic."""
    failure = None
    try:
        while (answer := recorder.answer()) != DONE:
            output, seconds, unrecorded = answer
            try:
                report(
                    Result(
                        RunOutput.model_validate_json(output), seconds, unrecorded, (), show_command
                    )
                )
            except Exception as error:
                failure = error
    except ProbeError:
        print("mcpprobe: the tap has stopped recording, and only relays.", file=sys.stderr)
        raise
    if failure:
        raise failure


async def _relay_http(
    plan: Plan, recorder: _RecorderProcess, stop: asyncio.Event, listener: HttpListener
) -> None:
    from mcpprobe.loopback import listening
    from mcpprobe.transports.http_proxy import Forwarder, OriginGuard
    from mcpprobe.transports.recording import RecordingMiddleware

    path = local_path(plan)
    async with AsyncExitStack() as stack:
        if (url := plan.target.url) is None:
            from mcpprobe.reference.hosting import serving

            url = await stack.enter_async_context(serving(str(plan.target.fixture)))
        forwarder = Forwarder(url, path, recorder.tell_event)
        stack.push_async_callback(forwarder.close)
        app = RecordingMiddleware(forwarder, recorder.tell_event, forwarder.url)
        origin = await stack.enter_async_context(
            listening(OriginGuard(app, listener.origins), listener.port)
        )
        server = urlsplit(url)
        if is_loopback(server.hostname or "") and server.port == urlsplit(origin).port:
            raise UsageError("--port is the port in the server's URL. Give the tap another.")
        recorder.tell(UNDER_WAY)
        listener.announce(origin + path)
        await stop.wait()
