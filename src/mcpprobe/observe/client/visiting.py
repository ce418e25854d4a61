"""One visit: a scenario's server on a port of its own, and a client that comes to it."""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import IO

from mcpprobe import system
from mcpprobe.engine.cuts import interruption, overtime
from mcpprobe.observe.client.plan import URL_MARK, ClientPlan
from mcpprobe.observe.client.scenarios import PLAIN, Scenario
from mcpprobe.observe.events import Event
from mcpprobe.observe.http_transcript import HttpTranscript
from mcpprobe.observe.listening import Witnessed, listening
from mcpprobe.observe.sessions import Sessions
from mcpprobe.probes.client.conduct import Turn, Visit
from mcpprobe.probes.kit.connection import Lost
from mcpprobe.reference.guard import MCP_PATH
from mcpprobe.transports.stdio import start_failure
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Failure, Process
from mcpprobe.wire.request import OMIT, Request

_MOST_REQUESTS = 500  # a client that sends more for one errand is in a loop
_LOOK_SECONDS = 0.05
_EXIT_GRACE = 1.0
_LINGER_SECONDS = 0.5
_PERSON_SECONDS = 300  # for a question that a host puts to its user


class Visits:
    """Plays scenarios one at a time, since two runs of a client may share a port or a file."""

    def __init__(self, plan: ClientPlan, stop: asyncio.Event) -> None:
        self.cut: Lost | None = None  # why no more are played
        self.failed_start: Lost | None = None  # the same, when that is a client that sent nothing
        self._plan, self._stop = plan, stop
        self._end = time.monotonic() + plan.options.deadline
        self._heard_at = 0.0
        self._lingers = False  # the client does not exit once it is done

    async def play(self, scenario: Scenario, revision: str) -> tuple[Turn, Visit]:
        """Run the plan's command. The turn stands for its process."""
        transcript = HttpTranscript(Sessions(alone=True, served=revision), MCP_PATH)
        process = Turn(Request(id=OMIT), process=Process(), started_at=time.time())
        patience = self._plan.options.timeout / 2
        async with self._serving(scenario, [revision], transcript, patience) as url:
            unfinished = await self._run(url, process, transcript)
        if scenario.name == PLAIN and not (transcript.turns or self.cut):
            self.cut = self.failed_start = unfinished  # it would fare no better elsewhere
        return process, _visit(transcript, scenario, url, scripted=True, unfinished=unfinished)

    async def wait(self, scenario: Scenario, port: int, announce: Callable[[str], None]) -> Visit:
        """Serve whoever comes, until told to stop."""
        transcript = HttpTranscript(Sessions(alone=False, served=None), MCP_PATH)
        revisions = [r for r in self._plan.revisions if r in scenario.revisions]
        async with self._serving(scenario, revisions, transcript, _PERSON_SECONDS, port) as url:
            announce(url)
            await self._stop.wait()
        return _visit(transcript, scenario, url, scripted=False, unfinished=None)

    @asynccontextmanager
    async def _serving(
        self,
        scenario: Scenario,
        revisions: Sequence[str],
        transcript: HttpTranscript,
        patience: float,
        port: int = 0,
    ) -> AsyncIterator[str]:
        def tell(event: Event) -> None:
            self._heard_at = time.monotonic()
            transcript.tell(event)

        async with listening(Witnessed(scenario.app(revisions, patience), tell), port) as origin:
            yield origin + MCP_PATH

    async def _run(self, url: str, turn: Turn, transcript: HttpTranscript) -> Lost | None:
        plan, record = self._plan, turn.process
        assert plan.target is not None and record is not None
        program, *arguments = (word.replace(URL_MARK, url) for word in plan.target.command)
        env = {name: value.replace(URL_MARK, url) for name, value in plan.env.items()}
        # A file, unlike a pipe, cannot be held open by something that the client started.
        with tempfile.TemporaryFile() as stderr:
            try:
                child = await asyncio.create_subprocess_exec(
                    system.executable(program),
                    *arguments,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=asyncio.subprocess.DEVNULL,
                    stderr=stderr,
                    env={**os.environ, **env},
                    cwd=plan.options.cwd,
                    **system.own_group(),
                )
            except OSError as error:
                turn.fail(Failure.UNREACHABLE, *start_failure(error, program, plan.options.cwd))
                return Lost(Failure.UNREACHABLE, turn.cause, turn)
            try:
                unfinished = await self._watch(child, turn, transcript)
            finally:
                record.signalled = child.returncode is None
                await _end(child)
                record.exit_code = child.returncode
                _read_end(stderr, record)
        if unfinished is None and not transcript.turns:
            cause = f"the client exited with code {child.returncode} before it sent anything"
            return Lost(Failure.CLOSED, cause, turn)
        return unfinished

    async def _watch(
        self, child: asyncio.subprocess.Process, turn: Turn, transcript: HttpTranscript
    ) -> Lost | None:
        """Until the client exits, which gives None, or has to be stopped."""
        options, self._heard_at = self._plan.options, time.monotonic()
        while not await _exits(child, _LOOK_SECONDS):
            now, turns = time.monotonic(), transcript.turns
            is_done = any(t.method == "tools/call" and t.is_complete for t in turns)
            wait = options.timeout if turns else options.start_timeout
            if self._stop.is_set():
                self.cut = interruption()
            elif now > self._end:
                self.cut = overtime(options.deadline)
            if self.cut:
                return self.cut
            if transcript.full or len(turns) > _MOST_REQUESTS:
                return Lost(Failure.LIMIT, "the client sent request after request", turn)
            if now - self._heard_at > (_LINGER_SECONDS if is_done and self._lingers else wait):
                self._lingers |= is_done
                return Lost(Failure.TIMEOUT, f"the client sent nothing for {wait:g} s", turn)
        return None


def _visit(
    transcript: HttpTranscript,
    scenario: Scenario,
    url: str,
    scripted: bool,
    unfinished: Lost | None,
) -> Visit:
    turns = transcript.finish()
    for turn in turns:
        turn.scenario = scenario.name
    return Visit(turns, scenario.name, url, scripted, unfinished)


async def _exits(child: asyncio.subprocess.Process, within: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(child.wait(), within)
    return child.returncode is not None


async def _end(child: asyncio.subprocess.Process) -> None:
    try:
        if child.returncode is None:
            system.end_group(child.pid, force=False)
            await _exits(child, _EXIT_GRACE)
    finally:
        system.end_group(child.pid, force=True)  # also whatever it started
        await _exits(child, _EXIT_GRACE)


def _read_end(stderr: IO[bytes], record: Process) -> None:
    record.stderr_bytes = stderr.seek(0, os.SEEK_END)
    stderr.seek(max(record.stderr_bytes - limits.SAMPLE_BYTES, 0))
    record.stderr = stderr.read(limits.SAMPLE_BYTES)
