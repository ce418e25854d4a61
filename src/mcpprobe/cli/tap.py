"""`mcpprobe tap`."""

import sys
from collections import Counter
from typing import Annotated

import typer

from mcpprobe.cli.common import (
    DebugOption,
    EnvOption,
    FailOn,
    FailOnOption,
    ForceOption,
    KeepContentOption,
    NameOption,
    NoRecordOption,
    OutputOption,
    ResultFormat,
    ResultFormatOption,
    RootOption,
    complete_fixture,
    repeatable,
)
from mcpprobe.cli.observing import PortOption, announce
from mcpprobe.cli.output import OutputFile
from mcpprobe.errors import Exit, UsageError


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
    env: EnvOption = None,
    name: NameOption = None,
    fail_on: FailOnOption = FailOn.MUST,
    format: ResultFormatOption = ResultFormat.TEXT,
    output: OutputOption = None,
    force: ForceOption = False,
    no_record: NoRecordOption = False,
    keep_content: KeepContentOption = False,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Record a real host's traffic with a server.

    Everything is passed on unchanged, and both sides are judged.
    """
    import asyncio
    from functools import partial

    from mcpprobe.cli.results import Results
    from mcpprobe.cli.signals import stop_on_signal
    from mcpprobe.engine.options import Options
    from mcpprobe.engine.outcome import Result, exit_code, gravest
    from mcpprobe.evidence.root import Root
    from mcpprobe.observe.tap.plan import plan_tap
    from mcpprobe.observe.tap.run import run_tap

    command: list[str] | None = ctx.meta.get("command")
    if command is not None and url:
        raise UsageError("Give a URL, or a command after --, but not both.")
    if command is not None and (port is not None or allow_origin):
        raise UsageError(
            "--port and --allow-origin are for a URL. On stdio the host starts the tap."
        )
    options = Options(env=tuple(env or ()), name=name, keep_content=keep_content)
    plan = plan_tap(host, url or command or "", options)
    file = OutputFile.of(output, force, command or ())
    evidence = None if no_record else Root.find(root)
    tell = partial(announce, format=format)

    codes = Counter[Exit]()

    async def relay() -> int:
        # On stdio, stdout is the server's.
        stream = sys.stderr if command else None
        with stop_on_signal() as stop, Results(format, file, stream, fail_on.levels) as shown:

            def report(result: Result) -> None:
                codes[exit_code([result], fail_on.levels)] += 1
                shown.add(result)

            origins = allow_origin or ()
            code = await run_tap(plan, evidence, stop, port or 0, origins, tell, report)
        if (runs := codes.total()) > 1:
            failed = runs - codes[Exit.OK]
            print(f"The tap made {runs:,} runs, and {failed:,} did not pass.", file=sys.stderr)
        return code or gravest(codes)

    raise typer.Exit(asyncio.run(relay()))
