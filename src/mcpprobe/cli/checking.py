"""`mcpprobe check`: signals, progress and output around the checks."""

import asyncio
from contextlib import nullcontext

from mcpprobe.cli.results import Results, tell
from mcpprobe.cli.running import announce_calls
from mcpprobe.cli.signals import stop_on_signal
from mcpprobe.errors import Exit
from mcpprobe.jobs.check import Checker
from mcpprobe.jobs.job import Job
from mcpprobe.jobs.pool import run_all
from mcpprobe.jobs.sweep import gravest
from mcpprobe.report.checks import check_cases, check_json, check_markdown, check_report
from mcpprobe.report.progress import live_progress


def check_jobs(checker: Checker, jobs: list[Job], at_once: int, shown: Results) -> Exit:
    codes: list[Exit] = []

    async def check_all() -> None:
        async def work(job: Job) -> None:
            announce_calls(job)
            with live_progress() if at_once == 1 else nullcontext(lambda _now: None) as notify:
                checked = await checker.check(job, stop, notify)
            codes.append(checked.code)
            shown.add_view(
                checked.result,
                text=check_report(checked),
                markdown=check_markdown(checked),
                document=check_json(checked),
                cases=check_cases(checked),
                name=checked.key,
                file=checked.path,
            )
            if not shown.on_screen:
                tell(check_report(checked))

        def failed(job: Job, message: str) -> None:
            codes.append(Exit.NO_VERDICT)
            shown.add_failure(job.entry.key or job.name, message)

        with stop_on_signal() as stop, shown:
            await run_all(jobs, at_once, stop, work, failed)

    asyncio.run(check_all())
    return Exit.INTERRUPTED if len(codes) < len(jobs) else gravest(codes)
