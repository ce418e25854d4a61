"""`mcpprobe hosts`."""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from mcpprobe.cli.batch import stop_on_signal
from mcpprobe.cli.common import (
    MOST_JOBS,
    DebugOption,
    ForceOption,
    NoRecordOption,
    OutputOption,
    ResultFormat,
    ResultFormatOption,
    RootOption,
    complete_fixture,
    print_json,
    print_lines,
    repeatable,
)
from mcpprobe.cli.flags import typed_options, with_options
from mcpprobe.cli.output import OutputFile
from mcpprobe.cli.results import Results, tell
from mcpprobe.errors import Exit, UsageError
from mcpprobe.evidence.models import FORMAT
from mcpprobe.evidence.root import Root
from mcpprobe.report.hosts_view import hosts_view
from mcpprobe.report.text import table
from mcpprobe.runner.hosts.batch import HostResult, configured_hosts, run_hosts
from mcpprobe.runner.hosts.known import choose_hosts, install_command, known_hosts, on_path
from mcpprobe.runner.hosts.source import HostPool
from mcpprobe.runner.jobs import Job, prepare, prepare_typed
from mcpprobe.runner.pipeline import Notify, Progress
from mcpprobe.runner.result import gravest
from mcpprobe.targets.entries import TargetEntry


def _complete_host(incomplete: str) -> list[str]:
    return [name for name in known_hosts() if name.startswith(incomplete)]


@with_options("hosts")
def hosts(
    ctx: typer.Context,
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[URL | NAME | fixture:NAME | -- COMMAND]", autocompletion=complete_fixture
        ),
    ] = None,
    host: Annotated[
        list[str] | None,
        repeatable("--host", "NAME[=PROGRAM]", "A host; by default each on PATH.", _complete_host),
    ] = None,
    list_hosts: Annotated[
        bool, typer.Option("--list", help="Show which hosts are found, and how to install each.")
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=MOST_JOBS, help="Hosts at once; by default one a core."
        ),
    ] = None,
    format: ResultFormatOption = ResultFormat.TEXT,
    output: OutputOption = None,
    force: ForceOption = False,
    no_record: NoRecordOption = False,
    root: RootOption = None,
    debug: DebugOption = False,
    **_options: Any,
) -> None:
    """Each host runs in a temporary home and talks to a stand-in model, so it needs no account."""

    command: list[str] | None = ctx.meta.get("command")
    if list_hosts:
        if target or command is not None:
            raise UsageError("--list runs no host, so it takes no server.")
        return _list(format)
    if (target is None) == (command is None):
        raise UsageError(
            "Name one server: a URL, a command after --, or fixture:awkward to try it."
        )
    flags = typed_options(ctx, "hosts")
    if target is None:
        job = prepare(TargetEntry(tuple(command or ())), flags)
    else:
        job = prepare_typed(target, flags, Path.cwd(), root)
    chosen = choose_hosts(host) if host else configured_hosts(job) or choose_hosts(())
    shown = Results(format, OutputFile.of(output, force))
    shown.check_inputs([job])
    evidence = None if no_record else Root.find(root)
    if tools := _named_tools(job):
        tell([f"Each host will call {tools}, once for each --call."])

    async def run() -> list[HostResult]:
        names = [each.host.name for each in chosen]
        with stop_on_signal() as stop, shown:
            with _progress(names) as notify:
                results = await run_hosts(job, chosen, evidence, stop, notify, HostPool(jobs))
            _show(results, format, shown)
        return results

    results = asyncio.run(run())
    codes = [each.code for each in results] + [Exit.INTERRUPTED] * (len(results) < len(chosen))
    raise typer.Exit(gravest(codes))


def _named_tools(job: Job) -> str:
    return ", ".join(dict.fromkeys(call.partition("=")[0].strip() for call in job.options.calls))


def _show(results: list[HostResult], format: ResultFormat, shown: Results) -> None:
    """JSON and JUnit have each run apart. The other formats have one account of the target."""
    if format not in (ResultFormat.JSON, ResultFormat.JUNIT) and results:
        view = hosts_view(results)
        runs = {each.host.name: each.result.output.run for each in results}
        shown.add_view(replace(view, document={"runs": runs}))
        tell(f"mcpprobe: {why}" for each in results[1:] if (why := each.result.unrecorded))
    else:
        for each in results:
            shown.add_view(hosts_view([each]))
    if not shown.on_screen:
        troubles = ((each.host.name, each.result.output.trouble) for each in results)
        tell(f"{name}: {why.cause}. {why.next_step}" for name, why in troubles if why)


def _list(format: ResultFormat) -> None:
    found = [(host, on_path(host)) for host in known_hosts().values()]
    if format is ResultFormat.JSON:
        entries = [
            {"name": host.name, "program": path and str(path), "install": install_command(host)}
            for host, path in found
        ]
        return print_json({"format": FORMAT, "hosts": entries})
    rows = [[host.name, "yes" if path else "no", install_command(host)] for host, path in found]
    where = [f"{host.name} is {path}" for host, path in found if path]
    return print_lines([*table(["host", "found", "to install"], rows), *[""] * bool(where), *where])


@contextmanager
def _progress(names: Sequence[str]) -> Iterator[Notify]:
    """A line for each host on stderr: live on a terminal, and otherwise when the host is done."""
    if not sys.stderr.isatty():
        yield lambda now: tell([f"{now.revision}: {now.probe}"] * now.done)
        return
    from rich import progress
    from rich.console import Console

    columns = "{task.fields[host]}", "{task.description}", progress.TimeElapsedColumn()
    display = progress.Progress(
        progress.SpinnerColumn(),
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    tasks = {name: display.add_task("waiting", start=False, total=1, host=name) for name in names}

    def notify(now: Progress) -> None:
        display.start_task(tasks[now.revision])
        display.update(tasks[now.revision], description=now.probe, completed=now.done)

    with display:
        yield notify
