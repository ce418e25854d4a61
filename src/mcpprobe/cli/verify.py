"""`mcpprobe verify`."""

from dataclasses import asdict
from typing import Annotated

import typer

from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    RootOption,
    print_json,
    print_lines,
)
from mcpprobe.errors import Exit
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.verify import verify as check
from mcpprobe.report.stored import verification_report


def verify(
    against: Annotated[
        str | None,
        typer.Option(metavar="GIT-REF", help="Also prove that no run in this commit has changed."),
    ] = None,
    format: FormatOption = Format.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Check that the runs are intact and the matrix agrees with them."""

    evidence = Root.find(root)
    found = check(evidence if against else evidence.require_evidence(), against)
    if format is Format.JSON:
        print_json({"ok": not found.problems, **asdict(found)})
    else:
        print_lines(verification_report(found, against))
    raise typer.Exit(Exit.FAILED if found.problems else Exit.OK)
