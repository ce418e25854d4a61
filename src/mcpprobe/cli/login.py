"""`mcpprobe login`."""

import asyncio
import os
import shlex
import sys
import threading
import webbrowser
from contextlib import suppress
from typing import Annotated, Any

import typer

from mcpprobe.auth.login import LoginOptions, Redirect
from mcpprobe.cli.common import DebugOption, Format, FormatOption, print_json, print_lines
from mcpprobe.cli.flags import typed_options, with_options
from mcpprobe.evidence.models import timestamp
from mcpprobe.report.text import field, wrapped, write
from mcpprobe.runner.login import log_in, plan_login
from mcpprobe.targets.options import Options

UrlArgument = Annotated[str, typer.Argument(metavar="URL", help="The MCP endpoint.")]


@with_options("login")
def login(
    ctx: typer.Context,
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
    format: FormatOption = Format.TEXT,
    debug: DebugOption = False,
    **_options: Any,
) -> None:
    options = LoginOptions(
        client_id, client_secret_env, client_metadata_url, issuer, scope, port, wait
    )
    plan = plan_login(url, Options(**typed_options(ctx, "login")))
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


class UsersBrowser:
    def __init__(self, launch: bool) -> None:
        self._launch = launch

    def visit(self, url: str, redirect: Redirect) -> None:
        loop = asyncio.get_running_loop()

        def take(pasted: str) -> None:
            if redirect.take(pasted) == 404:
                write([f"That address does not start with {redirect.uri}."], sys.stderr)

        def attend() -> None:
            """In a thread that nobody waits for, as a browser's command may never end."""
            if self._launch and webbrowser.open(url):
                return
            advice = "If the browser is on another machine, paste here the address that it ends at."
            write(wrapped(advice), sys.stderr)
            # Not through sys.stdin, whose lock would hold up the interpreter's exit.
            with suppress(OSError, RuntimeError), open(os.dup(0), "rb", buffering=0) as lines:  # noqa: PTH123
                for line in filter(bytes.strip, lines):
                    loop.call_soon_threadsafe(take, line.decode(errors="replace").strip())

        write(["To sign in, open this page:", "", url, ""], sys.stderr)
        threading.Thread(target=attend, daemon=True).start()

    def strayed(self) -> None:
        write(["A response with the wrong state was discarded. Still waiting."], sys.stderr)
