"""`mcpprobe check`: its options."""

from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.common import (
    MOST_JOBS,
    DebugOption,
    ForceOption,
    OutputOption,
    ResultFormat,
    ResultFormatOption,
    RootOption,
)
from mcpprobe.cli.output import OutputFile


def check(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="By default, every target.", show_default=False),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Rewrite the baselines from this run.")
    ] = False,
    record: Annotated[bool, typer.Option("--record", help="Keep passing runs too.")] = False,
    config: Annotated[
        Path | None,
        typer.Option("--config", metavar="FILE", help="By default the nearest mcpprobe.toml."),
    ] = None,
    jobs: Annotated[
        int, typer.Option(metavar="N", min=1, max=MOST_JOBS, help="Targets to probe at once.")
    ] = 1,
    format: ResultFormatOption = ResultFormat.TEXT,
    output: OutputOption = None,
    force: ForceOption = False,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Compare the targets in mcpprobe.toml with their baselines."""
    from mcpprobe.cli.checking import check_jobs
    from mcpprobe.cli.results import Results
    from mcpprobe.errors import UsageError
    from mcpprobe.evidence.root import Root
    from mcpprobe.jobs.check import Checker
    from mcpprobe.jobs.job import prepare_named
    from mcpprobe.targets.config import find_config, read_config

    evidence = Root.find(root or (config.parent if config else None))
    path = config or find_config(Path.cwd(), root)
    if path is None:
        raise UsageError(
            "There is no mcpprobe.toml here or above. Write one with a table for each target: "
            '[targets.notes], and below it command = ["node", "server.js"] or url = "…".'
        )
    read = read_config(path)
    chosen = [prepare_named(read, name, {}) for name in dict.fromkeys(names or read.entries)]
    checker = Checker(read, chosen, evidence, update, record)
    shown = Results(format, OutputFile.of(output, force, [path]))
    shown.check_inputs(chosen)
    raise typer.Exit(check_jobs(checker, chosen, jobs, shown))
