"""The limit on requests that await one host."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

# Set by a task whose requests follow one another, so that they do not hold up the end of a run.
GOES_FIRST = ContextVar("goes_first", default=False)

# For how long such a task's slot is kept for its next request, as a share of the last one's time.
_KEPT_SHARE = 0.1
_KEPT_SECONDS = 0.05  # at most


class Slots:
    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)
        self._chains, self._line = asyncio.Lock(), asyncio.Lock()  # two queues, which take turns
        self._kept: list[asyncio.TimerHandle] = []

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        goes_first, loop = GOES_FIRST.get(), asyncio.get_running_loop()
        if goes_first and self._kept:
            self._kept.pop(0).cancel()
        else:
            async with self._chains if goes_first else self._line:
                await self._free.acquire()
        began = loop.time()
        try:
            yield
        finally:
            if goes_first and not self._chains.locked():
                self._keep(min(_KEPT_SHARE * (loop.time() - began), _KEPT_SECONDS))
            else:
                self._free.release()

    def _keep(self, seconds: float) -> None:
        def release() -> None:
            self._kept = [kept for kept in self._kept if kept is not timer]
            self._free.release()

        self._kept.append(timer := asyncio.get_running_loop().call_later(seconds, release))
