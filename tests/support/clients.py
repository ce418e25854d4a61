"""The clients that the tests judge: our sample, and the programs under fixtures/ on real SDKs."""

import asyncio
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from mcpprobe.evidence.root import Root
from mcpprobe.runner.client.source import ClientSource
from mcpprobe.runner.pipeline import run_source
from mcpprobe.runner.plan import plan_client
from mcpprobe.targets.options import Options

from support.running import MCPPROBE, Probed
from support.sdks import SDKS

SAMPLE = [sys.executable, "-I", "-S", str(Path(__file__).with_name("sample_client.py"))]
TAPPED = "typescript-sdk-2-tapped"


@dataclass(frozen=True)
class SdkClient:
    name: str  # also its name in the matrix, so it never changes
    sdk: str  # the server whose environment it shares
    script: str

    def command(self, *, relative=False):
        """It takes a URL, or a stdio server's command."""
        return replace(SDKS[self.sdk], script=self.script).command("stdio", relative=relative)[:-1]


CLIENTS = {
    client.name: client
    for client in (
        SdkClient("python-sdk-2-client", "python-sdk-2", "fixtures/python/client_2.py"),
        SdkClient("python-sdk-1-client", "python-sdk-1", "fixtures/python/client_1.py"),
        SdkClient("typescript-sdk-2-client", "typescript-sdk-2", "fixtures/typescript/client-2.js"),
    )
}


def recordings(root):
    """The commands that record the project's evidence about clients, from the project's folder."""
    mcpprobe, common = ["python", "-m", "mcpprobe"], ["--root", str(root), "--fail-on", "never"]
    for client in CLIENTS.values():
        options = [*common, "--name", client.name, "--timeout", "60", "--deadline", "900"]
        yield [*mcpprobe, "client", *options, "--", *client.command(relative=True), "{url}"]
    host, server = CLIENTS["python-sdk-2-client"], SDKS["typescript-sdk-2"]
    tap = [*mcpprobe, "tap", *common, "--host", host.name, "--name", TAPPED, "--"]
    yield [*host.command(relative=True), *tap, *server.command("stdio", relative=True)]


def judge(command, *revisions, root=None, scenarios=(), **options):
    """Runs `mcpprobe client` in this process. Keywords are the fields of `Options`."""
    options = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
    plan = plan_client(command, Options(revisions, **{"timeout": 120, **options}))
    return Probed(asyncio.run(run_source(ClientSource(plan, scenarios), root and Root(Path(root)))))


def sample(*faults, transport="http"):
    return [*SAMPLE, "{url}" if transport == "http" else "{command}", *faults]


@contextmanager
def waiting(*arguments, cwd):
    """A command that prints a URL and waits. Yields its process, which has gained `url`."""
    with subprocess.Popen(
        [*MCPPROBE, *map(str, arguments)],
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        try:
            said = process.stderr.readline()
            assert said.startswith("Point the host at "), said + process.stderr.read()
            process.url = said.split()[4]
            yield process
        finally:
            process.kill()


def interrupt(process, number=signal.SIGINT):
    """Ends a waiting command as its user would, and returns what it printed."""
    process.send_signal(number)
    printed, errors = process.communicate(timeout=120)
    assert "Traceback" not in errors
    return printed
