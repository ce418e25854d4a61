"""The tap's own process: it relays, and tells the keeper of all that passes."""

import asyncio
import logging
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

from mcpprobe import system
from mcpprobe.engine.outcome import Result
from mcpprobe.errors import ProbeError, UsageError
from mcpprobe.evidence.models import RunOutput
from mcpprobe.evidence.root import Root
from mcpprobe.observe.tap.plan import DONE, UNDER_WAY, TapPlan, show_command
from mcpprobe.targets.target import is_loopback

_KEEPER = "mcpprobe.observe.tap.keeper"


class _Keeper:
    """The process that records. It outlives a tap that is killed, and still seals the run."""

    def __init__(self, plan: TapPlan, root: Root | None) -> None:
        self._lock = threading.Lock()
        debug = ["--debug"] * logging.getLogger(__name__).isEnabledFor(logging.DEBUG)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", _KEEPER, *debug],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **system.own_group(),
        )
        self.tell((plan, root))

    def tell(self, news: object) -> None:
        """The traffic goes on even when nothing records it."""
        assert self._process.stdin is not None
        with self._lock, suppress(OSError, ValueError):
            self._process.stdin.write(pickle.dumps(news))
            self._process.stdin.flush()

    def answer(self) -> Any:
        """None says that it is ready, and `DONE` that the last run has been reported."""
        assert self._process.stdout is not None
        try:
            answer = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            answer = ProbeError("The tap's recording process ended early. --debug may show why.")
        if isinstance(answer, ProbeError):
            raise answer
        return answer

    def hang_up(self) -> None:
        assert self._process.stdin is not None
        with self._lock, suppress(OSError):
            self._process.stdin.close()

    def close(self) -> None:
        self.hang_up()
        assert self._process.stdout is not None
        self._process.stdout.close()
        self._process.wait()


async def run_tap(
    plan: TapPlan,
    root: Root | None,
    stop: asyncio.Event,
    port: int,
    origins: Collection[str],
    announce: Callable[[str], None],
    report: Callable[[Result], None],
) -> int:
    """Relay until `stop` is set or a stdio server has gone, and give that server's exit code.

    Each run is reported when it is sealed.
    """
    code = 0
    async with AsyncExitStack() as stack:
        keeper = _Keeper(plan, root)
        stack.callback(keeper.close)
        keeper.answer()  # the evidence can be written
        reporting = asyncio.create_task(asyncio.to_thread(_report_runs, keeper, report))
        try:
            if plan.target.command:
                from mcpprobe.observe.tap.piping import pipe_through

                keeper.tell(UNDER_WAY)
                code = await pipe_through(plan.target.command, plan.env, keeper.tell, stop)
            else:
                await _relay_http(plan, keeper, stop, port, origins, announce)
        finally:
            keeper.hang_up()
            await asyncio.wait([reporting])
        reporting.result()
    return code


def _report_runs(keeper: _Keeper, report: Callable[[Result], None]) -> None:
    """Whatever goes wrong, the keeper is read to its end, or it would hold up the traffic."""
    began, failure = time.monotonic(), None
    try:
        while (answer := keeper.answer()) != DONE:
            output, seconds = RunOutput.model_validate_json(answer[0]), time.monotonic() - began
            began += seconds
            try:
                report(Result(output, seconds, answer[1], (), show_command))
            except ProbeError as error:
                failure = error
    except ProbeError:
        print("mcpprobe: the tap has stopped recording, and only relays.", file=sys.stderr)
        raise
    if failure:
        raise failure


async def _relay_http(
    plan: TapPlan,
    keeper: _Keeper,
    stop: asyncio.Event,
    port: int,
    origins: Collection[str],
    announce: Callable[[str], None],
) -> None:
    from mcpprobe.observe.listening import Witnessed, listening
    from mcpprobe.observe.tap.forwarding import Forwarder, Guarded

    async with AsyncExitStack() as stack:
        if (url := plan.target.url) is None:
            from mcpprobe.reference.hosting import serving

            url = await stack.enter_async_context(serving(str(plan.target.fixture)))
        forwarder = Forwarder(url, plan.local_path, keeper.tell)
        stack.push_async_callback(forwarder.close)
        app = Guarded(Witnessed(forwarder, keeper.tell, forwarder.url), origins)
        origin = await stack.enter_async_context(listening(app, port))
        if _is_own_address(url, origin):
            raise UsageError("--port is the port in the server's URL. Give the tap another.")
        keeper.tell(UNDER_WAY)
        announce(origin + plan.local_path)
        await stop.wait()


def _is_own_address(url: str, origin: str) -> bool:
    server = urlsplit(url)
    return is_loopback(server.hostname or "") and server.port == urlsplit(origin).port
