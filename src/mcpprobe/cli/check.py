"""`mcpprobe check`: its options."""

import asyncio
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.batch import Batch
from mcpprobe.cli.common import (
    MOST_JOBS,
    DebugOption,
    EncodingOption,
    ForceOption,
    OutputOption,
    ResultFormat,
    ResultFormatOption,
    RootOption,
)
from mcpprobe.cli.output import OutputFile
from mcpprobe.cli.results import Results, tell
from mcpprobe.errors import Exit, UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.files import read_text
from mcpprobe.report.check_view import check_view
from mcpprobe.report.progress import live_progress
from mcpprobe.report.terminal import terminal_lines
from mcpprobe.runner.check import Checker
from mcpprobe.runner.jobs import Job, prepare_named
from mcpprobe.targets.config import find_config, read_config


def check(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="By default, every target.", show_default=False),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Rewrite the baselines from this run.")
    ] = False,
    record: Annotated[bool, typer.Option("--record", help="Keep passing runs too.")] = False,
    label: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The release that is probed.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option("--config", metavar="FILE", help="By default the nearest mcpprobe.toml."),
    ] = None,
    jobs: Annotated[
        int, typer.Option(metavar="N", min=1, max=MOST_JOBS, help="Targets to probe at once.")
    ] = 1,
    encoding: EncodingOption = None,
    format: ResultFormatOption = ResultFormat.TEXT,
    output: OutputOption = None,
    force: ForceOption = False,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    evidence = Root.find(root or (config.parent if config else None))
    path = config or find_config(Path.cwd(), root)
    if path is None:
        raise UsageError(
            "There is no mcpprobe.toml here or above. `mcpprobe init` writes one, or give each "
            'target a table: [targets.notes], and below it command = ["node", "server.js"].'
        )
    read = read_config(path, read_text(path, encoding))
    flags = {} if label is None else {"label": label}
    chosen = [prepare_named(read, name, flags) for name in dict.fromkeys(names or read.entries)]
    checker = Checker(read, chosen, evidence, update, record)
    shown = Results(format, OutputFile.of(output, force, [path]))
    shown.check_inputs(chosen)
    raise typer.Exit(check_jobs(checker, chosen, jobs, shown))


def check_jobs(checker: Checker, jobs: list[Job], at_once: int, shown: Results) -> Exit:
    async def work(job: Job, stop: asyncio.Event) -> None:
        with live_progress() if at_once == 1 else nullcontext(lambda _now: None) as notify:
            checked = await checker.check(job, stop, notify)
        batch.codes.add(checked.code)
        shown.add_view(view := check_view(checked))
        if not shown.on_screen:
            tell(terminal_lines(view.elements))

    batch = Batch(shown)
    with shown:
        batch.run(jobs, at_once, work)
    return batch.code
