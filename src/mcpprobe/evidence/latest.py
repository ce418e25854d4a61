"""The newest results, found through the matrix."""

from difflib import get_close_matches

from mcpprobe.errors import DamagedEvidence, UsageError
from mcpprobe.evidence import matrix
from mcpprobe.evidence.models import Record, Row
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.runs import Run
from mcpprobe.spec.terms import Scope, Status


def newest_rows(root: Root) -> list[Row]:
    """The newest row for each target, transport, authentication and revision."""
    newest: dict[tuple[str, ...], Row] = {}
    for row in matrix.read_rows(root):
        key = (row.target.name, row.target.transport, row.target.auth, row.revision)
        if key not in newest or newest[key].observed_at <= row.observed_at:
            newest[key] = row
    return [newest[key] for key in sorted(newest)]


def newest_record(root: Root, target: str, probe: str, revision: str | None) -> tuple[Run, Record]:
    """From the newest run that tested the probe. Among its revisions, a verdict comes first."""
    targets: set[str] = set()
    began: dict[str, str] = {}
    best: tuple[tuple[bool, str, bool, str], Row] | None = None
    for row in matrix.read_rows(root):
        targets.add(row.target.name)
        status = _status(row, probe)
        if status and row.target.name == target and revision in (None, row.revision):
            run_time = began.setdefault(row.run, row.observed_at)
            rank = (status is not Status.NOT_TESTED, run_time, status.is_verdict, row.revision)
            if best is None or rank >= best[0]:
                best = (rank, row)
    if target not in targets:
        close = get_close_matches(target, targets, n=3, cutoff=0.3)
        advice = f"Did you mean {' or '.join(close)}?" if close else "See `mcpprobe matrix`."
        raise UsageError(f"No run has a target named {target!r}. {advice}")
    if best is None:
        where = f" at {revision}" if revision else ""
        raise UsageError(f"{target} has no record of {probe}{where}. See `mcpprobe probes`.")
    row = best[1]
    run = Run.find(root, row.run)
    for record in run.records:
        if (record.probe, record.revision) == (probe, row.revision):
            return run, record
    raise DamagedEvidence(f"The matrix disagrees with run {row.run}. Run `mcpprobe verify`.")


def _status(row: Row, probe: str) -> Status | None:
    return next((row.statuses(s)[probe] for s in Scope if probe in row.statuses(s)), None)
