"""The servers under fixtures/, which are built on real SDKs, and how to start them."""

import os
import select
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]

_START_SECONDS = 120
_NODE_MODULES = "fixtures/typescript/node_modules"

OFFICIAL = ("python-sdk-1", "python-sdk-2", "typescript-sdk-1", "typescript-sdk-2")
ADD = 'add={"a": 2, "b": 3}'
_RICH_CALLS = (ADD, 'count={"to": 2}', "confirm={}", 'locate={"region": "north"}')


@dataclass(frozen=True)
class Sdk:
    name: str  # also its name in the matrix, so it never changes
    program: str  # like every path here, relative to the project's folder
    script: str
    installed: str | None  # the file that `make fixtures` leaves when it is set up
    transports: tuple[str, ...] = ("stdio", "http")
    calls: tuple[str, ...] = (ADD,)  # harmless values for --call

    def missing(self):
        """Why this server cannot run here, or None."""
        if self.program == "node" and not shutil.which("node"):
            return f"{self.name} needs Node and npm"
        if self.installed and not (PROJECT / self.installed).exists():
            return f"{self.name} is not installed: `make fixtures` installs it, or shows why not"
        return None

    def command(self, transport, *, relative=False):
        """A relative command needs the project's folder, and this Python first on PATH."""
        if transport not in self.transports:
            raise ValueError(f"{self.name} does not run on {transport}")
        base = Path() if relative else PROJECT
        if self.program == "node":
            return ["node", str(base / self.script), transport]
        own = "python" if relative else sys.executable
        python = own if self.program == "python" else str(base / self.program)
        # -E ignores PYTHONPATH and PYTHONHOME, which could bring in another version of the SDK.
        return [python, "-E", str(base / self.script), transport]


def _in_venv(name, script, **more):
    venv = f"fixtures/python/.venv/{name}"
    return Sdk(
        name, f"{venv}/bin/python", f"fixtures/python/{script}", f"{venv}/.installed", **more
    )


def _on_node(name, script, **more):
    return Sdk(name, "node", script, f"{_NODE_MODULES}/.installed", **more)


SDKS = {
    sdk.name: sdk
    for sdk in (
        Sdk("python-sdk-2", "python", "fixtures/python/sdk_2.py", None, calls=_RICH_CALLS),
        _in_venv("python-sdk-1", "sdk_1.py"),
        _in_venv("python-sdk-1.2", "sdk_1_2.py", transports=("stdio", "sse")),
        _in_venv("fastmcp-4", "fastmcp_4.py"),
        _on_node("typescript-sdk-2", "fixtures/typescript/sdk-2.js", calls=_RICH_CALLS),
        _on_node("typescript-sdk-2-tasks", "fixtures/typescript/sdk-2-tasks.js"),
        _on_node("typescript-sdk-1", "fixtures/typescript/sdk-1.js"),
        # Over HTTP it listens on every interface. Of its other tools, get-env returns the
        # environment and gzip-file-as-resource fetches a URL.
        _on_node(
            "server-everything",
            f"{_NODE_MODULES}/@modelcontextprotocol/server-everything/dist/index.js",
            transports=("stdio",),
            calls=('get-sum={"a": 2, "b": 3}',),
        ),
    )
}

PAIRS = [(sdk.name, transport) for sdk in SDKS.values() for transport in sdk.transports]


def require(name):
    """The named server. Where it is not set up the test is skipped, but in CI it fails."""
    if reason := SDKS[name].missing():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return SDKS[name]


@contextmanager
def started(sdk, transport, *, relative=False):
    """Yields what to probe: a running server's URL or, for stdio, the command."""
    if transport == "stdio":
        yield sdk.command(transport, relative=relative)
    else:
        with listening(sdk.command(transport)) as url:
            yield url


@contextmanager
def listening(command):
    """Starts a server that prints its URL once it listens, yields that, and ends the process."""
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr, text=True
        ) as process,
    ):
        try:
            printed, _, _ = select.select([process.stdout], [], [], _START_SECONDS)
            url = process.stdout.readline().strip() if printed else ""
            if not url.startswith("http://127.0.0.1:"):
                stderr.seek(0)
                said = stderr.read().decode(errors="replace")
                raise RuntimeError(f"{command} printed {url!r}, not its URL. Its stderr:\n{said}")
            yield url
        finally:
            process.kill()
