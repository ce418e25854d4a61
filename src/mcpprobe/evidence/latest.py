"""The newest results, found through the matrix."""

from mcpprobe.errors import UsageError
from mcpprobe.evidence import matrix
from mcpprobe.evidence.models import Row
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.series import Cell, Result, Series, Standing
from mcpprobe.spec.terms import Status


def newest_rows(root: Root) -> list[Row]:
    """The newest row for each target, transport, authentication and revision."""
    newest: dict[tuple[str, ...], Row] = {}
    for row in matrix.read_rows(root):
        key = (row.target.name, row.target.transport, row.target.auth, row.revision)
        if key not in newest or newest[key].observed_at <= row.observed_at:
            newest[key] = row
    return [newest[key] for key in sorted(newest)]


def newest_record(target: list[Series], probe: str, revision: str | None) -> Result:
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
