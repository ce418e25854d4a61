"""`mcpprobe verify`."""

from dataclasses import asdict
from pathlib import Path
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
from mcpprobe.evidence.signatures import AllowedSigners
from mcpprobe.evidence.verify import verify as check
from mcpprobe.report.verify import verification_report


def verify(
    against: Annotated[
        str | None,
        typer.Option(metavar="GIT-REF", help="Also prove that no run in this commit has changed."),
    ] = None,
    signers: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="An OpenSSH allowed_signers file. Every run must be signed by one of them.",
        ),
    ] = None,
    format: FormatOption = Format.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    evidence = Root.find(root)
    allowed = None if signers is None else AllowedSigners(signers)
    found = check(evidence if against else evidence.require_evidence(), against, allowed)
    if format is Format.JSON:
        members = {
            key: value for key, value in asdict(found).items() if allowed or key != "signers"
        }
        print_json({"ok": not found.problems, **members})
    else:
        print_lines(verification_report(found, against))
    raise typer.Exit(Exit.FAILED if found.problems else Exit.OK)
