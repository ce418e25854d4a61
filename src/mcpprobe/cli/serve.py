"""`mcpprobe serve`."""

from typing import Annotated

import typer

from mcpprobe.cli.common import DebugOption, complete_fixture
from mcpprobe.errors import UsageError
from mcpprobe.spec.terms import Transport


def serve(
    fixture: Annotated[
        str, typer.Argument(metavar="fixture:NAME", autocompletion=complete_fixture)
    ],
    port: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=65535, help="The port on 127.0.0.1; 0 is any free one."
        ),
    ] = 0,
    transport: Annotated[
        Transport,
        typer.Option(help="With http or sse both are served, and this one's URL is printed."),
    ] = Transport.HTTP,
    debug: DebugOption = False,
) -> None:
    import asyncio

    from mcpprobe.reference.fixtures import load
    from mcpprobe.reference.hosting import serving
    from mcpprobe.reference.stdio import serve_stdio
    from mcpprobe.runner.plan import check_fixture
    from mcpprobe.targets.target import FIXTURE_PREFIX

    name = fixture.removeprefix(FIXTURE_PREFIX)
    check_fixture(name)

    async def forever() -> None:
        async with serving(name, transport, port) as url:
            print(url, flush=True)
            await asyncio.Event().wait()

    if transport is Transport.STDIO:
        serve_stdio(load(name))
        return
    try:
        asyncio.run(forever())
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port}: {error.strerror}. Try --port 0."
        ) from error
