"""Any `Scripted` server as a stdio process.

The class is copied into a script, so one that a test defines may use the standard modules that
`_PRELUDE` imports and the names in `support.scripted`, but nothing else of its test. It may define
`starting` and `finishing`, which run before the first line of input and after the last.
"""

import inspect
import json
import os
import signal
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from email.message import Message
from pathlib import Path

_PRELUDE = """\
import itertools, json, os, signal, subprocess, sys, time
sys.path.insert(0, {tests!r})
from support.scripted import *
from support.scripted_stdio import note, serve
"""


class OnStdio:
    """`with OnStdio(Subclass) as server:` gives the command as `server.target`."""

    def __init__(self, script, **attributes):
        self._script, self._attributes = script, attributes

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        program, self._journal = (Path(self._folder.name, n) for n in ("server.py", "journal"))
        parts = [_PRELUDE.format(tests=str(Path(__file__).parents[1]))]
        for kind in reversed(self._script.__mro__[:-1]):
            if kind.__module__.startswith("support."):
                parts.append(f"from {kind.__module__} import {kind.__name__}")
            else:
                parts.append(textwrap.dedent(inspect.getsource(kind)))
        parts.append(f"serve({self._script.__name__}(**{self._attributes!r}))")
        program.write_text("\n".join(parts), encoding="utf-8")
        self._journal.touch()
        self.target = [sys.executable, "-S", str(program), str(self._journal)]
        return self

    def __exit__(self, *_):
        for pid in filter(is_running, self.noted("pid")):
            os.kill(pid, signal.SIGKILL)
        self._folder.cleanup()

    def noted(self, key):
        return _noted(self._journal, key)

    def methods(self):
        return [m.get("method") for m in self.noted("received") if isinstance(m, dict)]

    def survivors(self):
        """The noted processes that still run, once those that were killed have had time to go."""
        for _ in range(200):
            if not (running := list(filter(is_running, self.noted("pid")))):
                break
            time.sleep(0.01)
        return running


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    with suppress(OSError):  # an orphan that nothing has reaped
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return not Path("/proc/self").exists()


def note(**entry):
    """In the server: leave something for the test's `noted`."""
    with Path(sys.argv[1]).open("a") as journal:
        journal.write(json.dumps(entry) + "\n")


def serve(script):
    earlier = _noted(Path(sys.argv[1]), "pid")
    note(pid=os.getpid(), alongside=sum(map(is_running, earlier)))
    script.launches = len(earlier) + 1
    getattr(script, "starting", bool)()
    for line in sys.stdin.buffer:
        message = None
        with suppress(ValueError):
            message = json.loads(line)
            script.received.append(message)
            note(received=message)
        script.handle(_Pipe(message))
    getattr(script, "finishing", bool)()


def _noted(journal, key):
    entries = map(json.loads, journal.read_text().split("\n")[:-1])
    return [entry[key] for entry in entries if key in entry]


class _Pipe:
    """Stands where an HTTP request would. Statuses and headers go nowhere."""

    command = "POST"

    def __init__(self, message):
        self.message, self.headers = message, Message()

    def reply(self, status, body=b"", headers=None, media_type=None):
        if body:
            self.stream([body if isinstance(body, bytes) else json.dumps(body).encode(), b"\n"])

    def stream(self, chunks, headers=None, media_type=None):
        for chunk in chunks:
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()

    def hang_up(self):
        os._exit(1)
