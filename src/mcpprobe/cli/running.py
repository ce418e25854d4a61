"""`mcpprobe run`: signals, progress and output around the engine."""

import asyncio
from collections.abc import Collection

from mcpprobe.cli.results import Results, tell
from mcpprobe.cli.signals import stop_on_signal
from mcpprobe.engine.outcome import Result, exit_code
from mcpprobe.errors import Exit
from mcpprobe.evidence.root import Root
from mcpprobe.jobs.job import Job, plan_of, run_job
from mcpprobe.report.progress import live_progress
from mcpprobe.report.terminal import consent_report
from mcpprobe.spec.terms import Level


def run_jobs(
    jobs: list[Job], root: Root | None, shown: Results, fail_on: Collection[Level]
) -> Exit:
    async def run_all() -> list[Result]:
        results: list[Result] = []
        with stop_on_signal() as stop, shown:
            for job in jobs:
                announce_calls(job)
                with live_progress() as notify:
                    results.append(await run_job(job, root, stop, notify))
                shown.add(results[-1])
                if stop.is_set():
                    break
        return results

    return exit_code(asyncio.run(run_all()), fail_on)


def announce_calls(job: Job) -> None:
    if job.options.calls:
        tell(consent_report(plan_of(job)))
