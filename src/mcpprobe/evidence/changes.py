"""When a target's statuses changed."""

from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import Record
from mcpprobe.evidence.series import Cell, Period, Series, Standing


@dataclass(frozen=True)
class Change:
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
    changes: list[Change]  # in the order of the runs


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


def _changes(series: Series, glob: str, revisions: Collection[str]) -> list[Change]:
    """Reads only the runs on either side of a change, one at a time."""
    starts: dict[str, list[tuple[Cell, Period]]] = {}
    ends: dict[str, list[Cell]] = {}
    for cell, periods in series.periods.items():
        if fnmatchcase(cell.probe, glob) and (not revisions or cell.revision in revisions):
            for period in periods:
                starts.setdefault(period.rows[0].run, []).append((cell, period))
            for period in periods[:-1]:
                ends.setdefault(period.rows[-1].run, []).append(cell)

    changes: list[Change] = []
    last: dict[Cell, Record] = {}
    for run_id in (rows[0].run for rows in series.runs):
        if run_id in starts or run_id in ends:
            results = Standing.of_run(series.archive.read(run_id)).results
            for cell, period in starts.get(run_id, ()):
                changes.append(Change(run_id, last.get(cell), results[cell].record, period))
            last |= {cell: results[cell].record for cell in ends.get(run_id, ())}
    return changes
