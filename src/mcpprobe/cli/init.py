"""`mcpprobe init`."""

import asyncio
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from mcpprobe.cli.batch import stop_on_signal
from mcpprobe.cli.common import DebugOption, RootOption, complete_fixture, print_lines
from mcpprobe.cli.flags import typed_options, with_options
from mcpprobe.errors import Exit, UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.report.check_view import check_view
from mcpprobe.report.progress import live_progress
from mcpprobe.report.terminal import terminal_lines
from mcpprobe.report.text import count, wrapped
from mcpprobe.runner import scaffold
from mcpprobe.runner.check import Checker, CheckResult
from mcpprobe.runner.jobs import Job, plan_of, prepare, prepare_named
from mcpprobe.targets.config import CONFIG_NAME, is_name, read_config
from mcpprobe.targets.entries import TargetEntry, shown_path

_SHORTEST_SECRET = 8


@with_options("init")
def init(
    ctx: typer.Context,
    target: Annotated[
        str | None,
        typer.Argument(metavar="URL | fixture:NAME | -- COMMAND", autocompletion=complete_fixture),
    ] = None,
    workflow: Annotated[
        bool, typer.Option("--workflow", help="Also write a workflow for GitHub Actions.")
    ] = False,
    root: RootOption = None,
    debug: DebugOption = False,
    **_options: Any,
) -> None:
    command, flags = ctx.meta.get("command"), typed_options(ctx, "init")
    if (target is None) == (command is None):
        raise UsageError("Name one server: a URL, or a command after --, as in -- node server.js")
    folder = (root or Path()).expanduser().absolute()
    name = flags.pop("name", None) or _name_of(folder)
    if not is_name(name):
        raise UsageError("--name may hold only letters, digits and . _ + @ -")
    if not folder.is_dir():
        raise UsageError(f"{shown_path(folder)} is not a folder.")
    path, flow = folder / CONFIG_NAME, folder / scaffold.WORKFLOW
    for each in (path, folder / "baselines" / f"{name}.toml", *[flow] * workflow):
        if os.path.lexists(each):
            raise UsageError(
                f"{shown_path(each)} exists, and init overwrites nothing. To guard another server, "
                f"add its table to {CONFIG_NAME} and run `mcpprobe check --update`."
            )

    table = _table(name, tuple(command or ()) if target is None else target, flags)
    config = read_config(path, table)
    job = prepare_named(config, name, {})
    checked = asyncio.run(_checked(Checker(config, [job], Root(folder), True, False), job))
    print_lines(terminal_lines(check_view(checked).elements))
    if not checked.updated:
        print_lines([f"Nor was {shown_path(path)}."])
        raise typer.Exit(Exit.INTERRUPTED if checked.interrupted else Exit.NO_VERDICT)

    lists = checked.contract.get("tools", {})
    tools = lists[max(lists)] if lists else {}
    path.write_text(table + scaffold.examples(name, tools), "utf-8")
    said = [f"Wrote {shown_path(path)}, with {count(len(tools), 'example call')} to uncomment."]
    said += _ignore_runs(folder / ".gitignore")
    if workflow:
        flow.parent.mkdir(parents=True, exist_ok=True)
        flow.write_text(text := scaffold.workflow(folder, table), "utf-8")
        said.append(f"Wrote {shown_path(flow)}. See that it builds your server.")
        if scaffold.UNKNOWN_ACTION in text:
            said.append(f"In it, replace {scaffold.UNKNOWN_ACTION} with where you keep mcpprobe.")
    said += ["Commit these, and run `mcpprobe check` in CI."]
    said += [f"`mcpprobe run {name}` shows what there is to fix."]
    print_lines(line for sentence in said for line in wrapped(sentence))


def _name_of(folder: Path) -> str:
    name = re.sub(r"[^\w-]+", "-", folder.resolve().name).strip("-")
    return name if is_name(name) else "server"


def _table(name: str, what: str | Sequence[str], flags: Mapping[str, Any]) -> str:
    """The file is to be committed, so a credential may be in it only as a variable."""
    plan = plan_of(prepare(TargetEntry(what if isinstance(what, str) else tuple(what)), flags))
    table = scaffold.target_table(name, what, flags)
    secrets = (*plan.target.secrets, *plan.credentials.secrets, *plan.traits.keys)
    if any(secret in table for secret in secrets if len(secret) >= _SHORTEST_SECRET):
        raise UsageError(
            f"That would put what looks like a credential in {CONFIG_NAME}. Keep it in a variable, "
            "and give --bearer-env VAR, or '${VAR}' in single quotes where the value would stand."
        )
    return table


async def _checked(checker: Checker, job: Job) -> CheckResult:
    with stop_on_signal() as stop, live_progress() as notify:
        return await checker.check(job, stop, notify)


def _ignore_runs(path: Path) -> list[str]:
    present = path.read_bytes().decode(errors="replace") if path.exists() else ""
    if not (rules := scaffold.missing_ignore_rules(present)):
        return []
    with path.open("a", encoding="utf-8") as file:
        file.write(rules)
    return [f"Added the folders of recorded runs to {shown_path(path)}."]
