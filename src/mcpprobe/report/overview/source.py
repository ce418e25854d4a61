"""The results that go into a report."""

from collections.abc import Collection, Iterator, Sequence

from mcpprobe.errors import UsageError
from mcpprobe.evidence.history.series import Series, Standing
from mcpprobe.evidence.history.timeline import Timeline
from mcpprobe.report.overview.survey import Survey
from mcpprobe.report.progress_bar import tracked


class ReportSource:
    """Go through it once: it holds one target at a time. After that `survey` is complete."""

    def __init__(
        self, timeline: Timeline, patterns: Sequence[str], revisions: Collection[str]
    ) -> None:
        self.root = timeline.archive.root
        self._chosen, self._revisions = timeline.choose(patterns), revisions
        self.survey = Survey(self._chosen.count, [*self._chosen.labels, *sorted(revisions)])

    def __iter__(self) -> Iterator[tuple[Series, Standing]]:
        found = False
        for series in tracked(self._chosen.series, "Reading runs", self._chosen.count):
            standing = series.standing(self._revisions, verdicts_stand=True)
            if standing.results:
                found = True
                self.survey.add(standing, series.of_host)
                yield series, standing
        if not found:
            at = f" at {' or '.join(sorted(self._revisions))}" if self._revisions else ""
            raise UsageError(f"There are no results{at} to report. See `mcpprobe matrix`.")
