"""`mcpprobe client`."""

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
    complete_probe,
    complete_revision,
    repeatable,
)
from mcpprobe.cli.observing import PortOption, announce
from mcpprobe.cli.output import OutputFile
from mcpprobe.errors import UsageError

Words = list[str] | None


def client(
    ctx: typer.Context,
    misplaced: Annotated[Words, typer.Argument(metavar="[-- COMMAND ... {url}]")] = None,
    revision: Annotated[
        Words, repeatable("--revision", "R", "A revision; by default all.", complete_revision)
    ] = None,
    only: Annotated[
        Words, repeatable("--only", "GLOB", "Judge these rules.", complete_probe)
    ] = None,
    skip: Annotated[Words, repeatable("--skip", "GLOB", "Leave these out.", complete_probe)] = None,
    scenario: Annotated[
        Words, repeatable("--scenario", "NAME", "Play this one; by default all that are needed.")
    ] = None,
    env: EnvOption = None,
    name: NameOption = None,
    port: PortOption = None,
    timeout: Annotated[
        float, typer.Option(metavar="S", help="Seconds of silence before the client is stopped.")
    ] = 10,
    deadline: Annotated[float, typer.Option(metavar="S", help="Seconds for all its runs.")] = 300,
    start_timeout: Annotated[
        float, typer.Option(metavar="S", help="Seconds for it to send its first request.")
    ] = 60,
    fail_on: FailOnOption = FailOn.MUST,
    format: ResultFormatOption = ResultFormat.TEXT,
    output: OutputOption = None,
    force: ForceOption = False,
    no_record: NoRecordOption = False,
    keep_content: KeepContentOption = False,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Judge what a client sends.

    The command after -- has to connect to {url}, list the tools and call the first. With no
    command, print a URL and wait for a host to use it.
    """
    import asyncio
    from functools import partial

    from mcpprobe.cli.results import Results
    from mcpprobe.cli.signals import stop_on_signal
    from mcpprobe.engine.options import Options
    from mcpprobe.engine.outcome import Result, exit_code
    from mcpprobe.evidence.root import Root
    from mcpprobe.observe.client.plan import plan_client
    from mcpprobe.observe.client.run import await_client, run_client
    from mcpprobe.report.progress import live_progress

    command: list[str] | None = ctx.meta.get("command")
    if misplaced:
        raise UsageError("Put -- before the command, as in: mcpprobe client -- node app.js {url}")
    if command is not None and port is not None:
        raise UsageError("--port is for waiting. A command is given a new URL for each scenario.")
    options = Options(
        named_revisions=tuple(revision or ()),
        only=tuple(only or ()),
        skip=tuple(skip or ()),
        env=tuple(env or ()),
        name=name,
        timeout=timeout,
        deadline=deadline,
        start_timeout=start_timeout,
        keep_content=keep_content,
    )
    plan = plan_client(command, options, scenario or ())
    file = OutputFile.of(output, force, command or ())
    evidence = None if no_record else Root.find(root)

    async def judge() -> Result:
        with stop_on_signal() as stop, Results(format, file, None, fail_on.levels) as shown:
            if plan.target is None:
                tell = partial(announce, format=format)
                result = await await_client(plan, evidence, stop, port or 0, tell)
            else:
                with live_progress() as notify:
                    result = await run_client(plan, evidence, stop, notify)
            shown.add(result)
        return result

    raise typer.Exit(exit_code([asyncio.run(judge())], fail_on.levels))
