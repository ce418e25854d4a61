"""What `client` and `tap` share."""

import sys
from typing import Annotated

import typer

from mcpprobe.cli.common import ResultFormat

PortOption = Annotated[
    int | None,
    typer.Option(
        "--port", metavar="N", min=0, max=65535, help="The port to listen on; by default any."
    ),
]


def announce(url: str, format: ResultFormat) -> None:
    """A script that reads stdout gets the bare URL, unless that would spoil the results there."""
    if format is ResultFormat.TEXT and not sys.stdout.isatty():
        print(url, flush=True)
    print(f"Point the host at {url} and use it. Ctrl-C ends the run.", file=sys.stderr, flush=True)
