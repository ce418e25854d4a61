"""`mcpprobe run`: its options."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    RootOption,
    complete_fixture,
    complete_probe,
    complete_revision,
)
from mcpprobe.errors import UsageError
from mcpprobe.spec.terms import Level, Transport


class TransportChoice(StrEnum):
    AUTO = "auto"
    HTTP = "http"
    SSE = "sse"
    STDIO = "stdio"


class FailOn(StrEnum):
    MUST = "must"
    SHOULD = "should"
    NEVER = "never"

    @property
    def levels(self) -> tuple[Level, ...]:
        return {"must": (Level.MUST,), "should": (Level.MUST, Level.SHOULD), "never": ()}[self]


class RunCommand(TyperCommand):
    """Keeps what follows `--` apart from the targets."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            args, ctx.meta["command"] = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)


def _repeatable(flag: str, metavar: str, help: str, complete: Any = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} Repeatable.", autocompletion=complete)


def _seconds(help: str) -> Any:
    return typer.Option(metavar="S", help=help)


Words = list[str] | None


def run(
    ctx: typer.Context,
    targets: Annotated[
        Words,
        typer.Argument(
            metavar="[URL | fixture:NAME]... [-- COMMAND]", autocompletion=complete_fixture
        ),
    ] = None,
    revision: Annotated[
        Words, _repeatable("--revision", "R", "A revision; by default all.", complete_revision)
    ] = None,
    transport: Annotated[
        TransportChoice, typer.Option(help="auto tries Streamable HTTP, then HTTP+SSE.")
    ] = TransportChoice.AUTO,
    only: Annotated[
        Words, _repeatable("--only", "GLOB", "Run these probes.", complete_probe)
    ] = None,
    skip: Annotated[
        Words, _repeatable("--skip", "GLOB", "Leave these out.", complete_probe)
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Run only the basic probes.")] = False,
    call: Annotated[
        Words, _repeatable("--call", "'TOOL=JSON'", "Allow this tool to run with these arguments.")
    ] = None,
    vary_arguments: Annotated[
        bool,
        typer.Option("--vary-arguments", help="Also allow them to be altered or left out."),
    ] = False,
    answer: Annotated[
        str | None,
        typer.Option(
            metavar="JSON", help="The reply when a tool elicits input; by default decline."
        ),
    ] = None,
    header: Annotated[
        Words, _repeatable("--header", "'K: V'", "An HTTP header; ${VAR} is filled in.")
    ] = None,
    bearer_env: Annotated[
        str | None, typer.Option(metavar="VAR", help="The variable that holds a bearer token.")
    ] = None,
    env: Annotated[
        Words, _repeatable("--env", "K=V", "A variable for the command; ${VAR} is filled in.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The target's name in the matrix.")
    ] = None,
    timeout: Annotated[float, _seconds("Seconds for each request.")] = 10,
    deadline: Annotated[float, _seconds("Seconds for each target.")] = 300,
    slow: Annotated[float, _seconds("A later reply is DEGRADED.")] = 5,
    start_timeout: Annotated[float, _seconds("Seconds for a process to first answer.")] = 60,
    fail_on: Annotated[FailOn, typer.Option(help="The violations that exit with 1.")] = FailOn.MUST,
    format: FormatOption = Format.TEXT,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the results here, not to stdout.")
    ] = None,
    no_record: Annotated[bool, typer.Option("--no-record", help="Write no evidence.")] = False,
    keep_content: Annotated[
        bool, typer.Option("--keep-content", help="Store resources and results, not their hashes.")
    ] = False,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Probe a server: a URL, a fixture, or a stdio command after --."""
    from mcpprobe.cli.running import run_plans
    from mcpprobe.engine.options import Options
    from mcpprobe.engine.plan import plan_run
    from mcpprobe.evidence.root import Root

    command: list[str] | None = ctx.meta.get("command")
    if command is not None and targets:
        raise UsageError("Give URLs and fixtures, or a command after --, but not both.")
    if command is None and not targets:
        raise UsageError("Name a server: a URL, a command after --, or fixture:dual to try it out.")
    if name is not None and len(targets or ()) > 1:
        raise UsageError("--name names one target, and there are several.")
    options = Options(
        named_revisions=tuple(revision or ()),
        transport=None if transport is TransportChoice.AUTO else Transport(transport.value),
        only=tuple(only or ()),
        skip=tuple(skip or ()),
        quick=quick,
        calls=tuple(call or ()),
        vary_arguments=vary_arguments,
        answer=answer,
        headers=tuple(header or ()),
        bearer_env=bearer_env,
        env=tuple(env or ()),
        name=name,
        timeout=timeout,
        deadline=deadline,
        slow=slow,
        start_timeout=start_timeout,
        keep_content=keep_content,
    )
    plans = [plan_run(target, options) for target in targets or ()]
    plans = plans or [plan_run(command or [], options)]
    evidence = None if no_record else Root.find(root)
    raise typer.Exit(run_plans(plans, evidence, format, output, fail_on.levels))
