"""`mcpprobe run`."""

import asyncio
from pathlib import Path
from typing import Annotated, Any

import typer

from mcpprobe.cli.batch import Batch
from mcpprobe.cli.common import (
    MOST_JOBS,
    DebugOption,
    EncodingOption,
    FailOn,
    FailOnOption,
    ForceOption,
    NoRecordOption,
    OutputOption,
    ResultFormat,
    ResultFormatOption,
    RootOption,
    VerboseOption,
    complete_fixture,
)
from mcpprobe.cli.flags import typed_options, was_typed, with_options
from mcpprobe.cli.output import OutputFile
from mcpprobe.cli.results import Results
from mcpprobe.errors import Exit, UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.findings.derive import exit_code
from mcpprobe.report.progress import live_progress
from mcpprobe.runner.jobs import Job, prepare, prepare_typed, run_job
from mcpprobe.spec.terms import Failing
from mcpprobe.targets.entries import TargetEntry


@with_options("run")
def run(
    ctx: typer.Context,
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[URL | NAME | fixture:NAME]... [-- COMMAND]", autocompletion=complete_fixture
        ),
    ] = None,
    targets_file: Annotated[
        Path | None,
        typer.Option(
            "--targets",
            metavar="FILE",
            help="Sweep a list of URLs, mcpprobe.toml, a client's servers or a registry listing.",
        ),
    ] = None,
    jobs: Annotated[
        int, typer.Option(metavar="N", min=1, max=MOST_JOBS, help="Targets to sweep at once.")
    ] = 16,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Sweep only this part.", show_default=False)
    ] = "1/1",
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the last sweep.")] = False,
    allow_loopback: Annotated[
        bool, typer.Option("--allow-loopback", help="Probe a registry listing's loopback URLs too.")
    ] = False,
    encoding: EncodingOption = None,
    fail_on: FailOnOption = FailOn.MUST,
    verbose: VerboseOption = False,
    format: ResultFormatOption = ResultFormat.TEXT,
    output: OutputOption = None,
    force: ForceOption = False,
    no_record: NoRecordOption = False,
    root: RootOption = None,
    debug: DebugOption = False,
    **_options: Any,
) -> None:
    given = {key for key in ctx.params if was_typed(ctx, key)}
    command: list[str] | None = ctx.meta.get("command")
    _check_usage(given, len(targets or ()), command is not None)
    flags, evidence = typed_options(ctx, "run"), Root.find(root)
    kept = None if no_record else evidence
    shown = Results(
        format, OutputFile.of(output, force, [targets_file]), None, fail_on.levels, verbose
    )
    if targets_file is not None:
        from mcpprobe.cli.sweep import Sweep
        from mcpprobe.runner.sweep import Shard

        sweep = Sweep(
            targets_file,
            kept,
            shown,
            fail_on.levels,
            jobs,
            Shard.parse(shard),
            resume,
            allow_loopback,
            encoding,
        )
        raise typer.Exit(sweep.run(flags))

    chosen = [prepare_typed(text, flags, Path.cwd(), root, encoding) for text in targets or ()]
    chosen = chosen or [prepare(TargetEntry(tuple(command or ())), flags)]
    shown.check_inputs(chosen)
    raise typer.Exit(run_jobs(chosen, kept, shown, fail_on.levels))


def _check_usage(given: set[str], targets: int, has_command: bool) -> None:
    sweeps = "targets_file" in given
    if has_command and targets:
        raise UsageError("Give URLs and fixtures, or a command after --, but not both.")
    if sweeps and (has_command or targets):
        raise UsageError("--targets names the servers, so give no other beside it.")
    if not (sweeps or has_command or targets):
        raise UsageError("Name a server: a URL, a command after --, or fixture:dual to try it out.")
    if "name" in given and (sweeps or targets > 1):
        raise UsageError("--name names one target, and there are several.")
    if not sweeps and (stray := sorted(given & {"jobs", "shard", "resume", "allow_loopback"})):
        raise UsageError(
            f"--{stray[0].replace('_', '-')} applies to a sweep. Name its file with --targets."
        )


def run_jobs(jobs: list[Job], root: Root | None, shown: Results, fail_on: Failing) -> Exit:
    async def work(job: Job, stop: asyncio.Event) -> None:
        with live_progress() as notify:
            result = await run_job(job, root, stop, notify)
        batch.codes.add(exit_code([result], fail_on))
        shown.add(result)

    batch = Batch(shown)
    with shown:
        batch.run(jobs, 1, work)
    return batch.code
