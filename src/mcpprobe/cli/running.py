"""`mcpprobe run`: signals, progress and output around the engine."""

import asyncio
import sys
from collections.abc import Collection
from pathlib import Path

from mcpprobe.cli.common import ResultFormat
from mcpprobe.cli.results import Results
from mcpprobe.cli.signals import stop_on_signal
from mcpprobe.engine.outcome import Result, exit_code
from mcpprobe.engine.plan import Plan
from mcpprobe.engine.run import run_target
from mcpprobe.errors import Exit
from mcpprobe.evidence.root import Root
from mcpprobe.report.progress import live_progress
from mcpprobe.report.terminal import consent_report
from mcpprobe.report.text import write
from mcpprobe.spec.terms import Level


def run_plans(
    plans: list[Plan],
    root: Root | None,
    format: ResultFormat,
    output: Path | None,
    fail_on: Collection[Level],
) -> Exit:
    async def run_all() -> list[Result]:
        results: list[Result] = []
        with stop_on_signal() as stop, Results(format, output) as shown:
            for plan in plans:
                if plan.setting.calls:
                    write(consent_report(plan), sys.stderr)
                with live_progress() as notify:
                    results.append(await run_target(plan, root, stop, notify))
                shown.add(results[-1])
                if stop.is_set():
                    break
        return results

    return exit_code(asyncio.run(run_all()), fail_on)
