"""One target's results over time: the latest, and the earlier ones."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from mcpprobe.evidence.models import Record, Row, ServerInfo, TargetInfo
from mcpprobe.evidence.store.archive import Archive
from mcpprobe.evidence.store.runs import Run
from mcpprobe.spec.terms import CLIENT_REVISION_PROBE, OF_CLIENTS, REVISION_PROBE, Scope, Status


class Cell(NamedTuple):
    probe: str
    revision: str

    @property
    def opening(self) -> "Cell":
        """The cell that says whether this revision is spoken, by the server or the client."""
        of_client = self.probe.startswith(OF_CLIENTS)
        return Cell(CLIENT_REVISION_PROBE if of_client else REVISION_PROBE, self.revision)


class RunRecord(NamedTuple):
    run: Run
    record: Record


@dataclass(frozen=True)
class Period:
    """Consecutive runs that gave a cell one status."""

    status: Status
    rows: list[Row]


@dataclass(frozen=True)
class Standing:
    """A target's latest results, as of some time."""

    target: TargetInfo
    results: dict[Cell, RunRecord]
    # The newest row of each revision whose last run reached no verdict, so older ones are shown.
    unanswered: list[Row] = field(default_factory=list)

    @classmethod
    def of_run(cls, run: Run) -> "Standing":
        results = {Cell(r.probe, r.revision): RunRecord(run, r) for r in run.records}
        return cls(run.header.target, results)

    @cached_property
    def records(self) -> list[Record]:
        return [result.record for result in self.results.values()]

    @cached_property
    def runs(self) -> list[Run]:
        """Those that the results come from, oldest first."""
        runs = {run.header.run: run for run, _ in self.results.values()}
        return sorted(runs.values(), key=lambda run: run.header.started_at)

    @property
    def spoken(self) -> list[Record]:
        """For each revision that was spoken, the record that says so."""
        openings = (result.record for cell, result in self.results.items() if cell == cell.opening)
        found = {record.revision: record for record in openings if record.status.present}
        return [found[revision] for revision in sorted(found)]

    @property
    def server(self) -> ServerInfo | None:
        named = [record for record in self.records if record.server]
        return max(named, key=lambda record: record.observed_at).server if named else None

    @property
    def times(self) -> list[str]:
        """Of the first and last observation. A run that was cut short may have none."""
        times = sorted(record.observed_at for record in self.records)
        return times[:1] + times[-1:]


@dataclass(frozen=True)
class Series:
    """The runs of one target on one transport with one authentication, oldest first.

    A tap also judges the host's conduct. So that the server is not blamed for that, those results
    form a separate series, with `of_host` set.
    """

    archive: Archive
    runs: list[list[Row]]
    of_host: bool = False

    @property
    def target(self) -> TargetInfo:
        row = self.runs[-1][0]
        return (self.of_host and tapped_host(row)) or row.target

    @cached_property
    def periods(self) -> dict[Cell, list[Period]]:
        periods: dict[Cell, list[Period]] = {}
        for alike in _unchanged(row for rows in self.runs for row in rows):
            row = alike[0]
            is_tap = tapped_host(row) is not None
            for scope, probe, status in _statuses(row):
                if is_tap and probe.startswith(OF_CLIENTS) != self.of_host:
                    continue
                # `run` cannot test a host, and a tap sees only some traffic. Their
                # NOT_TESTED does not replace an earlier result.
                silent = status is Status.NOT_TESTED and (is_tap or scope is Scope.HOST)
                earlier = periods.setdefault(Cell(probe, row.revision), [])
                if earlier and earlier[-1].status is status:
                    earlier[-1].rows.extend(alike)
                elif not (earlier and silent):
                    earlier.append(Period(status, alike.copy()))
        return periods

    def standing(self, revisions: Collection[str] = (), verdicts_stand: bool = False) -> Standing:
        """Each cell's newest record. Raises DamagedEvidence for a run that does not verify.

        With `verdicts_stand`, only another verdict replaces a verdict.
        """
        order = {rows[0].run: number for number, rows in enumerate(self.runs)}
        chosen: dict[Cell, str] = {}
        unanswered = []
        for cell, periods in self.periods.items():
            if revisions and cell.revision not in revisions:
                continue
            # When a server drops a revision, its older results are no longer the latest.
            openings = self.periods.get(cell.opening, ())
            refused = [order[p.rows[-1].run] for p in openings if p.status is Status.NOT_SUPPORTED]
            valid = [p for p in periods if order[p.rows[-1].run] >= max(refused, default=0)]
            verdicts = [p for p in valid if verdicts_stand and p.status.is_verdict]
            if valid:
                period = (verdicts or valid)[-1]
                chosen[cell] = period.rows[-1].run
                attempts = [p for p in valid if p.status is not Status.NOT_TESTED]
                if cell == cell.opening and period.status.present and period is not attempts[-1]:
                    unanswered.append(attempts[-1].rows[-1])
        runs = {id_: Standing.of_run(self.archive.read(id_)) for id_ in set(chosen.values())}
        results = {cell: runs[id_].results[cell] for cell, id_ in chosen.items()}
        return Standing(self.target, results, unanswered)


def _unchanged(rows: Iterable[Row]) -> list[list[Row]]:
    """Groups each revision's consecutive rows that have the same statuses, as most nights do."""
    groups: list[list[Row]] = []
    newest: dict[str, tuple[object, list[Row]]] = {}
    for row in rows:
        statuses = row.core, row.extension, row.host, row.interop
        if row.revision not in newest or newest[row.revision][0] != statuses:
            groups.append([])
            newest[row.revision] = statuses, groups[-1]
        newest[row.revision][1].append(row)
    return groups


def _statuses(row: Row) -> Iterator[tuple[Scope, str, Status]]:
    return ((scope, *entry) for scope in Scope for entry in row.statuses(scope).items())


def tapped_host(row: Row) -> TargetInfo | None:
    """The host as a target of its own, if the row is a tap's: only those judge host and client."""
    if len(row.host) != 1 or not any(probe.startswith(OF_CLIENTS) for probe in row.core):
        return None
    name = f"{next(iter(row.host)).removeprefix('host.')} calling {row.target.name}"
    return row.target.model_copy(update={"name": name, "kind": "local"})
