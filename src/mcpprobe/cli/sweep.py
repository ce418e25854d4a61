"""`mcpprobe run --targets`: progress and output around a sweep."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mcpprobe.cli.batch import Batch
from mcpprobe.cli.results import Results, tell
from mcpprobe.errors import Exit, UnwritableEvidence, UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.findings.derive import exit_code
from mcpprobe.report.progress import sweep_progress
from mcpprobe.report.run_view import run_view
from mcpprobe.report.sweep_view import skipped_report, sweep_summary, target_report
from mcpprobe.report.text import count
from mcpprobe.report.view import Paragraph
from mcpprobe.runner.jobs import Job, run_job
from mcpprobe.runner.result import Result
from mcpprobe.runner.sweep import Shard, Tally, jobs_of
from mcpprobe.runner.sweep_journal import Journal
from mcpprobe.spec.terms import Failing
from mcpprobe.targets.entries import TargetEntry
from mcpprobe.targets.lists import read_listing, variables_sent

_PARTIAL = (
    "The listing is incomplete: its last page has a cursor, so the registry has more servers. "
    "`mcpprobe registry` fetches every page."
)


@dataclass(frozen=True)
class Sweep:
    path: Path
    root: Root | None
    shown: Results
    fail_on: Failing
    jobs: int
    shard: Shard
    resume: bool
    allow_loopback: bool
    encoding: str | None

    def run(self, flags: Mapping[str, Any]) -> Exit:
        if self.resume and self.root is None:
            raise UsageError("--resume goes by the recorded runs, so it cannot have --no-record.")
        listing = read_listing(self.path, self.allow_loopback, self.encoding)
        jobs, skipped = jobs_of(listing, flags, self.shard)
        self.shown.check_inputs(jobs)
        tell([*skipped_report(skipped), *variables_sent(job.entry for job in jobs)])
        tell([*listing.notes, *(partial := [_PARTIAL] * listing.is_partial)])
        # A shard may be empty, so long as the others have something.
        elsewhere = (
            i for i in listing.items if isinstance(i, TargetEntry) and not self.shard.holds(i)
        )
        if not jobs and not any(elsewhere):
            raise UsageError(f"{self.path} has no target that can be probed.")
        tally, batch = Tally(len(jobs), len(skipped)), Batch(self.shown)

        def add(result: Result) -> None:
            tally.add(result)
            batch.codes.add(exit_code([result], self.fail_on))
            self.shown.add_view(
                replace(run_view(result, self.fail_on), brief=list(target_report(result)))
            )

        async def work(job: Job, stop: asyncio.Event) -> None:
            result = await run_job(job, self.root, stop)
            if journal:
                journal.note(job, result)
            add(result)
            advance()
            if result.unrecorded:
                raise UnwritableEvidence("The sweep has stopped. Make room, and add --resume.")

        def failed() -> None:
            tally.failed += 1
            advance()

        journal = self.root and Journal(self.root, self.path, self.shard, self.resume)
        with journal or nullcontext(), self.shown:
            began = time.monotonic()
            if journal and self.resume:
                jobs = _unfinished(jobs, journal, add)
            with sweep_progress(len(jobs)) as advance:
                batch.run(jobs, self.jobs, work, failed)
            for item in (item for item in skipped if item.faulty):
                batch.codes.add(Exit.NO_VERDICT)
                self.shown.add_failure(item.label, item.reason)
            summary = tally, time.monotonic() - began, self.root is not None
            self.shown.conclude("Sweep", [*map(Paragraph, partial), *sweep_summary(*summary)])
        return batch.code


def _unfinished(jobs: list[Job], journal: Journal, add: Callable[[Result], None]) -> list[Job]:
    """The results so far are shown again, so that the output is always the whole sweep's."""
    left = []
    for job in jobs:
        if result := journal.earlier(job):
            add(result)
        else:
            left.append(job)
    done = count(len(jobs) - len(left), "target")
    advice = "" if left or not jobs else " Leave out --resume to probe them again."
    tell([f"Resuming: {done} done, {len(left):,} to go.{advice}"])
    return left
