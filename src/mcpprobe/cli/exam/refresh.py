"""`mcpprobe exam refresh`."""

from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.banks import EncodingOption, FieldOption, KeysFromOption, open_banks, read_options
from mcpprobe.cli.cite import DryRunOption, adopt, print_text, tell_of_damage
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
from mcpprobe.exam import banks
from mcpprobe.exam.citations import editing
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.report.exam_cite import refresh_json, refresh_report


def refresh(
    paths: Annotated[list[Path], typer.Argument(metavar="BANK...")],
    accept: Annotated[
        bool, typer.Option("--accept", help="Also move citations whose observation changed.")
    ] = False,
    dry_run: DryRunOption = False,
    format: FormatOption = Format.TEXT,
    encoding: EncodingOption = None,
    field: FieldOption = None,
    keys_from: KeysFromOption = None,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Move each citation to the newest record.

    Where the observation changed, the citation is left for you to review, and the exit code is 1.
    """

    sources = Sources(Root.find(root))
    opened = open_banks(paths, read_options(encoding, field, keys_from))
    results = [editing.refresh(bank, sources, accept) for bank in opened]
    for result in () if dry_run else results:
        for step in result.steps:
            if step.newest and not step.needs_author:
                adopt(step.newest)
        if result.after.text != result.before.text:
            banks.save(result.after)
    diff = "".join(banks.diff(result.before, result.after) for result in results)
    if format is Format.JSON:
        written = bool(diff) and not dry_run
        print_json({"citations": refresh_json(results), "written": written, "diff": diff})
    else:
        print_text(diff if dry_run else "")
        print_lines(refresh_report(results, dry_run))
    tell_of_damage(sources)
    stopped = any(step.needs_author for result in results for step in result.steps)
    raise typer.Exit(Exit.FAILED if stopped else Exit.OK)
