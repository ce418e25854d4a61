"""The limit on requests that await one host."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from contextvars import ContextVar

# Set by a task whose requests follow one another, so that they do not hold up the end of a run.
GOES_FIRST = ContextVar("goes_first", default=False)


class Slots:
    def __init__(self, count: int) -> None:
        self._free, self._line = asyncio.Semaphore(count), asyncio.Lock()

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        async with nullcontext() if GOES_FIRST.get() else self._line:
            await self._free.acquire()
        try:
            yield
        finally:
            self._free.release()
