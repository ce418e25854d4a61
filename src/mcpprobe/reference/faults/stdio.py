"""Faults in the stdio transport."""

import asyncio

from mcpprobe.reference.faults.kit import fault
from mcpprobe.reference.stdio import Stdio


@fault("stdio.stdout-only-messages")
class PrintsABanner(Stdio):
    def announce(self) -> None:
        print("Server started", flush=True)


@fault("stdio.newline-framing")
class FramesWithHeaders(Stdio):
    def frame(self, message: bytes) -> bytes:
        return b"Content-Length: %d\r\n\r\n%b" % (len(message), message)


@fault("stdio.stderr-logging")
class LogsNothing(Stdio):
    def announce(self) -> None:
        pass


@fault("stdio.exit-on-eof")
class OutlivesItsInput(Stdio):
    async def run(self) -> None:
        await super().run()
        await asyncio.sleep(30)
