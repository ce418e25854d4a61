"""`mcpprobe logout`."""

from typing import Annotated

import typer

from mcpprobe.cli.common import DebugOption, Format, FormatOption, print_json, print_lines
from mcpprobe.cli.login import AuthorityOption, CertOption, KeyOption, TimeoutOption, UrlArgument


def logout(
    url: UrlArgument,
    issuer: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Only the login at this authorization server."),
    ] = None,
    timeout: TimeoutOption = 10,
    client_cert: CertOption = None,
    client_key: KeyOption = None,
    ca_cert: AuthorityOption = None,
    format: FormatOption = Format.TEXT,
    debug: DebugOption = False,
) -> None:
    """Delete and revoke the tokens that `login` stored."""
    import asyncio
    from dataclasses import asdict

    from mcpprobe.engine.login import log_out, plan_login
    from mcpprobe.engine.options import Options

    reach = Options(
        timeout=timeout, client_cert=client_cert, client_key=client_key, ca_cert=ca_cert
    )
    plan = plan_login(url, reach)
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
