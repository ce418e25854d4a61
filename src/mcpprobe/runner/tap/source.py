"""A tap as the source of runs, and the process that records them, as `python -m`.

It reads its orders and then the relay's events from stdin, and judges and seals when stdin ends,
however the relay ended. It has its own process group, so a host that kills the relay's does not
reach it. Both pipes carry pickles, and only the relay that started it holds their other ends.
"""

import asyncio
import itertools
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from mcpprobe import system
from mcpprobe.errors import ProbeError, cause_of
from mcpprobe.evidence.models import Diagnosis, Record
from mcpprobe.evidence.recorder import RunHeader
from mcpprobe.evidence.redaction.redactor import without_any_secret
from mcpprobe.evidence.redaction.tapped import TappedCodec
from mcpprobe.runner.deadline import Deadline
from mcpprobe.runner.pipeline import Findings, Gathered, Notify, Source, run_source
from mcpprobe.runner.plan import Plan, plan_tap
from mcpprobe.runner.tap.relay import DONE, READY, UNDER_WAY, server_path, show_command
from mcpprobe.runner.tap.verdicts import TapVerdicts, host_of
from mcpprobe.wire.client_sessions import SessionTracker
from mcpprobe.wire.events import Event, ProcessExit, ProcessStart
from mcpprobe.wire.transcript import HttpTranscript, StdioTranscript, Transcript

_MOST_SECRETS = 1000  # that are still redacted in the next run


class _NeverBegan(Exception):
    """The relay did not come up, so no run is kept."""


class TapSource(Source):
    """It is run again and again, once for each transcript-full, until `has_ended`."""

    def __init__(self, plan: Plan, events: Iterator[tuple[Event, int]]) -> None:
        super().__init__(
            plan, TappedCodec(plan.redactor, plan.options.keep_content, keep_forms=False)
        )
        self.has_ended = False
        self._events, self._own_secrets = events, list(plan.redactor.secrets)
        self._held: list[tuple[Event, int]] = []  # the event that begins the next run
        self._server: int | None = None  # a stdio server's process id
        self._auth, self._runs = "none", 0
        self._transcript: Transcript
        if plan.target.command:
            self._transcript = StdioTranscript(time.time())
        else:
            self._transcript = HttpTranscript(
                SessionTracker(alone=False, served=None), server_path(plan)
            )

    async def gather(self, deadline: Deadline, notify: Notify) -> AsyncGenerator[Gathered, None]:
        transcript, is_writing = self._transcript, False
        if self._runs:
            transcript.roll_over()
            self.codec.start_run()
            self.plan.redactor.keep_latest(_MOST_SECRETS, self._own_secrets)
        self._runs += 1
        for event, request in chain(self._held, self._events):
            if isinstance(event, ProcessStart | ProcessExit):
                self._server = event.pid if isinstance(event, ProcessStart) else None
            if transcript.should_roll_over(event):
                self._held = [(event, request)]
                break
            # Exchanges are written as they end, in case this process is killed too. The first
            # result shows the transport and the credentials, which the run's first line needs.
            for exchange in transcript.feed(event, request):
                if is_writing := is_writing or exchange.is_result:
                    yield Gathered([exchange])
        else:
            self.has_ended = True
            if self._server:  # whoever killed the tap took it for the server
                system.end_group(self._server, force=True)
        exchanges = transcript.finish()
        # A session that began in an earlier run brings its first answer, which shows the revision.
        firsts = (e.session.first_served for e in exchanges if e.session and e.session.first_served)
        yield Gathered([*firsts, *exchanges], self._verdicts.revisions())

    def judge(self, revision: str) -> Findings:
        return self._verdicts.at(revision)

    def header(self) -> RunHeader:
        exchanges = self._transcript.exchanges
        telling = [exchange for exchange in exchanges if exchange.is_result][:1] or exchanges
        if value := next(filter(None, (e.sent_header("Authorization") for e in telling)), None):
            scheme = value.partition(" ")[0].lower()
            self._auth = scheme if scheme in ("bearer", "basic") else "header"
        stored = {"command": "tap", "host": host_of(self.plan)}
        return self.plan.header(self._transcript.transport, self._auth, stored)

    def diagnosis(self) -> Diagnosis | None:
        return self._verdicts.diagnosis(self._transcript.unread, self._runs == 1)

    def repeat(self, record: Record) -> str:
        return show_command(record)

    @property
    def _verdicts(self) -> TapVerdicts:
        return TapVerdicts(self.plan, self._transcript.transport, self._transcript.exchanges)


def _received() -> Iterator[Any]:
    # A relay that is killed may leave half of its last event.
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(sys.stdin.buffer)


def _answer(answer: object) -> None:
    data = pickle.dumps(answer)
    with suppress(OSError):
        while data:
            data = data[os.write(1, data) :]


def _events(received: Iterator[Any]) -> Iterator[tuple[Event, int]]:
    """It is first asked once the evidence is known to be writable."""
    _answer(READY)
    if next(received, None) != UNDER_WAY:
        raise _NeverBegan
    yield from received


async def _record(received: Iterator[Any]) -> None:
    for host, what, options, root in itertools.islice(received, 1):
        source = TapSource(plan_tap(host, what, options), _events(received))
        while not source.has_ended:
            result = await run_source(source, root)
            _answer((result.output.model_dump_json(), result.seconds, result.unrecorded))


def main() -> None:
    for number in (signal.SIGINT, *system.ENDINGS):
        signal.signal(number, signal.SIG_IGN)
    try:
        with suppress(_NeverBegan):
            asyncio.run(_record(_received()))
        _answer(DONE)
    except ProbeError as error:
        _answer(error)
    except Exception as error:
        if "--debug" in sys.argv:
            print(without_any_secret(traceback.format_exc()), file=sys.stderr)
        _answer(ProbeError(without_any_secret(cause_of(error))))


if __name__ == "__main__":
    main()
