"""The one way from a plan to a result: gather traffic, judge it, and record both."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, closing, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from mcpprobe.evidence.models import (
    Diagnosis,
    ExchangeEntry,
    Observation,
    Record,
    ServerInfo,
    timestamp,
)
from mcpprobe.evidence.recorder import RunHeader, RunRecorder
from mcpprobe.evidence.redaction.exchanges import ExchangeCodec
from mcpprobe.evidence.redaction.redactor import Redactor, storable
from mcpprobe.evidence.root import Root
from mcpprobe.probes.kit.finding import Finding
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.runner.deadline import Deadline
from mcpprobe.runner.plan import Plan
from mcpprobe.runner.result import Result
from mcpprobe.spec.names import SERVER_INFO
from mcpprobe.spec.terms import REVISION_PROBE, Level, Status
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import dig

logger = logging.getLogger(__name__)

_MOST_EXCHANGES = 12
_MOST_SUBJECTS = 50
_QUOTE_CHARACTERS = 1000

Findings = list[tuple[Probe, Finding]]


class Progress(NamedTuple):
    revision: str
    probe: str
    done: int
    total: int
    news: str | None = None  # for the user to see now: a finding, or why the run is slow


Notify = Callable[[Progress], None]


class Gathered(NamedTuple):
    exchanges: Sequence[Exchange]
    revisions: Sequence[str] = ()  # whose traffic is now complete, and can be judged


class Source(ABC):
    """Where a run's traffic comes from: a server that is probed, a client, or a tap."""

    def __init__(self, plan: Plan, codec: ExchangeCodec) -> None:
        self.plan, self.codec = plan, codec

    def started(self, stop: asyncio.Event) -> AbstractAsyncContextManager[None]:
        """Whatever has to be running for as long as the run lasts."""
        return nullcontext()

    @abstractmethod
    def gather(self, deadline: Deadline, notify: Notify) -> AsyncGenerator[Gathered, None]:
        """It yields at least once."""

    @abstractmethod
    def judge(self, revision: str) -> Findings:
        """For a revision that was just gathered."""

    @abstractmethod
    def header(self) -> RunHeader: ...

    @abstractmethod
    def diagnosis(self) -> Diagnosis | None:
        """Why the run has no full verdict, once all is gathered."""

    @abstractmethod
    def repeat(self, record: Record) -> str:
        """The command that shows a finding again."""


async def run_source(
    source: Source,
    root: Root | None,
    stop: asyncio.Event | None = None,
    notify: Notify = lambda _progress: None,
    cite_all: bool = False,
) -> Result:
    """Setting `stop` ends the run early; it is cleaned up and sealed as interrupted.

    With `cite_all`, the result has the exchanges of probes that passed, too.
    """
    plan, stop = source.plan, stop or asyncio.Event()
    async with source.started(stop):
        cited = _Cited(source.codec, plan.redactor, cite_all)
        began, deadline = time.monotonic(), Deadline(stop, plan.options.deadline)
        with closing(RunRecorder(plan.name, source.header, source.codec, root)) as recorder:
            async with aclosing(source.gather(deadline, notify)) as batches:
                async for gathered in batches:
                    _record(source, gathered, recorder, cited)
                    del gathered  # or it would outlast the next revision
            diagnosis = None if deadline.interrupted else source.diagnosis()
            output = recorder.finish(deadline.interrupted, diagnosis)
    unrecorded = plan.redactor.text(str(recorder.failure), home="~") if recorder.failure else None
    seconds = time.monotonic() - began
    named = plan.options.named_revisions
    return Result(output, seconds, unrecorded, named, source.repeat, cited.exchanges, cited.quotes)


def own_failure(probe: Probe, error: Exception | None, used: tuple[Exchange, ...] = ()) -> Finding:
    logger.debug("%s failed", probe.id, exc_info=error)
    reason = f"mcpprobe itself failed ({type(error).__name__}); --debug shows where"
    return Finding(Status.UNKNOWN, reason=reason, facts={"lost": "bug"}, exchanges=used)


