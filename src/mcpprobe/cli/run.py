"""`mcpprobe run`: its options."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from mcpprobe.cli.common import (
    MOST_JOBS,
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
    complete_probe,
    complete_revision,
    repeatable,
)
from mcpprobe.cli.output import OutputFile
from mcpprobe.errors import UsageError
from mcpprobe.spec.terms import Transport


class TransportChoice(StrEnum):
    AUTO = "auto"
    HTTP = "http"
    SSE = "sse"
    STDIO = "stdio"


def _seconds(help: str) -> Any:
    return typer.Option(metavar="S", help=help)


def _variable(holds: str) -> Any:
    return typer.Option(metavar="VAR", help=f"The variable that holds {holds}.")


def _pem(what: str) -> Any:
    return typer.Option(metavar="FILE", help=f"{what}, as PEM.")


Words = list[str] | None

_FIELDS = {"revision": "named_revisions", "call": "calls", "header": "headers"}


def run(
    ctx: typer.Context,
    targets: Annotated[
        Words,
        typer.Argument(
            metavar="[URL | NAME | fixture:NAME]... [-- COMMAND]", autocompletion=complete_fixture
        ),
    ] = None,
    revision: Annotated[
        Words, repeatable("--revision", "R", "A revision; by default all.", complete_revision)
    ] = None,
    transport: Annotated[
        TransportChoice, typer.Option(help="auto tries Streamable HTTP, then HTTP+SSE.")
    ] = TransportChoice.AUTO,
    only: Annotated[
        Words, repeatable("--only", "GLOB", "Run these probes.", complete_probe)
    ] = None,
    skip: Annotated[Words, repeatable("--skip", "GLOB", "Leave these out.", complete_probe)] = None,
    quick: Annotated[
        bool, typer.Option("--quick/--full", help="Run only the basic probes.", show_default=False)
    ] = False,
    call: Annotated[
        Words, repeatable("--call", "'TOOL=JSON'", "Allow this tool to run with these arguments.")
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
        Words, repeatable("--header", "'K: V'", "An HTTP header; ${VAR} is filled in.")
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
    env: EnvOption = None,
    name: NameOption = None,
    timeout: Annotated[float, _seconds("Seconds for each request.")] = 10,
    deadline: Annotated[float, _seconds("Seconds for each target.")] = 300,
    slow: Annotated[float, _seconds("A later reply is DEGRADED.")] = 5,
    start_timeout: Annotated[float, _seconds("Seconds for a process to first answer.")] = 60,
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
    fail_on: FailOnOption = FailOn.MUST,
    format: ResultFormatOption = ResultFormat.TEXT,
    output: OutputOption = None,
    force: ForceOption = False,
    no_record: NoRecordOption = False,
    keep_content: KeepContentOption = False,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Probe a server: a URL, a fixture, or a stdio command after --."""
    from mcpprobe.cli.results import Results
    from mcpprobe.evidence.root import Root

    given = {key for key in ctx.params if _was_typed(ctx, key)}
    command: list[str] | None = ctx.meta.get("command")
    _check_usage(given, len(targets or ()), command is not None)
    flags, evidence = _flags(ctx, given), Root.find(root)
    kept = None if no_record else evidence
    shown = Results(format, OutputFile.of(output, force, [targets_file]), fail_on=fail_on.levels)
    if targets_file is not None:
        from mcpprobe.cli.sweeping import Sweep
        from mcpprobe.jobs.sweep import Shard

        sweep = Sweep(
            targets_file,
            kept,
            shown,
            fail_on.levels,
            jobs,
            Shard.parse(shard),
            resume,
            allow_loopback,
        )
        raise typer.Exit(sweep.run(flags))
    from mcpprobe.cli.running import run_jobs
    from mcpprobe.jobs.job import prepare, prepare_typed
    from mcpprobe.targets.entries import Entry

    chosen = [prepare_typed(text, flags, Path.cwd(), root) for text in targets or ()]
    chosen = chosen or [prepare(Entry(tuple(command or ())), flags)]
    shown.check_inputs(chosen)
    raise typer.Exit(run_jobs(chosen, kept, shown, fail_on.levels))


def _was_typed(ctx: typer.Context, key: str) -> bool:
    source = ctx.get_parameter_source(key)
    return source is not None and source.name == "COMMANDLINE"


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


def _flags(ctx: typer.Context, given: set[str]) -> dict[str, Any]:
    """The fields of `Options` that the command line sets. The rest may come from a file."""
    from mcpprobe.engine.options import Options

    flags: dict[str, Any] = {}
    for key in given:
        value = ctx.params[key]
        if key == "transport":
            value = None if value == TransportChoice.AUTO else Transport(value)
        elif key in ("client_cert", "client_key", "ca_cert"):
            value = Path(value)
        flags[_FIELDS.get(key, key)] = tuple(value) if isinstance(value, list) else value
    return {key: value for key, value in flags.items() if key in Options.__dataclass_fields__}
