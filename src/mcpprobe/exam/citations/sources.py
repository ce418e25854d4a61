"""A record as it is cited, and choosing it from the author's root and the bundled runs."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from typing import Any

from mcpprobe.errors import DamagedEvidence
from mcpprobe.evidence.models import Record, Row, TargetInfo
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store import writer
from mcpprobe.evidence.store.archive import Archive
from mcpprobe.evidence.store.runs import MissingRecord, Run, run_id_of
from mcpprobe.exam.bundled_runs import GENERAL_SERVERS, bundled_run, bundled_runs, not_copied
from mcpprobe.exam.citations import sentence
from mcpprobe.exam.citations.refusals import (
    check_subject,
    known_probe,
    refusal,
    rerun_arguments,
    why_no_verdict,
)
from mcpprobe.probes.catalogue import lookup
from mcpprobe.spec.revisions import TRACKED
from mcpprobe.spec.terms import OF_CLIENTS, Scope, Status, Transport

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
        """Who the record is about. In a tap's record of the client, that is the host."""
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
        return self.worded(self.sources.short)

    def worded(self, short: bool) -> str:
        if short:
            return sentence.compose_short(self.run, self.record)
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


# A sweep leaves thousands of targets, and comparing a record with one means reading its run.
_MOST_COMPARED = 40
# Only a run tells its probes' versions. After an upgrade that corrects a probe no run has today's,
# and a search without this bound would read every run there is.
_MOST_LOOKED_BACK = 5

_Series = tuple[str, ...]


