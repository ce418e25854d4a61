"""A record as it is cited: its sentence, and who disagrees with it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mcpprobe.evidence.models import Record, TargetInfo
from mcpprobe.evidence.runs import Run
from mcpprobe.exam import sentence
from mcpprobe.probes.catalogue import lookup
from mcpprobe.spec.terms import OF_CLIENTS, Scope, Status, Transport

if TYPE_CHECKING:
    from mcpprobe.exam.sources import Sources

# Of the other facts, counts change whenever a server gains a tool, and say nothing about the rule.
_TELLING_FACTS = ("http_status", "error_code", "protocol_version", "result_type")


@dataclass(frozen=True)
class Citation:
    record: Record
    run: Run = field(repr=False, compare=False)
    sources: "Sources" = field(repr=False, compare=False)

    @property
    def id(self) -> str:
        assert self.record.id is not None
        return self.record.id

    @property
    def target(self) -> TargetInfo:
        return self.run.header.target

    @property
    def subject(self) -> TargetInfo:
        """Whose conduct the record is about. In a tap's record of the client, that is the host."""
        host = sentence.tapped_host(self.run) if self.record.probe.startswith(OF_CLIENTS) else None
        return self.target.model_copy(update={"name": host}) if host else self.target

    @property
    def date(self) -> str:
        return self.record.observed_at[:10]

    @cached_property
    def dissenters(self) -> list["Citation"]:
        """The other targets whose newest record has another status."""
        record = self.record
        return [
            other
            for other in self._compared
            if other.record.probe_version == record.probe_version
            and record.scope is not Scope.HOST  # that is about one server, and no rule
            and series_of(other.subject) != series_of(self.subject)
            and _standing(other.record) != _standing(record)
        ]

    @cached_property
    def sentence(self) -> str:
        agreeing = [other.subject for other in self._compared if other not in self.dissenters]
        dissenters = [other.subject for other in self.dissenters]
        optional = self.record.status.passed and not any(
            other.record.violation for other in self.dissenters
        )
        more = self.sources.has_too_many_at(self.record.revision)
        return sentence.compose(self.run, self.record, dissenters, agreeing, optional, more)

    @cached_property
    def _compared(self) -> list["Citation"]:
        return self.sources.compared_with(self)

    def is_of(self, target: str | None) -> bool:
        """Whether `--target` with this name, or with none, may mean this record."""
        return target in (None, self.target.name, self.subject.name)

    def differs_from(self, other: "Citation") -> bool:
        return _outcome(self.record) != _outcome(other.record)


def series_of(target: TargetInfo) -> tuple[str, Transport, str]:
    return target.name, target.transport, target.auth


def _standing(record: Record) -> tuple[Status, bool]:
    return Status.SUPPORTED if record.status.passed else record.status, bool(record.violation)


def _outcome(record: Record) -> tuple[Any, ...]:
    probe = lookup(record.probe)
    if probe and not probe.asks:  # its facts are those of whichever exchange came first
        return _standing(record)
    return *_standing(record), *map(record.facts.get, _TELLING_FACTS)
