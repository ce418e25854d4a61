"""A target's newest results, and when its statuses changed."""

from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from mcpprobe.errors import UsageError
from mcpprobe.evidence.history.series import Cell, Period, RunRecord, Series, Standing
from mcpprobe.evidence.models import Record, Row
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store import matrix
from mcpprobe.spec.terms import Status


@dataclass(frozen=True)
class StatusChange:
    """The start of a period. `before` is the last record of the one before, if there was one."""

    run: str
    before: Record | None
    after: Record
    period: Period

    @property
    def probe_changed(self) -> bool:
        """Then the cause may be the probe and not the target."""
        return self.before is not None and self.before.probe_version != self.after.probe_version


@dataclass(frozen=True)
class History:
    series: Series
    changes: list[StatusChange]  # in the order of the runs


def histories(target: list[Series], probe: str | None, revisions: Collection[str]) -> list[History]:
    """Of the probes that match the glob. Raises UsageError when the target has no such record."""
    found = [History(series, _changes(series, probe or "*", revisions)) for series in target]
    if found := [history for history in found if history.changes]:
        return found
    recorded = {cell.probe for series in target for cell in series.periods}
    close = get_close_matches(probe, recorded, n=1) if probe and probe not in recorded else []
    of = f" of {probe}" if probe else ""
    at = f" at {' or '.join(sorted(revisions))}" if revisions else ""
    advice = f"Did you mean {close[0]}?" if close else "See `mcpprobe matrix`."
    raise UsageError(f"{target[0].target.name} has no record{of}{at}. {advice}")


def _changes(series: Series, glob: str, revisions: Collection[str]) -> list[StatusChange]:
    """Reads only the runs on either side of a change, one at a time."""
    starts: dict[str, list[tuple[Cell, Period]]] = {}
    ends: dict[str, list[Cell]] = {}
    for cell, periods in series.periods.items():
        if fnmatchcase(cell.probe, glob) and (not revisions or cell.revision in revisions):
            for period in periods:
                starts.setdefault(period.rows[0].run, []).append((cell, period))
            for period in periods[:-1]:
                ends.setdefault(period.rows[-1].run, []).append(cell)

    changes: list[StatusChange] = []
    last: dict[Cell, Record] = {}
    for run_id in (rows[0].run for rows in series.runs):
        if run_id in starts or run_id in ends:
            cells = [*(cell for cell, _ in starts.get(run_id, ())), *ends.get(run_id, ())]
            records = {(r.probe, r.revision): r for r in series.archive.records(run_id, cells)}
            for cell, period in starts.get(run_id, ()):
                changes.append(StatusChange(run_id, last.get(cell), records[cell], period))
            last |= {cell: records[cell] for cell in ends.get(run_id, ())}
    return changes


def newest_rows(root: Root) -> list[Row]:
    """The newest row for each target, transport, authentication and revision."""
    newest: dict[tuple[str, ...], Row] = {}
    for row in matrix.read_rows(root):
        key = (row.target.name, row.target.transport, row.target.auth, row.revision)
        if key not in newest or newest[key].observed_at <= row.observed_at:
            newest[key] = row
    return [newest[key] for key in sorted(newest)]


def newest_record(target: list[Series], probe: str, revision: str | None) -> RunRecord:
    """From the newest run that tested the probe. Among its revisions, a verdict comes first."""
    began = {rows[0].run: rows[0].observed_at for series in target for rows in series.runs}
    found = [
        (period.status, period.rows[-1])
        for series in target
        for cell, periods in series.periods.items()
        if cell.probe == probe and revision in (None, cell.revision)
        for period in periods
    ]
    if not found:
        where = f" at {revision}" if revision else ""
        raise UsageError(
            f"{target[0].target.name} has no record of {probe}{where}. See `mcpprobe probes`."
        )

    def rank(entry: tuple[Status, Row]) -> tuple[bool, str, bool, str]:
        status, row = entry
        return status is not Status.NOT_TESTED, began[row.run], status.is_verdict, row.revision

    _, row = max(reversed(found), key=rank)
    return Standing.of_run(target[0].archive.read(row.run)).results[Cell(probe, row.revision)]
