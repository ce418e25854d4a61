"""What --debug prints."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _Held(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(self.format(record))


@contextmanager
def debug_log(debug: bool) -> Iterator[None]:
    """Prints the log when the command ends: only by then is every session id known."""
    held = _Held()
    # Only our own logger is turned up: libraries log URLs and headers.
    logging.basicConfig(level=logging.ERROR if debug else logging.CRITICAL + 1, handlers=[held])
    logging.getLogger("mcpprobe").setLevel(logging.DEBUG if debug else logging.NOTSET)
    try:
        yield
    finally:
        if held.messages:
            from mcpprobe.evidence.redaction import without_any_secret
            from mcpprobe.report.text import write

            write(without_any_secret("\n".join(held.messages)).split("\n"), sys.stderr)
