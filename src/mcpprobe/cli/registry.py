"""`mcpprobe registry`."""

import json
import shlex
from typing import Annotated

import typer

from mcpprobe.cli.common import DebugOption, ForceOption, OutputOption, print_json, print_lines
from mcpprobe.cli.output import OutputFile
from mcpprobe.evidence.models import FORMAT, timestamp
from mcpprobe.report.text import count
from mcpprobe.runner.registry_listing import OFFICIAL, fetch_listing


def registry(
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="Another registry with the same API.")
    ] = OFFICIAL,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only servers with this in their name.")
    ] = None,
    output: OutputOption = None,
    force: ForceOption = False,
    debug: DebugOption = False,
) -> None:
    OutputFile.of(output, force)
    servers = fetch_listing(url, search)
    listing = {"format": FORMAT, "fetched_at": timestamp(), "servers": servers}
    if output is None:
        print_json(listing)
        return
    output.write_text(json.dumps(listing) + "\n", encoding="utf-8")
    command = f"mcpprobe run --targets {shlex.quote(str(output))}"
    print_lines([f"Saved {count(len(servers), 'server')}. To probe them: {command}"])
