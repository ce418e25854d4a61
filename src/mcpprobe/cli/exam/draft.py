"""`mcpprobe exam draft`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mcpprobe.cli.common import DebugOption, RootOption, complete_probe, complete_revision
from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.exam.banks.files import check_destination, write_new
from mcpprobe.exam.citations.sources import Sources
from mcpprobe.exam.drafting.formats import WRITERS
from mcpprobe.exam.drafting.questions import draft_bank
from mcpprobe.exam.export import SUFFIXES
from mcpprobe.report.text import count, emit, write


class BankFormat(StrEnum):
    JSON = "json"
    YAML = "yaml"
    MARKDOWN = "markdown"


_BY_SUFFIX = {
    ".json": BankFormat.JSON,
    **dict.fromkeys((".yaml", ".yml"), BankFormat.YAML),
    **dict.fromkeys((".md", ".markdown"), BankFormat.MARKDOWN),
}


def draft(
    revision: Annotated[
        str,
        typer.Option(
            metavar="R", help="The revision to ask about.", autocompletion=complete_revision
        ),
    ],
    glob: Annotated[
        str,
        typer.Argument(metavar="[GLOB]", help="Only these probes.", autocompletion=complete_probe),
    ] = "*",
    format: Annotated[
        BankFormat | None,
        typer.Option(help="By default as the name of --output suggests, else lesson JSON."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the bank here, not to stdout.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Write new questions from evidence, each with a cited rationale."""

    if output:
        check_destination(output, force)
        _check_suffix(output, format)
    format = format or _BY_SUFFIX.get(output.suffix.lower() if output else "", BankFormat.JSON)
    sources = Sources(Root.find(root))
    drafted = draft_bank(sources, glob, revision)
    copied = sum(sources.adopt(question.citation) for question in drafted.questions)
    text = WRITERS[format](drafted.questions, revision)
    if output:
        write_new(output, text.encode(), force)
    else:
        emit(text, sys.stdout)

    notes = list(sources.damage.values())
    notes.append(
        f"Drafted {count(len(drafted.questions), 'question')}{f' in {output}' if output else ''}."
    )
    for skipped, lacking in (
        (drafted.no_distractors, "an outline with three plainly wrong distractors"),
        (drafted.no_evidence, "a conforming exchange, which `mcpprobe run` records"),
    ):
        if skipped:
            named = ", ".join(skipped[:3]) + (", ..." if skipped[3:] else "")
            notes.append(f"Skipped {count(len(skipped), 'probe')} for want of {lacking}: {named}")
    if copied:
        notes.append(f"Copied {count(copied, 'cited run')} into {sources.root.runs}.")
    write(notes, sys.stderr)


def _check_suffix(output: Path, format: BankFormat | None) -> None:
    """With --format, any name will do that no other program would take for its own."""
    suffix = output.suffix.lower()
    foreign = suffix != ".txt" and any(suffix in each for each in SUFFIXES.values())
    if foreign or (suffix and suffix not in _BY_SUFFIX and format is None):
        raise UsageError(
            f"A draft is JSON, YAML or Markdown, so it cannot be named {output.name}. End the name "
            "in .json, .yaml or .md. For other formats, run `mcpprobe exam export` on that file."
        )
