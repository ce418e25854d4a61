"""`mcpprobe tap`."""

import asyncio
import sys
from collections import Counter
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
    complete_fixture,
    repeatable,
)
from mcpprobe.cli.flags import typed_options, with_options
from mcpprobe.cli.output import OutputFile
from mcpprobe.cli.results import Results
from mcpprobe.errors import Exit, UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.findings.derive import exit_code
from mcpprobe.runner.result import Result, gravest
from mcpprobe.runner.tap.relay import HttpListener, run_tap
from mcpprobe.targets.options import Options


@with_options("tap")
def tap(
    ctx: typer.Context,
    host: Annotated[
        str, typer.Option("--host", metavar="NAME", help="Which host it is, as in claude-code.")
    ],
    url: Annotated[
        str | None,
        typer.Argument(
            metavar="[URL | fixture:NAME | -- COMMAND]", autocompletion=complete_fixture
        ),
    ] = None,
    port: PortOption = None,
    allow_origin: Annotated[
        list[str] | None,
        repeatable("--allow-origin", "ORIGIN", "An Origin to serve besides those on loopback."),
    ] = None,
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
    """Everything is passed on unchanged, and both sides are judged."""

    command: list[str] | None = ctx.meta.get("command")
    if command is not None and url:
        raise UsageError("Give a URL, or a command after --, but not both.")
    if command is not None and (port is not None or allow_origin):
        raise UsageError(
            "--port and --allow-origin are for a URL. On stdio the host starts the tap."
        )
    what, options = url or command or "", Options(**typed_options(ctx, "tap"))
    file = OutputFile.of(output, force, command or ())
    evidence = None if no_record else Root.find(root)
    listener = HttpListener(port or 0, allow_origin or (), partial(announce, format=format))

    codes = Counter[Exit]()

    async def relay() -> int:
        # On stdio, stdout is the server's.
        stream = sys.stderr if command else None
        with (
            stop_on_signal() as stop,
            Results(format, file, stream, fail_on.levels, verbose) as shown,
        ):

            def report(result: Result) -> None:
                codes[exit_code([result], fail_on.levels)] += 1
                shown.add(result)

            code = await run_tap(host, what, options, evidence, stop, listener, report)
        if (runs := codes.total()) > 1:
            failed = runs - codes[Exit.OK]
            print(f"The tap made {runs:,} runs, and {failed:,} did not pass.", file=sys.stderr)
        return code or gravest(codes)

    raise typer.Exit(asyncio.run(relay()))
