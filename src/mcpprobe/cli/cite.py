"""`mcpprobe cite`, and what the exam commands share with it."""

import re
import sys
from enum import StrEnum
from typing import Annotated

import typer

from mcpprobe.cli.common import (
    DebugOption,
    RootOption,
    complete_probe,
    complete_revision,
    print_json,
)
from mcpprobe.errors import UsageError
from mcpprobe.evidence.root import Root
from mcpprobe.exam.citations.refusals import known_probe
from mcpprobe.exam.citations.sources import Citation, Sources
from mcpprobe.report.exam_cite import citation_json, citation_markdown
from mcpprobe.report.text import emit, printable, write
from mcpprobe.targets.target import parse_target


class ProseFormat(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


class CitationStyle(StrEnum):
    FULL = "full"
    SHORT = "short"


StyleOption = Annotated[
    CitationStyle, typer.Option(help="`short` is for learners: the rule, and the link to it.")
]
ProseFormatOption = Annotated[
    ProseFormat, typer.Option("--format", help="How to print the results.")
]
SubjectArgument = Annotated[
    str, typer.Argument(metavar="PROBE | RECORD-ID", autocompletion=complete_probe)
]
RevisionOption = Annotated[
    str | None,
    typer.Option(
        "--revision",
        metavar="R",
        help="With PROBE: the revision that it was observed at.",
        autocompletion=complete_revision,
    ),
]
TargetOption = Annotated[
    str | None, typer.Option("--target", metavar="NAME", help="With PROBE: only this target.")
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show the diff, and write nothing.")]


def unwrapped(typed: str) -> str:
    """The id in a token that was pasted from a bank. Anything else stays as it is."""
    token = re.fullmatch(r"\\?\[?mcpprobe:([\w-]+)\W*", typed.strip())
    return token[1] if token else typed.strip().strip("[]")


def choose(sources: Sources, what: str, revision: str | None, target: str | None) -> Citation:

    if target and re.match(r"https?://[^\s\[]+$", target):  # as given to `run`, credentials and all
        target = parse_target(target).name
    what = unwrapped(what)
    if what[:1].isdigit():
        citation = sources.by_id(what)
        found = citation.record.revision, citation.target.name
        if revision not in (None, found[0]) or not citation.is_of(target):
            raise UsageError(
                f"{what} is a record of {found[1]} at {found[0]}. "
                "Leave out --revision and --target, or name a probe instead."
            )
        return citation
    if revision is None:
        revisions = ", ".join(known_probe(what).revisions)
        raise UsageError(f"Give --revision with a probe. {what} applies to {revisions}.")
    return sources.best(what, revision, target)


def adopt(citation: Citation) -> None:
    """Do this before a bank is saved, so that a crash leaves no token without its record."""
    if citation.sources.adopt(citation):
        write(
            [f"Copied run {citation.run.header.run} into {citation.sources.root.runs}."], sys.stderr
        )


def tell_of_damage(sources: Sources) -> None:
    for run, problem in sources.damage.items():
        write([f"mcpprobe: run {run} was passed over. {problem}"], sys.stderr)


def print_text(text: str) -> None:
    """Unwrapped, so that it can be pasted or piped."""

    lines = text.replace("\r\n", "\n").split("\n")
    emit("\n".join("\t".join(map(printable, line.split("\t"))) for line in lines), sys.stdout)


def cite(
    what: SubjectArgument,
    revision: RevisionOption = None,
    target: TargetOption = None,
    style: StyleOption = CitationStyle.FULL,
    format: ProseFormatOption = ProseFormat.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Give its id, or a probe and --revision for the newest record. A run that the package carries
    is copied into the root, so that it can be verified there."""

    sources = Sources(Root.find(root), short=style is CitationStyle.SHORT)
    citation = choose(sources, what, revision, target)
    adopt(citation)
    if format is ProseFormat.JSON:
        print_json(citation_json(citation))
    elif format is ProseFormat.MARKDOWN:
        print_text(citation_markdown(citation) + "\n")
    else:
        print_text(citation.sentence + "\n")
    tell_of_damage(sources)
