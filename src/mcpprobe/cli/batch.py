"""What `run`, a sweep and `check` share: many jobs, their failures, and one exit code."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from mcpprobe import system
from mcpprobe.cli.results import Results, tell
from mcpprobe.errors import Exit, ProbeError
from mcpprobe.evidence.redaction.redactor import without_any_secret
from mcpprobe.report.run_view import consent_notice
from mcpprobe.report.text import count
from mcpprobe.report.tool_tests import tool_test_notices
from mcpprobe.runner.batch import run_all
from mcpprobe.runner.jobs import Job
from mcpprobe.runner.result import gravest


class Batch:
    def __init__(self, shown: Results) -> None:
        self.codes: set[Exit] = set()  # the work adds each target's
        self._shown = shown

    @property
    def code(self) -> Exit:
        return gravest(self.codes)

    def run(
        self,
        jobs: list[Job],
        at_once: int,
        work: Callable[[Job, asyncio.Event], Awaitable[None]],
        on_failure: Callable[[], None] = lambda: None,
    ) -> None:
        """The event is set by a signal. Evidence that refuses the very first job raises."""
        left = len(jobs)
        if any(job.options.calls for job in jobs):
            tell([consent_notice(jobs)])
        tell(tool_test_notices(jobs))

        def failed(job: Job, message: str) -> None:
            self._fail(job.entry.key or job.name, message)
            on_failure()

        async def all_jobs() -> None:
            async def one(job: Job) -> None:
                nonlocal left
                left -= 1
                await work(job, stop)

            with stop_on_signal() as stop:
                await run_all(jobs, at_once, stop, one, failed)

        try:
            asyncio.run(all_jobs())
        except ProbeError as error:
            self.codes.discard(Exit.INTERRUPTED)  # by that error, not by the user
            if not self.codes:
                raise
            self._fail("stopped", without_any_secret(str(error)))
        else:
            if left:
                self.codes.add(Exit.INTERRUPTED)
                self._shown.add_failure("interrupted", f"{count(left, 'target')} had not begun.")

    def _fail(self, name: str, message: str) -> None:
        self.codes.add(Exit.NO_VERDICT)
        tell([f"mcpprobe: {name}: {message}"])
        self._shown.add_failure(name, message)


@contextmanager
def stop_on_signal() -> Iterator[asyncio.Event]:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    ignored = {n for n in system.ENDINGS if signal.getsignal(n) is signal.SIG_IGN}  # as by nohup
    heeded = {signal.SIGINT, *system.ENDINGS} - ignored
    before = {n: signal.signal(n, lambda *_: loop.call_soon_threadsafe(stop.set)) for n in heeded}
    # Only the loop's own handler wakes it for a signal that comes just as it goes to sleep.
    woken_by = heeded if system.LOOP_TAKES_SIGNALS else ()
    for number in woken_by:
        loop.add_signal_handler(number, stop.set)
    try:
        yield stop
    finally:
        for number in woken_by:
            loop.remove_signal_handler(number)
        for number, handler in before.items():
            signal.signal(number, handler)
