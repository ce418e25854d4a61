"""One start of a host, in a temporary home, between the stand-in and a tap."""

import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from subprocess import STDOUT

from mcpprobe.runner.deadline import Deadline
from mcpprobe.runner.hosts.host import InstalledHost, TapAddress
from mcpprobe.runner.hosts.stand_in import StandIn
from mcpprobe.runner.hosts.taps import HostTap
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.calls import Call
from mcpprobe.targets.options import Options
from mcpprobe.transports.child_process import DEVNULL, PIPE, CannotStart, ChildProcess
from mcpprobe.wire import limits
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.events import PipeData, ProcessExit
from mcpprobe.wire.exchange import Failure, Process
from mcpprobe.wire.replies import NoResponse

_LOOK_SECONDS = 0.05
_EXIT_SECONDS = 5  # for a host to close its session once the model has finished
_VERSION_SECONDS = 20
_MOST_REQUESTS = 3 * limits.LIST_PAGES
_WINDOWS_NEEDS = ("SYSTEMROOT", "COMSPEC", "PATHEXT")


class HostTrial:
    def __init__(
        self, installed: InstalledHost, tap: HostTap, calls: Sequence[Call], options: Options
    ) -> None:
        self.tap, self.calls, self.model = tap, calls, StandIn(installed.host, calls, tap)
        self.output = Process()  # the end of what the host printed, and its exit code
        self.unfinished: NoResponse | None = None  # why it had to be stopped, or never started
        self._installed, self._options = installed, options

    async def run(self, deadline: Deadline) -> None:
        if deadline.cut:
            self.unfinished = deadline.cut
            return
        with _temporary_home() as home:
            async with self.tap.serving(home) as address, self.model.serving() as model:
                try:
                    async with _started(self._installed, home, model, address, self.output) as host:
                        self.unfinished = await deadline.run(self._watch(host)) or deadline.cut
                except CannotStart as error:
                    cause = error.event.cause.replace("the command", "the host")
                    self.unfinished = NoResponse(Failure.UNREACHABLE, cause)
        for transcript in self.tap.transcripts:
            transcript.finish()

    async def _watch(self, host: ChildProcess) -> NoResponse | None:
        """Until the host exits, or there is nothing more to learn from it."""
        while not await host.exits(_LOOK_SECONDS):
            now, exchanges = time.monotonic(), self.tap.exchanges
            silence = now - max(self.tap.heard_at, self.model.heard_at)
            if self.tap.is_blocked or any(e.failure is Failure.UNREACHABLE for e in exchanges):
                break
            if self.model.has_finished:
                if now - self.model.heard_at > _EXIT_SECONDS:
                    break
            elif len(exchanges) > _MOST_REQUESTS:
                return NoResponse(Failure.LIMIT, "the host sent request after request")
            elif any(transcript.full for transcript in self.tap.transcripts):
                return NoResponse(Failure.LIMIT, f"the traffic passed {limits.TOO_MUCH_TRAFFIC}")
            elif silence > (wait := self._patience(exchanges)):
                return NoResponse(Failure.TIMEOUT, f"nothing was sent for {wait:g} s")
        return None

    def _patience(self, exchanges: list[ClientExchange]) -> float:
        """A call has the time of any request to a server. All else may be a start."""
        sent = self.model.attempts[-1].among(exchanges) if self.model.attempts else []
        is_calling = sent and not (sent[-1].response or sent[-1].failure or sent[-1].ended)
        return self._options.timeout if is_calling else self._options.start_timeout


async def version_of(installed: InstalledHost) -> str | None:
    """As `--version` gives it, with the settings of any other start."""
    output, nowhere = Process(), TapAddress(Transport.HTTP, url="http://127.0.0.1:0/")
    with _temporary_home() as home:
        try:
            async with _started(
                installed, home, nowhere.url, nowhere, output, ["--version"]
            ) as host:
                await host.exits(_VERSION_SECONDS)
        except CannotStart:
            return None
    lines = reversed(output.stderr.decode(errors="replace").splitlines())
    found = (re.search(r"(?<![\w.])v?(\d+\.\d+\.\d+(?:-[\w.]*\w)?)", line) for line in lines)
    return next((match[1] for match in found if match and output.exit_code == 0), None)


@contextmanager
def _temporary_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mcpprobe-host-", ignore_cleanup_errors=True) as folder:
        (Path(folder) / "tmp").mkdir()
        yield Path(folder).resolve()


@asynccontextmanager
async def _started(
    installed: InstalledHost,
    home: Path,
    model: str,
    tap: TapAddress,
    output: Process,
    arguments: Sequence[str] = (),
) -> AsyncIterator[ChildProcess]:
    def listener(event: PipeData | ProcessExit) -> None:
        if isinstance(event, PipeData):
            output.add_stderr(event.chunk)
        else:
            output.exit_code, output.signalled = event

    invocation, child = installed.host.invocation(home, model, tap), ChildProcess(listener)
    for name, text in invocation.files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text, encoding="utf-8")
    with socket.socket() as refusing:  # it holds a port, and never listens
        refusing.bind(("127.0.0.1", 0))
        env = {**_bare_environment(home, refusing.getsockname()[1]), **invocation.env}
        command = [str(installed.program), *(arguments or invocation.arguments)]
        try:
            await child.start(command, env, home, (DEVNULL, PIPE, STDOUT), inherits=False)
            yield child
        finally:
            await child.stop()


def _bare_environment(home: Path, refusing_port: int) -> Mapping[str, str]:
    """Of the user's own, only the folder that has Node, which some hosts run on."""
    node = shutil.which("node")
    folders = [str(Path(node).absolute().parent)] if node else []
    proxies = dict.fromkeys(
        ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), f"http://127.0.0.1:{refusing_port}"
    )
    proxies["NO_PROXY"] = "127.0.0.1"
    return {
        **{name: os.environ[name] for name in _WINDOWS_NEEDS if name in os.environ},
        **dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), str(home)),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(home / "tmp")),
        **proxies,
        **{name.lower(): value for name, value in proxies.items()},
        "PATH": os.pathsep.join([*folders, os.defpath]),
        "DO_NOT_TRACK": "1",
        "NO_COLOR": "1",
    }
