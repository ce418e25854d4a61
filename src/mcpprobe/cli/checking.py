"""`mcpprobe check`: progress and output around the checks."""

import asyncio
from contextlib import nullcontext

from mcpprobe.cli.batch import Batch
from mcpprobe.cli.results import Results, tell
from mcpprobe.errors import Exit
from mcpprobe.jobs.check import Checker
from mcpprobe.jobs.job import Job
from mcpprobe.report.checks import check_cases, check_json, check_markdown, check_report
from mcpprobe.report.progress import live_progress


def check_jobs(checker: Checker, jobs: list[Job], at_once: int, shown: Results) -> Exit:
    async def work(job: Job, stop: asyncio.Event) -> None:
        with live_progress() if at_once == 1 else nullcontext(lambda _now: None) as notify:
            checked = await checker.check(job, stop, notify)
        batch.codes.add(checked.code)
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

    batch = Batch(shown)
    with shown:
        batch.run(jobs, at_once, work)
    return batch.code
