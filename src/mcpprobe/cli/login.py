"""`mcpprobe login`."""

from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.common import DebugOption, Format, FormatOption, print_json, print_lines

UrlArgument = Annotated[str, typer.Argument(metavar="URL", help="The MCP endpoint.")]
TimeoutOption = Annotated[float, typer.Option(metavar="S", help="Seconds for each request.")]
CertOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A TLS client certificate, as PEM.")
]
KeyOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Its key, if that is another file, as PEM.")
]
AuthorityOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A private certificate authority, as PEM.")
]


def login(
    url: UrlArgument,
    client_id: Annotated[
        str | None, typer.Option(metavar="ID", help="A client that is already registered.")
    ] = None,
    client_secret_env: Annotated[
        str | None, typer.Option(metavar="VAR", help="The variable that holds its secret, if any.")
    ] = None,
    client_metadata_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Your client metadata document, to serve as the id."),
    ] = None,
    issuer: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The authorization server; by default the first listed."),
    ] = None,
    scope: Annotated[
        str | None,
        typer.Option(metavar="'A B'", help="The scopes; by default those the server asks for."),
    ] = None,
    port: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=0,
            max=65535,
            help="For http://127.0.0.1:N/callback; 0 is any free one.",
        ),
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the page's URL.")
    ] = False,
    wait: Annotated[float, typer.Option(metavar="S", help="Seconds to sign in.")] = 300,
    timeout: TimeoutOption = 10,
    client_cert: CertOption = None,
    client_key: KeyOption = None,
    ca_cert: AuthorityOption = None,
    format: FormatOption = Format.TEXT,
    debug: DebugOption = False,
) -> None:
    """Sign in with OAuth, and keep the token for later runs."""
    import asyncio
    import shlex

    from mcpprobe.cli.browser import UsersBrowser
    from mcpprobe.engine.login import LoginOptions, log_in, plan_login
    from mcpprobe.engine.options import Options
    from mcpprobe.evidence.models import timestamp
    from mcpprobe.report.text import field

    options = LoginOptions(
        client_id, client_secret_env, client_metadata_url, issuer, scope, port, wait
    )
    reach = Options(
        timeout=timeout, client_cert=client_cert, client_key=client_key, ca_cert=ca_cert
    )
    plan = plan_login(url, reach)
    grant, store = asyncio.run(log_in(plan, options, UsersBrowser(not no_browser)))
    say = plan.redactor.text
    shown = {
        "issuer": say(grant.issuer),
        "client": say(grant.client.id),
        "scope": grant.scope and say(grant.scope),
        "expires": None if grant.expires_at is None else timestamp(grant.expires_at),
        "stored": say(str(store.path), home="~"),
    }
    refreshable = grant.refresh_token is not None
    if format is Format.JSON:
        print_json({"server": plan.target.address, **shown, "refreshable": refreshable})
        return
    if shown["expires"]:
        shown["expires"] += ", and is then refreshed" if refreshable else ", with no refresh token"
    print_lines(
        [
            f"Signed in to {plan.target.address}",
            *(line for name, value in shown.items() for line in field(name, value, wrap=False)),
            f"`mcpprobe run {shlex.quote(plan.target.address)}` now uses this login.",
        ]
    )
