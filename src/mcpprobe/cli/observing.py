"""What `client` and `tap` share."""

import sys
from typing import Annotated, Any

import typer

from mcpprobe.cli.common import ResultFormat


def repeatable(flag: str, metavar: str, help: str, complete: Any = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} Repeatable.", autocompletion=complete)


EnvOption = Annotated[
    list[str] | None, repeatable("--env", "K=V", "A variable for the command; ${VAR} is filled in.")
]
NameOption = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The target's name in the matrix.")
]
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
