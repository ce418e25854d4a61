"""`mcpprobe diff`."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    RevisionsOption,
    RootOption,
    checked_revisions,
    print_json,
    print_lines,
)
from mcpprobe.cli.timeline import timeline_of
from mcpprobe.errors import Exit
from mcpprobe.evidence.history.diff import difference
from mcpprobe.evidence.root import Root
from mcpprobe.report.diff import difference_json, difference_report


class DiffFailOn(StrEnum):
    BREAKS = "breaks"
    NEVER = "never"


def diff(
    a: Annotated[str, typer.Argument(metavar="A")],
    b: Annotated[str, typer.Argument(metavar="B")],
    revision: RevisionsOption = None,
    fail_on: Annotated[
        DiffFailOn,
        typer.Option("--fail-on", help="breaks exits with 1 if B may break a caller of A."),
    ] = DiffFailOn.NEVER,
    format: FormatOption = Format.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Each side is a run id, NAME for a target's latest results, NAME~1 for those before its last
    run, or NAME@2026-12-25 for those of that day. NAME@stdio and NAME@bearer choose one transport
    or authentication."""

    revisions = checked_revisions(revision)
    found = difference(timeline_of(Root.find(root).require_evidence()), a, b, revisions)
    if format is Format.JSON:
        print_json(difference_json(found))
    else:
        print_lines(difference_report(found))
    if fail_on is DiffFailOn.NEVER:
        return
    if any(comparison.breaks for comparison in found.comparisons):
        raise typer.Exit(Exit.FAILED)
    if not all(comparison.compared_tools for comparison in found.comparisons):
        print("mcpprobe: No verdict: a side lacks a whole list of tools.", file=sys.stderr)
        raise typer.Exit(Exit.NO_VERDICT)
