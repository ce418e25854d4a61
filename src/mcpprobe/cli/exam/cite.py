"""`mcpprobe exam cite`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.banks import EncodingOption, FieldOption, KeysFromOption, open_banks, read_options
from mcpprobe.cli.cite import (
    CitationStyle,
    DryRunOption,
    RevisionOption,
    StyleOption,
    TargetOption,
    adopt,
    choose,
    print_text,
    tell_of_damage,
    unwrapped,
)
from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    RootOption,
    complete_probe,
    print_json,
    print_lines,
)
from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.exam import banks
from mcpprobe.exam.banks import Bank, Question
from mcpprobe.exam.citations.sources import Citation, Sources
from mcpprobe.exam.review import Applied, apply_review, check_uncited, cite_one
from mcpprobe.report.exam_cite import (
    applied_json,
    applied_report,
    citation_json,
    warning_lines,
    warnings_json,
)
from mcpprobe.report.text import write


def cite(
    bank: Annotated[Path, typer.Argument(metavar="BANK")],
    question: Annotated[
        str | None, typer.Argument(metavar="[QUESTION]", help="Its id, else its position from 1.")
    ] = None,
    what: Annotated[
        str | None, typer.Argument(metavar="[PROBE | RECORD-ID]", autocompletion=complete_probe)
    ] = None,
    revision: RevisionOption = None,
    target: TargetOption = None,
    review: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Cite every probe that is left in this `exam suggest --format json`.",
        ),
    ] = None,
    nothing: Annotated[
        bool, typer.Option("--nothing", help="Mark QUESTION as having nothing to cite.")
    ] = False,
    style: StyleOption = CitationStyle.FULL,
    dry_run: DryRunOption = False,
    format: FormatOption = Format.TEXT,
    encoding: EncodingOption = None,
    field: FieldOption = None,
    keys_from: KeysFromOption = None,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Put a citation into a question's rationale, or many from a file.

    It replaces an earlier citation of the same probe and revision. Every other byte stays.
    """

    if review and (question or revision or target or nothing):
        raise UsageError(
            "--from names the questions, probes and revisions. Give only BANK with it."
        )
    if not review and (question is None or nothing == (what is not None)):
        raise UsageError("Give QUESTION and PROBE, or QUESTION and --nothing, or --from FILE.")
    (before,) = open_banks([bank], read_options(encoding, field, keys_from), allow_empty=False)
    sources = Sources(Root.find(root), short=style is CitationStyle.SHORT)
    if review:
        _finish(before, apply_review(before, review, sources), dry_run, format)
    elif question and what:
        asked = before.question(question)
        if revision is None and not unwrapped(what)[:1].isdigit():
            revision = before.revision
        _cite(before, asked, choose(sources, what, revision, target), dry_run, format)
    else:
        asked, applied = before.question(question or ""), Applied(before)
        if not asked.nothing_to_cite:
            check_uncited(before, asked)
            after = banks.edit_rationale(before, asked.id, banks.NOTHING_TO_CITE)
            applied = Applied(after, marked=[asked])
        _finish(before, applied, dry_run, format)
    tell_of_damage(sources)


def _write(before: Bank, after: Bank, citations: list[Citation]) -> None:
    changed = after.text != before.text
    if changed:
        banks.save(before)  # writes nothing, but refuses a read-only bank before any copy
    for citation in citations:
        adopt(citation)
    if changed:
        banks.save(after)


def _finish(before: Bank, applied: Applied, dry_run: bool, format: Format) -> None:
    if not dry_run:
        _write(before, applied.bank, [c for _, c in applied.cited + applied.already])
    diff = banks.diff(before, applied.bank)
    if format is Format.JSON:
        print_json(applied_json(applied) | {"written": bool(diff) and not dry_run, "diff": diff})
    else:
        print_text(diff if dry_run else "")
        print_lines(applied_report(applied, dry_run))
    write(warning_lines(before, applied.cited), sys.stderr)


def _cite(before: Bank, asked: Question, citation: Citation, dry_run: bool, format: Format) -> None:
    after, replaced = cite_one(before, asked.id, citation, citation.sources)
    bank, changed = before.path, after.text != before.text
    if not dry_run:
        _write(before, after, [citation])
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
                "warnings": warnings_json(asked, citation),
            }
        )
    elif not changed:
        print_text(f"{where} already cites {citation.id}.\n")
    elif dry_run:
        print_text(banks.diff(before, after))
    else:
        instead = ", in place of its earlier citation" if replaced else ""
        print_text(f"{where} now has this{instead}:\n{citation.sentence}\n")
    write(warning_lines(before, [(asked, citation)]), sys.stderr)
