"""The two ways in which a run is cut short: its deadline, and an interruption."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from mcpprobe.wire.replies import NoResponse

T = TypeVar("T")

_INTERRUPTED = "interrupted"


class Deadline:
    def __init__(self, stop: asyncio.Event, seconds: float) -> None:
        self.stop = stop
        self.cut: NoResponse | None = None  # why nothing more is to be tried
        self._seconds, self._end = seconds, time.monotonic() + seconds

    @property
    def interrupted(self) -> bool:
        return self.cut is not None and self.cut.kind == _INTERRUPTED

    async def run(self, work: Coroutine[Any, Any, T]) -> T | None:
        """None when it was cut. Clean-up belongs outside, so that it never is."""
        if self.cut:
            work.close()
            return None
        task, stopped = asyncio.create_task(work), asyncio.create_task(self.stop.wait())
        try:
            left = self._end - time.monotonic()
            await asyncio.wait([task, stopped], timeout=left, return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            stopped.cancel()
            await asyncio.wait([task, stopped])
        if self.stop.is_set():
            self.cut = NoResponse(_INTERRUPTED, "the run was interrupted")
        elif task.cancelled():
            cause = f"the run reached its --deadline of {self._seconds:g} s"
            self.cut = NoResponse("deadline", cause)
        return None if task.cancelled() else task.result()
