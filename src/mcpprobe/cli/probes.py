"""`mcpprobe probes`."""

from typing import Annotated

import typer

from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    complete_probe,
    print_json,
    print_lines,
)
from mcpprobe.probes.catalogue import catalogue, matching
from mcpprobe.report.catalogue import as_json, catalogue_report


def probes(
    glob: Annotated[str, typer.Argument(metavar="[GLOB]", autocompletion=complete_probe)] = "*",
    format: FormatOption = Format.TEXT,
    debug: DebugOption = False,
) -> None:
    chosen = [catalogue()[id_] for id_ in matching(glob)]
    if format is Format.JSON:
        print_json([as_json(probe) for probe in chosen])
    else:
        print_lines(catalogue_report(chosen))
