"""Turns traffic and observations into a run, and writes it when there is a root."""

import platform
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar
from weakref import WeakKeyDictionary

from mcpprobe.errors import UnwritableEvidence
from mcpprobe.evidence.exchanges import ExchangeCodec
from mcpprobe.evidence.models import (
    FORMAT,
    Checkout,
    Diagnosis,
    Observation,
    Record,
    RunEntry,
    RunOutput,
    TargetInfo,
)
from mcpprobe.evidence.provenance import ci_run
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.writer import RunWriter
from mcpprobe.version import __version__
from mcpprobe.wire.exchange import Exchange

T = TypeVar("T")


@dataclass(frozen=True)
class RunHeader:
    """What a run says of itself, already redacted."""

    target: TargetInfo
    address: str
    options: dict[str, Any]
    label: str | None = None
    checkout: Callable[[], Checkout | None] = lambda: None  # asked only if the run is kept


class RunRecorder:
    """When the disk fails midway the run goes on, and `failure` says why it was not kept."""

    def __init__(
        self, name: str, header: Callable[[], RunHeader], codec: ExchangeCodec, root: Root | None
    ) -> None:
        """`header` is asked when the first traffic is added, which is what shows the transport."""
        self.failure: UnwritableEvidence | None = None
        self._header, self._root, self._codec = header, root, codec
        self._writer = RunWriter(root, name) if root else None
        self._indexes: WeakKeyDictionary[Exchange, int] = WeakKeyDictionary()
        self._records: list[Record] = []
        self._target: TargetInfo | None = None

    def add_exchanges(self, exchanges: Iterable[Exchange]) -> None:
        """Those that were added before are passed over."""
        if self._target is None:
            self._begin(self._header())
        new = [exchange for exchange in dict.fromkeys(exchanges) if exchange not in self._indexes]
        for exchange in new:
            self._codec.learn(exchange)
        for exchange in new:
            self._write(partial(self._add_exchange, exchange))

    def indexes(self, exchanges: Iterable[Exchange]) -> list[int]:
        return [self._indexes[exchange] for exchange in exchanges if exchange in self._indexes]

    def add_record(self, observation: Observation) -> None:
        record = self._write(lambda writer: writer.add_record(observation))
        self._records.append(record or Record.model_construct(**dict(observation), id=None))

    def finish(self, interrupted: bool, diagnosis: Diagnosis | None) -> RunOutput:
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
            trouble=diagnosis,
            records=sorted(self._records, key=lambda record: record.revision),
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

    def _begin(self, header: RunHeader) -> None:
        self._target = header.target
        self._write(
            lambda writer: writer.begin(
                RunEntry(
                    format=FORMAT,
                    run=writer.run_id,
                    started_at=writer.started_at,
                    target=header.target,
                    address=header.address,
                    options=header.options,
                    mcpprobe=__version__,
                    python=platform.python_version(),
                    os=f"{platform.system()} {platform.machine()}",
                    label=header.label,
                    git=header.checkout(),
                    ci_run=ci_run(),
                )
            )
        )

    def _add_exchange(self, exchange: Exchange, writer: RunWriter) -> None:
        self._indexes[exchange] = writer.next_index
        writer.add_exchange(self._codec.entry(exchange, writer.next_index))
