"""`mcpprobe run --targets`: signals, progress and output around a sweep."""

import asyncio
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcpprobe.cli.results import Results, tell
from mcpprobe.cli.running import announce_calls
from mcpprobe.cli.signals import stop_on_signal
from mcpprobe.engine.outcome import Result
from mcpprobe.errors import Exit, UnwritableEvidence, UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.jobs.job import Job, run_job
from mcpprobe.jobs.journal import Journal
from mcpprobe.jobs.pool import run_all
from mcpprobe.jobs.sweep import Shard, Tally, gravest, jobs_of
from mcpprobe.report.progress import sweep_progress
from mcpprobe.report.sweeps import skipped_report, sweep_markdown, sweep_report, target_report
from mcpprobe.report.text import count
from mcpprobe.spec.terms import Level
from mcpprobe.targets.lists import read_listing


@dataclass(frozen=True)
class Sweep:
    path: Path
    root: Root | None
    shown: Results
    fail_on: Collection[Level]
    jobs: int
    shard: Shard
    resume: bool

    def run(self, flags: Mapping[str, Any]) -> Exit:
        if self.resume and self.root is None:
            raise UsageError("--resume goes by the recorded runs, so it cannot have --no-record.")
        jobs, skipped = jobs_of(read_listing(self.path), flags, self.shard)
        tell(skipped_report(skipped))
        if not jobs and self.shard.count == 1:
            raise UsageError(f"{self.path} has no target that can be probed.")
        tally = Tally(len(jobs), self.fail_on, len(skipped))
        if any(item.faulty for item in skipped):
            tally.codes.add(Exit.NO_VERDICT)
        with ExitStack() as stack:
            journal = None
            if self.root:
                journal = Journal(self.root, self.path, self.shard, self.resume)
                stack.enter_context(journal)
            stack.enter_context(self.shown)
            began = time.monotonic()
            asyncio.run(self._sweep(self._unfinished(jobs, journal, tally), journal, tally))
            summary = tally, time.monotonic() - began, self.root is not None
            self.shown.conclude(list(sweep_report(*summary)), list(sweep_markdown(*summary)))
        return Exit.INTERRUPTED if tally.left else gravest(tally.codes)

    def _unfinished(self, jobs: list[Job], journal: Journal | None, tally: Tally) -> list[Job]:
        """The results so far are shown again, so that the output is always the whole sweep's."""
        if not (journal and self.resume):
            return jobs
        left = []
        for job in jobs:
            if result := journal.earlier(job):
                self._add(result, tally)
            else:
                left.append(job)
        advice = "" if left or not jobs else " Leave out --resume to probe them again."
        tell([f"Resuming: {count(tally.probed, 'target')} done, {len(left):,} to go.{advice}"])
        return left

    async def _sweep(self, jobs: list[Job], journal: Journal | None, tally: Tally) -> None:
        async def work(job: Job) -> None:
            announce_calls(job)
            result = await run_job(job, self.root, stop)
            if journal:
                journal.note(job, result)
            self._add(result, tally)
            advance()
            if result.unrecorded:
                raise UnwritableEvidence("The sweep has stopped. Make room, and add --resume.")

        def failed(job: Job, message: str) -> None:
            tally.failed += 1
            tally.codes.add(Exit.NO_VERDICT)
            self.shown.add_failure(job.name, message)
            advance()

        with stop_on_signal() as stop, sweep_progress(len(jobs)) as advance:
            await run_all(jobs, self.jobs, stop, work, failed)

    def _add(self, result: Result, tally: Tally) -> None:
        tally.add(result)
        self.shown.add_view(result, text=target_report(result), summarised=False)