class Sources:
    """Each run is verified when it is first read. `damage` tells of those that were passed over."""

    def __init__(self, root: Root, short: bool = False) -> None:
        self.root = root
        self.short = short  # its citations are worded for learners
        self.damage: dict[str, str] = {}
        self._archive = Archive(root)
        self._indexes: dict[str, dict[tuple[str, str], Record]] = {}
        self._newest: dict[tuple[str, str], list[Citation]] = {}
        self._grouped: dict[str, dict[_Series, list[Row]]] = {}

    def best(self, probe: str, revision: str, target: str | None = None) -> Citation:
        """Raises UsageError, with the command that would observe it, when there is none."""
        check_subject(probe, revision)
        for citation in self.all(probe, revision):
            if citation.is_of(target):
                return citation
        raise self._nothing_to_cite(probe, revision, target)

    def observed(self, probe: str, revision: str) -> Citation | None:
        return next(iter(self.all(probe, revision)), None)

    def all(self, probe: str, revision: str) -> list[Citation]:
        """The newest verdict of each series, the preferred first."""
        if (probe, revision) not in self._newest:
            self._newest[probe, revision] = self._each(self._rows_at(revision).values(), probe)
        return list(self._newest[probe, revision])

    def has_too_many_at(self, revision: str) -> bool:
        return len(self._rows_at(revision)) > _MOST_COMPARED

    def compared_with(self, cited: Citation) -> list[Citation]:
        """As `all`. With too many targets, those of the same name and those that differ."""
        record = cited.record
        if not self.has_too_many_at(record.revision):
            return self.all(record.probe, record.revision)
        alike = {s for s in Status if s is record.status or (s.passed and record.status.passed)}
        differing = {status for status in Status if status.is_verdict} - alike

        def interest(rows: list[Row]) -> tuple[bool, bool]:
            differs = any(_status(row, record.probe) in differing for row in rows)
            return rows[0].target.name == cited.target.name, differs

        series = sorted(self._rows_at(record.revision).values(), key=interest, reverse=True)
        return self._each(series[:_MOST_COMPARED], record.probe)

    def newest(self, cited: Citation) -> Citation:
        """For the same probe and probe version, revision and series."""
        record = cited.record
        own = next(row for row in cited.run.rows if row.revision == record.revision)
        rows = self._rows_at(record.revision).get(_series(own), [])
        for other in self._verdicts(rows, record.probe):
            if other.run.header.run == cited.run.header.run:
                break
            if other.record.probe_version == record.probe_version:
                return other if other.record.observed_at >= record.observed_at else cited
        return cited

    def find(self, record_id: str, bundled: bool = True) -> Citation:
        """Any record, with a verdict or not. Raises MissingRecord or DamagedEvidence."""
        run_id = run_id_of(record_id)
        if not self._archive.holds(run_id):
            if not bundled_run(run_id):
                raise MissingRecord(
                    f"There is no run {run_id} in {self.root.runs}. "
                    "Restore it from version control, or name its folder with --root."
                )
            if not bundled:
                raise MissingRecord(not_copied(self.root, record_id))
        run = self._run(run_id)
        return Citation(run.record(record_id), run, self)

    def by_id(self, record_id: str) -> Citation:
        """As `find`, but it refuses a record that reached no verdict."""
        citation = self.find(record_id)
        record = citation.record
        if not record.status.is_verdict:
            why = f"{record_id} observed nothing to cite: it is {why_no_verdict(record)}."
            raise refusal(
                self.root,
                record.probe,
                record.revision,
                why,
                rerun_arguments(citation.run.header, record.probe),
            )
        return citation

    def adopt(self, citation: Citation) -> bool:
        """Copy a bundled run into the author's root. False when it is there already."""
        if self._archive.holds(citation.run.header.run):
            return False
        writer.adopt(self.root, citation.run)
        self._archive.forget_rows()
        return True

    def _rows_at(self, revision: str) -> dict[_Series, list[Row]]:
        """By series, newest first."""
        if revision not in self._grouped:
            bundled = bundled_runs()
            every = [row for row in self._archive.rows_at(revision) if row.run not in bundled]
            every += [r for run in bundled.values() for r in run.rows if r.revision == revision]
            grouped = self._grouped[revision] = {}
            for row in reversed(sorted(every, key=lambda row: row.observed_at)):  # noqa: C413 - ties
                grouped.setdefault(_series(row), []).append(row)
        return self._grouped[revision]

    def _each(self, series: Iterable[list[Row]], probe: str) -> list[Citation]:
        """The newest verdict of each series by today's version of the probe."""
        entry = lookup(probe)
        version = entry.version if entry else None
        recent = (self._verdicts(rows, probe, _MOST_LOOKED_BACK) for rows in series)
        found = [
            next((c for c in each if c.record.probe_version == version), None) for each in recent
        ]
        return sorted(filter(None, found), key=_rank, reverse=True)

    def _run(self, run_id: str) -> Run:
        bundled = None if self._archive.holds(run_id) else bundled_run(run_id)
        return bundled or self._archive.run(run_id)

    def _verdicts(self, rows: list[Row], probe: str, most: int | None = None) -> Iterator[Citation]:
        judged = (row for row in rows if (status := _status(row, probe)) and status.is_verdict)
        for row in islice(judged, most):
            if citation := self._at(row, probe):
                yield citation

    def _at(self, row: Row, probe: str) -> Citation | None:
        try:
            run = self._run(row.run)
        except DamagedEvidence as damage:
            self.damage[row.run] = str(damage)
            return None
        if row.run not in self._indexes:
            self._indexes[row.run] = {(r.probe, r.revision): r for r in run.records}
        return Citation(self._indexes[row.run][probe, row.revision], run, self)

    def _nothing_to_cite(self, probe: str, revision: str, target: str | None) -> Exception:
        if target is None:
            if self.damage:
                return DamagedEvidence(next(iter(self.damage.values())))
            why = f"{probe} has not been observed at {revision}, so there is nothing to cite."
            return refusal(self.root, probe, revision, why)
        every = [row for at in TRACKED for rows in self._rows_at(at).values() for row in rows]
        rows = [row for row in every if row.target.name == target]
        if not rows:
            close = get_close_matches(target, {row.target.name for row in every}, n=1)
            why = f"No run has a target named {target!r}."
            why += f" Did you mean {close[0]!r}?" if close else ""
            runnable = target.startswith(("fixture:", "http://", "https://"))
            where = shlex.quote(target) if runnable else f"URL --name {shlex.quote(target)}"
            return refusal(self.root, probe, revision, why, where)
        if damaged := [row.run for row in rows if row.run in self.damage]:
            return DamagedEvidence(self.damage[damaged[0]])
        why = f"{probe} has not been observed on {target} at {revision}"
        tried = [row for row in rows if row.revision == revision and _status(row, probe)]
        last = max(tried or rows, key=lambda row: row.observed_at)
        transports = known_probe(probe).transports
        if not any(row.target.transport in transports for row in rows):
            why += f": it needs {' or '.join(transport.label for transport in transports)}"
        elif tried and (attempt := self._at(last, probe)):
            why += f": its last record is {why_no_verdict(attempt.record)}"
        return refusal(
            self.root,
            probe,
            revision,
            f"{why}.",
            rerun_arguments(self._run(last.run).header, probe),
        )


def _series(row: Row) -> _Series:
    """A tap sees only what its host does, so it stands in for no run and for no other host."""
    tapped = (host for host, status in row.host.items() if status is not Status.NOT_TESTED)
    return *series_of(row.target), *tapped


def _status(row: Row, probe: str) -> Status | None:
    scopes = (row.core, row.extension, row.interop, row.host)
    return next((statuses[probe] for statuses in scopes if probe in statuses), None)


def _rank(citation: Citation) -> tuple[Any, ...]:
    record, target = citation.record, citation.target
    bundled = citation.run.header.run in bundled_runs()
    return (
        not record.violation,
        record.status.passed,
        target.kind != "reference",
        not sentence.has_planted_fault(citation.run),
        citation.date,
        not bundled,
        not sentence.tapped_host(citation.run),  # it sees little, and takes a name on trust
        bundled and target.transport is Transport.HTTP,  # it has an HTTP status to tell
        bundled and target.name in GENERAL_SERVERS,
        record.observed_at,
    )
