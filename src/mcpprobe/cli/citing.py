"""Options and output that the citing commands share."""

import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mcpprobe.cli.common import complete_probe, complete_revision
from mcpprobe.errors import UsageError

if TYPE_CHECKING:
    from mcpprobe.exam.banks import Bank
    from mcpprobe.exam.citations import Citation
    from mcpprobe.exam.sources import Sources


class ProseFormat(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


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


def choose(sources: "Sources", what: str, revision: str | None, target: str | None) -> "Citation":
    from mcpprobe.exam.unobserved import known_probe
    from mcpprobe.targets.target import parse_target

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


def read_banks(paths: list[Path]) -> "list[Bank]":
    """Each file once, however it was named. It may hold only study notes."""
    from mcpprobe.exam.banks import read_bank

    distinct = {path.resolve(): path for path in paths}.values()
    return [read_bank(path, allow_empty=True) for path in distinct]


def adopt(citation: "Citation") -> None:
    """Do this before a bank is saved, so that a crash leaves no token without its record."""
    if citation.sources.adopt(citation):
        _tell(f"Copied run {citation.run.header.run} into {citation.sources.root.runs}.")


def _tell(message: str) -> None:
    from mcpprobe.report.text import write

    write([message], sys.stderr)


def tell_of_damage(sources: "Sources") -> None:
    for run, problem in sources.damage.items():
        _tell(f"mcpprobe: run {run} was passed over. {problem}")


def print_text(text: str) -> None:
    """Unwrapped, so that it can be pasted or piped."""
    from mcpprobe.report.text import emit, harmless

    lines = text.replace("\r\n", "\n").split("\n")
    emit("\n".join("\t".join(map(harmless, line.split("\t"))) for line in lines), sys.stdout)
