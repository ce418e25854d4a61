"""`mcpprobe logout`."""

import asyncio
from dataclasses import asdict
from typing import Annotated, Any

import typer

from mcpprobe.cli.common import DebugOption, Format, FormatOption, print_json, print_lines
from mcpprobe.cli.flags import typed_options, with_options
from mcpprobe.cli.login import UrlArgument
from mcpprobe.runner.login import log_out, plan_login
from mcpprobe.targets.options import Options


@with_options("login")
def logout(
    ctx: typer.Context,
    url: UrlArgument,
    issuer: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Only the login at this authorization server."),
    ] = None,
    format: FormatOption = Format.TEXT,
    debug: DebugOption = False,
    **_options: Any,
) -> None:
    plan = plan_login(url, Options(**typed_options(ctx, "login")))
    removals, server = asyncio.run(log_out(plan, issuer)), plan.target.address
    if format is Format.JSON:
        print_json({"server": server, "removed": list(map(asdict, removals))})
        return
    lines = [
        f"Removed the login from {removal.issuer}. Its tokens were "
        + ("revoked." if removal.revoked else f"not revoked: {removal.reason}.")
        for removal in removals
    ]
    print_lines(lines or [f"There is no login for {server}{f' from {issuer}' if issuer else ''}."])
