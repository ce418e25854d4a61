"""Sending the user to an authorization page."""

import asyncio
import os
import sys
import threading
import webbrowser
from contextlib import suppress

from mcpprobe.auth.redirect import Redirect
from mcpprobe.report.text import wrapped, write


class UsersBrowser:
    def __init__(self, launch: bool) -> None:
        self._launch = launch

    def visit(self, url: str, redirect: Redirect) -> None:
        loop = asyncio.get_running_loop()

        def take(pasted: str) -> None:
            if redirect.take(pasted) == 404:
                write([f"That address does not start with {redirect.uri}."], sys.stderr)

        def attend() -> None:
            """In a thread that nobody waits for, as a browser's command may never end."""
            if self._launch and webbrowser.open(url):
                return
            advice = "If the browser is on another machine, paste here the address that it ends at."
            write(wrapped(advice), sys.stderr)
            # Not through sys.stdin, whose lock would hold up the interpreter's exit.
            with suppress(OSError, RuntimeError), open(os.dup(0), "rb", buffering=0) as lines:  # noqa: PTH123
                for line in filter(bytes.strip, lines):
                    loop.call_soon_threadsafe(take, line.decode(errors="replace").strip())

        write(["To sign in, open this page:", "", url, ""], sys.stderr)
        threading.Thread(target=attend, daemon=True).start()

    def strayed(self) -> None:
        write(["A response with the wrong state was discarded. Still waiting."], sys.stderr)
