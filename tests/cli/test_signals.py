"""A command hears Ctrl-C while it waits for a server."""

import asyncio
import signal
import sys
import threading

import pytest

from mcpprobe.cli.batch import stop_on_signal


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_that_does_not_interrupt_the_loops_sleep_still_wakes_it(number):
    before = signal.getsignal(number)
    with stop_on_signal() as stop:
        threading.Timer(0.1, lambda: signal.pthread_kill(threading.get_ident(), number)).start()
        async with asyncio.timeout(10):
            await stop.wait()
    assert signal.getsignal(number) == before
