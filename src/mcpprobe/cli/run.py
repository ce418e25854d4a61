"""`mcpprobe run`: its options."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from mcpprobe.cli.common import (
    DebugOption,
    FailOn,
    FailOnOption,
    KeepContentOption,
    NoRecordOption,
    OutputOption,
    ResultFormat,
    ResultFormatOption,
    RootOption,
    complete_fixture,
    complete_probe,
    complete_revision,
)
from mcpprobe.errors import UsageError
from mcpprobe.spec.terms import Transport


class TransportChoice(StrEnum):
    AUTO = "auto"
    HTTP = "http"
    SSE = "sse"
    STDIO = "stdio"


def _repeatable(flag: str, metavar: str, help: str, complete: Any = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} Repeatable.", autocompletion=complete)


def _seconds(help: str) -> Any:
    return typer.Option(metavar="S", help=help)


def _variable(holds: str) -> Any:
    return typer.Option(metavar="VAR", help=f"The variable that holds {holds}.")


def _pem(what: str) -> Any:
    return typer.Option(metavar="FILE", help=f"{what}, as PEM.")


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
    bearer_env: Annotated[str | None, _variable("a bearer token")] = None,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="Do not use the token that `login` stored.")
    ] = False,
    client_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Get a token as this OAuth client.")
    ] = None,
    client_secret_env: Annotated[str | None, _variable("that client's secret")] = None,
    issuer: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The authorization server that the client belongs to."),
    ] = None,
    scope: Annotated[
        str | None, typer.Option(metavar="'A B'", help="The scopes that the client asks for.")
    ] = None,
    client_cert: Annotated[Path | None, _pem("A TLS client certificate")] = None,
    client_key: Annotated[Path | None, _pem("Its key, if that is another file")] = None,
    ca_cert: Annotated[Path | None, _pem("A private certificate authority")] = None,
    other_audience_env: Annotated[str | None, _variable("a token for another server")] = None,
    low_scope_env: Annotated[str | None, _variable("a token with too little scope")] = None,
    other_user_env: Annotated[str | None, _variable("a second user's token")] = None,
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
    fail_on: FailOnOption = FailOn.MUST,
    format: ResultFormatOption = ResultFormat.TEXT,
    output: OutputOption = None,
    no_record: NoRecordOption = False,
    keep_content: KeepContentOption = False,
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
        anonymous=anonymous,
        client_id=client_id,
        client_secret_env=client_secret_env,
        issuer=issuer,
        scope=scope,
        client_cert=client_cert,
        client_key=client_key,
        ca_cert=ca_cert,
        other_audience_env=other_audience_env,
        low_scope_env=low_scope_env,
        other_user_env=other_user_env,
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
