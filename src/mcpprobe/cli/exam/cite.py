"""`mcpprobe exam cite`."""

from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.cite import (
    DryRunOption,
    RevisionOption,
    SubjectArgument,
    TargetOption,
    adopt,
    choose,
    print_text,
    tell_of_damage,
)
from mcpprobe.cli.common import DebugOption, Format, FormatOption, RootOption, print_json
from mcpprobe.evidence.root import Root
from mcpprobe.exam import banks, citing
from mcpprobe.exam.citations import Sources
from mcpprobe.report.exam_citing import citation_json


def cite(
    bank: Annotated[Path, typer.Argument(metavar="BANK")],
    question: Annotated[
        str, typer.Argument(metavar="QUESTION", help="Its id, else its position from 1.")
    ],
    what: SubjectArgument,
    revision: RevisionOption = None,
    target: TargetOption = None,
    dry_run: DryRunOption = False,
    format: FormatOption = Format.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Put a citation into a question's rationale.

    It replaces an earlier citation of the same probe and revision. Every other byte stays.
    """

    before = banks.read_bank(bank)
    asked = before.question(question)
    sources = Sources(Root.find(root))
    citation = choose(sources, what, revision, target)
    after, replaced = citing.cite(before, asked.id, citation, sources)
    changed = after.text != before.text
    if not dry_run:
        if changed:
            banks.save(before)  # writes nothing, but refuses a read-only bank before any copy
        adopt(citation)
        if changed:
            banks.save(after)
    where = f"{bank}:{asked.line}: question {asked.id}"
    if format is Format.JSON:
        print_json(
            {
                "bank": str(bank),
                "id": asked.id,
                "line": asked.line,
                "replaced": replaced,
                "written": changed and not dry_run,
                "diff": banks.diff(before, after),
                "citation": citation_json(citation),
            }
        )
    elif not changed:
        print_text(f"{where} already cites {citation.id}.\n")
    elif dry_run:
        print_text(banks.diff(before, after))
    else:
        instead = ", in place of its earlier citation" if replaced else ""
        print_text(f"{where} now has this{instead}:\n{citation.sentence}\n")
    tell_of_damage(sources)
