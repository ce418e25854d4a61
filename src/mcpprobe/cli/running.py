"""`mcpprobe run`: signals, progress and output around the engine."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from mcpprobe.cli.common import Format
from mcpprobe.engine.outcome import exit_code
from mcpprobe.engine.plan import Plan
from mcpprobe.engine.run import Result, run_target
from mcpprobe.errors import Exit, UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.report.progress import live_progress
from mcpprobe.report.terminal import consent_report, run_report, trouble_report
from mcpprobe.report.text import emit, write
from mcpprobe.spec.terms import Level


def run_plans(
    plans: list[Plan],
    root: Root | None,
    format: Format,
    output: Path | None,
    fail_on: Collection[Level],
) -> Exit:
    if output is not None:
        _check_output(output)

    async def run_all() -> list[Result]:
        results: list[Result] = []
        with _stop_on_signal() as stop, ExitStack() as files:
            file = sys.stdout
            for plan in plans:
                if plan.setting.calls:
                    write(consent_report(plan), sys.stderr)
                with live_progress() as notify:
                    result = await run_target(plan, root, stop, notify)
                if output is not None and not results:  # an earlier file stays until now
                    file = files.enter_context(output.open("w", encoding="utf-8"))
                _print(result, format, file, first=not results)
                results.append(result)
                if stop.is_set():
                    break
        return results

    return exit_code(asyncio.run(run_all()), fail_on)


def _print(result: Result, format: Format, file: TextIO, first: bool) -> None:
    if format is Format.JSON:
        emit(json.dumps(result.output.model_dump(mode="json")) + "\n", file)
    else:
        write([*[""] * (not first), *run_report(result)], file)
    if result.output.trouble and (format is not Format.TEXT or file is not sys.stdout):
        write(trouble_report(result.output.trouble), sys.stderr)
    if result.unrecorded:
        write([result.plan.redactor.text(f"mcpprobe: {result.unrecorded}", home="~")], sys.stderr)


def _check_output(path: Path) -> None:
    if path.is_dir():
        raise UsageError(f"--output takes a file, and {path} is a folder.")
    if not path.parent.is_dir():
        raise UsageError(f"--output: the folder {path.parent} does not exist.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"--output: {path} is not writable.")


@contextmanager
def _stop_on_signal() -> Iterator[asyncio.Event]:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    numbers = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
    heeded = [n for n in numbers if n == signal.SIGINT or signal.getsignal(n) is not signal.SIG_IGN]
    before = {n: signal.signal(n, lambda *_: loop.call_soon_threadsafe(stop.set)) for n in heeded}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
