"""`mcpprobe compact`."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import date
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
from mcpprobe.errors import Exit, UsageError
from mcpprobe.evidence.root import COMPACTED_ROWS_PATH, Root
from mcpprobe.evidence.store import compaction
from mcpprobe.report.progress import tracked
from mcpprobe.report.text import Line, count
from mcpprobe.report.verify import skipped_runs


def compact(
    before: Annotated[
        str,
        typer.Option(metavar="DATE", help="Compact the runs that began before this UTC date."),
    ],
    format: FormatOption = Format.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Nothing is lost, and every command reads them as before."""

    try:
        day = date.fromisoformat(before)
    except ValueError:
        raise UsageError(f"--before takes a date such as 2026-12-25, not {before!r}.") from None
    evidence = Root.find(root).require_evidence()
    done = compaction.compact(evidence, day, lambda paths: tracked(paths, "Compacting", len(paths)))
    if format is Format.JSON:
        print_json(asdict(done))
    else:
        print_lines(_report(done, day))
    raise typer.Exit(Exit.FAILED if done.skipped else Exit.OK)


def _report(done: compaction.Compaction, day: date) -> Iterator[Line]:
    yield from skipped_runs(done.skipped, "not compacted")
    if done.runs:
        sizes = f"{_size(done.bytes_before)} to {_size(done.bytes_after)}"
        yield f"Compacted {count(done.runs, 'run')} from {sizes}"
    if done.rows:
        yield f"Moved {count(done.rows, 'row')} into {COMPACTED_ROWS_PATH}/"
    if not (done.runs or done.rows or done.skipped):
        yield f"No run from before {day} is left to compact"


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
