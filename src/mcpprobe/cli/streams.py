"""Standard streams that lose nothing in silence, whatever the parent process handed over."""

import io
import os
import select
import sys
from typing import Any, TextIO

from mcpprobe import system


class _Outlet(io.FileIO):
    """Waits for a slow reader. After a write has failed, later ones go nowhere."""

    failed = False

    def write(self, data: Any) -> int:
        try:
            while not self.failed:
                written: int | None = super().write(data)
                if written is not None:
                    return written
                select.select([], [self], [])  # another process made the pipe non-blocking
        except OSError as error:
            self.failed = True
            # A reader that has left, or a lost message, changes neither the work nor the exit code.
            if self.fileno() == 1 and not isinstance(error, BrokenPipeError):
                error.filename = "stdout"
                raise
        return len(data)


def steady_streams() -> None:
    # A closed one must be filled, or the next file to be opened would take its number.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    if system.CAN_REOPEN_STREAMS:
        sys.stdout, sys.stderr = _reopened(1, sys.stdout), _reopened(2, sys.stderr)


def _reopened(descriptor: int, stream: TextIO | None) -> TextIO:
    """Buffered even under PYTHONUNBUFFERED, where Python drops the rest of a partial write."""
    buffer = io.BufferedWriter(_Outlet(descriptor, "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding if stream else "utf-8", line_buffering=True)
