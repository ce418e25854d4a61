"""`mcpprobe client`."""

import asyncio
from contextlib import nullcontext
from functools import partial
from typing import Annotated, Any

import typer

from mcpprobe.cli.batch import stop_on_signal
from mcpprobe.cli.common import (
    DebugOption,
    FailOn,
    FailOnOption,
    ForceOption,
    NoRecordOption,
    OutputOption,
    PortOption,
    ResultFormat,
    ResultFormatOption,
    RootOption,
    VerboseOption,
    announce,
    repeatable,
)
from mcpprobe.cli.flags import typed_options, with_options
from mcpprobe.cli.output import OutputFile
from mcpprobe.cli.results import Results
from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.findings.derive import exit_code
from mcpprobe.report.progress import live_progress
from mcpprobe.runner.client.source import ClientSource, WaitingClientSource
from mcpprobe.runner.pipeline import Source, run_source
from mcpprobe.runner.plan import plan_client
from mcpprobe.runner.result import Result
from mcpprobe.targets.options import Options

Words = list[str] | None


@with_options("client")
def client(
    ctx: typer.Context,
    misplaced: Annotated[Words, typer.Argument(metavar="[-- COMMAND ... {url}]")] = None,
    scenario: Annotated[
        Words, repeatable("--scenario", "NAME", "Play this one; by default all that are needed.")
    ] = None,
    port: PortOption = None,
    fail_on: FailOnOption = FailOn.MUST,
    format: ResultFormatOption = ResultFormat.TEXT,
    verbose: VerboseOption = False,
    output: OutputOption = None,
    force: ForceOption = False,
    no_record: NoRecordOption = False,
    root: RootOption = None,
    debug: DebugOption = False,
    **_options: Any,
) -> None:
    """The command after -- has to connect to {url}, list the tools and call the first. For stdio,
    write {command} in its place: the client is to start that program as its server. With no
    command, print a URL and wait for a host to use it."""

    command: list[str] | None = ctx.meta.get("command")
    if misplaced:
        raise UsageError("Put -- before the command, as in: mcpprobe client -- node app.js {url}")
    if command is not None and port is not None:
        raise UsageError(
            "--port is for waiting. A command is given a new server for each scenario."
        )
    plan, named = plan_client(command, Options(**typed_options(ctx, "client"))), scenario or ()
    if command is None:
        source: Source = WaitingClientSource(
            plan, named, port or 0, partial(announce, format=format)
        )
    else:
        source = ClientSource(plan, named)
    file = OutputFile.of(output, force, command or ())
    evidence = None if no_record else Root.find(root)

    async def judge() -> Result:
        with (
            stop_on_signal() as stop,
            Results(format, file, None, fail_on.levels, verbose) as shown,
        ):
            with live_progress() if command else nullcontext(lambda _now: None) as notify:
                result = await run_source(source, evidence, stop, notify)
            shown.add(result)
        return result

    raise typer.Exit(exit_code([asyncio.run(judge())], fail_on.levels))
