"""`mcpprobe run`: progress and output around the engine."""

import asyncio
from collections.abc import Collection

from mcpprobe.cli.batch import Batch
from mcpprobe.cli.results import Results
from mcpprobe.engine.outcome import exit_code
from mcpprobe.errors import Exit
from mcpprobe.evidence.root import Root
from mcpprobe.jobs.job import Job, run_job
from mcpprobe.report.progress import live_progress
from mcpprobe.spec.terms import Level


def run_jobs(
    jobs: list[Job], root: Root | None, shown: Results, fail_on: Collection[Level]
) -> Exit:
    async def work(job: Job, stop: asyncio.Event) -> None:
        with live_progress() as notify:
            result = await run_job(job, root, stop, notify)
        batch.codes.add(exit_code([result], fail_on))
        shown.add(result)

    batch = Batch(shown)
    with shown:
        batch.run(jobs, 1, work)
    return batch.code
