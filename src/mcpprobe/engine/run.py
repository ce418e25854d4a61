"""Probing one target from start to finish."""

import asyncio
import gc
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from typing import Any

from mcpprobe.engine.cuts import interruption, is_interruption, overtime
from mcpprobe.engine.diagnosis import diagnose, usual_endpoint
from mcpprobe.engine.dialer import Dialer
from mcpprobe.engine.outcome import Result
from mcpprobe.engine.plan import Plan
from mcpprobe.engine.recorder import Recorder
from mcpprobe.engine.repeat import repeat_command
from mcpprobe.engine.schedule import Progress, RevisionRun
from mcpprobe.evidence.models import Trouble
from mcpprobe.evidence.root import Root
from mcpprobe.probes.kit.connection import Lost
from mcpprobe.spec.terms import Transport

_HEAVY_BYTES = 4 * 2**20


async def run_target(
    plan: Plan,
    root: Root | None,
    stop: asyncio.Event | None = None,
    notify: Callable[[Progress], None] = lambda _progress: None,
) -> Result:
    """Setting `stop` ends the run early; it is cleaned up and sealed as interrupted."""
    began = time.monotonic()
    async with AsyncExitStack() as stack:
        dialer = Dialer(plan, await stack.enter_async_context(_address(plan)))
        stack.push_async_callback(dialer.close)
        recorder = stack.enter_context(closing(Recorder(plan, root)))
        guard = _Guard(stop or asyncio.Event(), plan.options.deadline)
        no_token = await guard.run(dialer.access.begin())
        guard.cut = guard.cut or no_token
        trouble: Trouble | None = None
        any_verdict = False
        for revision in plan.options.revisions:
            run = RevisionRun(plan, dialer, revision, notify)
            await guard.run(run.probe())
            is_first = revision == plan.options.revisions[0]
            lost = is_first and run.found_no_server
            hint = await guard.run(usual_endpoint(dialer)) if lost else None
            exchanges = await dialer.end_revision()
            findings = run.conclude(exchanges, guard.cut)
            recorder.add(dialer.transport, revision, exchanges, findings)
            any_verdict |= findings[0][1].status.is_verdict
            if is_first and not any_verdict:
                trouble = diagnose(plan, dialer, findings[0][1], exchanges, hint)
            heavy = sum(f.weight for e in exchanges for f in e.frames) > _HEAVY_BYTES
            del run, exchanges, findings
            if heavy:
                gc.collect()  # traffic is full of cycles, and would outlast the next revision
        interrupted = is_interruption(guard.cut)
        output = recorder.finish(interrupted, None if any_verdict or interrupted else trouble)
    return Result(
        output,
        time.monotonic() - began,
        recorder.unrecorded,
        plan.options.named_revisions,
        partial(repeat_command, plan),
    )


class _Guard:
    """Ends work at the deadline or on request. Clean-up happens outside it, and so is never cut."""

    def __init__(self, stop: asyncio.Event, deadline: float) -> None:
        self.cut: Lost | None = None
        self._stop, self._seconds, self._end = stop, deadline, time.monotonic() + deadline

    async def run(self, work: Coroutine[Any, Any, Any]) -> Any:
        if self.cut:
            work.close()
            return None
        task, stopped = asyncio.create_task(work), asyncio.create_task(self._stop.wait())
        try:
            left = self._end - time.monotonic()
            await asyncio.wait([task, stopped], timeout=left, return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            stopped.cancel()
            await asyncio.wait([task, stopped])
        if self._stop.is_set():
            self.cut = interruption()
        elif task.cancelled():
            self.cut = overtime(self._seconds)
        return None if task.cancelled() else task.result()


@asynccontextmanager
async def _address(plan: Plan) -> AsyncIterator[str | Sequence[str]]:
    """The URL or command to dial. A fixture is served for as long as the run lasts."""
    fixture = plan.target.fixture
    if fixture is None:
        yield plan.target.url or plan.target.command
    elif plan.transport is Transport.STDIO:
        yield [sys.executable, "-P", "-m", "mcpprobe.reference", fixture]
    else:
        from mcpprobe.reference.hosting import serving

        async with serving(fixture, plan.transport or Transport.HTTP) as url:
            yield url
