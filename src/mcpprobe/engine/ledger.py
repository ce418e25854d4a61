"""Turns findings and traffic into records, and writes them when there is a root."""

import platform
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar
from weakref import WeakKeyDictionary

from mcpprobe import __version__
from mcpprobe.errors import UnwritableEvidence
from mcpprobe.evidence.exchanges import ExchangeCodec
from mcpprobe.evidence.models import (
    FORMAT,
    Observation,
    Record,
    RunEntry,
    RunOutput,
    ServerInfo,
    TargetInfo,
    TargetKind,
    Trouble,
    timestamp,
)
from mcpprobe.evidence.redaction import Redactor
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.writer import RunWriter
from mcpprobe.probes.kit.finding import Finding
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.names import SERVER_INFO
from mcpprobe.spec.terms import REVISION_PROBE, Level, Status, Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import dig

T = TypeVar("T")

_MOST_EXCHANGES = 12
_MOST_SUBJECTS = 50


@dataclass(frozen=True)
class Heading:
    """What a run says of itself, already redacted."""

    name: str
    kind: TargetKind
    auth: str
    address: str
    options: dict[str, Any]


class Ledger:
    """When the disk fails midway the run goes on, and `failure` says why it was not kept."""

    def __init__(
        self, heading: Heading, redactor: Redactor, codec: ExchangeCodec, root: Root | None
    ) -> None:
        self.heading = heading  # it may change until something is added
        self.failure: UnwritableEvidence | None = None
        self._root, self._redactor, self._codec = root, redactor, codec
        self._writer = RunWriter(root, heading.name) if root else None
        self._indexes: WeakKeyDictionary[Exchange, int] = WeakKeyDictionary()
        self._records: list[Record] = []
        self._target: TargetInfo | None = None

    @property
    def unrecorded(self) -> str | None:
        return self._redactor.text(str(self.failure), home="~") if self.failure else None

    def add_exchanges(self, transport: Transport, exchanges: Iterable[Exchange]) -> None:
        """Those that were added before are passed over."""
        if self._target is None:
            self._begin(transport)
        new = [exchange for exchange in exchanges if exchange not in self._indexes]
        for exchange in new:
            self._codec.learn(exchange)
        for exchange in new:
            self._write(partial(self._add_exchange, exchange))

    def add(
        self,
        transport: Transport,
        revision: str,
        exchanges: Sequence[Exchange],
        findings: list[tuple[Probe, Finding]],
    ) -> None:
        self.add_exchanges(transport, exchanges)
        processes = {exchange.connection: exchange for exchange in exchanges if exchange.process}
        for probe, finding in findings:
            # A process's own exchange has its exit code and stderr, which explain a failure.
            failed = (e.connection for e in finding.exchanges if e.failure)
            context = [processes[number] for number in failed if number in processes]
            finding = replace(finding, exchanges=(*finding.exchanges, *context))
            self._add_record(self._observation(probe, finding, revision))

    def finish(self, interrupted: bool, trouble: Trouble | None) -> RunOutput:
        assert self._target is not None
        state: Literal["complete", "interrupted"] = "interrupted" if interrupted else "complete"
        path = self._write(lambda writer: writer.seal(state))
        if path is None:
            self._records = [record.unrecorded() for record in self._records]
        named = [record.server for record in self._records if record.server]
        return RunOutput(
            format=FORMAT,
            run=self._writer.run_id if self._writer and path else None,
            path=self._root.relative(path) if self._root and path else None,
            target=self._target,
            server=named[-1] if named else None,
            interrupted=interrupted,
            trouble=trouble,
            records=self._records,
        )

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _write(self, action: Callable[[RunWriter], T]) -> T | None:
        if self._writer is None or self.failure:
            return None
        try:
            return action(self._writer)
        except UnwritableEvidence as error:
            self.failure = error
            return None

    def _begin(self, transport: Transport) -> None:
        heading = self.heading
        target = self._target = TargetInfo(
            name=heading.name, kind=heading.kind, transport=transport, auth=heading.auth
        )
        self._write(
            lambda writer: writer.begin(
                RunEntry(
                    format=FORMAT,
                    run=writer.run_id,
                    started_at=writer.started_at,
                    target=target,
                    address=heading.address,
                    options=heading.options,
                    mcpprobe=__version__,
                    python=platform.python_version(),
                    os=f"{platform.system()} {platform.machine()}",
                )
            )
        )

    def _add_exchange(self, exchange: Exchange, writer: RunWriter) -> None:
        self._indexes[exchange] = writer.next_index
        writer.add_exchange(self._codec.entry(exchange, writer.next_index))

    def _add_record(self, observation: Observation) -> None:
        record = self._write(lambda writer: writer.add_record(observation))
        self._records.append(record or Record.model_construct(**dict(observation), id=None))

    def _observation(self, probe: Probe, finding: Finding, revision: str) -> Observation:
        say = self._redactor.statement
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
            facts=self._redactor.facts({k: v for k, v in facts.items() if v is not None}),
            subjects=[self._redactor.name(name) for name in finding.subjects[:_MOST_SUBJECTS]],
            server=self._server(exchanges) if probe.id == REVISION_PROBE else None,
            spec_url=probe.spec_url(revision),
            exchanges=[self._indexes[e] for e in exchanges if e in self._indexes],
        )

    def _server(self, exchanges: list[Exchange]) -> ServerInfo | None:
        for exchange in exchanges:
            info = exchange.result.get("serverInfo") or dig(exchange.result, "_meta", SERVER_INFO)
            name, version = (
                self._redactor.name(value) if isinstance(value, str) else None
                for value in (dig(info, "name"), dig(info, "version"))
            )
            if name or version:
                return ServerInfo(name=name, version=version)
        return None


def _basic_facts(exchange: Exchange) -> dict[str, Any]:
    return {"method": exchange.method, "http_status": exchange.status, "error_code": exchange.code}
