"""Ctrl-C and its kin, as an event."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from mcpprobe import system


@contextmanager
def stop_on_signal() -> Iterator[asyncio.Event]:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    ignored = {n for n in system.ENDINGS if signal.getsignal(n) is signal.SIG_IGN}  # as by nohup
    heeded = {signal.SIGINT, *system.ENDINGS} - ignored
    before = {n: signal.signal(n, lambda *_: loop.call_soon_threadsafe(stop.set)) for n in heeded}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