class _Cited:
    """Keeps what findings need of the traffic, which is let go after each revision."""

    def __init__(self, codec: ExchangeCodec, redactor: Redactor, cite_all: bool) -> None:
        self.exchanges: dict[tuple[str, str], list[ExchangeEntry]] = {}
        self.quotes: dict[tuple[str, str], list[str]] = {}
        self._codec, self._redactor, self._cite_all = codec, redactor, cite_all
        self._entries: WeakKeyDictionary[Exchange, ExchangeEntry] = WeakKeyDictionary()

    def add(self, revision: str, probe: Probe, finding: Finding) -> None:
        cited = list(dict.fromkeys(finding.exchanges))[:_MOST_EXCHANGES]
        if finding.status.passed and not (self._cite_all or probe.id == REVISION_PROBE):
            # How a server words its refusals shows which SDK it is built on.
            cited = [e for e in cited[:1] if probe.asks and (e.is_error or e.http_error)]
        for exchange in cited:
            if exchange not in self._entries:
                self._entries[exchange] = self._codec.entry(exchange, None)
        self.exchanges[revision, probe.id] = [self._entries[exchange] for exchange in cited]
        self.quotes[revision, probe.id] = [
            storable(
                self._redactor.text(quote[: limits.SAMPLE_BYTES], keep=slice(_QUOTE_CHARACTERS))
            )
            for quote in finding.quotes[:_MOST_SUBJECTS]
        ]


def _record(source: Source, gathered: Gathered, recorder: RunRecorder, cited: _Cited) -> None:
    recorder.add_exchanges(gathered.exchanges)
    processes = {e.connection: e for e in gathered.exchanges if e.process}
    for revision in gathered.revisions:
        for probe, finding in source.judge(revision):
            # A process's own exchange has its exit code and stderr, which explain a failure.
            failed = (e.connection for e in finding.exchanges if e.failure)
            context = [processes[number] for number in failed if number in processes]
            finding = replace(finding, exchanges=(*finding.exchanges, *context))
            cited.add(revision, probe, finding)
            recorder.add_record(
                _observation(probe, finding, revision, source.plan.redactor, recorder)
            )


def _observation(
    probe: Probe, finding: Finding, revision: str, redactor: Redactor, recorder: RunRecorder
) -> Observation:
    say = redactor.statement
    tested = finding.status is not Status.NOT_TESTED
    exchanges = list(dict.fromkeys(finding.exchanges))[:_MOST_EXCHANGES] if tested else []
    first = exchanges[0] if exchanges else None
    facts = {**(_basic_facts(first) if first else {}), **finding.facts}
    if finding.violates and probe.judges and first and first.probe not in (None, probe.id):
        facts["provoked_by"] = first.probe
    seen = any(e.status is not None or e.frames or e.process for e in exchanges)
    return Observation(
        probe=probe.id,
        probe_version=probe.version,
        revision=revision,
        scope=probe.scope,
        level=probe.level,
        status=finding.status,
        violation=probe.level if finding.violates and probe.level is not Level.MAY else None,
        reason=finding.reason and say(finding.reason),
        observed_at=timestamp(first.started_at if first and first.started_at else None),
        strength="measured" if seen or finding.status.is_verdict else "none",
        expected=say(finding.expected or probe.claim),
        observed=finding.observed and say(finding.observed),
        facts=redactor.facts({k: v for k, v in facts.items() if v is not None}),
        subjects=[redactor.name(name) for name in finding.subjects[:_MOST_SUBJECTS]],
        server=_server(exchanges, redactor) if probe.id == REVISION_PROBE else None,
        spec_url=probe.spec_url(revision),
        exchanges=recorder.indexes(exchanges),
    )


def _server(exchanges: list[Exchange], redactor: Redactor) -> ServerInfo | None:
    for exchange in exchanges:
        info = exchange.result.get("serverInfo") or dig(exchange.result, "_meta", SERVER_INFO)
        name, version = (
            redactor.name(value) if isinstance(value, str) else None
            for value in (dig(info, "name"), dig(info, "version"))
        )
        if name or version:
            return ServerInfo(name=name, version=version)
    return None


def _basic_facts(exchange: Exchange) -> dict[str, Any]:
    return {"method": exchange.method, "http_status": exchange.status, "error_code": exchange.code}
