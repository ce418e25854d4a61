"""The findings that a report opens on: those of every target, over all revisions."""

from functools import cache
from typing import NamedTuple

from mcpprobe.evidence.history.series import Cell, Standing
from mcpprobe.evidence.models import ExchangeEntry, Record, TargetInfo
from mcpprobe.findings.derive import Assessment, assess
from mcpprobe.findings.model import RunEvidence, RunFinding
from mcpprobe.report.findings_view import finding_details, headline
from mcpprobe.report.records import target_title
from mcpprobe.report.text import count, listed

_MOST_NAMED = 5


class TargetFinding(NamedTuple):
    target: TargetInfo
    finding: RunFinding

    @property
    def title(self) -> str:
        return target_title(self.target)

    @property
    def date(self) -> str:
        """It may be older than the report's newest run, which could not test it."""
        return max(record.observed_at for record in self.finding.records)[:10]

    @property
    def details(self) -> list[tuple[str, str]]:
        return finding_details(self.finding)

    @property
    def records(self) -> list[Record]:
        """For each revision, the record that tells it there."""
        told = {record.revision: record for record in reversed(self.finding.records)}
        return [told[revision] for revision in sorted(told)]


class Findings:
    """It takes in one target at a time."""

    def __init__(self) -> None:
        self._found: list[TargetFinding] = []
        self._unjudged: list[str] = []

    def add(self, standing: Standing) -> Assessment:
        assessment = _assess(standing)
        self._found += (TargetFinding(standing.target, each) for each in assessment.findings)
        openings = [r.record for cell, r in standing.results.items() if cell == cell.opening]
        if openings and not any(record.status.present for record in openings):
            self._unjudged.append(target_title(standing.target))
        return assessment

    @property
    def headline(self) -> str:
        """Having no findings must not read as a pass where nothing could be judged."""
        answer = headline([found.finding for found in self._found])
        if not self._unjudged:
            return answer
        names, rest = self._unjudged[:_MOST_NAMED], len(self._unjudged[_MOST_NAMED:])
        names += [count(rest, "other target")] * bool(rest)
        return f"{answer} Little or nothing was judged of {listed(names)}: no revision was spoken."

    @property
    def unfolded(self) -> list[TargetFinding]:
        """The gravest first, whichever target has it."""
        shown = (found for found in self._found if not found.finding.is_folded)
        return sorted(shown, key=lambda found: (found.finding.severity, found.finding.level_rank))

    @property
    def folded(self) -> dict[str, list[TargetFinding]]:
        """Those that come from an SDK and stop no client, under the target and its SDK."""
        groups: dict[str, list[TargetFinding]] = {}
        for found in (found for found in self._found if found.finding.is_folded):
            title = f"{found.title}, which behaves like {found.finding.inherited_from}"
            groups.setdefault(title, []).append(found)
        return groups


def _assess(standing: Standing) -> Assessment:
    """Of the newest records, which may come from several runs."""
    runs = {run.header.run: run for run in standing.runs}
    cited = cache(lambda run_id: runs[run_id].cited())

    def exchanges(record: Record) -> list[ExchangeEntry]:
        run = standing.results[Cell(record.probe, record.revision)].run
        return cited(run.header.run)[record.revision, record.probe] if record.exchanges else []

    records = sorted(standing.records, key=lambda record: record.revision)
    return assess(RunEvidence(standing.target, records, exchanges))
