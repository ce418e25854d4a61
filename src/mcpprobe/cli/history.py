"""`mcpprobe history`."""

from typing import Annotated

import typer

from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    RevisionsOption,
    RootOption,
    checked_revisions,
    complete_probe,
    print_json,
    print_lines,
)
from mcpprobe.cli.timeline import timeline_of
from mcpprobe.evidence.history.changes import histories
from mcpprobe.evidence.root import Root
from mcpprobe.report.history import history_json, history_report


def history(
    target: Annotated[str, typer.Argument(metavar="TARGET")],
    probe: Annotated[
        str | None, typer.Argument(metavar="[PROBE]", autocompletion=complete_probe)
    ] = None,
    revision: RevisionsOption = None,
    format: FormatOption = Format.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """With PROBE, an id or a glob, show every status that it has had. Each transport and
    authentication has its own history: choose one as NAME@stdio or NAME@bearer."""

    revisions = checked_revisions(revision)
    timeline = timeline_of(Root.find(root).require_evidence())
    found = histories(timeline.find(target), probe, revisions)
    if format is Format.JSON:
        print_json(history_json(found))
    else:
        print_lines(history_report(found, by_probe=probe is not None))
