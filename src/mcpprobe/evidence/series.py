"""One target's results over time: what stands now, and what it was before."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mcpprobe.evidence.archive import Archive
from mcpprobe.evidence.models import Record, Row, ServerInfo, TargetInfo
from mcpprobe.evidence.runs import Run
from mcpprobe.spec.terms import CLIENT_REVISION_PROBE, OF_CLIENTS, REVISION_PROBE, Scope, Status


class Cell(NamedTuple):
    probe: str
    revision: str

    @property
    def opening(self) -> "Cell":
        """The cell that says whether the side which this one judges speaks the revision."""
        of_client = self.probe.startswith(OF_CLIENTS)
        return Cell(CLIENT_REVISION_PROBE if of_client else REVISION_PROBE, self.revision)


class Result(NamedTuple):
    run: Run
    record: Record


@dataclass(frozen=True)
class Period:
    """Consecutive runs that gave a cell one status."""

    status: Status
    rows: list[Row]


@dataclass(frozen=True)
class Standing:
    """The results that stood for a target at some time."""

    target: TargetInfo
    results: dict[Cell, Result]

    @classmethod
    def of_run(cls, run: Run) -> "Standing":
        results = {Cell(r.probe, r.revision): Result(run, r) for r in run.records}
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

    A tap also judges the host's conduct. Those results are no part of the server's series, where
    they would be laid at its door: they make one of their own, with `of_host` set.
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
        for row in (row for rows in self.runs for row in rows):
            is_tap = tapped_host(row) is not None
            for scope, probe, status in _statuses(row):
                if is_tap and probe.startswith(OF_CLIENTS) != self.of_host:
                    continue
                # A run cannot test a host, and a tap tests only what passes by. Neither is news.
                silent = status is Status.NOT_TESTED and (is_tap or scope is Scope.HOST)
                earlier = periods.setdefault(Cell(probe, row.revision), [])
                if earlier and earlier[-1].status is status:
                    earlier[-1].rows.append(row)
                elif not (earlier and silent):
                    earlier.append(Period(status, [row]))
        return periods

    def standing(self, revisions: Collection[str] = ()) -> Standing:
        """Each cell's newest record. Raises DamagedEvidence for a run that does not verify."""
        order = {rows[0].run: number for number, rows in enumerate(self.runs)}
        newest = {
            cell: periods[-1].rows[-1].run
            for cell, periods in self.periods.items()
            if not revisions or cell.revision in revisions
        }
        runs = {id_: Standing.of_run(self.archive.read(id_)) for id_ in set(newest.values())}

        def is_void(cell: Cell) -> bool:
            """It dates from before the revision was last found not to be spoken."""
            refusals = self.periods.get(cell.opening, ())
            last = [p.rows[-1].run for p in refusals if p.status is Status.NOT_SUPPORTED]
            return bool(last) and order[newest[cell]] < order[last[-1]]

        results = {cell: runs[id_].results[cell] for cell, id_ in newest.items()}
        return Standing(self.target, {c: result for c, result in results.items() if not is_void(c)})


def _statuses(row: Row) -> Iterator[tuple[Scope, str, Status]]:
    return ((scope, *entry) for scope in Scope for entry in row.statuses(scope).items())


def tapped_host(row: Row) -> TargetInfo | None:
    """The host as a target of its own, if the row is a tap's: only those judge host and client."""
    if len(row.host) != 1 or not any(probe.startswith(OF_CLIENTS) for probe in row.core):
        return None
    name = f"{next(iter(row.host)).removeprefix('host.')} calling {row.target.name}"
    return row.target.model_copy(update={"name": name, "kind": "local"})
