"""`mcpprobe report`."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Annotated

import typer

from mcpprobe.cli.common import (
    DebugOption,
    ForceOption,
    OutputOption,
    RevisionsOption,
    RootOption,
    checked_revisions,
)
from mcpprobe.cli.output import OutputFile
from mcpprobe.cli.timeline import timeline_of
from mcpprobe.evidence.root import Root
from mcpprobe.report.overview import badge, csv_json, markdown
from mcpprobe.report.overview.survey import ReportSource
from mcpprobe.report.text import reader_may_leave


class ReportFormat(StrEnum):
    HTML = "html"
    MARKDOWN = "markdown"
    CSV = "csv"
    JSON = "json"
    BADGE = "badge"


_BY_SUFFIX = {f".{format}": format for format in ReportFormat}
_BY_SUFFIX |= {".htm": ReportFormat.HTML, ".svg": ReportFormat.BADGE}


def report(
    targets: Annotated[list[str] | None, typer.Argument(metavar="[TARGET]...")] = None,
    revision: RevisionsOption = None,
    format: Annotated[
        ReportFormat | None,
        typer.Option("--format", help="By default what --output's suffix says, else markdown."),
    ] = None,
    output: OutputOption = None,
    force: ForceOption = False,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """By default it covers every target. In a TARGET, * stands for anything."""

    revisions = checked_revisions(revision)
    evidence = Root.find(root).require_evidence()
    if output is not None:
        OutputFile.of(output, force)
        format = format or _BY_SUFFIX.get(output.suffix.lower())
    source = ReportSource(timeline_of(evidence), targets or [], revisions)
    # A damaged run may come to light at the very end, and must not leave half a report.
    with tempfile.SpooledTemporaryFile(2**22) as whole:
        for text in _writer(format or ReportFormat.MARKDOWN)(source):
            whole.write(text.encode())
        whole.seek(0)
        if output is None:
            with reader_may_leave(sys.stdout):
                shutil.copyfileobj(whole, sys.stdout.buffer)
        else:
            with output.open("wb") as file:
                shutil.copyfileobj(whole, file)


def _writer(format: ReportFormat) -> Callable[[ReportSource], Iterator[str]]:

    if format is ReportFormat.HTML:
        from mcpprobe.report.overview.page import html  # which loads Jinja

        return html
    if format is ReportFormat.MARKDOWN:
        return markdown.markdown
    if format is ReportFormat.BADGE:
        return badge.badge
    return csv_json.as_csv if format is ReportFormat.CSV else csv_json.as_json
